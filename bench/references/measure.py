#!/usr/bin/env python3
"""Searches built-in targets that are given only with a PyTorch reference: the sound ones, or planted bugs."""

import argparse
import fnmatch
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from kernels import sound_targets
from plugin_calls import targets_in

_FILE = """\
import ulpfuzz
from kernels import declaration

keywords, kernel = declaration({name!r})
ulpfuzz.target(**keywords)(kernel)
"""


def search(name: str, folder: Path, flags: list[str]) -> dict[str, Any]:
    folder.mkdir(parents=True)
    (folder / "given.py").write_text(_FILE.format(name=name))
    target = "given.py::kernel.backward" if "_backward" in name else "given.py"
    command = [
        sys.executable,
        "-m",
        "ulpfuzz",
        "fuzz",
        target,
        "--lanes",
        "1",
        "--minimize-share",
        "0",
        "--json",
    ]
    path = os.pathsep.join(
        filter(None, [str(Path(__file__).absolute().parent), os.environ.get("PYTHONPATH")])
    )
    environment = {**os.environ, "PYTHONPATH": path, "OMP_NUM_THREADS": "1"}
    ran = subprocess.run(
        [*command, *flags], cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    (folder / "log.txt").write_text(ran.stderr)
    if ran.returncode > 1:
        print(f"{name}: status {ran.returncode}: {ran.stderr.strip()[-400:]}", flush=True)
        return {"cases": 0, "findings": [], "has_failed": True}
    summary: dict[str, Any] = json.loads(ran.stdout)
    found = {
        severity: sorted(
            {
                f"{each['kind']}/{each['symptom']}"
                for each in summary["findings"]
                if each["severity"] == severity
            }
        )
        for severity in ("defect", "hazard")
    }
    listed = "".join(f"; {severity}s: {' '.join(each)}" for severity, each in found.items() if each)
    print(f"{name}: {summary['cases']:,} cases in {summary['seconds']:.0f} s{listed}", flush=True)
    return summary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to each `ulpfuzz fuzz`.")
    parser.add_argument("which", choices=["sound", "planted"])
    parser.add_argument("out", type=Path, help="a new folder for the searches")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--only", nargs="+", default=["*"], help="globs of targets")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments, flags = parser.parse_known_args()
    if arguments.which == "sound":
        names = [each.name for each in sound_targets(arguments.device)]
    else:
        names, flags = list(targets_in(f"planted.{arguments.device}")), [*flags, "--stop-at-defect"]
    names = [name for name in names if any(fnmatch.fnmatch(name, each) for each in arguments.only)]
    with ThreadPoolExecutor(arguments.jobs) as pool:
        summaries = list(pool.map(lambda name: search(name, arguments.out / name, flags), names))
    with_defects = sum(
        any(each["severity"] == "defect" for each in summary["findings"]) for summary in summaries
    )
    cases = sum(each["cases"] for each in summaries)
    print(f"{with_defects} of {len(names)} targets have a defect, in {cases:,} cases")
    sys.exit(any("has_failed" in each for each in summaries))


if __name__ == "__main__":
    main()
