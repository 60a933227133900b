"""SageAttention quantises queries and keys to int8, and so is judged by that format's noise."""

import torch
import torch.nn.functional as F
from sageattention import sageattn

import ulpfuzz


def inputs(
    batch: int = 1, heads: int = 8, tokens: int = 2048, *, dtype: torch.dtype
) -> tuple[torch.Tensor, ...]:
    return tuple(torch.randn(batch, heads, tokens, 128, dtype=dtype) for _ in range(3))


def reference(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    return F.scaled_dot_product_attention(q, k, v)


@ulpfuzz.target(
    reference=reference,
    inputs=inputs,
    dtypes=["f16"],
    device="cuda",
    layouts="contiguous",
    contract=ulpfuzz.Contract(input_format="i8"),
)
def in_int8(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    out: torch.Tensor = sageattn(q, k.clone(), v)  # it subtracts the keys' mean in place
    return out


@ulpfuzz.target(reference=reference, inputs=inputs, dtypes=["f16"], device="cuda", layouts="contiguous")
def exact(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    return F.scaled_dot_product_attention(q, k, v)
