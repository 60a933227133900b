"""Kernels of FlagGems against the PyTorch functions that they replace.

It needs `pip install flag-gems` and a GPU.
"""

from typing import Any

import flag_gems as gems
import torch
from torch import Tensor
from torch.nn import functional as F

import ulpfuzz

ON_GPU: dict[str, Any] = {"dtypes": ["bf16", "f32"], "device": "cuda"}


def one(rows: int = 512, cols: int = 1000, *, dtype: torch.dtype) -> Any:
    return torch.randn(rows, cols, dtype=dtype)


def two(rows: int = 512, cols: int = 1000, *, dtype: torch.dtype) -> Any:
    return one(rows, cols, dtype=dtype), one(rows, cols, dtype=dtype)


def images(n: int = 4, c: int = 16, h: int = 28, w: int = 28, *, dtype: torch.dtype) -> Any:
    return torch.randn(n, c, h, w, dtype=dtype)


@ulpfuzz.target(reference=F.softplus, inputs=one, **ON_GPU)
def softplus(x: Tensor) -> Any:
    return gems.softplus(x)


@ulpfuzz.target(reference=F.logsigmoid, inputs=one, **ON_GPU)
def log_sigmoid(x: Tensor) -> Any:
    return gems.log_sigmoid(x)


@ulpfuzz.target(reference=torch.expm1, inputs=one, **ON_GPU)
def expm1(x: Tensor) -> Any:
    return gems.expm1(x)


@ulpfuzz.target(reference=torch.asinh, inputs=one, **ON_GPU)
def asinh(x: Tensor) -> Any:
    return gems.arcsinh(x)


@ulpfuzz.target(reference=torch.logaddexp, inputs=two, **ON_GPU)
def logaddexp(x: Tensor, y: Tensor) -> Any:
    return gems.logaddexp(x, y)


@ulpfuzz.target(reference=F.mse_loss, inputs=two, **ON_GPU)
def mse_loss(x: Tensor, y: Tensor) -> Any:
    return gems.mse_loss(x, y)


# It sums with atomics.
@ulpfuzz.target(reference=F.soft_margin_loss, inputs=two, contract={"deterministic": False}, **ON_GPU)
def soft_margin_loss(x: Tensor, y: Tensor) -> Any:
    return gems.soft_margin_loss(x, y)


@ulpfuzz.target(reference=lambda x: torch.var_mean(x, (0, 1)), inputs=one, **ON_GPU)
def var_mean(x: Tensor) -> Any:
    return gems.var_mean(x)


@ulpfuzz.target(reference=torch.std, inputs=one, **ON_GPU)
def std_of_all(x: Tensor) -> Any:
    return gems.std(x)


@ulpfuzz.target(reference=torch.sum, inputs=one, **ON_GPU)
def sum_of_all(x: Tensor) -> Any:
    return gems.sum(x)


@ulpfuzz.target(reference=torch.linalg.vector_norm, inputs=one, **ON_GPU)
def norm_of_all(x: Tensor) -> Any:
    return gems.vector_norm(x)


@ulpfuzz.target(reference=lambda x: x.argmax(1), inputs=one, **ON_GPU)
def argmax(x: Tensor) -> Any:
    return gems.argmax(x, 1)


@ulpfuzz.target(reference=lambda x: x.cummax(1).values, inputs=one, **ON_GPU)
def cummax(x: Tensor) -> Any:
    return gems.cummax(x, 1)[0]


@ulpfuzz.target(reference=lambda x: x.topk(8), inputs=one, **ON_GPU)
def topk(x: Tensor) -> Any:
    return gems.topk(x, 8)


@ulpfuzz.target(reference=lambda x: x.sort(), inputs=one, **ON_GPU)
def sort(x: Tensor) -> Any:
    return gems.sort(x)


@ulpfuzz.target(reference=torch.tril, inputs=one, **ON_GPU)
def tril(x: Tensor) -> Any:
    return gems.tril(x)


@ulpfuzz.target(reference=lambda x: F.pad(x, (1, 2, 2, 1), "reflect"), inputs=images, **ON_GPU)
def reflection_pad(x: Tensor) -> Any:
    return gems.reflection_pad2d(x, (1, 2, 2, 1))


@ulpfuzz.target(reference=lambda x: F.interpolate(x, (33, 40), mode="bicubic"), inputs=images, **ON_GPU)
def bicubic(x: Tensor) -> Any:
    return gems.upsample_bicubic2d(x, (33, 40), False)


@ulpfuzz.target(reference=lambda x: F.batch_norm(x, None, None, training=True), inputs=images, **ON_GPU)
def batch_norm(x: Tensor) -> Any:
    return gems.batch_norm(x, training=True)[0]


@ulpfuzz.target(reference=F.instance_norm, inputs=images, backward=True, **ON_GPU)
def instance_norm(x: Tensor) -> Any:
    return gems.instance_norm(x)


def residual(rows: int = 512, cols: int = 4096, *, dtype: torch.dtype) -> Any:
    return *two(rows, cols, dtype=dtype), torch.randn(cols, dtype=dtype), torch.randn(cols, dtype=dtype)


@ulpfuzz.target(reference=lambda x, y, w, b: F.layer_norm(x + y, w.shape, w, b), inputs=residual, **ON_GPU)
def skip_layer_norm(x: Tensor, y: Tensor, weight: Tensor, bias: Tensor) -> Any:
    return gems.skip_layer_norm(x, y, weight.shape, weight, bias)


def weights(rows: int = 512, cols: int = 1000, *, dtype: torch.dtype) -> Any:
    return one(rows, cols, dtype=dtype), torch.randn(rows, 1, dtype=dtype)


@ulpfuzz.target(reference=lambda v, g: g * v / v.norm(dim=1, keepdim=True), inputs=weights, **ON_GPU)
def weight_norm(v: Tensor, g: Tensor) -> Any:
    return gems.weight_norm(v, g)


def factors(m: int = 256, n: int = 384, k: int = 512, *, dtype: torch.dtype) -> Any:
    return torch.randn(n, dtype=dtype), one(m, k, dtype=dtype), one(k, n, dtype=dtype)


@ulpfuzz.target(reference=torch.addmm, inputs=factors, dtypes="bf16", device="cuda")
def addmm(bias: Tensor, a: Tensor, b: Tensor) -> Any:
    return gems.addmm(bias, a, b)


def indexed(rows: int = 64, cols: int = 1000, picks: int = 300, *, dtype: torch.dtype) -> Any:
    return one(rows, cols, dtype=dtype), torch.randint(cols, (rows, picks))


@ulpfuzz.target(reference=lambda x, at: x.gather(1, at), inputs=indexed, **ON_GPU)
def gather(x: Tensor, at: Tensor) -> Any:
    return gems.gather(x, 1, at)
