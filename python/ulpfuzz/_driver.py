"""The CUDA driver, which every array library shares."""

import ctypes
import functools
from collections.abc import Callable
from ctypes import POINTER, c_size_t, c_ubyte, c_uint, c_void_p
from typing import Any

from ._errors import EnvironmentFailure

_ARGUMENTS: dict[str, tuple[Any, ...]] = {
    "cuEventCreate": (POINTER(c_void_p), c_uint),
    "cuEventRecord": (c_void_p, c_void_p),
    "cuMemcpyAsync": (c_void_p, c_void_p, c_size_t, c_void_p),
    "cuMemsetD8Async": (c_void_p, c_ubyte, c_size_t, c_void_p),
    "cuStreamSynchronize": (c_void_p,),
    "cuStreamWaitEvent": (c_void_p, c_void_p, c_uint),
}


@functools.cache
def _function(name: str) -> Callable[..., int]:
    function = getattr(ctypes.CDLL("libcuda.so.1"), name)
    function.argtypes = _ARGUMENTS[name]
    return function  # type: ignore[no-any-return]


def call(name: str, *arguments: object) -> None:
    if status := _function(name)(*arguments):
        raise EnvironmentFailure(f"{name} gives CUDA error {status}")
