"""Quantises each row to e4m3, with a scale for every 128 columns."""

from typing import Any

import torch
from torch import Tensor

import ulpfuzz

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BLOCK = 128
LARGEST = torch.finfo(torch.float8_e4m3fn).max
LEAST_PEAK = 1e-10


def inputs(rows: int = 64, blocks: int = 8, *, dtype: torch.dtype) -> Tensor:
    return torch.randn(rows, blocks * BLOCK, dtype=dtype)


def reference(x: Tensor) -> Any:
    blocks = x.float().unflatten(1, (-1, BLOCK))
    scales = blocks.abs().amax(2, keepdim=True).clamp(min=LEAST_PEAK) / LARGEST
    return (blocks / scales).to(torch.float8_e4m3fn).flatten(1), scales.squeeze(2)


def _quantised(blocks: Tensor, peaks: Tensor) -> Any:
    """It multiplies by the reciprocal, so near a tie it may take the other neighbour than the reference."""
    codes = (blocks * (LARGEST / peaks)).to(torch.float8_e4m3fn)
    return codes.flatten(1), peaks.squeeze(2).clamp(min=LEAST_PEAK) / LARGEST


declare = ulpfuzz.target(reference=reference, inputs=inputs, dtypes=["bf16", "f32"], device=DEVICE)


@declare
def buggy(x: Tensor) -> Any:
    # A block of zeros, as padding is, gives 0 times Inf.
    blocks = x.float().unflatten(1, (-1, BLOCK))
    return _quantised(blocks, blocks.abs().amax(2, keepdim=True))


@declare
def fixed(x: Tensor) -> Any:
    blocks = x.float().unflatten(1, (-1, BLOCK))
    return _quantised(blocks, blocks.abs().amax(2, keepdim=True).clamp(min=LEAST_PEAK))
