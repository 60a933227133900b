"""PyTorch's fused grouped-query attention, against the formula. It needs a GPU."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

import ulpfuzz


def inputs(batch: int = 1, groups: int = 2, tokens: int = 2048, *, dtype: torch.dtype) -> Any:
    return [torch.randn(batch, heads, tokens, 128, dtype=dtype) for heads in (4 * groups, groups, groups)]


def reference(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    hidden = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool, device=q.device).triu(1)
    k, v = (each.float().repeat_interleave(4, 1) for each in (k, v))
    scores: Tensor = q.float() @ k.mT * q.shape[-1] ** -0.5
    return (scores.masked_fill(hidden, -torch.inf).softmax(-1) @ v).to(q.dtype)


@ulpfuzz.target(
    reference=reference,
    inputs=inputs,
    dtypes="bf16",
    device="cuda",
    backward=True,
    layouts="contiguous",
    backward_contract={"deterministic": False},
)
def fused(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.FLASH_ATTENTION):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
