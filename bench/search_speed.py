#!/usr/bin/env python3
"""Judged f32 matmuls a second: `ulpfuzz fuzz` beside the PyTorch loop that an engineer would write instead.

Both rerun each case and compare the bits. The loop's time leaves out its start, and that of ulpfuzz does not.
"""

import argparse
import json
import math
import random
import subprocess
import tempfile
import time
from pathlib import Path

import torch

# The least and the most of m, n and k.
SHAPES = {
    "small": [(1, 64), (1, 64), (1, 64)],
    "tall": [(2_500_000, 2_500_000), (5, 5), (7, 7)],
    "1024^3": [(1024, 1024), (1024, 1024), (1024, 1024)],
}


def draw(low: int, high: int) -> int:
    """Every order of magnitude is as likely, as in ulpfuzz's search."""
    return min(high, int(low * math.pow((high + 1) / low, random.random())))


def check_in_pytorch(m: int, n: int, k: int) -> bool:
    a, b = torch.randn(m, k), torch.randn(k, n)
    a_gpu, b_gpu = a.cuda(), b.cuda()
    first, second = a_gpu @ b_gpu, a_gpu @ b_gpu
    repeats = torch.equal(first, second)
    is_close = torch.allclose(first.cpu().double(), a.double() @ b.double(), rtol=1e-3, atol=1e-3)
    return bool(is_close and repeats)


def pytorch_rate(ranges: list[tuple[int, int]], seconds: float) -> float:
    check_in_pytorch(*(high for _, high in ranges))
    started = time.perf_counter()
    cases = 0
    while (elapsed := time.perf_counter() - started) < seconds:
        if not check_in_pytorch(*(draw(*each) for each in ranges)):
            raise SystemExit("the PyTorch loop found a wrong product")
        cases += 1
    return cases / elapsed


def ulpfuzz_rate(program: str, ranges: list[tuple[int, int]], seconds: float) -> float:
    dims = ",".join(f"{name}={low}:{high}" for name, (low, high) in zip("mnk", ranges, strict=True))
    with tempfile.TemporaryDirectory() as folder:
        search = [program, "fuzz", "cublas.matmul.sgemm", "--dims", f"batch=1,{dims}", "--seed", "1"]
        shares = ["--giant-share", "0", "--minimize-share", "0"]
        output = ["--time", f"{seconds}s", "--out", str(Path(folder) / "out"), "--json"]
        ran = subprocess.run([*search, *shares, *output], capture_output=True, text=True, check=False)
    if ran.returncode > 1:
        raise SystemExit(ran.stderr)
    summary = json.loads(ran.stdout)
    return float(summary["cases"] / summary["seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ulpfuzz", default="ulpfuzz", help="the program")
    parser.add_argument("--seconds", type=float, default=12, help="of each search; the loop gets a quarter")
    arguments = parser.parse_args()
    print(f"{'shape':8}{'PyTorch/s':>12}{'ulpfuzz/s':>12}{'ratio':>8}")
    for name, ranges in SHAPES.items():
        ours = ulpfuzz_rate(arguments.ulpfuzz, ranges, arguments.seconds)
        theirs = pytorch_rate(ranges, arguments.seconds / 4)
        print(f"{name:8}{theirs:12,.1f}{ours:12,.1f}{ours / theirs:8.1f}", flush=True)


if __name__ == "__main__":
    main()
