"""Kernels of FlagGems as built-in ops. It needs `pip install flag-gems` and a GPU.

They are called by name, because `flag_gems.enable()` would also replace the ops of other files' references.
"""

from typing import Any

import flag_gems as gems
from torch import Tensor

import ulpfuzz

ON_GPU: dict[str, Any] = {"dtypes": ["bf16", "f16", "f32"], "arrays": "torch", "device": "cuda"}
ANY_RANK: dict[str, Any] = {"ranks": "any", **ON_GPU}
IN_16_BITS: dict[str, Any] = {**ON_GPU, "dtypes": ["bf16", "f16"]}
Pair = tuple[int, int]


@ulpfuzz.target("softmax", **ANY_RANK)
def softmax(x: Tensor, dim: int) -> Any:
    return gems.softmax(x, dim)


@ulpfuzz.target("log_softmax", **ANY_RANK)
def log_softmax(x: Tensor, dim: int) -> Any:
    return gems.log_softmax(x, dim)


@ulpfuzz.target("cumsum", **ANY_RANK)
def cumsum(x: Tensor, dim: int) -> Any:
    return gems.cumsum(x, dim)


@ulpfuzz.target("sum", **ANY_RANK)
def total(x: Tensor, dims: tuple[int, ...]) -> Any:
    return gems.sum_dim(x, list(dims))


@ulpfuzz.target("mean", **ANY_RANK)
def mean(x: Tensor, dims: tuple[int, ...]) -> Any:
    return gems.mean_dim(x, list(dims))


@ulpfuzz.target("max", **ANY_RANK)
def amax(x: Tensor, dims: tuple[int, ...]) -> Any:
    return gems.amax(x, list(dims))


@ulpfuzz.target("var", **ANY_RANK)
def var(x: Tensor, dims: tuple[int, ...], correction: int) -> Any:
    return gems.var_correction(x, list(dims), correction=correction)


@ulpfuzz.target("std", **ANY_RANK)
def std(x: Tensor, dims: tuple[int, ...], correction: int) -> Any:
    return gems.std(x, list(dims), correction=correction)


@ulpfuzz.target("norm", **ANY_RANK)
def norm(x: Tensor, dims: tuple[int, ...], p: int) -> Any:
    return gems.vector_norm(x, p, list(dims))


@ulpfuzz.target("layer_norm", **ON_GPU)
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Any:
    return gems.layer_norm(x, x.shape[1:], weight, bias, eps)[0]


@ulpfuzz.target("layer_norm_backward", **ON_GPU)
def layer_norm_backward(grad_out: Tensor, x: Tensor, weight: Tensor, eps: float) -> Any:
    _, means, scales = gems.layer_norm(x, x.shape[1:], weight, weight, eps)
    return gems.layer_norm_backward(grad_out, x, x.shape[1:], means, scales, weight, weight, [True] * 3)


@ulpfuzz.target("rms_norm", backward=True, **ON_GPU)
def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Any:
    return gems.rms_norm(x, x.shape[1:], weight, eps)


@ulpfuzz.target("group_norm", **ON_GPU)
def group_norm(x: Tensor, weight: Tensor, bias: Tensor, groups: int, eps: float) -> Any:
    n, c, h, w = x.shape
    return gems.group_norm(x.contiguous(), weight, bias, n, c, h * w, groups, eps)[0]


@ulpfuzz.target("group_norm_backward", layouts="contiguous", **ON_GPU)
def group_norm_backward(grad_out: Tensor, x: Tensor, weight: Tensor, groups: int, eps: float) -> Any:
    sizes = len(x), x.shape[1], x.shape[2] * x.shape[3], groups
    _, means, scales = gems.group_norm(x, weight, weight, *sizes, eps)
    return gems.group_norm_backward(grad_out, x, means, scales, weight, *sizes, [True] * 3)


@ulpfuzz.target("cross_entropy", backward=True, **ON_GPU)
def cross_entropy(
    x: Tensor, target: Tensor, reduction: str, ignore_index: int, label_smoothing: float
) -> Any:
    return gems.cross_entropy_loss(x, target, None, reduction, ignore_index, label_smoothing)


@ulpfuzz.target("gelu_tanh_backward", **ON_GPU)
def gelu_backward(grad_out: Tensor, x: Tensor) -> Any:
    return gems.gelu_backward(grad_out, x, approximate="tanh")


@ulpfuzz.target("swiglu", backward=True, **ON_GPU)
def swiglu(gate: Tensor, up: Tensor) -> Any:
    return gems.silu_and_mul(gate, up)


@ulpfuzz.target("geglu", backward=True, **ON_GPU)
def geglu(gate: Tensor, up: Tensor) -> Any:
    return gems.gelu_and_mul(gate, up, "tanh")


@ulpfuzz.target("pow", **ON_GPU)
def power(x: Tensor, y: Tensor) -> Any:
    return gems.pow_tensor_tensor(x, y)


@ulpfuzz.target("matmul", squeeze="batch", **IN_16_BITS)
def mm(a: Tensor, b: Tensor) -> Any:
    return gems.mm(a, b)


@ulpfuzz.target("matmul", **IN_16_BITS)
def bmm(a: Tensor, b: Tensor) -> Any:
    return gems.bmm(a, b)


@ulpfuzz.target("matmul", squeeze="batch", limits={"n": 1}, **ON_GPU)
def mv(a: Tensor, b: Tensor) -> Any:
    return gems.mv(a, b[:, 0])[:, None]


@ulpfuzz.target("dot", limits={"rows": 1}, **ON_GPU)
def dot(x: Tensor, y: Tensor) -> Any:
    return gems.dot(x[0], y[0])[None]


@ulpfuzz.target("conv2d", **IN_16_BITS)
def conv2d(x: Tensor, weight: Tensor, stride: Pair, padding: Pair, dilation: Pair, groups: int) -> Any:
    return gems.conv2d(x, weight, None, stride, padding, dilation, groups)


@ulpfuzz.target("avg_pool2d", **ON_GPU)
def avg_pool2d(x: Tensor, kernel_size: Pair, stride: Pair, padding: Pair, count_include_pad: bool) -> Any:
    return gems.avg_pool2d(x, kernel_size, stride, padding, False, count_include_pad)


@ulpfuzz.target("max_pool2d", **ON_GPU)
def max_pool2d(x: Tensor, kernel_size: Pair, stride: Pair, padding: Pair) -> Any:
    return gems.max_pool2d_with_indices(x, kernel_size, stride, padding)[0]


@ulpfuzz.target("max_pool2d_backward", **ON_GPU)
def max_pool2d_backward(grad_out: Tensor, x: Tensor, kernel_size: Pair, stride: Pair, padding: Pair) -> Any:
    _, indices = gems.max_pool2d_with_indices(x, kernel_size, stride, padding)
    return gems.max_pool2d_backward(grad_out, x, indices, kernel_size, stride, padding, 1, False)


@ulpfuzz.target(
    "scaled_dot_product_attention",
    backward=True,
    layouts="contiguous",
    limits={"head_dim": [64, 128]},
    **IN_16_BITS,
)
def attention(query: Tensor, key: Tensor, value: Tensor, is_causal: bool, scale: float) -> Any:
    return gems.scaled_dot_product_attention(query, key, value, is_causal=is_causal, scale=scale)
