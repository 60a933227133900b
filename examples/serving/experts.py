"""A mixture-of-experts layer that sorts its tokens by expert. Some experts may get none."""

from typing import Any

import torch
from torch import Tensor

import ulpfuzz

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def inputs(tokens: int = 256, experts: int = 8, width: int = 64, *, dtype: torch.dtype) -> Any:
    x, weights = torch.randn(tokens, width, dtype=dtype), torch.randn(experts, width, width, dtype=dtype)
    return x, weights, torch.randint(experts, (tokens,))


def reference(x: Tensor, weights: Tensor, chosen: Tensor) -> Tensor:
    out = torch.zeros_like(x)
    for expert, weight in enumerate(weights):
        out[chosen == expert] = x[chosen == expert] @ weight
    return out


def _in_groups(x: Tensor, weights: Tensor, chosen: Tensor, counts: Tensor) -> Tensor:
    order = chosen.argsort(stable=True)
    groups = x[order].split(counts.tolist())
    products = [group.float() @ weight.float() for group, weight in zip(groups, weights, strict=False)]
    return torch.empty_like(x).index_copy_(0, order, torch.cat(products).to(x.dtype))


declare = ulpfuzz.target(
    reference=reference,
    inputs=inputs,
    dtypes=["bf16", "f32"],
    device=DEVICE,
    limits={"experts": range(1, 65)},
)


@declare
def buggy(x: Tensor, weights: Tensor, chosen: Tensor) -> Tensor:
    # An expert with no token gets no count, so every later group takes its neighbour's weights.
    return _in_groups(x, weights, chosen, torch.unique(chosen, return_counts=True)[1])


@declare
def fixed(x: Tensor, weights: Tensor, chosen: Tensor) -> Tensor:
    return _in_groups(x, weights, chosen, chosen.bincount(minlength=len(weights)))
