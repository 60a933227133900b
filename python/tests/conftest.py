import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass

import pytest

from ulpfuzz import _native


@dataclass
class Ran:
    status: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out)

    def kinds(self, severity="defect"):
        return {each["kind"] for each in self.json()["findings"] if each["severity"] == severity}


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
