"""Fused functions under torch.compile. Each is its own reference."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

import ulpfuzz

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SETTINGS: dict[str, Any] = {"dtypes": ["bf16", "f32"], "device": DEVICE}


def rows_of(rows: int = 1024, cols: int = 4096, *, dtype: torch.dtype) -> Any:
    return torch.randn(rows, cols, dtype=dtype), torch.randn(cols, dtype=dtype)


def images(n: int = 4, c: int = 32, h: int = 28, w: int = 28, *, dtype: torch.dtype) -> Any:
    return torch.randn(n, c, h, w, dtype=dtype)


@ulpfuzz.target(inputs=rows_of, backward=True, **SETTINGS)
@torch.compile(dynamic=True)
def bias_gelu_norm(x: Tensor, bias: Tensor) -> Tensor:
    return F.layer_norm(F.gelu(x + bias), bias.shape)


@ulpfuzz.target(inputs=rows_of, **SETTINGS)
@torch.compile(dynamic=True)
def capped_entropy(x: Tensor, bias: Tensor) -> Tensor:
    logs = (30 * ((x + bias).float() / 30).tanh()).log_softmax(1)
    return -(logs.exp() * logs).sum(1)


@ulpfuzz.target(inputs=rows_of, **SETTINGS)
@torch.compile(dynamic=True)
def running_mean(x: Tensor, weight: Tensor) -> Tensor:
    return (x * weight).float().cumsum(1) / torch.arange(1, x.shape[1] + 1, device=x.device)


@ulpfuzz.target(inputs=images, **SETTINGS)
@torch.compile
def pooled_sum(x: Tensor) -> Tensor:
    return F.adaptive_avg_pool2d(x, 5).flatten(1).sum(1)


@ulpfuzz.target(inputs=images, **SETTINGS)
@torch.compile
def resized_norm(x: Tensor) -> Tensor:
    return F.silu(F.instance_norm(F.interpolate(x, scale_factor=1.5, mode="bilinear")))
