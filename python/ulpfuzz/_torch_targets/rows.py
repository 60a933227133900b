"""Reductions, scans, softmax and the norm layers."""

import math
from dataclasses import replace

import torch

from .._call import Call
from .._contract import Contract
from .._declaration import Limit
from .declaring import (
    FLOATS,
    PRECISE,
    builtin,
    in_triton,
    is_16_bit,
    is_on,
    on_gpu,
    op_by_op,
    with_f32,
    with_libdevice,
)

# Triton's quotient is good to 2 ULP. With no exponential in the op, `approximate` allows nothing else.
DIVIDES = in_triton(approximate=True)


def scan_contract(call: Call) -> Contract:
    return replace(PRECISE, deterministic=not on_gpu(call))


def loss_contract(call: Call) -> Contract:
    """Label smoothing is a chain of ops on the stored log-probabilities, which are worked out in f32."""
    in_parts = call.attributes["label_smoothing"] > 0 and is_16_bit(call)
    return replace(PRECISE, partial_format="input", partial_count=1) if in_parts else PRECISE


@builtin("sum", empty=True, compiled=PRECISE)
def total(x: torch.Tensor, dims: tuple[int, ...]) -> torch.Tensor:
    """torch.sum"""
    return torch.sum(x, dims)


@builtin("sum", variant="to_f32", dtypes=with_f32("out"), empty=True)
def total_to_f32(x: torch.Tensor, dims: tuple[int, ...]) -> torch.Tensor:
    """torch.sum with dtype=torch.float32"""
    return torch.sum(x, dims, dtype=torch.float32)


@builtin("mean", compiled=DIVIDES)
def mean(x: torch.Tensor, dims: tuple[int, ...]) -> torch.Tensor:
    """torch.mean"""
    return torch.mean(x, dims)


def takes_maximum(call: Call) -> bool:
    """An index is along one axis."""
    return not is_on(call, "indices") or call.axes.count("cols") <= 1


@builtin("max", options={"indices": [False, True]}, supports=takes_maximum, compiled=PRECISE)
def maximum(x: torch.Tensor, dims: tuple[int, ...], indices: bool) -> torch.Tensor:
    """torch.amax, or with indices torch.max"""
    return torch.max(x, dims[0]).values if indices else torch.amax(x, dims)


@builtin("norm", empty=True, compiled=PRECISE)
def norm(x: torch.Tensor, p: int, dims: tuple[int, ...]) -> torch.Tensor:
    """torch.linalg.vector_norm"""
    out: torch.Tensor = torch.linalg.vector_norm(x, p, dims)
    return out


@builtin("var", compiled=DIVIDES)
def var(x: torch.Tensor, dims: tuple[int, ...], correction: int) -> torch.Tensor:
    """torch.var"""
    return torch.var(x, dims, correction=correction)


@builtin("std", compiled=DIVIDES)
def std(x: torch.Tensor, dims: tuple[int, ...], correction: int) -> torch.Tensor:
    """torch.std"""
    return torch.std(x, dims, correction=correction)


@builtin("dot", limits={"rows": Limit(high=64)}, ranks=())
def dot(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    """torch.dot, for each row"""
    return torch.stack([torch.dot(left, right) for left, right in zip(x, y, strict=True)])


# On the CPU, Inductor has no scan and calls the eager kernel.
@builtin("cumsum", contract=scan_contract, empty=True, compiled=scan_contract, compiled_devices=["cuda"])
def cumsum(x: torch.Tensor, dim: int, inplace: bool = False) -> torch.Tensor:
    """torch.cumsum"""
    return x.cumsum_(dim) if inplace else torch.cumsum(x, dim)


@builtin("logsumexp", contract=op_by_op, backward=True, compiled=with_libdevice())
def logsumexp(x: torch.Tensor, dims: tuple[int, ...]) -> torch.Tensor:
    """torch.logsumexp"""
    return torch.logsumexp(x, dims)


@builtin("softmax", backward=True, compiled=with_libdevice())
def softmax(x: torch.Tensor, dim: int, inplace: bool = False) -> torch.Tensor:
    """torch.softmax"""
    return torch.softmax(x, dim, out=x) if inplace else torch.softmax(x, dim)


@builtin("log_softmax", backward=True, compiled=with_libdevice())
def log_softmax(x: torch.Tensor, dim: int, inplace: bool = False) -> torch.Tensor:
    """torch.log_softmax"""
    return torch.log_softmax(x, dim, out=x) if inplace else torch.log_softmax(x, dim)


@builtin("softmax", variant="to_f32", dtypes=with_f32("out"), backward=True)
def softmax_to_f32(x: torch.Tensor, dim: int) -> torch.Tensor:
    """torch.softmax with dtype=torch.float32, as autocast calls it"""
    return torch.softmax(x, dim, dtype=torch.float32)


@builtin("log_softmax", variant="to_f32", dtypes=with_f32("out"), backward=True)
def log_softmax_to_f32(x: torch.Tensor, dim: int) -> torch.Tensor:
    """torch.log_softmax with dtype=torch.float32, as autocast calls it"""
    return torch.log_softmax(x, dim, dtype=torch.float32)


@builtin(
    "cross_entropy", ranks=(), contract=loss_contract, backward=True, compiled=with_libdevice(loss_contract)
)
def cross_entropy(
    x: torch.Tensor, target: torch.Tensor, reduction: str, label_smoothing: float, ignore_index: int
) -> torch.Tensor:
    """torch.nn.functional.cross_entropy"""
    return torch.nn.functional.cross_entropy(
        x, target, reduction=reduction, label_smoothing=label_smoothing, ignore_index=ignore_index
    )


# Only the CPU's layer norm and group norm take f32 weights beside a narrower x.
@builtin("layer_norm", cpu_dtypes=with_f32("weight", "bias"), backward=True, compiled=with_libdevice(DIVIDES))
def layer_norm(
    x: torch.Tensor,
    weight: torch.Tensor | None = None,
    bias: torch.Tensor | None = None,
    *,
    eps: float,
    normalized_ndim: int,
) -> torch.Tensor:
    """torch.nn.functional.layer_norm"""
    return torch.nn.functional.layer_norm(x, x.shape[-normalized_ndim:], weight, bias, eps)


@builtin("rms_norm", dtypes=[*FLOATS, *with_f32("weight")], backward=True, compiled=with_libdevice(DIVIDES))
def rms_norm(
    x: torch.Tensor, weight: torch.Tensor | None = None, *, eps: float, normalized_ndim: int
) -> torch.Tensor:
    """torch.nn.functional.rms_norm"""
    return torch.nn.functional.rms_norm(x, x.shape[-normalized_ndim:], weight, eps)


def takes_group_norm(call: Call) -> bool:
    """PyTorch refuses a single sample whose groups have one element each."""
    return bool(math.prod(call.dims.values()) > call.attributes["groups"])


@builtin(
    "group_norm",
    cpu_dtypes=with_f32("weight", "bias"),
    backward=True,
    supports=takes_group_norm,
    compiled=with_libdevice(DIVIDES),
)
def group_norm(
    x: torch.Tensor,
    weight: torch.Tensor | None = None,
    bias: torch.Tensor | None = None,
    *,
    groups: int,
    eps: float,
) -> torch.Tensor:
    """torch.nn.functional.group_norm"""
    return torch.nn.functional.group_norm(x, groups, weight, bias, eps)
