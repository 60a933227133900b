import fcntl
import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass

import pytest

from ulpfuzz import _native


def pytest_addoption(parser):
    parser.addoption("--one-core", metavar="DIR", help="keep to a core that no other run with this DIR has")


def pytest_configure(config):
    """ctest's PROCESSOR_AFFINITY would do this, but does nothing in Debian's build."""
    folder = config.getoption("--one-core", None)
    for core in sorted(os.sched_getaffinity(0)) if folder else ():
        lock = os.open(f"{folder}/core-{core}.lock", os.O_CREAT | os.O_RDWR, 0o666)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # held until this process ends
        except BlockingIOError:
            os.close(lock)
        else:
            os.sched_setaffinity(0, {core})
            break


@dataclass
class Ran:
    status: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out)

    def kinds(self, severity="defect"):
        return {each["kind"] for each in self.json()["findings"] if each["severity"] == severity}

    def defects_of(self, name):
        """In a search of several targets, those of the one that its file calls `name`."""
        findings = [
            each for first in self.json()["findings"] for each in (first, *first.get("also_seen_as", ()))
        ]
        return [
            each
            for each in findings
            if each["severity"] == "defect" and each["target"].partition(".")[2] == name
        ]

    def kinds_of(self, name):
        return {each["kind"] for each in self.defects_of(name)}

    def fewest_cases(self):
        """Targets share a search's runs, so one that passes must be shown to have had some."""
        return min(each["cases"] for each in self.json()["targets"])


class Scratch:
    """An empty folder, in which the command runs."""

    def __init__(self, path):
        self.path = path

    def write(self, name, text, imports="import numpy as np\nimport ulpfuzz\n"):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(imports + textwrap.dedent(text))
        return name

    def __call__(self, *arguments, **variables):
        ran = subprocess.run(
            [_native.program(), *map(str, arguments)],
            cwd=self.path,
            env={**os.environ, "ULPFUZZ_PYTHON": sys.executable, "OPENBLAS_NUM_THREADS": "1", **variables},
            capture_output=True,
            text=True,
        )
        return Ran(ran.returncode, ran.stdout, ran.stderr)


@pytest.fixture
def ulp(tmp_path):
    return Scratch(tmp_path)


@pytest.fixture(scope="module")
def shared_ulp(tmp_path_factory):
    """For a search that several tests read. Each start of a worker that imports PyTorch takes seconds."""
    return Scratch(tmp_path_factory.mktemp("shared"))
