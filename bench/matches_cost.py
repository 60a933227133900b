#!/usr/bin/env python3
"""The time and the GPU memory of `assert_matches`, warm, against those of its reference alone in float64."""

import argparse
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

import ulpfuzz

Function = Callable[..., Tensor]


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    scores: Tensor = q @ k.mT * q.shape[-1] ** -0.5
    return scores.softmax(-1) @ v


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * weight


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return F.silu(gate) * up


def mlp(x: Tensor, first: Tensor, second: Tensor) -> Tensor:
    return F.gelu(x @ first / 64) @ second


# The kernel, its reference, and the shapes of their inputs.
KERNELS: dict[str, tuple[Function, Function, list[tuple[int, ...]]]] = {
    "attention": (F.scaled_dot_product_attention, attention, [(1, 8, 2048, 128)] * 3),
    "matmul": (torch.mm, torch.mm, [(4096, 4096)] * 2),
    "mlp": (mlp, mlp, [(2048, 4096), (4096, 11008), (11008, 4096)]),
    "rms_norm": (
        lambda x, weight: F.rms_norm(x, weight.shape, weight, 1e-6),
        rms_norm,
        [(8192, 4096), (4096,)],
    ),
    "swiglu": (swiglu, swiglu, [(4096, 11008)] * 2),
    "softmax": (lambda x: x.softmax(-1), lambda x: x.softmax(-1), [(2048, 32000)]),
}


def cost(work: Callable[[], Any], device: str) -> tuple[float, int]:
    """The least seconds of a few calls, and the most bytes that were in use on a GPU."""
    seconds = []
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
    for _ in range(3):
        start = time.perf_counter()
        work()
        if device == "cuda":
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return min(seconds), torch.cuda.max_memory_allocated() if device == "cuda" else 0


def measure(name: str, dtype: torch.dtype, has_gradients: bool, device: str, shrink: int) -> None:
    kernel, reference, shapes = KERNELS[name]
    torch.manual_seed(0)
    sizes = [[extent // shrink if extent > 128 else extent for extent in shape] for shape in shapes]
    inputs = [torch.randn(each, device=device).to(dtype).requires_grad_(has_gradients) for each in sizes]

    def in_float64() -> None:
        wide = [each.double() for each in inputs]
        out = reference(*wide)
        if has_gradients:
            torch.autograd.grad(out, wide, torch.ones_like(out))

    alone = cost(in_float64, device)
    ours = cost(lambda: ulpfuzz.assert_matches(kernel, reference, *inputs), device)
    memory = f"{ours[1] / alone[1]:5.1f} times the memory" if alone[1] else ""
    passes = "both passes" if has_gradients else "forward"
    print(
        f"{name:10}{dtype!s:16}{passes:12}{ours[0]:7.3f} s{ours[0] / alone[0]:6.1f} times the time{memory}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--shrink", type=int, default=1, help="divides the long axes")
    arguments = parser.parse_args()
    for name in KERNELS:
        for dtype in torch.bfloat16, torch.float32:
            for has_gradients in False, True:
                measure(name, dtype, has_gradients, arguments.device, arguments.shrink)


if __name__ == "__main__":
    main()
