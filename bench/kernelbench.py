#!/usr/bin/env python3
"""Checks that each KernelBench problem passes as its own solution, and fails when its output is 1% off."""

import argparse
import os
import runpy
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from solutions import name_of, separates

from ulpfuzz._problems.targets import solution_targets

_SOLUTION = """
class ModelNew(Model):
    def forward(self, *inputs):
        out = super().forward(*inputs)
        return (out * {factor} if out.is_floating_point() else (out * {factor}).ceil()).to(out.dtype)
"""
_TIMES_THE_SMALLEST = 4


def reduced_dims(problem: Path) -> str:
    """From the small sizes at which ulpfuzz infers the shapes, to a few times those."""
    (target,) = solution_targets(problem, runpy.run_path(str(problem)), problem, True)
    op = target.problem_op  # type: ignore[attr-defined]
    ranges = {name: (op.sizes.small[own], op.problem.dims[own]) for name, own in op.plan.dims.items()}
    return ",".join(
        f"{name}={low}:{min(_TIMES_THE_SMALLEST * low, own)}" for name, (low, own) in ranges.items()
    )


def measure(problem: Path, arguments: argparse.Namespace) -> bool:
    torch.set_num_threads(1)
    command = ["check"]
    if not arguments.full_size:
        try:
            command = [
                "fuzz",
                "--dims",
                reduced_dims(problem),
                "--runs",
                arguments.runs,
                "--seed",
                arguments.seed,
            ]
        except Exception as error:
            print(f"{name_of(problem)}: MISSED: {error}", flush=True)
            return False
        command += ["--lanes", "1", "--minimize-share", "0", "--giant-share", "0", "--stop-at-defect"]
    right, wrong = (problem.read_text() + _SOLUTION.format(factor=each) for each in (1, 1.01))
    return separates(problem, right, wrong, arguments.out, command)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a new folder for the solutions and their findings")
    parser.add_argument("problems", type=lambda text: Path(text).absolute(), nargs="+")
    parser.add_argument("--full-size", action="store_true", help="`check` at the problem's own sizes")
    parser.add_argument("--runs", default="30", help="of a search at reduced sizes")
    parser.add_argument("--seed", default="1")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    with ProcessPoolExecutor(arguments.jobs) as pool:
        met = list(pool.map(measure, arguments.problems, [arguments] * len(arguments.problems)))
    print(f"{sum(met)} of {len(met)} problems pass as their own solution, and fail when 1% off")


if __name__ == "__main__":
    main()
