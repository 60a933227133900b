"""Functions of one element, their gated forms, and RoPE."""

from collections.abc import Callable
from dataclasses import replace

import torch

from .._call import Call
from .._contract import Contract
from .declaring import FLOATS, PRECISE, builtin, in_triton, on_gpu, with_f32, with_libdevice


def cuda_math(f32: int, f64: int) -> Callable[[Call], Contract]:
    """The CUDA Programming Guide's ULP limits. For the CPU, PyTorch names none."""

    def contract(call: Call) -> Contract:
        return replace(PRECISE, ulp_limit=f64 if call.dtype == "f64" else f32) if on_gpu(call) else PRECISE

    return contract


@builtin("exp", contract=cuda_math(2, 1), empty=True, compiled=with_libdevice(cuda_math(2, 1)))
def exp(x: torch.Tensor) -> torch.Tensor:
    """torch.exp"""
    return torch.exp(x)


@builtin("log", contract=cuda_math(1, 1), empty=True, compiled=with_libdevice(cuda_math(1, 1)))
def log(x: torch.Tensor) -> torch.Tensor:
    """torch.log"""
    return torch.log(x)


@builtin("sqrt", contract=cuda_math(0, 0), empty=True, compiled=cuda_math(0, 0))
def sqrt(x: torch.Tensor) -> torch.Tensor:
    """torch.sqrt"""
    return torch.sqrt(x)


@builtin("rsqrt", contract=cuda_math(2, 1), empty=True, compiled=with_libdevice(cuda_math(2, 1)))
def rsqrt(x: torch.Tensor) -> torch.Tensor:
    """torch.rsqrt"""
    return torch.rsqrt(x)


@builtin("sin", contract=cuda_math(2, 2), empty=True, compiled=with_libdevice(cuda_math(2, 2)))
def sin(x: torch.Tensor) -> torch.Tensor:
    """torch.sin"""
    return torch.sin(x)


@builtin("cos", contract=cuda_math(2, 2), empty=True, compiled=with_libdevice(cuda_math(2, 2)))
def cos(x: torch.Tensor) -> torch.Tensor:
    """torch.cos"""
    return torch.cos(x)


@builtin("erf", contract=cuda_math(2, 2), empty=True, compiled=with_libdevice(cuda_math(2, 2)))
def erf(x: torch.Tensor) -> torch.Tensor:
    """torch.erf"""
    return torch.erf(x)


@builtin("pow", contract=cuda_math(4, 2), empty=True, compiled=with_libdevice(cuda_math(4, 2)))
def power(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    """torch.pow"""
    return torch.pow(x, y)


@builtin("div", contract=cuda_math(0, 0), empty=True, compiled=in_triton(cuda_math(0, 0), ulp_limit=2))
def div(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    """torch.div"""
    return torch.div(x, y)


@builtin(
    "tanh", contract=cuda_math(2, 1), empty=True, backward=True, compiled=with_libdevice(cuda_math(2, 1))
)
def tanh(x: torch.Tensor) -> torch.Tensor:
    """torch.tanh"""
    return torch.tanh(x)


@builtin(
    "sigmoid",
    contract=cuda_math(2, 1),
    empty=True,
    backward=True,
    compiled=in_triton(cuda_math(2, 1), approximate=True),
)
def sigmoid(x: torch.Tensor) -> torch.Tensor:
    """torch.sigmoid"""
    return torch.sigmoid(x)


@builtin(
    "gelu", contract=cuda_math(2, 2), empty=True, backward=True, compiled=with_libdevice(cuda_math(2, 2))
)
def gelu(x: torch.Tensor) -> torch.Tensor:
    """torch.nn.functional.gelu"""
    return torch.nn.functional.gelu(x)


# Inductor's SiLU has libdevice's exp, which flushes, and Triton's approximate division.
COMPILED_SILU = in_triton(cuda_math(2, 1), approximate=True, flush_to_zero=True)


@builtin("silu", contract=cuda_math(2, 1), empty=True, backward=True, compiled=COMPILED_SILU)
def silu(x: torch.Tensor) -> torch.Tensor:
    """torch.nn.functional.silu"""
    return torch.nn.functional.silu(x)


@builtin(
    "gelu_tanh", contract=cuda_math(2, 1), empty=True, backward=True, compiled=with_libdevice(cuda_math(2, 1))
)
def gelu_tanh(x: torch.Tensor) -> torch.Tensor:
    """torch.nn.functional.gelu, in its tanh form"""
    return torch.nn.functional.gelu(x, approximate="tanh")


@builtin("swiglu", contract=cuda_math(2, 1), empty=True, backward=True, compiled=COMPILED_SILU)
def swiglu(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    """torch.nn.functional.silu and a product"""
    return torch.nn.functional.silu(gate) * up


@builtin(
    "geglu", contract=cuda_math(2, 1), empty=True, backward=True, compiled=with_libdevice(cuda_math(2, 1))
)
def geglu(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    """torch.nn.functional.gelu, in its tanh form, and a product"""
    return torch.nn.functional.gelu(gate, approximate="tanh") * up


@builtin("rope", dtypes=[*FLOATS, *with_f32("cos", "sin")], empty=True, compiled=PRECISE)
def rope(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor, interleaved: bool) -> torch.Tensor:
    """products and sums of slices, as models write it"""
    a, b = (x[..., 0::2], x[..., 1::2]) if interleaved else x.tensor_split(2, -1)
    turned = a * cos - b * sin, b * cos + a * sin
    return (torch.stack(turned, -1).flatten(-2) if interleaved else torch.cat(turned, -1)).to(x.dtype)


@builtin("relu", contract=cuda_math(0, 0), empty=True, backward=True, compiled=cuda_math(0, 0))
def relu(x: torch.Tensor) -> torch.Tensor:
    """torch.relu"""
    return torch.relu(x)
