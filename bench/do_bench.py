#!/usr/bin/env python3
"""Holds the times of `ulpfuzz bench` against Triton's do_bench, on matmuls that PyTorch can repeat.

PyTorch makes its own call of cuBLAS, so a row counts only if both launched the same kernels.
A GPU lowers its clock under a long load on its tensor cores, so do_bench runs in bursts, as `ulpfuzz bench`
does. Its time under its own defaults, 125 ms of unbroken calls, is shown beside that.
Exit status: 0 if all such rows agree, 1 if one does not, 2 if there is none.
"""

import argparse
import json
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import torch
from triton.testing import do_bench

DTYPES = {"f64": torch.float64, "f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
SHORTEST_SECONDS = 100e-6
TOLERANCE = 0.05
BURSTS = 9
BURST_MILLISECONDS = 2
SECONDS_OF_REST = 0.05


def is_candidate(row: dict[str, Any]) -> bool:
    return bool(
        row["status"] == "ok"
        and (row["op"], row["device"]) == ("matmul", "cuda")
        and row["dtype"] in DTYPES
        and row["case"]["dims"]["batch"] == 1
        and row["timing"]["seconds"] > SHORTEST_SECONDS
    )


def time_in_pytorch(row: dict[str, Any]) -> tuple[float, float, set[str]]:
    """Returns the median seconds in bursts and under a long load, and the kernels that were launched."""
    m, n, k = (row["case"]["dims"][name] for name in "mnk")
    a, b, c = (
        torch.randn(shape, device="cuda", dtype=DTYPES[row["dtype"]]) for shape in ((m, k), (k, n), (m, n))
    )
    torch.backends.cuda.matmul.allow_tf32 = "math=tf32" in row["options"]

    def call() -> None:
        torch.mm(a, b, out=c)

    def burst() -> float:
        time.sleep(SECONDS_OF_REST)
        return float(do_bench(call, warmup=0, rep=BURST_MILLISECONDS, return_mode="median"))

    seconds = 1e-3 * statistics.median(burst() for _ in range(BURSTS))
    sustained = 1e-3 * float(do_bench(call, return_mode="median"))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        call()
        torch.cuda.synchronize()
    cuda = torch._C._autograd.DeviceType.CUDA
    on_gpu = (event.name for event in profile.events() if event.device_type == cuda)
    return seconds, sustained, {name for name in on_gpu if not name.startswith(("Memset", "Memcpy"))}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="written by `ulpfuzz bench --out` on this GPU")
    path = parser.parse_args().file
    try:
        rows = [row for row in json.loads(path.read_bytes())["rows"] if is_candidate(row)]
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"{path}: cannot read it as a result file: {error!r}")

    agreements = []
    for row in rows:
        seconds, sustained, kernels = time_in_pytorch(row)
        if kernels != set(row["kernels"]):
            print(f"{row['name']}: PyTorch launches other kernels", file=sys.stderr)
            continue
        ours = row["timing"]["seconds"]
        agreements.append(abs(ours / seconds - 1) <= TOLERANCE)
        print(
            f"{row['name']}: {ours * 1e6:.1f} us, do_bench {seconds * 1e6:.1f} us ({ours / seconds - 1:+.1%})"
            f"; under a long load {sustained * 1e6:.1f} us ({ours / sustained - 1:+.1%})"
        )
    if not agreements:
        parser.error("no row is a matmul of over 100 us for which PyTorch launches the same kernels")
    return 0 if all(agreements) else 1


if __name__ == "__main__":
    sys.exit(main())
