"""Functions of one element, their gated forms, and RoPE."""

import functools
from collections.abc import Callable
from dataclasses import replace

import torch

from .._call import Call
from .._contract import Contract
from .declaring import FLOATS, PRECISE, builtin, in_triton, is_on, on_gpu, with_f32, with_libdevice


def cuda_math(f32: int, f64: int) -> Callable[[Call], Contract]:
    """The CUDA Programming Guide's ULP limits. For the CPU, PyTorch names none."""

    def contract(call: Call) -> Contract:
        return replace(PRECISE, ulp_limit=f64 if call.dtype == "f64" else f32) if on_gpu(call) else PRECISE

    return contract


@builtin("exp", contract=cuda_math(2, 1), empty=True, compiled=with_libdevice(cuda_math(2, 1)))
def exp(x: torch.Tensor, inplace: bool = False) -> torch.Tensor:
    """torch.exp"""
    return x.exp_() if inplace else torch.exp(x)


@builtin("log", contract=cuda_math(1, 1), empty=True, compiled=with_libdevice(cuda_math(1, 1)))
def log(x: torch.Tensor, inplace: bool = False) -> torch.Tensor:
    """torch.log"""
    return x.log_() if inplace else torch.log(x)


@builtin("sqrt", contract=cuda_math(0, 0), empty=True, compiled=cuda_math(0, 0))
def sqrt(x: torch.Tensor, inplace: bool = False) -> torch.Tensor:
    """torch.sqrt"""
    return x.sqrt_() if inplace else torch.sqrt(x)


@builtin("rsqrt", contract=cuda_math(2, 1), empty=True, compiled=with_libdevice(cuda_math(2, 1)))
def rsqrt(x: torch.Tensor, inplace: bool = False) -> torch.Tensor:
    """torch.rsqrt"""
    return x.rsqrt_() if inplace else torch.rsqrt(x)


@builtin("sin", contract=cuda_math(2, 2), empty=True, compiled=with_libdevice(cuda_math(2, 2)))
def sin(x: torch.Tensor, inplace: bool = False) -> torch.Tensor:
    """torch.sin"""
    return x.sin_() if inplace else torch.sin(x)


@builtin("cos", contract=cuda_math(2, 2), empty=True, compiled=with_libdevice(cuda_math(2, 2)))
def cos(x: torch.Tensor, inplace: bool = False) -> torch.Tensor:
    """torch.cos"""
    return x.cos_() if inplace else torch.cos(x)


@builtin("erf", contract=cuda_math(2, 2), empty=True, compiled=with_libdevice(cuda_math(2, 2)))
def erf(x: torch.Tensor, inplace: bool = False) -> torch.Tensor:
    """torch.erf"""
    return x.erf_() if inplace else torch.erf(x)


def takes_scalar(call: Call) -> bool:
    """With the option `scalar`, y is one broadcast number. The function passes it as a Python number."""
    y = call.operands["y"]
    return not is_on(call, "scalar") or y.span == 1


def takes_divisor(call: Call) -> bool:
    """On a GPU, a quotient by a Python number is a product with its reciprocal, which has no contract."""
    return takes_scalar(call) and not (is_on(call, "scalar") and on_gpu(call))


binary = functools.partial(builtin, empty=True, eager_options={"scalar": [False, True]})


@binary("pow", contract=cuda_math(4, 2), supports=takes_scalar, compiled=with_libdevice(cuda_math(4, 2)))
def power(x: torch.Tensor, y: torch.Tensor, scalar: bool = False, inplace: bool = False) -> torch.Tensor:
    """torch.pow"""
    exponent = y[(0,) * y.dim()].item() if scalar else y
    if scalar and exponent != 2 and (abs(exponent) == 0.5 or x.element_size() == 2):
        raise NotImplementedError("PyTorch computes this power as a root, or rounds several products")
    return x.pow_(exponent) if inplace else torch.pow(x, exponent)


@binary(
    "div", contract=cuda_math(0, 0), supports=takes_divisor, compiled=in_triton(cuda_math(0, 0), ulp_limit=2)
)
def div(x: torch.Tensor, y: torch.Tensor, scalar: bool = False, inplace: bool = False) -> torch.Tensor:
    """torch.div"""
    divisor = y[(0,) * y.dim()].item() if scalar else y
    return x.div_(divisor) if inplace else torch.div(x, divisor)


@builtin(
    "tanh", contract=cuda_math(2, 1), empty=True, backward=True, compiled=with_libdevice(cuda_math(2, 1))
)
def tanh(x: torch.Tensor, inplace: bool = False) -> torch.Tensor:
    """torch.tanh"""
    return x.tanh_() if inplace else torch.tanh(x)


@builtin(
    "sigmoid",
    contract=cuda_math(2, 1),
    empty=True,
    backward=True,
    compiled=in_triton(cuda_math(2, 1), approximate=True),
)
def sigmoid(x: torch.Tensor, inplace: bool = False) -> torch.Tensor:
    """torch.sigmoid"""
    return x.sigmoid_() if inplace else torch.sigmoid(x)


@builtin(
    "gelu", contract=cuda_math(2, 2), empty=True, backward=True, compiled=with_libdevice(cuda_math(2, 2))
)
def gelu(x: torch.Tensor, inplace: bool = False) -> torch.Tensor:
    """torch.nn.functional.gelu"""
    out: torch.Tensor = torch.ops.aten.gelu_(x) if inplace else torch.nn.functional.gelu(x)
    return out


# Inductor's SiLU has libdevice's exp, which flushes, and Triton's approximate division.
COMPILED_SILU = in_triton(cuda_math(2, 1), approximate=True, flush_to_zero=True)


@builtin("silu", contract=cuda_math(2, 1), empty=True, backward=True, compiled=COMPILED_SILU)
def silu(x: torch.Tensor, inplace: bool = False) -> torch.Tensor:
    """torch.nn.functional.silu"""
    return torch.nn.functional.silu(x, inplace)


@builtin(
    "gelu_tanh", contract=cuda_math(2, 1), empty=True, backward=True, compiled=with_libdevice(cuda_math(2, 1))
)
def gelu_tanh(x: torch.Tensor, inplace: bool = False) -> torch.Tensor:
    """torch.nn.functional.gelu, in its tanh form"""
    gelu = torch.ops.aten.gelu_ if inplace else torch.nn.functional.gelu
    out: torch.Tensor = gelu(x, approximate="tanh")
    return out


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
def relu(x: torch.Tensor, inplace: bool = False) -> torch.Tensor:
    """torch.relu"""
    return x.relu_() if inplace else torch.relu(x)
