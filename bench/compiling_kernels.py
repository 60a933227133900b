#!/usr/bin/env python3
"""Searches of kernels that compile for each new shape, from empty caches: the RMS norms of Liger and of FLA.

It needs PyTorch, Triton, liger-kernel, fla-core and einops in the Python that runs it, or in `--packages`.
The exit status is 1 if a search falls short of its goal.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

MODEL_SHAPE = (8192, 4096)

# Each process notes its calls at the model's shape. The first to call at all is the one that searches, and
# the others only compile ahead or confirm.
TARGET = """\
import os
import torch
import ulpfuzz
{imports}

def note(what):
    with open({notes!r}, "a") as file:
        print(os.getpid(), what, file=file)

has_called = False

@ulpfuzz.target("rms_norm", dtypes=["bf16", "f16", "f32"], arrays="torch", device="cuda",
                limits={{"cols": range(1, {most_cols} + 1)}})
def rms_norm(x, weight=None, *, eps):
    global has_called
    if not has_called:
        has_called = True
        note("first")
    out = {call}
    if x.shape == {model_shape}:
        note("model")
    return out
"""

# A case is run twice.
CALLS_OF_A_CASE = 2


@dataclass(frozen=True)
class Kernel:
    imports: str
    call: str
    most_cols: int  # it refuses more
    cases_a_minute: int  # the goal


KERNELS = {
    # In the mode "gemma" it computes in f32 throughout, as the default contract says.
    "liger": Kernel(
        "from liger_kernel.ops.rms_norm import LigerRMSNormFunction",
        'LigerRMSNormFunction.apply(x, weight, eps, 0.0, "gemma")',
        65536,
        10_000,
    ),
    "fla": Kernel(
        "from fla.modules.norm.layernorm import rms_norm as fla_rms_norm",
        "fla_rms_norm(x, weight, None, eps=eps)",
        16384,
        2000,
    ),
}

HEADING = "kernel     cases    goal  seconds  compiling  compiled  8192x4096  defects  largest shape"


def cases_at_model_shape(notes: Path) -> int:
    lines = notes.read_text().splitlines() if notes.exists() else []
    return lines.count(lines[0].replace("first", "model")) // CALLS_OF_A_CASE if lines else 0


def search(name: str, arguments: argparse.Namespace, root: Path) -> tuple[str, bool]:
    """Gives a row of the table, and whether the goal was met."""
    kernel, folder = KERNELS[name], root / name
    folder.mkdir(parents=True)
    notes, file = folder / "calls.txt", folder / f"{name}_norm.py"
    file.write_text(TARGET.format(**vars(kernel), notes=str(notes), model_shape=MODEL_SHAPE))
    with tempfile.TemporaryDirectory() as caches:
        paths = [*(str(each.resolve()) for each in arguments.packages), os.environ.get("PYTHONPATH", "")]
        variables = {
            **os.environ,
            "ULPFUZZ_PYTHON": sys.executable,
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            "TRITON_CACHE_DIR": f"{caches}/triton",
            "TORCHINDUCTOR_CACHE_DIR": f"{caches}/inductor",
            "CUDA_CACHE_PATH": f"{caches}/cuda",
        }
        # Python's own bytecode is no part of the test, and a package that was only unpacked has none.
        subprocess.run(
            [sys.executable, "-c", kernel.imports],
            env={**variables, "TRITON_CACHE_DIR": f"{caches}/import"},
            check=False,
        )
        command = [arguments.ulpfuzz, "fuzz", str(file), "--time", f"{arguments.seconds}s"]
        command += ["--seed", str(arguments.seed), "--out", str(folder / "out"), "--json", *arguments.flags]
        ran = subprocess.run(command, env=variables, stdout=subprocess.PIPE, text=True, check=False)
        compiled = len(list(Path(caches).glob("triton/*/*.cubin")))
    try:
        summary = json.loads(ran.stdout)
        (target,), (clock,) = summary["targets"], summary["clock"]
    except (ValueError, KeyError):
        return f"{name:7}ulpfuzz ended with status {ran.returncode} and no summary", False
    goal = round(kernel.cases_a_minute * arguments.seconds / 60)
    at_model = cases_at_model_shape(notes)
    defects = sum(each["severity"] == "defect" for each in summary["findings"])
    largest = " x ".join(map(str, target["largest"].values()))
    compiling = clock.get("seconds_compiling", math.nan)  # an earlier release does not say
    row = (
        f"{name:7}{summary['cases']:9,}{goal:8,}{summary['seconds']:9.1f}"
        f"{compiling:11.1f}{compiled:10,}{at_model:11}{defects:9}  {largest}"
    )
    return row, summary["cases"] >= goal and at_model > 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ulpfuzz", default="ulpfuzz", help="the program")
    parser.add_argument("--kernels", nargs="+", choices=list(KERNELS), default=list(KERNELS))
    parser.add_argument("--packages", type=Path, action="append", default=[], help="a folder to import from")
    parser.add_argument("--seconds", type=float, default=60, help="of each search")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--side-by-side", action="store_true", help="run the searches at once, on one GPU")
    parser.add_argument("--out", type=Path, help="a new folder, in which to keep the campaigns")
    parser.add_argument("flags", nargs="*", help="further flags for ulpfuzz fuzz, after --")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        ThreadPoolExecutor(len(arguments.kernels) if arguments.side_by_side else 1) as pool,
    ):
        root = (arguments.out or Path(scratch)).resolve()
        results = list(pool.map(lambda name: search(name, arguments, root), arguments.kernels))
    print(HEADING, *(row for row, _ in results), sep="\n")
    sys.exit(0 if all(is_met for _, is_met in results) else 1)


if __name__ == "__main__":
    main()
