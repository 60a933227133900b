"""Decoding attention over a paged cache, whose unused slots hold whatever was there before."""

from typing import Any

import torch
from torch import Tensor

import ulpfuzz

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
PAGE = 16


def inputs(batch: int = 4, pages: int = 8, width: int = 64, *, dtype: torch.dtype) -> Any:
    """Each sequence owns `pages` pages, in any order, and fills a part of them."""
    table = torch.rand(batch * pages).argsort().view(batch, pages)
    lengths = torch.randint(1, pages * PAGE + 1, (batch,))
    is_unused = torch.empty(batch * pages, PAGE, dtype=torch.bool)
    is_unused[table] = (torch.arange(pages * PAGE) >= lengths[:, None]).view(batch, pages, PAGE)
    keys, values = (
        torch.randn(batch * pages, PAGE, width, dtype=dtype).masked_fill(is_unused[..., None], torch.nan)
        for _ in range(2)
    )
    return torch.randn(batch, width, dtype=dtype), keys, values, table, lengths


def reference(query: Tensor, keys: Tensor, values: Tensor, table: Tensor, lengths: Tensor) -> Tensor:
    rows = []
    for q, own, length in zip(query.float(), table, lengths.tolist(), strict=True):
        k, v = (each[own].flatten(0, 1)[:length].float() for each in (keys, values))
        rows.append((k @ q * len(q) ** -0.5).softmax(0) @ v)
    return torch.stack(rows).to(query.dtype)


def _weights(query: Tensor, keys: Tensor, table: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """Over whole pages, as a kernel loads them. Also gives the slots that are in use."""
    is_used = torch.arange(table.shape[1] * PAGE, device=table.device) < lengths[:, None]
    scores = keys[table].flatten(1, 2).float() @ query.float()[..., None] * query.shape[1] ** -0.5
    return scores.mT.where(is_used[:, None], -torch.inf).softmax(-1), is_used


declare = ulpfuzz.target(
    reference=reference, inputs=inputs, dtypes=["bf16", "f32"], device=DEVICE, limits={"batch": range(1, 65)}
)


@declare
def buggy(query: Tensor, keys: Tensor, values: Tensor, table: Tensor, lengths: Tensor) -> Tensor:
    # The weight of an unused slot is 0, but 0 times NaN is NaN. A cache of zeros never shows this.
    weights, _ = _weights(query, keys, table, lengths)
    return (weights @ values[table].flatten(1, 2).float()).squeeze(1).to(query.dtype)


@declare
def fixed(query: Tensor, keys: Tensor, values: Tensor, table: Tensor, lengths: Tensor) -> Tensor:
    weights, is_used = _weights(query, keys, table, lengths)
    loaded = values[table].flatten(1, 2).float().where(is_used[..., None], 0)
    return (weights @ loaded).squeeze(1).to(query.dtype)
