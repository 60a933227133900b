"""The text with which a repro puts its operands beside unmapped memory."""

from dataclasses import dataclass

from .._call import BASE_ALIGNMENT

_ON_HOST = '''\
def between_guard_pages(size, guard):
    """The address of memory that has unmapped addresses on both sides."""
    libc = ctypes.CDLL(None)
    libc.mmap.restype = ctypes.c_void_p
    no_access, read_and_write, private_and_anonymous = 0, 3, 0x22
    start = libc.mmap(None, ctypes.c_size_t(size + 2 * guard), no_access, private_and_anonymous, -1, None)
    if libc.mprotect(ctypes.c_void_p(start + guard), ctypes.c_size_t(size), read_and_write) != 0:
        raise OSError("cannot map guard pages")
    return start + guard


def bytes_at(address, size):
    return (ctypes.c_char * size).from_address(address)'''

_ON_GPU = '''\
def between_guard_pages(size, guard):
    """The address of GPU memory that has unmapped addresses on both sides."""
    {synchronize}  # starts the device
    driver, word = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint64

    def call(name, *arguments):
        if status := getattr(driver, name)(*(word(x) if type(x) is int else x for x in arguments)):
            raise OSError("%s gives CUDA error %d" % (name, status))

    # A CUmemAllocationProp for pinned memory of device 0, and a CUmemAccessDesc to read and write it.
    properties, access = (ctypes.c_int * 8)(1, 0, 1, 0), (ctypes.c_int * 3)(1, 0, 3)
    handle, start = word(), word()
    call("cuMemCreate", ctypes.byref(handle), size, properties, 0)
    call("cuMemAddressReserve", ctypes.byref(start), size + 2 * guard, 0, 0, 0)
    call("cuMemMap", start.value + guard, size, 0, handle, 0)
    call("cuMemSetAccess", start.value + guard, size, access, 1)
    return start.value + guard


class bytes_at:
    def __init__(self, address, size):
        data = address, False
        self.__cuda_array_interface__ = dict(shape=(size,), typestr="|u1", data=data, version=2)'''


@dataclass(frozen=True)
class GuardPage:
    is_after: bool  # each operand, and not before it
    between: int  # the bytes that are mapped for each
    guard: int

    def bytes_for(self, size: int) -> str:
        """An expression for a buffer on the host, or for an object with CUDA's array interface."""
        start = (self.between - size) // BASE_ALIGNMENT * BASE_ALIGNMENT if self.is_after else 0
        return f"bytes_at(between_guard_pages({self.between}, {self.guard}) + {start}, {size})"


def helpers_for(device: str, synchronize: str) -> str:
    return _ON_GPU.format(synchronize=synchronize) if device == "cuda" else _ON_HOST
