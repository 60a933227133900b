"""Each built-in op without scales as a user would give it: a PyTorch function, and a maker of inputs.

The parameters have the names of the op's operands and attributes. A gradient's op has no entry, as it is
checked through `backward=True`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

Arguments = dict[str, Any]


@dataclass(frozen=True)
class Problem:
    op: str
    reference: Callable[..., Any]
    inputs: Callable[..., Arguments]


def rows_of(*names: str, weights: tuple[str, ...] = (), **settings: Any) -> Callable[..., Arguments]:
    def inputs(rows: int = 64, cols: int = 512, *, dtype: torch.dtype) -> Arguments:
        return {
            **{name: torch.randn(rows, cols, dtype=dtype) for name in names},
            **{name: torch.randn(cols, dtype=dtype) for name in weights},
            **settings,
        }

    return inputs


def logits(**settings: Any) -> Callable[..., Arguments]:
    def inputs(rows: int = 64, cols: int = 512, *, dtype: torch.dtype) -> Arguments:
        return {"x": torch.randn(rows, cols, dtype=dtype), "target": torch.randint(cols, (rows,)), **settings}

    return inputs


def images(*weights: str, **settings: Any) -> Callable[..., Arguments]:
    def inputs(n: int = 4, c: int = 16, h: int = 14, w: int = 14, *, dtype: torch.dtype) -> Arguments:
        return {
            "x": torch.randn(n, c, h, w, dtype=dtype),
            **{name: torch.randn(c, dtype=dtype) for name in weights},
            **settings,
        }

    return inputs


def matrices(batch: int = 2, m: int = 64, n: int = 64, k: int = 256, *, dtype: torch.dtype) -> Arguments:
    return {"a": torch.randn(batch, m, k, dtype=dtype), "b": torch.randn(batch, k, n, dtype=dtype)}


def filters(n: int = 2, c: int = 8, h: int = 16, w: int = 16, k: int = 8, *, dtype: torch.dtype) -> Arguments:
    x, weight = torch.randn(n, c, h, w, dtype=dtype), torch.randn(k, c, 3, 3, dtype=dtype)
    return {"x": x, "weight": weight, "pad_h": 1, "stride_w": 2}


def angles(
    batch: int = 2, heads: int = 4, positions: int = 64, pairs: int = 32, *, dtype: torch.dtype
) -> Arguments:
    x, angle = torch.randn(batch, heads, positions, 2 * pairs, dtype=dtype), torch.randn(positions, pairs)
    return {"x": x, "cos": angle.cos().to(dtype), "sin": angle.sin().to(dtype)}


def heads_of(**settings: Any) -> Callable[..., Arguments]:
    def inputs(
        batch: int = 1,
        heads: int = 2,
        queries: int = 96,
        keys: int = 96,
        head_dim: int = 32,
        *,
        dtype: torch.dtype,
    ) -> Arguments:
        lengths = {"query": queries, "key": keys, "value": keys}
        made = {
            name: torch.randn(batch, heads, each, head_dim, dtype=dtype) for name, each in lengths.items()
        }
        return {**made, **settings}

    return inputs


def moments(rows: int = 64, cols: int = 512, *, dtype: torch.dtype) -> Arguments:
    made = rows_of("param", "grad", "exp_avg", "exp_avg_sq", lr=0.01, step=3)(rows, cols, dtype=dtype)
    return {**made, "exp_avg_sq": made["exp_avg_sq"].abs()}


def adam(param: Tensor, grad: Tensor, exp_avg: Tensor, exp_avg_sq: Tensor, lr: float, step: int) -> None:
    first, second = exp_avg.float().lerp(grad.float(), 0.1), exp_avg_sq.float().lerp(grad.float() ** 2, 0.001)
    param.sub_(lr / (1 - 0.9**step) * first / ((second / (1 - 0.999**step)).sqrt() + 1e-8))
    exp_avg.copy_(first)
    exp_avg_sq.copy_(second)


def sgd(param: Tensor, grad: Tensor, momentum_buffer: Tensor, lr: float, momentum: float) -> None:
    param.sub_(momentum_buffer.mul_(momentum).add_(grad), alpha=lr)


def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


def _on_rows(op: str, function: Callable[[Tensor], Tensor]) -> Problem:
    return Problem(op, lambda x: function(x), rows_of("x"))


_ELEMENTWISE = ("cos", "erf", "exp", "log", "relu", "rsqrt", "sigmoid", "sin", "sqrt", "tanh")
_WINDOW = {"r": 3, "s": 2, "stride_h": 2, "stride_w": 2, "pad_h": 1}

PROBLEMS = {
    each.op: each
    for each in (
        *(_on_rows(name, getattr(torch, name)) for name in _ELEMENTWISE),
        _on_rows("gelu", F.gelu),
        _on_rows("gelu_tanh", lambda x: F.gelu(x, approximate="tanh")),
        _on_rows("silu", F.silu),
        _on_rows("sum", lambda x: x.sum(1)),
        _on_rows("mean", lambda x: x.mean(1)),
        _on_rows("max", lambda x: x.amax(1)),
        _on_rows("norm", lambda x: torch.linalg.vector_norm(x, dim=1)),
        _on_rows("var", lambda x: x.var(1)),
        _on_rows("std", lambda x: x.std(1)),
        _on_rows("cumsum", lambda x: x.cumsum(1)),
        _on_rows("logsumexp", lambda x: x.logsumexp(1)),
        _on_rows("softmax", lambda x: x.softmax(1)),
        _on_rows("log_softmax", lambda x: x.log_softmax(1)),
        Problem("div", lambda x, y: x / y, rows_of("x", "y")),
        Problem("pow", lambda x, y: x**y, rows_of("x", "y")),
        Problem("dot", lambda x, y: (x[:, None] @ y[:, :, None]).flatten(), rows_of("x", "y")),
        Problem("swiglu", lambda gate, up: F.silu(gate) * up, rows_of("gate", "up")),
        Problem("geglu", lambda gate, up: F.gelu(gate, approximate="tanh") * up, rows_of("gate", "up")),
        Problem(
            "layer_norm",
            lambda x, weight, bias: F.layer_norm(x, weight.shape, weight, bias),
            rows_of("x", weights=("weight", "bias")),
        ),
        Problem(
            "rms_norm",
            lambda x, weight, eps: F.rms_norm(x, weight.shape, weight, eps),
            rows_of("x", weights=("weight",), eps=1e-6),
        ),
        Problem(
            "group_norm",
            lambda x, weight, bias, groups: F.group_norm(x, groups, weight, bias),
            images("weight", "bias", groups=2),
        ),
        Problem(
            "batch_norm",
            lambda x, weight, bias, training: F.batch_norm(x, None, None, weight, bias, training),
            images("weight", "bias", training=True),
        ),
        Problem(
            "cross_entropy",
            lambda x, target, reduction: F.cross_entropy(x, target, reduction=reduction),
            logits(reduction="none"),
        ),
        Problem("matmul", lambda a, b: a @ b, matrices),
        Problem(
            "conv2d",
            lambda x, weight, pad_h, stride_w: F.conv2d(x, weight, None, (1, stride_w), (pad_h, 0)),
            filters,
        ),
        *(
            Problem(
                name,
                lambda x, r, s, stride_h, stride_w, pad_h, pool=pool: pool(
                    x, (r, s), (stride_h, stride_w), (pad_h, 0)
                ),
                images(**_WINDOW),
            )
            for name, pool in (("avg_pool2d", F.avg_pool2d), ("max_pool2d", F.max_pool2d))
        ),
        Problem("rope", rope, angles),
        Problem(
            "scaled_dot_product_attention",
            lambda query, key, value, is_causal: F.scaled_dot_product_attention(
                query, key, value, is_causal=is_causal
            ),
            heads_of(is_causal=True),
        ),
        Problem("adam", adam, moments),
        Problem("sgd", sgd, rows_of("param", "grad", "momentum_buffer", lr=0.01, momentum=0.9)),
    )
}
