"""Memory and streams through the CUDA driver, which every array library shares. Stream 0 means the CPU."""

import contextlib
import ctypes
import functools
from collections.abc import Callable, Iterator
from ctypes import POINTER, c_size_t, c_ubyte, c_uint, c_void_p
from dataclasses import replace
from typing import Any

from ._call import Call
from ._errors import EnvironmentFailure

DEFAULT_STREAM = 1  # CU_STREAM_LEGACY
_EVENT_DISABLE_TIMING = 2

_ARGUMENTS: dict[str, tuple[Any, ...]] = {
    "cuCtxSynchronize": (),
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


def _driver(name: str, *arguments: object) -> None:
    if status := _function(name)(*arguments):
        raise EnvironmentFailure(f"{name} gives CUDA error {status}")


def copy(to: int, source: int, count: int, stream: int) -> None:
    """Between any two addresses, of the host or the GPU. It returns when the copy is done."""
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


def synchronize() -> None:
    """Waits for every stream."""
    _driver("cuCtxSynchronize")


@functools.cache
def _event() -> ctypes.c_void_p:
    """One is enough, since a worker calls one function at a time."""
    event = ctypes.c_void_p()
    _driver("cuEventCreate", ctypes.byref(event), _EVENT_DISABLE_TIMING)
    return event


def _chain(earlier: int, later: int) -> None:
    """Makes future work on the stream `later` wait for the work that is queued on `earlier`."""
    _driver("cuEventRecord", _event(), earlier)
    _driver("cuStreamWaitEvent", later, _event(), 0)


@contextlib.contextmanager
def on_default_stream(call: Call) -> Iterator[Call]:
    """Runs a function on CUDA's default stream, as its user's program does, in order with the call's stream.

    The array library's own work must go there too. On the call's stream, a `contiguous()` would race with
    a later launch that names no stream.
    """
    if call.stream in (0, DEFAULT_STREAM):
        yield call
        return
    _chain(call.stream, DEFAULT_STREAM)
    try:
        yield replace(call, stream=DEFAULT_STREAM)
    finally:  # after an exception too, the function's kernels must end before their memory is used again
        _chain(DEFAULT_STREAM, call.stream)
