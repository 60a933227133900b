"""The chunked gated delta rule of flash-linear-attention, against a loop over the tokens.

It needs `pip install fla-core` and a GPU. On Hopper, 0.6.2 refuses the backward pass under
Triton 3.4 to 3.7.0, and 0.4.1 does not.
"""

from typing import Any

import torch
from fla.ops.gated_delta_rule import chunk_gated_delta_rule
from torch import Tensor
from torch.nn import functional as F

import ulpfuzz


def inputs(batch: int = 1, tokens: int = 512, heads: int = 8, *, dtype: torch.dtype) -> Any:
    q, k, v = (torch.randn(batch, tokens, heads, 128) for _ in range(3))
    decay, beta = -0.1 * torch.rand(batch, tokens, heads), torch.rand(batch, tokens, heads)
    return (
        F.normalize(q, dim=-1).to(dtype),
        F.normalize(k, dim=-1).to(dtype),
        v.to(dtype),
        decay,
        beta.to(dtype),
    )


def reference(q: Tensor, k: Tensor, v: Tensor, decay: Tensor, beta: Tensor) -> Any:
    state = q.new_zeros(len(q), q.shape[2], k.shape[3], v.shape[3], dtype=torch.float32)
    steps = (
        each.float().unbind(1)
        for each in (q[..., None, :], k[..., None, :], v[..., None, :], decay.exp(), beta)
    )
    outputs = []
    for query, key, value, kept, rate in zip(*steps, strict=True):
        state = state * kept[..., None, None]
        state = state + key.mT @ ((value - key @ state) * rate[..., None, None])
        outputs.append(query @ state)
    return (torch.stack(outputs, 1).squeeze(3) * q.shape[3] ** -0.5).to(q.dtype)


# It is compiled and tuned anew for each number of heads, which takes minutes.
@ulpfuzz.target(
    reference=reference,
    inputs=inputs,
    dtypes="bf16",
    device="cuda",
    backward=True,
    layouts="contiguous",
    limits={"heads": 8},
)
def chunked(q: Tensor, k: Tensor, v: Tensor, decay: Tensor, beta: Tensor) -> Any:
    return chunk_gated_delta_rule(q, k, v, decay, beta)[0]
