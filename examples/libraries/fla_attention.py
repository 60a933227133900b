"""Attention kernels of flash-linear-attention, against their formulas.

It needs `pip install fla-core` and a GPU.
"""

from typing import Any

import torch
from fla.ops import attn, gla, hgrn, linear_attn, simple_gla
from torch import Tensor

import ulpfuzz

# They are compiled and tuned anew for each number of heads and each width.
ON_GPU: dict[str, Any] = {"dtypes": "bf16", "device": "cuda", "layouts": "contiguous"}
USUAL_HEADS: dict[str, Any] = {"limits": {"heads": 4, "width": range(8, 257, 8)}, **ON_GPU}


def plain(batch: int = 2, tokens: int = 300, heads: int = 4, width: int = 64, *, dtype: torch.dtype) -> Any:
    return [torch.randn(batch, tokens, heads, width, dtype=dtype) for _ in range(3)]


def gated(batch: int = 2, tokens: int = 300, heads: int = 4, width: int = 64, *, dtype: torch.dtype) -> Any:
    return *plain(batch, tokens, heads, width, dtype=dtype), -torch.rand(batch, tokens, heads)


def scores_of(q: Tensor, k: Tensor) -> Tensor:
    scores: Tensor = torch.einsum("bihd,bjhd->bhij", q.float(), k.float()) * q.shape[3] ** -0.5
    return scores


def mixed(weights: Tensor, v: Tensor) -> Tensor:
    return torch.einsum("bhij,bjhd->bihd", weights, v.float()).to(v.dtype)


def causal(scores: Tensor) -> Tensor:
    return scores.masked_fill(torch.ones_like(scores, dtype=torch.bool).triu(1), -torch.inf)


def decays_of(g: Tensor) -> Tensor:
    """The logarithm of what is left at token i of token j."""
    sums = g.mT.cumsum(2)
    return causal(sums[..., None] - sums[..., None, :])


def softmax_reference(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return mixed(causal(scores_of(q, k)).softmax(3), v)


@ulpfuzz.target(reference=softmax_reference, inputs=plain, backward=True, **USUAL_HEADS)
def softmax_attention(q: Tensor, k: Tensor, v: Tensor) -> Any:
    return attn.parallel_attn(q, k, v)


def forgetting_reference(q: Tensor, k: Tensor, v: Tensor, g: Tensor) -> Tensor:
    return mixed((scores_of(q, k) + decays_of(g)).softmax(3), v)


@ulpfuzz.target(reference=forgetting_reference, inputs=gated, **USUAL_HEADS)
def forgetting_attention(q: Tensor, k: Tensor, v: Tensor, g: Tensor) -> Any:
    return attn.parallel_attn(q, k, v, g)


@ulpfuzz.target(reference=lambda q, k, v: mixed(scores_of(q, k).tril(), v), inputs=plain, **USUAL_HEADS)
def linear_attention(q: Tensor, k: Tensor, v: Tensor) -> Any:
    return linear_attn.chunk_linear_attn(q, k, v, normalize=False)[0]


def gated_reference(q: Tensor, k: Tensor, v: Tensor, g: Tensor) -> Tensor:
    return mixed(scores_of(q, k) * decays_of(g).exp(), v)


@ulpfuzz.target(reference=gated_reference, inputs=gated, **USUAL_HEADS)
def chunked_gated(q: Tensor, k: Tensor, v: Tensor, g: Tensor) -> Any:
    return simple_gla.chunk_simple_gla(q, k, v, g)[0]


@ulpfuzz.target(reference=gated_reference, inputs=gated, **USUAL_HEADS)
def recurrent_gated(q: Tensor, k: Tensor, v: Tensor, g: Tensor) -> Any:
    return simple_gla.fused_recurrent_simple_gla(q, k, v, g)[0]


@ulpfuzz.target(reference=gated_reference, inputs=gated, **USUAL_HEADS)
def parallel_gated(q: Tensor, k: Tensor, v: Tensor, g: Tensor) -> Any:
    return simple_gla.parallel_simple_gla(q, k, v, g)[0]


@ulpfuzz.target(reference=gated_reference, inputs=gated, **USUAL_HEADS)
def gate_for_each_feature(q: Tensor, k: Tensor, v: Tensor, g: Tensor) -> Any:
    return gla.chunk_gla(q, k, v, g[..., None].expand(q.shape))[0]


def scan_inputs(batch: int = 2, tokens: int = 200, width: int = 256, *, dtype: torch.dtype) -> Any:
    return torch.randn(batch, tokens, width, dtype=dtype), -torch.rand(batch, tokens, width, dtype=dtype)


def scan_reference(x: Tensor, g: Tensor) -> Tensor:
    states = [x[:, 0].float()]
    for value, kept in zip(x.unbind(1)[1:], g.float().exp().unbind(1)[1:], strict=True):
        states.append(states[-1] * kept + value)
    return torch.stack(states, 1).to(x.dtype)


@ulpfuzz.target(reference=scan_reference, inputs=scan_inputs, **ON_GPU)
def chunked_scan(x: Tensor, g: Tensor) -> Any:
    return hgrn.chunk_hgrn(x, g)[0]


@ulpfuzz.target(reference=scan_reference, inputs=scan_inputs, **ON_GPU)
def recurrent_scan(x: Tensor, g: Tensor) -> Any:
    return hgrn.fused_recurrent_hgrn(x, g)[0]
