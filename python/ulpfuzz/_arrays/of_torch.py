import contextlib
import ctypes
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from .._call import BASE_ALIGNMENT, Call, Operand
from .._cuda import DEFAULT_STREAM
from .._errors import EnvironmentFailure
from .._misuse import Misuse
from .._schema import dtype_named
from .base import Arrays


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

    def version(self) -> str:
        if self.device == "cpu" or torch.version.cuda is None:
            return super().version()
        return f"{super().version()}, cuDNN {torch.backends.cudnn.version()}"

    def dtype(self, name: str) -> Any:
        return getattr(torch, dtype_named(name).long_name)

    @contextlib.contextmanager
    def running(self, call: Call) -> Iterator[None]:
        if self.device == "cuda" and not torch.cuda.is_available():
            raise EnvironmentFailure(f"PyTorch {torch.__version__} finds no GPU")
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

    def memory_of_new(self, array: Any) -> tuple[int, int] | None:
        is_real = (
            not torch.compiler.is_compiling() and type(array) is torch.Tensor and array.is_floating_point()
        )
        if not is_real or array.device.type != self.device or array.layout != torch.strided:
            return None
        return array.untyped_storage().data_ptr(), array.untyped_storage().nbytes()
