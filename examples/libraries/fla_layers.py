"""Layers of flash-linear-attention. It needs `pip install fla-core` and a GPU."""

from typing import Any

import torch
from fla.modules import activations, causal_conv1d, fused_cross_entropy, norm, rotary, token_shift
from fla.ops import utils
from torch import Tensor
from torch.nn import functional as F

import ulpfuzz

ON_GPU: dict[str, Any] = {"dtypes": ["bf16", "f32"], "device": "cuda", "backward": True}
FORWARD: dict[str, Any] = {**ON_GPU, "backward": False}

# It refuses a row of over 64 KiB.
NORM: dict[str, Any] = {"limits": {"cols": range(1, 16385)}, **ON_GPU}


@ulpfuzz.target("layer_norm", arrays="torch", **NORM)
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Any:
    return norm.layernorm.layer_norm(x, weight, bias, eps=eps)


@ulpfuzz.target("rms_norm", arrays="torch", **NORM)
def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Any:
    return norm.layernorm.rms_norm(x, weight, None, eps=eps)


@ulpfuzz.target("swiglu", arrays="torch", **ON_GPU)
def swiglu(gate: Tensor, up: Tensor) -> Any:
    return activations.swiglu(gate, up)


@ulpfuzz.target(
    "cross_entropy",
    arrays="torch",
    attributes={"reduction": "none"},
    **{**ON_GPU, "dtypes": ["bf16,out=f32", "f32"]},
)
def cross_entropy(x: Tensor, target: Tensor, label_smoothing: float, ignore_index: int) -> Any:
    return fused_cross_entropy.cross_entropy_loss(x, target, label_smoothing, ignore_index=ignore_index)[0]


@ulpfuzz.target("logsumexp", arrays="torch", layouts="contiguous", **FORWARD)
def logsumexp(x: Tensor) -> Any:
    return utils.logsumexp_fwd(x, dtype=x.dtype)


def sequences(batch: int = 2, tokens: int = 512, cols: int = 1024, *, dtype: torch.dtype) -> Any:
    return torch.randn(batch, tokens, cols, dtype=dtype)


@ulpfuzz.target(reference=F.logsigmoid, inputs=sequences, **ON_GPU)
def log_sigmoid(x: Tensor) -> Any:
    return activations.logsigmoid(x)


def l2_reference(x: Tensor) -> Tensor:
    return (x.float() * (x.float().square().sum(-1, keepdim=True) + 1e-6).rsqrt()).to(x.dtype)


@ulpfuzz.target(reference=l2_reference, inputs=sequences, **NORM)
def l2_norm(x: Tensor) -> Any:
    return norm.l2norm.l2norm(x)


@ulpfuzz.target(reference=lambda x: F.pad(x, (0, 0, 1, 0))[:, :-1] - x, inputs=sequences, **ON_GPU)
def shift(x: Tensor) -> Any:
    return token_shift.token_shift(x)


@ulpfuzz.target(reference=lambda x: x.float().cumsum(1), inputs=sequences, **FORWARD)
def cumsum(x: Tensor) -> Any:
    return utils.chunk_global_cumsum(x)


def gated_inputs(rows: int = 2048, cols: int = 128, *, dtype: torch.dtype) -> Any:
    return [torch.randn(shape, dtype=dtype) for shape in ((rows, cols), (rows, cols), (cols,))]


def gated_reference(x: Tensor, gate: Tensor, weight: Tensor) -> Tensor:
    return (F.rms_norm(x.float(), weight.shape, weight.float(), 1e-6) * F.silu(gate.float())).to(x.dtype)


@ulpfuzz.target(reference=gated_reference, inputs=gated_inputs, **NORM)
def gated_rms_norm(x: Tensor, gate: Tensor, weight: Tensor) -> Any:
    return norm.fused_norm_gate.rms_norm_gated(x, gate, weight, None)


def conv_inputs(batch: int = 2, tokens: int = 512, cols: int = 1024, *, dtype: torch.dtype) -> Any:
    return [torch.randn(shape, dtype=dtype) for shape in ((batch, tokens, cols), (cols, 4), (cols,))]


def conv_reference(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    windows = F.pad(x.float(), (0, 0, 3, 0)).unfold(1, 4, 1)
    return F.silu(((windows * weight.float()).sum(-1) + bias).to(x.dtype))


@ulpfuzz.target(reference=conv_reference, inputs=conv_inputs, **ON_GPU)
def short_convolution(x: Tensor, weight: Tensor, bias: Tensor) -> Any:
    return causal_conv1d.causal_conv1d(x, weight, bias, activation="silu")[0]


def rope_inputs(
    batch: int = 2, tokens: int = 512, heads: int = 8, pairs: int = 64, *, dtype: torch.dtype
) -> Any:
    x, angles = torch.randn(batch, tokens, heads, 2 * pairs, dtype=dtype), torch.randn(tokens, pairs)
    return x.requires_grad_(), angles.cos().to(dtype), angles.sin().to(dtype)


def rope_reference(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    (first, second), cos, sin = x.chunk(2, -1), cos[:, None], sin[:, None]
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


@ulpfuzz.target(reference=rope_reference, inputs=rope_inputs, limits={"pairs": range(1, 129)}, **ON_GPU)
def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Any:
    return rotary.rotary_embedding(x, cos, sin)
