import contextlib
import ctypes
import importlib
from typing import Any

import numpy

from .._call import Call, Operand
from .._errors import InputError
from .._schema import dtype_named
from .base import Arrays


def numpy_dtype(name: str) -> Any:
    dtype = dtype_named(name)
    if dtype.in_numpy:
        return numpy.dtype(dtype.long_name)
    try:
        return numpy.dtype(getattr(importlib.import_module("ml_dtypes"), dtype.long_name))
    except ImportError:
        raise InputError(f"NumPy has no {name}; the package ml_dtypes adds it") from None


def host_view(operand: Operand, address: int) -> Any:
    size = operand.item_size
    memory = memoryview((ctypes.c_char * (operand.span * size)).from_address(address))
    strides = [stride * size for stride in operand.strides] if operand.count > 0 else None
    return numpy.ndarray(operand.shape, numpy_dtype(operand.dtype), memory, strides=strides)


class NumPyArrays(Arrays):
    def dtype(self, name: str) -> Any:
        return numpy_dtype(name)

    def running(self, call: Call) -> contextlib.AbstractContextManager[object]:
        return numpy.errstate(all="ignore")

    def view(self, operand: Operand, call: Call) -> Any:
        return host_view(operand, operand.address)

    def zeros(self, operand: Operand) -> Any:
        return self.module.zeros(operand.shape, self.dtype(operand.dtype))

    def as_array(self, result: object) -> Any | None:
        return numpy.asarray(result) if isinstance(result, numpy.ndarray | numpy.generic) else None

    def store(self, result: Any, operand: Operand, call: Call) -> None:
        self.view(operand, call)[...] = result

    def memory_of_new(self, array: Any) -> tuple[int, int] | None:
        # Wider integers may be indices, which poison would send astray.
        is_data = array.dtype.name.startswith(("float", "bfloat", "int8", "uint8"))
        return (array.ctypes.data, array.nbytes) if is_data else None
