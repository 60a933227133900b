import contextlib
from typing import Any

import cupy

from .._call import Call, Operand
from .._streams import DEFAULT_STREAM
from .base import Arrays
from .of_numpy import numpy_dtype


class CuPyArrays(Arrays):
    def dtype(self, name: str) -> Any:
        return numpy_dtype(name)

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

    def zeros(self, operand: Operand) -> Any:
        return cupy.zeros(operand.shape, self.dtype(operand.dtype))

    def as_array(self, result: object) -> Any | None:
        return result if isinstance(result, cupy.ndarray) else None

    def store(self, result: Any, operand: Operand, call: Call) -> None:
        self.view(operand, call)[...] = result

    def memory_of_new(self, array: Any) -> tuple[int, int] | None:
        return (array.data.ptr, array.nbytes) if array.dtype.kind == "f" else None


def make(device: str) -> Arrays:
    return CuPyArrays(cupy, device)
