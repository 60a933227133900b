"""Attention through the entry points that have windows, packed sequences, soft caps or the logsumexp."""

import functools

import torch
from torch.nn.attention import flex_attention as flex

from .._call import Call
from .._declaration import Limit
from .attention import cudnn_takes, efficient_takes, fused_contract, fused_takes, is_aligned
from .declaring import builtin, on_gpu

SMALLEST_FLEX_HEAD = 16
LARGEST_FLEX_HEAD = 256


def has_aligned_inputs(call: Call) -> bool:
    """These entry points check less than the public one, whose targets report what it lets through."""
    floats = (call.operands[name] for name in ("query", "key", "value"))
    return fused_takes(call) and (not on_gpu(call) or all(map(is_aligned, floats)))


def lengths_of(offsets: torch.Tensor) -> list[int]:
    return list(offsets.diff().tolist())


declare = functools.partial(
    builtin, "scaled_dot_product_attention", devices=["cuda"], contract=fused_contract, dtypes=["f16", "bf16"]
)


@declare(
    variant="aten_flash",
    backward=True,
    features=["heads_per_kv", "logsumexp"],
    attributes={"bottom_right": 1},
    limits={"head_dim": Limit(high=256, multiple_of=8)},
    supports=has_aligned_inputs,
)
def flash_forward(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    *,
    cu_seqlens_q: torch.Tensor | None = None,
    cu_seqlens_k: torch.Tensor | None = None,
    is_causal: bool,
    scale: float,
    window_left: int,
    window_right: int,
) -> tuple[torch.Tensor, torch.Tensor]:
    """aten._flash_attention_forward, with windows and packed sequences"""
    tokens_first = [each.transpose(1, 2) for each in (query, key, value)]
    longest = query.shape[2], key.shape[2]
    if cu_seqlens_q is not None and cu_seqlens_k is not None:
        tokens_first = [each.squeeze(0) for each in tokens_first]
        longest = max(lengths_of(cu_seqlens_q)), max(lengths_of(cu_seqlens_k))
    out, logsumexp, *_ = torch.ops.aten._flash_attention_forward(
        *tokens_first,
        cu_seqlens_q,
        cu_seqlens_k,
        *longest,
        dropout_p=0.0,
        is_causal=is_causal,
        return_debug_mask=False,
        scale=scale,
        window_size_left=window_left,
        window_size_right=window_right,
    )
    if cu_seqlens_q is not None:
        out, logsumexp = out.unsqueeze(0), logsumexp.unsqueeze(0)
    return out.transpose(1, 2), logsumexp


def efficient_forward_takes(call: Call) -> bool:
    needs_a_diagonal = call.attributes["window_left"] >= 0 or call.attributes["bottom_right"] != 0
    has_one = call.attributes["is_causal"] != 0
    return efficient_takes(call) and has_aligned_inputs(call) and (has_one or not needs_a_diagonal)


@declare(
    variant="aten_efficient",
    backward=True,
    dtypes=["f32", "f16", "bf16"],
    features=["value_head_dim", "logsumexp"],
    # PyTorch's public function cuts a larger batch into parts before it calls this one.
    limits={"head_dim": Limit(multiple_of=4), "batch": Limit(high=65535)},
    supports=efficient_forward_takes,
)
def efficient_forward(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    *,
    cu_seqlens_q: torch.Tensor | None = None,
    cu_seqlens_k: torch.Tensor | None = None,
    is_causal: bool,
    scale: float,
    window_left: int,
    bottom_right: bool,
) -> tuple[torch.Tensor, torch.Tensor]:
    """aten._efficient_attention_forward, with causal windows and packed sequences"""
    queries, keys = [query.shape[2]], [key.shape[2]]
    if cu_seqlens_q is not None and cu_seqlens_k is not None:
        queries, keys = lengths_of(cu_seqlens_q), lengths_of(cu_seqlens_k)
    # torch.nn.attention.bias warns of the same.
    if bottom_right and any(own > seen for own, seen in zip(queries, keys, strict=True)):
        raise NotImplementedError("at the bottom right, a sequence needs as many keys as queries")
    out, padded, *_ = torch.ops.aten._efficient_attention_forward(
        *(each.transpose(1, 2) for each in (query, key, value)),
        bias=None,
        cu_seqlens_q=cu_seqlens_q,
        cu_seqlens_k=cu_seqlens_k,
        max_seqlen_q=None if cu_seqlens_q is None else max(queries),
        max_seqlen_k=None if cu_seqlens_q is None else max(keys),
        dropout_p=0.0,
        custom_mask_type=(2 if bottom_right else 1) if is_causal else 0,
        compute_log_sumexp=True,
        scale=scale,
        window_size=window_left + 1 if window_left >= 0 else None,  # it counts the query's own key
    )
    # Each sample or sequence has a logsumexp of the same padded length.
    parts = [padded] if cu_seqlens_q is None else padded.split(1)
    logsumexp = torch.cat([part[..., :length] for part, length in zip(parts, queries, strict=True)], -1)
    return out.transpose(1, 2), logsumexp


@declare(
    variant="aten_cudnn",
    features=["heads_per_kv", "logsumexp"],
    limits={"head_dim": Limit(high=128, multiple_of=8), "keys": Limit(low=2)},
    supports=lambda call: cudnn_takes(call) and has_aligned_inputs(call),
)
def cudnn_forward(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *, is_causal: bool, scale: float
) -> tuple[torch.Tensor, torch.Tensor]:
    """aten._scaled_dot_product_cudnn_attention, with its logsumexp"""
    out, logsumexp, *_ = torch.ops.aten._scaled_dot_product_cudnn_attention(
        query, key, value, None, compute_log_sumexp=True, is_causal=is_causal, scale=scale
    )
    return out, logsumexp.reshape(query.shape[:3])


@declare(
    variant="aten_flash",
    devices=["cpu"],
    dtypes=["f32", "f64", "f16", "bf16"],
    features=["heads_per_kv", "logsumexp"],
    supports=has_aligned_inputs,
)
def cpu_flash_forward(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *, is_causal: bool, scale: float
) -> tuple[torch.Tensor, torch.Tensor]:
    """aten._scaled_dot_product_flash_attention_for_cpu, with its logsumexp"""
    out, logsumexp = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(
        query, key, value, is_causal=is_causal, scale=scale
    )
    return out, logsumexp


def flex_takes(call: Call) -> bool:
    return (
        has_aligned_inputs(call)
        and SMALLEST_FLEX_HEAD <= call.operands["value"].shape[3] <= LARGEST_FLEX_HEAD
    )


def flex_attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    *,
    is_causal: bool,
    scale: float,
    window_left: int,
    window_right: int,
    bottom_right: bool,
    soft_cap: float,
) -> torch.Tensor:
    """flex_attention, with soft caps and windows"""
    queries, keys = query.shape[2], key.shape[2]
    shift = keys - queries if bottom_right else 0
    right = 0 if is_causal else window_right

    def is_seen(_batch: torch.Tensor, _head: torch.Tensor, q: torch.Tensor, k: torch.Tensor) -> torch.Tensor:
        ahead = k - (q + shift)
        if window_left < 0:
            return ahead <= right
        return ahead >= -window_left if right < 0 else (ahead >= -window_left) & (ahead <= right)

    def capped(
        score: torch.Tensor, _batch: torch.Tensor, _head: torch.Tensor, _q: torch.Tensor, _k: torch.Tensor
    ) -> torch.Tensor:
        return soft_cap * torch.tanh(score / soft_cap)

    mask = None
    if window_left >= 0 or right >= 0:
        mask = flex.create_block_mask(is_seen, None, None, queries, keys, device=query.device)
    grouped = key.shape[1] != query.shape[1]
    out = flex.flex_attention(query, key, value, capped if soft_cap else None, mask, scale, grouped)
    assert isinstance(out, torch.Tensor)
    return out


# Only compiled does it run a fused kernel, and on the CPU it has no gradient.
for device in ("cuda", "cpu"):
    declare(
        variant="flex",
        devices=[device],
        backward=device == "cuda",
        dtypes=["f32", "f16", "bf16"],
        compiled=fused_contract,
        only_static=True,
        features=["heads_per_kv", "value_head_dim"],
        limits={"head_dim": Limit(low=SMALLEST_FLEX_HEAD, high=LARGEST_FLEX_HEAD)},
        supports=flex_takes,
    )(flex_attention)
