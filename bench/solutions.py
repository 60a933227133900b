"""Runs ulpfuzz on a solution that is made from a problem's own reference."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path


def verdict(problem: Path, solution: str, folder: Path, command: list[str]) -> str:
    """The kinds of the defects, or else that it "passes", or why it could not be judged."""
    folder.mkdir(parents=True)
    (folder / "solution.py").write_text(solution)
    ran = subprocess.run(
        [sys.executable, "-m", "ulpfuzz", *command, "solution.py", "--reference", str(problem), "--json"],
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


def name_of(problem: Path) -> str:
    return f"{problem.parent.name}/{problem.stem}"


def separates(problem: Path, right: str, wrong: str, out: Path, command: list[str]) -> bool:
    """Whether the first solution passes and the second is wrong. Prints a line that says so."""
    folder, start = out / name_of(problem), time.monotonic()
    of_right = verdict(problem, right, folder / "right", command)
    of_wrong = verdict(problem, wrong, folder / "wrong", command) if of_right == "passes" else "not run"
    is_met = "wrong" in of_wrong.split(" and ")
    seen = "met" if is_met else f"MISSED: the right one: {of_right}; the wrong one: {of_wrong}"
    print(f"{name_of(problem)}: {seen}, in {time.monotonic() - start:.0f} s", flush=True)
    return is_met
