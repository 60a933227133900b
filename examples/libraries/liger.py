"""Kernels of Liger-Kernel against their PyTorch references. It needs `pip install liger-kernel` and a GPU."""

from typing import Any

import torch
from liger_kernel.transformers import functional as liger
from torch import Tensor
from torch.nn import functional as F

import ulpfuzz

ON_GPU: dict[str, Any] = {"dtypes": ["bf16"], "device": "cuda", "backward": True, "layouts": "contiguous"}


def swiglu_inputs(rows: int = 4096, cols: int = 14336, *, dtype: torch.dtype) -> Any:
    return torch.randn(rows, cols, dtype=dtype), torch.randn(rows, cols, dtype=dtype)


def swiglu_reference(gate: Tensor, up: Tensor) -> Tensor:
    return F.silu(gate) * up


# Its backward pass leaves the gradients in the inputs' memory, and it refuses longer rows.
@ulpfuzz.target(
    reference=swiglu_reference,
    inputs=swiglu_inputs,
    overwrites=["gate", "up"],
    limits={"cols": range(1, 65537)},
    **ON_GPU,
)
def swiglu(gate: Tensor, up: Tensor) -> Any:
    return liger.liger_swiglu(gate, up)


def rope_inputs(
    batch: int = 2, groups: int = 8, tokens: int = 2048, pairs: int = 64, *, dtype: torch.dtype
) -> Any:
    q, k = (torch.randn(batch, heads, tokens, 2 * pairs, dtype=dtype) for heads in (4 * groups, groups))
    angles = torch.randn(1, tokens, pairs).repeat(1, 1, 2)
    return q.requires_grad_(), k.requires_grad_(), angles.cos().to(dtype), angles.sin().to(dtype)


def rope_reference(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> Any:
    def turned(x: Tensor) -> Tensor:
        first, second = x.chunk(2, -1)
        return x * cos + torch.cat([-second, first], -1) * sin

    return turned(q), turned(k)


# It works in place, both ways. A token's heads must fit one Triton block.
# A search finds that 0.8.5 is wrong for a batch of single tokens, where it trusts the stride of that axis.
@ulpfuzz.target(
    reference=rope_reference,
    inputs=rope_inputs,
    overwrites="grad_out",
    limits={"groups": range(1, 17), "pairs": range(1, 129)},
    **ON_GPU,
)
def rope(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> Any:
    return liger.liger_rope(q.clone(), k.clone(), cos, sin)


def loss_inputs(
    tokens: int = 2048, hidden: int = 2048, vocabulary: int = 32000, *, dtype: torch.dtype
) -> Any:
    x, weight = torch.randn(tokens, hidden, dtype=dtype), torch.randn(vocabulary, hidden, dtype=dtype)
    return x, weight * hidden**-0.5, torch.randint(vocabulary, (tokens,))


def loss_reference(x: Tensor, weight: Tensor, target: Tensor) -> Tensor:
    return F.cross_entropy((x @ weight.T).float(), target)


# Without accum_dtype it sums the weight's gradient over its chunks in 16 bits.
@ulpfuzz.target(reference=loss_reference, inputs=loss_inputs, **ON_GPU)
def linear_cross_entropy(x: Tensor, weight: Tensor, target: Tensor) -> Any:
    return liger.liger_fused_linear_cross_entropy(x, weight, target, accum_dtype=torch.float32)


def norm_inputs(batch: int = 2, per_group: int = 16, length: int = 256, *, dtype: torch.dtype) -> Any:
    channels = 32 * per_group
    return [
        torch.randn(shape, dtype=dtype) for shape in ((batch, channels, length), (channels,), (channels,))
    ]


def norm_reference(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.group_norm(x, 32, weight, bias)


# A search finds defects in this one, as of Liger-Kernel 0.8.5.
@ulpfuzz.target(
    reference=norm_reference, inputs=norm_inputs, dtypes=["f16", "bf16"], device="cuda", layouts="contiguous"
)
def group_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Any:
    return liger.liger_group_norm(x, weight, bias, len(weight), 32, 1e-5)
