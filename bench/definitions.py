#!/usr/bin/env python3
"""Checks that each Definition's reference passes as its own solution, and fails with its outputs doubled."""

import argparse
import contextlib
import json
import math
import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from solutions import separates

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


def measure(definition: Path, out: Path, memory: Memory) -> bool:
    reference = json.loads(definition.read_bytes())["reference"]
    with memory.holding(constant_elements(definition)):
        return separates(definition, reference, reference + _DOUBLING, out, ["check"])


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
