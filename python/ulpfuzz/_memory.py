"""Raw memory on a target's device."""

import ctypes

from . import _driver


def copy(to: int, source: int, count: int, stream: int) -> None:
    """Between any two addresses. With no stream, both are the host's."""
    if not stream:
        ctypes.memmove(to, source, count)
    elif count > 0:
        _driver.call("cuMemcpyAsync", to, source, count, stream)
        _driver.call("cuStreamSynchronize", stream)


def fill(address: int, byte: int, count: int, stream: int) -> None:
    if not stream:
        ctypes.memset(address, byte, count)
    elif count > 0:
        _driver.call("cuMemsetD8Async", address, byte, count, stream)


def byte_at(address: int, stream: int) -> int:
    byte = ctypes.c_ubyte()
    copy(ctypes.addressof(byte), address, 1, stream)
    return byte.value
