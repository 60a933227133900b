#!/usr/bin/env python3
"""Checks that each Definition's reference passes as its own solution, and fails with its outputs doubled."""

import argparse
import contextlib
import json
import math
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# The integers are doubled only where there are no other outputs.
_DOUBLING = """

_undoubled = run


def run(*inputs):
    returned = _undoubled(*inputs)
    outputs = returned if isinstance(returned, (tuple, list)) else [returned]
    has_floats = any(each.is_floating_point() for each in outputs)
    return [
        each if has_floats and not each.is_floating_point() else (2 * each.double()).to(each.dtype)
        for each in outputs
    ]
"""
_MOST_ELEMENTS_AT_ONCE = 900 << 20  # about what a GPU of 80 GB can judge


class Memory:
    """Keeps Definitions with huge weights from running beside each other."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._used = 0

    @contextlib.contextmanager
    def holding(self, elements: int) -> Iterator[None]:
        elements = min(elements, _MOST_ELEMENTS_AT_ONCE)
        with self._changed:
            self._changed.wait_for(lambda: self._used + elements <= _MOST_ELEMENTS_AT_ONCE)
            self._used += elements
        try:
            yield
        finally:
            with self._changed:
                self._used -= elements
                self._changed.notify_all()


def constant_elements(definition: Path) -> int:
    """Of its inputs, with 1 for each axis that varies."""
    fields = json.loads(definition.read_bytes())
    sizes = {name: each.get("value", 1) for name, each in fields["axes"].items()}
    return sum(
        math.prod(sizes.get(axis, 1) for axis in each["shape"] or ()) for each in fields["inputs"].values()
    )


def verdict(definition: Path, folder: Path, suffix: str) -> str:
    folder.mkdir(parents=True)
    (folder / "solution.py").write_text(json.loads(definition.read_bytes())["reference"] + suffix)
    ran = subprocess.run(
        [sys.executable, "-m", "ulpfuzz", "check", "solution.py", "--reference", str(definition), "--json"],
        cwd=folder,
        env={**os.environ, "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    (folder / "output.txt").write_text(ran.stdout + ran.stderr)
    if ran.returncode not in (0, 1):
        return f"status {ran.returncode} ({' '.join(ran.stderr.split())[-300:]})"
    kinds = {each["kind"] for each in json.loads(ran.stdout)["findings"] if each["severity"] == "defect"}
    return " and ".join(sorted(kinds)) or "passes"


def measure(definition: Path, out: Path, memory: Memory) -> bool:
    name = f"{definition.parent.name}/{definition.stem}"
    with memory.holding(constant_elements(definition)):
        start = time.monotonic()
        right = verdict(definition, out / name / "itself", "")
        wrong = verdict(definition, out / name / "doubled", _DOUBLING) if right == "passes" else "not run"
    is_met = right == "passes" and "wrong" in wrong.split(" and ")
    seen = "met" if is_met else f"MISSED: itself: {right}; doubled: {wrong}"
    print(f"{name}: {seen}, in {time.monotonic() - start:.0f} s", flush=True)
    return is_met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a new folder for the solutions and their findings")
    parser.add_argument("definitions", type=lambda text: Path(text).absolute(), nargs="+")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    definitions, memory = sorted(arguments.definitions, key=constant_elements), Memory()
    with ThreadPoolExecutor(arguments.jobs) as pool:
        met = list(pool.map(lambda each: measure(each, arguments.out, memory), definitions))
    print(f"{sum(met)} of {len(met)} Definitions pass as their own solution, and fail when doubled")


if __name__ == "__main__":
    main()
