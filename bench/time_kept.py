#!/usr/bin/env python3
"""Whether `ulpfuzz fuzz --time` is kept: the seconds asked for, and those that the whole command took.

Exits with 1 if a search was late by more than 10% or 5 s, whichever is more, and named no compilation.
"""

import argparse
import json
import shlex
import subprocess
import tempfile
import time
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Search:
    asked: float
    taken: float
    status: int
    summary: dict[str, Any]
    log: str

    def verdict(self) -> str:
        if self.taken <= self.asked + max(0.1 * self.asked, 5):
            return "kept"
        return "compiled" if "which --time does not count" in self.log else "LATE"


def run_search(program: str, arguments: str, seconds: float, seed: int) -> Search:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--time", f"{seconds}s", "--seed", str(seed), "--out", folder, "--json"]
        command = [program, "fuzz", *shlex.split(arguments), *flags]
        started = time.monotonic()
        ran = subprocess.run(command, capture_output=True, text=True, check=False)
        taken = time.monotonic() - started
    if not ran.stdout:
        raise SystemExit(ran.stderr)
    return Search(seconds, taken, ran.returncode, json.loads(ran.stdout), ran.stderr)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("searches", nargs="+", help="targets and flags, such as 'cublas* --dims k=4096'")
    parser.add_argument("--ulpfuzz", default="ulpfuzz", help="the program")
    parser.add_argument("--seconds", type=float, action="append", help="of each search (8); may be repeated")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    print(f"{'asked':>7}{'taken':>7}{'':10}{'cases':>9}{'findings':>9}{'unconfirmed':>12}{'status':>7}")
    verdicts = []
    for words in arguments.searches:
        for seconds in arguments.seconds or [8]:
            search = run_search(arguments.ulpfuzz, words, seconds, arguments.seed)
            summary = search.summary
            verdicts.append(search.verdict())
            print(
                f"{search.asked:7.1f}{search.taken:7.1f}{search.verdict():>10}{summary['cases']:9,}"
                f"{len(summary['findings']):9}{len(summary['unconfirmed']):12}{search.status:7}  {words}",
                flush=True,
            )
    return int("LATE" in verdicts)


if __name__ == "__main__":
    raise SystemExit(main())
