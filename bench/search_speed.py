#!/usr/bin/env python3
"""Judged cases a second: `ulpfuzz fuzz` beside two loops that an engineer might write in PyTorch instead.

One loop takes its float64 reference on the host. The other takes it on the GPU, with an error bound.
All three rerun each case and compare the bits. The loops' times leave out their start, and that of
ulpfuzz does not.
"""

import argparse
import json
import math
import random
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch.nn import functional

Check = Callable[..., bool]
ROUNDOFF = 2.0**-24


def normal(dtype: torch.dtype, *shape: int) -> torch.Tensor:
    return torch.randn(shape, dtype=dtype, device="cuda")


def repeats_within(run: Callable[[], torch.Tensor], truth: torch.Tensor, bound: torch.Tensor) -> bool:
    result = run()
    return bool(torch.equal(result, run()) and ((result - truth).abs() <= bound).all())


def product_on_host(dtype: torch.dtype, m: int, n: int, k: int) -> bool:
    a, b = torch.randn(m, k, dtype=dtype), torch.randn(k, n, dtype=dtype)
    a_gpu, b_gpu = a.cuda(), b.cuda()
    first, second = a_gpu @ b_gpu, a_gpu @ b_gpu
    repeats = torch.equal(first, second)
    is_close = torch.allclose(first.cpu().double(), a.double() @ b.double(), rtol=1e-3, atol=1e-3)
    return bool(is_close and repeats)


def product_on_gpu(dtype: torch.dtype, m: int, n: int, k: int) -> bool:
    """The same three products as in ulpfuzz's budget: of the values, their magnitudes and their squares."""
    a, b = normal(dtype, m, k), normal(dtype, k, n)
    left, right = a.double(), b.double()
    magnitudes = left.abs() @ right.abs()
    walk = (left.square() @ right.square()).sqrt()
    bound = ((k + 3) * ROUNDOFF + torch.finfo(dtype).eps) * magnitudes + ROUNDOFF * walk
    return repeats_within(lambda: a @ b, left @ right, bound)


def layer_norm_on_gpu(dtype: torch.dtype, rows: int, cols: int) -> bool:
    x = normal(dtype, rows, cols)
    wide = x.double()
    centred = wide - wide.mean(1, keepdim=True)
    scale = (centred.square().mean(1, keepdim=True) + 1e-5).rsqrt()
    bound = cols * ROUNDOFF * scale * (wide.abs().mean(1, keepdim=True) + centred.abs())
    return repeats_within(lambda: functional.layer_norm(x, (cols,)), centred * scale, bound)


def attention_on_gpu(dtype: torch.dtype, heads: int, queries: int, keys: int, head_dim: int) -> bool:
    inputs = [normal(dtype, 1, heads, length, head_dim) for length in (queries, keys, keys)]
    query, key, value = (each.double() for each in inputs)
    weights = torch.softmax(query @ key.mT / math.sqrt(head_dim), -1)
    slip = torch.finfo(dtype).eps + head_dim * ROUNDOFF * (query.abs() @ key.abs().mT)
    bound = (weights * slip) @ value.abs()
    return repeats_within(
        lambda: functional.scaled_dot_product_attention(inputs[0], inputs[1], inputs[2]),
        weights @ value,
        bound,
    )


@dataclass
class Shape:
    target: str
    dtype: str
    dims: dict[str, int | tuple[int, int]]  # a size, or the least and the most
    on_gpu: Check
    on_host: Check | None = None

    def ranges(self) -> dict[str, tuple[int, int]]:
        return {name: size if isinstance(size, tuple) else (size, size) for name, size in self.dims.items()}


SGEMM = "cublas.matmul.sgemm"
SHAPES = {
    "small": Shape(SGEMM, "f32", {"m": (1, 64), "n": (1, 64), "k": (1, 64)}, product_on_gpu, product_on_host),
    "tall": Shape(SGEMM, "f32", {"m": 2_500_000, "n": 5, "k": 7}, product_on_gpu, product_on_host),
    "cube": Shape(SGEMM, "f32", {"m": 1024, "n": 1024, "k": 1024}, product_on_gpu, product_on_host),
    "large": Shape("cublas.matmul.gemm_ex", "bf16", {"m": 4096, "n": 14336, "k": 4096}, product_on_gpu),
    "norm": Shape("cuda.layer_norm.two_pass", "f32", {"rows": 4096, "cols": 4096}, layer_norm_on_gpu),
    "attention": Shape(
        "cuda.scaled_dot_product_attention",
        "bf16",
        {"heads": 8, "queries": 2048, "keys": 2048, "head_dim": 128},
        attention_on_gpu,
    ),
}


def draw(low: int, high: int) -> int:
    """Every order of magnitude is as likely, as in ulpfuzz's search."""
    return min(high, int(low * math.pow((high + 1) / low, random.random())))


def pytorch_rate(check: Check, shape: Shape, seconds: float) -> float:
    dtype = {"f32": torch.float32, "bf16": torch.bfloat16}[shape.dtype]
    ranges = shape.ranges().values()
    check(dtype, *(high for _, high in ranges))
    started = time.perf_counter()
    cases = 0
    while (elapsed := time.perf_counter() - started) < seconds:
        if not check(dtype, *(draw(*each) for each in ranges)):
            raise SystemExit(f"{check.__name__} found a wrong result")
        cases += 1
    torch.cuda.empty_cache()
    return cases / elapsed


def ulpfuzz_rate(program: str, shape: Shape, seconds: float) -> float:
    dims = [f"{name}={low}:{high}" for name, (low, high) in shape.ranges().items()]
    dims += [] if "rows" in shape.dims else ["batch=1"]
    with tempfile.TemporaryDirectory() as folder:
        search = [
            program,
            "fuzz",
            shape.target,
            "--dtype",
            shape.dtype,
            "--dims",
            ",".join(dims),
            "--seed",
            "1",
        ]
        shares = ["--giant-share", "0", "--minimize-share", "0"]
        output = ["--time", f"{seconds}s", "--out", str(Path(folder) / "out"), "--json"]
        ran = subprocess.run([*search, *shares, *output], capture_output=True, text=True, check=False)
    if not ran.stdout:
        raise SystemExit(ran.stderr)
    summary = json.loads(ran.stdout)
    return float(summary["cases"] / summary["seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", action="append", choices=SHAPES, help="all of them by default")
    parser.add_argument("--ulpfuzz", default="ulpfuzz", help="the program")
    parser.add_argument("--seconds", type=float, default=12, help="of each search; a loop gets an eighth")
    arguments = parser.parse_args()
    print(f"{'shape':10}{'ulpfuzz/s':>12}{'GPU loop/s':>12}{'ratio':>8}{'host loop/s':>13}{'ratio':>8}")
    for name in arguments.shape or SHAPES:
        shape = SHAPES[name]
        ours = ulpfuzz_rate(arguments.ulpfuzz, shape, arguments.seconds)
        line = f"{name:10}{ours:12,.1f}"
        for check in (shape.on_gpu, shape.on_host):
            if check:
                theirs = pytorch_rate(check, shape, arguments.seconds / 8)
                line += f"{theirs:12,.1f}{ours / theirs:8.2f} "
        print(line, flush=True)


if __name__ == "__main__":
    main()
