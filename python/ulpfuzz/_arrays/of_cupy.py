import contextlib
from typing import Any

import cupy

from .._call import Call, Operand
from .._cuda import DEFAULT_STREAM
from .of_numpy import NumPyArrays


class CuPyArrays(NumPyArrays):
    def running(self, call: Call) -> contextlib.AbstractContextManager[object]:
        stream: contextlib.AbstractContextManager[object] = cupy.cuda.Stream.null
        return stream

    def current_stream(self) -> int:
        return int(cupy.cuda.get_current_stream().ptr) or DEFAULT_STREAM

    def view(self, operand: Operand, call: Call) -> Any:
        if operand.count == 0:
            return self.zeros(operand)
        size = operand.item_size
        memory = cupy.cuda.UnownedMemory(operand.address, operand.span * size, self)
        strides = tuple(stride * size for stride in operand.strides)
        return cupy.ndarray(
            operand.shape, self.dtype(operand.dtype), cupy.cuda.MemoryPointer(memory, 0), strides
        )

    def as_array(self, result: object) -> Any | None:
        return result if isinstance(result, cupy.ndarray) else None

    def memory_of_new(self, array: Any) -> tuple[int, int] | None:
        return (
            (array.data.ptr, array.nbytes)
            if array.dtype.kind == "f" or array.dtype.name in ("int8", "uint8")
            else None
        )
