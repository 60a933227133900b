"""scripts/check_includes.py, which CI runs on the project itself."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "check_includes.py"


@pytest.mark.parametrize(
    ("includes", "problem"),
    [
        ({"fuzz/a/x.hpp": "fuzz/b/y.hpp", "fuzz/b/y.hpp": "core/z.hpp"}, ""),
        ({"fuzz/a/x.hpp": "fuzz/b/y.hpp", "fuzz/b/y.cpp": "fuzz/a/x.hpp"}, "folders include each other"),
        ({"check/x.cpp": "check/a/y.hpp", "check/a/y.hpp": "check/x.hpp"}, "folders include each other"),
        ({"reference/x.hpp": "kernels/y.hpp"}, "reference may not use kernels"),
    ],
)
def test_it_finds_cycles_and_includes_of_higher_layers(tmp_path, includes, problem):
    for file, included in includes.items():
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text(f'#include "{included}"\n')
    ran = subprocess.run([sys.executable, SCRIPT, tmp_path], capture_output=True, text=True)
    assert ran.returncode == (1 if problem else 0) and problem in ran.stderr
