"""Runs a function on CUDA's default stream, as its user's program does, in order with the lane's stream."""

import contextlib
import ctypes
import functools
from collections.abc import Iterator
from dataclasses import replace

from . import _driver
from ._call import Call

DEFAULT_STREAM = 1  # CU_STREAM_LEGACY. In this package, the stream 0 stands for the CPU.
_EVENT_DISABLE_TIMING = 2


@functools.cache
def _event() -> ctypes.c_void_p:
    """One is enough, since a worker calls one function at a time."""
    event = ctypes.c_void_p()
    _driver.call("cuEventCreate", ctypes.byref(event), _EVENT_DISABLE_TIMING)
    return event


def _chain(earlier: int, later: int) -> None:
    """What `later` gets from now on waits for what `earlier` has got so far."""
    _driver.call("cuEventRecord", _event(), earlier)
    _driver.call("cuStreamWaitEvent", later, _event(), 0)


@contextlib.contextmanager
def on_default_stream(call: Call) -> Iterator[Call]:
    """Gives the call with that stream, which is in order with every stream that is not a non-blocking one.

    The library's own work must go there too. On the lane's stream, a `contiguous()` before a launch that
    names no stream would race with that launch.
    """
    if call.stream in (0, DEFAULT_STREAM):
        yield call
        return
    _chain(call.stream, DEFAULT_STREAM)
    try:
        yield replace(call, stream=DEFAULT_STREAM)
    finally:  # after an exception too, the function's kernels must end before their memory is used again
        _chain(DEFAULT_STREAM, call.stream)
