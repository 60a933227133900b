"""Fused attention with an online softmax. A program takes a tile of one head's queries."""

# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-decorators
import torch
import triton
import triton.language as tl

import ulpfuzz

DEVICE = "cpu" if triton.knobs.runtime.interpret else "cuda"
TILE = 64


@triton.jit(do_not_specialize=["queries", "keys", "causal"])
def attention_kernel(q, k, v, out, queries, keys, scale, causal, WIDTH: tl.constexpr, TILE: tl.constexpr):
    program = tl.program_id(0).to(tl.int64)
    head = program // tl.cdiv(queries, TILE)
    rows = (program % tl.cdiv(queries, TILE) * TILE + tl.arange(0, TILE))[:, None]
    features = tl.arange(0, WIDTH)[None, :]
    query_at = (head * queries + rows) * WIDTH + features
    query = tl.load(q + query_at, rows < queries, other=0.0)

    peak = tl.full([TILE], -float("inf"), tl.float32)
    total = tl.zeros([TILE], tl.float32)
    sums = tl.zeros([TILE, WIDTH], tl.float32)
    for start in range(0, keys, TILE):
        at = start + tl.arange(0, TILE)
        key_at = (head * keys + at[:, None]) * WIDTH + features
        key = tl.load(k + key_at, at[:, None] < keys, other=0.0)
        value = tl.load(v + key_at, at[:, None] < keys, other=0.0)
        seen = (at[None, :] < keys) & ((causal == 0) | (at[None, :] <= rows))
        scores = tl.where(seen, tl.dot(query, tl.trans(key)) * scale, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp(scores - new_peak[:, None])
        decay = tl.exp(peak - new_peak)
        total = total * decay + tl.sum(weights, 1)
        sums = tl.dot(weights.to(value.dtype), value, sums * decay[:, None])
        peak = new_peak
    tl.store(out + query_at, sums / total[:, None], rows < queries)


@ulpfuzz.target(
    "scaled_dot_product_attention",
    dtypes="f16",
    arrays="torch",
    device=DEVICE,
    layouts="contiguous",
    limits={"head_dim": [32, 64]},
)
def attention(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, is_causal: bool, scale: float
) -> torch.Tensor:
    batch, heads, queries, width = query.shape
    out = torch.empty_like(query)
    attention_kernel[(batch * heads * triton.cdiv(queries, TILE),)](
        query, key, value, out, queries, key.shape[2], float(scale), int(is_causal), WIDTH=width, TILE=TILE
    )
    return out
