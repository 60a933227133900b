"""Searches other people's kernels, each in a campaign of its own, and lists the defects.

python bench/hunt/search_each.py OUT examples/libraries/*.py SOLUTIONS/*/ --jobs 8 --time 1m

A folder holds a solution.py and its problem.py. A second run with the same OUT searches those that have
no verdict yet. Other flags go to each `ulpfuzz fuzz`.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

_ULPFUZZ = [sys.executable, "-m", "ulpfuzz"]


@dataclass(frozen=True)
class Search:
    folder: Path
    target: list[str]

    @property
    def _record(self) -> Path:
        return self.folder / "outcome.json"

    def _has_verdict(self) -> bool:
        outcome = json.loads(self._record.read_text()) if self._record.exists() else {}
        return outcome.get("status") in (0, 1) and outcome["summary"] is not None

    def run(self, flags: list[str], last_start: float) -> None:
        if self._has_verdict() or time.monotonic() > last_start:
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        start = time.monotonic()
        ran = subprocess.run(
            [*_ULPFUZZ, "fuzz", *self.target, "--out", str(self.folder), "--json", *flags],
            # FlagGems keeps its tuning in one SQLite file, for which the searches would wait.
            env={**os.environ, "OMP_NUM_THREADS": "1", "FLAGGEMS_CACHE_DIR": str(self.folder / "tuning")},
            capture_output=True,
            text=True,
            check=False,
        )
        outcome = {"status": ran.returncode, "seconds": time.monotonic() - start, "messages": ran.stderr}
        self._record.write_text(json.dumps({**outcome, "summary": json.loads(ran.stdout or "null")}))

    def report(self) -> str:
        """Prints what it found, and returns the class of that."""
        if not self._record.exists():
            return "not run"
        outcome = json.loads(self._record.read_text())
        if not self._has_verdict():
            print(f"{self.folder.name}: status {outcome['status']}: {outcome['messages'].strip()[-300:]}")
            return "could not be judged"
        summary = outcome["summary"]
        print(f"{self.folder.name}: {summary['cases']:,} cases in {outcome['seconds']:.0f} s")
        for each in summary["findings"]:
            if each["severity"] == "defect":
                print(f"  {each['target']}: {each['summary']} ({each['impact']}, on {each['inputs']} values)")
        return "have a defect" if outcome["status"] else "pass"


def searches_of(given: Path, out: Path) -> list[Search]:
    if given.is_dir():
        return [Search(out / given.name, [f"{given}/solution.py", "--reference", f"{given}/problem.py"])]
    listed = subprocess.run([*_ULPFUZZ, "list", str(given), "--json"], stdout=subprocess.PIPE, check=True)
    # A function's name selects its backward pass too.
    names = {each["name"].split(".")[1] for each in json.loads(listed.stdout)["targets"]}
    return [Search(out / f"{given.stem}.{each}", [f"{given}::{each}"]) for each in sorted(names)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("out", type=Path)
    parser.add_argument("kernels", type=Path, nargs="+", help="files of targets, or folders of solutions")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--for-seconds", type=float, default=float("inf"), help="start no search after that")
    asked, flags = parser.parse_known_args()
    last_start = time.monotonic() + asked.for_seconds
    with ThreadPoolExecutor(asked.jobs) as pool:
        listed = pool.map(lambda each: searches_of(each, asked.out), asked.kernels)
        searches = [each for of_one in listed for each in of_one]
        list(pool.map(lambda each: each.run(flags, last_start), searches))
    counts = Counter(each.report() for each in searches)
    print(f"Of {len(searches)} targets: " + ", ".join(f"{count} {name}" for name, count in counts.items()))


if __name__ == "__main__":
    main()
