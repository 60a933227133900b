#!/usr/bin/env python3
"""What the feedback is worth: the same search with and without it, for equal times and a few seeds."""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

Summary = dict[str, Any]


def search(program: str, arguments: list[str]) -> Summary:
    with tempfile.TemporaryDirectory() as folder:
        shares = ["--giant-share", "0", "--minimize-share", "0"]
        command = [program, "fuzz", *arguments, *shares, "--out", str(Path(folder) / "out"), "--json"]
        ran = subprocess.run(command, capture_output=True, text=True, check=False)
    if ran.returncode > 1:
        raise SystemExit(ran.stderr)
    summary: Summary = json.loads(ran.stdout)
    return summary


def worst_errors(summaries: list[Summary]) -> dict[str, float]:
    """For each op, the median of the searches' largest errors over their budgets."""
    shares = [{op: float(row["budget_share"]) for op, row in each["ops"].items()} for each in summaries]
    return {op: statistics.median(each.get(op, 0) for each in shares) for op in set().union(*shares)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="+")
    parser.add_argument("--ulpfuzz", default="ulpfuzz", help="the program")
    parser.add_argument("--time", default="30s", help="of each search")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    runs: dict[str, list[Summary]] = {"guided": [], "unguided": []}
    for seed in range(1, arguments.seeds + 1):
        for style, summaries in runs.items():
            flags = ["--seed", str(seed), "--time", arguments.time, *["--unguided"] * (style == "unguided")]
            summary = search(arguments.ulpfuzz, [*arguments.targets, *flags])
            summaries.append(summary)
            print(
                f"seed {seed} {style:9}{summary['cases']:12,} cases{summary['kernels']:8,} kernels",
                flush=True,
            )

    guided, unguided = (statistics.median(each["kernels"] for each in style) for style in runs.values())
    print(
        f"kernels: {guided:,} against {unguided:,}"
        + (f", or {guided / unguided:.2f} times" if unguided else "")
    )
    ours, theirs = (worst_errors(style) for style in runs.values())
    gains = [ours.get(op, 0) - theirs.get(op, 0) for op in ours | theirs]
    higher, lower = sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)
    print(f"worst error over budget: higher for {higher} of {len(gains)} ops, and lower for {lower}")


if __name__ == "__main__":
    main()
