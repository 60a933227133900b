"""Raw memory on a target's device. For CUDA that is the driver, which every array library shares."""

import ctypes
import functools
from collections.abc import Callable
from ctypes import c_size_t, c_ubyte, c_void_p
from typing import Any

from ._errors import EnvironmentFailure

_ARGUMENTS: dict[str, tuple[Any, ...]] = {
    "cuMemcpyAsync": (c_void_p, c_void_p, c_size_t, c_void_p),
    "cuMemsetD8Async": (c_void_p, c_ubyte, c_size_t, c_void_p),
    "cuStreamSynchronize": (c_void_p,),
}


@functools.cache
def _driver_function(name: str) -> Callable[..., int]:
    function = getattr(ctypes.CDLL("libcuda.so.1"), name)
    function.argtypes = _ARGUMENTS[name]
    return function  # type: ignore[no-any-return]


def _driver(name: str, *arguments: int) -> None:
    if status := _driver_function(name)(*arguments):
        raise EnvironmentFailure(f"{name} gives CUDA error {status}")


def copy(to: int, source: int, count: int, stream: int) -> None:
    """Between any two addresses. With no stream, both are the host's."""
    if not stream:
        ctypes.memmove(to, source, count)
    elif count > 0:
        _driver("cuMemcpyAsync", to, source, count, stream)
        _driver("cuStreamSynchronize", stream)


def fill(address: int, byte: int, count: int, stream: int) -> None:
    if not stream:
        ctypes.memset(address, byte, count)
    elif count > 0:
        _driver("cuMemsetD8Async", address, byte, count, stream)


def byte_at(address: int, stream: int) -> int:
    byte = c_ubyte()
    copy(ctypes.addressof(byte), address, 1, stream)
    return byte.value
