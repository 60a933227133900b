import contextlib
import ctypes
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import torch

from .. import _cuda
from .._call import BASE_ALIGNMENT, Call, Operand
from .._cuda import DEFAULT_STREAM
from .._errors import EnvironmentFailure, InputError
from .._misuse import Misuse
from .._schema import dtype_named, long_name_of
from .base import Arrays, Overrun

_GUARD_BYTES = 4096

# Arrays are kept alive until their guard bands have been read, so a long loop keeps only its latest.
_FEWEST_GUARDED = 4
_MOST_GUARDED = 32
_MOST_GUARDED_BYTES = 1 << 30


@dataclass(frozen=True)
class _Guarded:
    array: torch.Tensor
    shape: torch.Size  # when it was made
    size: int  # in bytes, without the guard band
    poison: int


class _DeviceBytes:
    def __init__(self, address: int, count: int) -> None:
        self.__cuda_array_interface__ = {
            "shape": (count,),
            "typestr": "|u1",
            "data": (address, False),
            "version": 2,
        }


class TorchArrays(Arrays):
    has_gradients = True

    def __init__(self, module: ModuleType, device: str) -> None:
        super().__init__(module, device)
        self._guarded: list[_Guarded] = []

    def version(self) -> str:
        if self.device == "cpu" or torch.version.cuda is None:
            return super().version()
        return f"{super().version()}, cuDNN {torch.backends.cudnn.version()}"

    def dtype(self, name: str) -> Any:
        if not hasattr(torch, dtype_named(name).long_name):
            raise InputError(f"PyTorch has no {name}" + ("; say e2m1x2" if name == "e2m1" else ""))
        return getattr(torch, dtype_named(name).long_name)

    @contextlib.contextmanager
    def running(self, call: Call) -> Iterator[None]:
        if self.device == "cuda" and not torch.cuda.is_available():
            raise EnvironmentFailure(f"PyTorch {torch.__version__} finds no GPU")
        self._guarded.clear()  # of a call that raised
        stream = torch.cuda.stream(torch.cuda.default_stream()) if call.stream else contextlib.nullcontext()
        # Kernels are traced by the thread that launches them, so the backward pass stays on this one.
        with stream, torch.autograd.set_multithreading_enabled(False):
            yield

    def current_stream(self) -> int:
        return (torch.cuda.current_stream().cuda_stream or DEFAULT_STREAM) if self.device == "cuda" else 0

    def copy(self, array: Any) -> Any:
        return array.clone()

    def view(self, operand: Operand, call: Call) -> Any:
        dtype = self.dtype(operand.dtype)
        if operand.count == 0:
            return torch.zeros(operand.shape, dtype=dtype, device=self.device)
        # As in a slice of a larger tensor, the storage is aligned and the offset lies in the view.
        lead = operand.address % BASE_ALIGNMENT
        start, count = operand.address - lead, lead + operand.span * operand.item_size
        if self.device == "cuda":
            raw = torch.as_tensor(_DeviceBytes(start, count), device="cuda")
        else:
            raw = torch.frombuffer((ctypes.c_char * count).from_address(start), dtype=torch.uint8)
        return raw.view(dtype).as_strided(operand.shape, operand.strides, lead // operand.item_size)

    def zeros(self, operand: Operand) -> Any:
        dtype = self.dtype(operand.dtype)
        return torch.empty_permuted(operand.shape, operand.dim_order, dtype=dtype, device=self.device).zero_()

    def as_array(self, result: object) -> Any | None:
        return result.detach() if isinstance(result, torch.Tensor) else None

    def store(self, result: Any, operand: Operand, call: Call) -> None:
        if result.data_ptr() != operand.address or result.stride() != operand.strides:
            self.view(operand, call).copy_(result)

    def gradients(self, function: Callable[..., Any], inputs: list[Any], grad_out: Any) -> Sequence[Any]:
        leaves = [each.detach().requires_grad_() for each in inputs]
        with torch.enable_grad():
            output = function(*leaves)
        if not output.requires_grad:
            raise Misuse(
                "its result has no grad_fn; with backward=True, call the kernel in an autograd.Function"
            )
        return list(torch.autograd.grad(output, leaves, grad_out.view(output.shape), materialize_grads=True))

    def writable(self, leaf: Any) -> Any:
        # Autograd forbids writes to a leaf. A copy onto the same memory moves nothing, and is no leaf.
        return leaf.detach().copy_(leaf)

    def allocators(self) -> list[tuple[object, str]]:
        return [
            *((torch, name) for name in ("empty", "empty_like", "empty_strided", "zeros", "zeros_like")),
            *((torch.Tensor, name) for name in ("new_empty", "new_zeros")),
        ]

    def poison_new(self, array: Any, poison: int, is_empty: bool) -> None:
        """Also lengthens its storage by a guard band, which PyTorch's own ops take no notice of."""
        if torch.compiler.is_compiling() or type(array) is not torch.Tensor:
            return
        if array.device.type != self.device or array.layout != torch.strided or array.numel() == 0:
            return
        if torch._C._functorch.is_functorch_wrapped_tensor(array) or array.is_pinned():
            return
        storage = array.untyped_storage()
        size = storage.nbytes()

        # Wider integers may be indices, which poison would send astray.
        is_data = array.is_floating_point() or array.dtype in (torch.int8, torch.uint8)
        first = 0 if is_empty and is_data else size
        if first == 0:
            storage.resize_(0)  # so that nothing is copied
        storage.resize_(size + _GUARD_BYTES)
        _cuda.fill(storage.data_ptr() + first, poison, size + _GUARD_BYTES - first, self.current_stream())
        if self.device == "cuda" and torch.cuda.is_current_stream_capturing():
            return
        self._guarded.append(_Guarded(array, array.shape, size, poison))
        while len(self._guarded) > _FEWEST_GUARDED and (
            len(self._guarded) > _MOST_GUARDED
            or sum(each.size for each in self._guarded) > _MOST_GUARDED_BYTES
        ):
            del self._guarded[0]

    def require_guards_intact(self) -> None:
        guarded, self._guarded = self._guarded, []
        # An array that was resized may rightly have grown into its guard band.
        guarded = [
            each
            for each in guarded
            if each.array.shape == each.shape
            and each.array.untyped_storage().nbytes() == each.size + _GUARD_BYTES
        ]
        bands = ctypes.create_string_buffer(_GUARD_BYTES)
        for each in guarded:
            start = each.array.untyped_storage().data_ptr() + each.size
            _cuda.copy(ctypes.addressof(bands), start, _GUARD_BYTES, self.current_stream())
            if changed := bands.raw.lstrip(bytes([each.poison])):
                described = f"{long_name_of(each.array.dtype)}{list(each.shape)}"
                raise Overrun(
                    f"it writes outside an array of its own, {described}, "
                    f"beginning {_GUARD_BYTES - len(changed):,} bytes past its end"
                )
