"""repro.py for NumPy targets. Each must show its bug, and stop showing it once the function is mended."""

import json

import pytest
from repros import RIGHT, TROUBLE, Repro, repro_of

import ulpfuzz
from ulpfuzz._repro import stand_in

SMALL = ("--dims", "rows=5,cols=7")


def test_minimize_verifies_both_programs_and_the_report_shows_one(ulp):
    file = ulp.write(
        "k.py",
        """
        import math
        TILE = 8

        def whole_tiles(count):
            return max(math.floor(count / TILE) * TILE, TILE)

        @ulpfuzz.target(
            "softmax", limits={"rows": range(1, 9), "cols": range(1, 40)}
        )
        def tail(x):
            if x.ndim != 2:
                raise ulpfuzz.Unsupported("rank")
            with ulpfuzz.compiling():
                e = np.exp(x - x.max(-1, keepdims=True))
            return e / e[:, : whole_tiles(x.shape[1])].sum(-1, keepdims=True)

        if __name__ == "__main__":
            ulpfuzz.fuzz(tail)
        """,
    )
    finding = ulp("check", file, "--dims", "rows=3,cols=21", "--json").json()["findings"][0]["path"]
    result = ulp("minimize", finding, "--json").json()
    assert result["dims"] == {"rows": 1, "cols": 9}
    repro = Repro(ulp.path / result["repro"])
    report = repro.path.with_name("report.md").read_text()
    assert "`repro.py` is verified" in report and "`passing.py` is verified" in report
    assert "$ python repro.py\nout[0, " in report
    assert (repro.path.parent / "repro_modules/k.py").read_text() == (ulp.path / file).read_text()
    assert len(repro.text.splitlines()) < 55
    assert repro.shows_bug()
    assert repro.is_mended_by("TILE = 8", "TILE = 1")
    assert repro.run("import numpy as np", "import no_such_library") == TROUBLE
    assert ulp("report", "ulpfuzz-out", "--out", "r.html").status == 0
    page = (ulp.path / "r.html").read_text()
    assert "k.py::tail" in page and "whole_tiles" in page


SPY = """
    import hashlib

    @ulpfuzz.target("softmax", dtypes=["f16", "f32"])
    def spy(x, dim):
        layout = x.shape, x.strides, x.ctypes.data % 256, str(x.dtype), dim
        print("SEEN", layout, hashlib.sha256(x.tobytes()).hexdigest())
        raise KeyError("seen")
"""


@pytest.mark.parametrize(
    ("dims", "operand", "dim", "form"),
    [
        ("rows=50,cols=70", {"dtype": "f16", "layout": {"order": "col", "offset": 3}}, "first", "x.bin"),
        ("rows=5,cols=7", {"values": 1, "overrides": [{"at": [4, 1], "value": "-inf"}]}, "first", "[1, 4]"),
        ("rows=5,cols=7", {"layout": {"broadcast": [0]}}, "last", "as_strided"),
    ],
)
def test_the_function_gets_the_same_bits_and_layout(ulp, dims, operand, dim, form):
    file = ulp.write("k.py", SPY)
    case = {
        "target": "k.spy",
        "source": str(ulp.path / file),
        "dims": {name: int(size) for name, size in (each.split("=") for each in dims.split(","))},
        "options": {"dim": dim},
        "operands": {"x": operand},
    }
    (ulp.path / "case.json").write_text(json.dumps(case))
    ran = ulp("replay", "case.json", "--repro", "repro")
    (seen,) = {line for line in ran.err.splitlines() if line.startswith("SEEN")}
    repro = Repro(ulp.path / "repro/repro.py")
    assert form in repro.text
    assert repro.shows_bug()
    assert seen in repro.out


KINDS = {
    "nondeterministic": (
        "def f(x): return np.maximum(x, 0) * np.float32(1 + next(COUNT) % 7)",
        "next(COUNT)",
        "0",
    ),
    "unwritten": (
        "def f(x):\n    y = np.empty_like(x)\n    y[1:] = np.maximum(x, 0)[1:]\n    return y",
        "[1:]",
        "[:]",
    ),
    "guard": (
        "def f(x, out):\n    out[:] = np.maximum(x, 0)\n    as_strided(out, (out.size + 1,), (4,))[-1] *= 0",
        " + 1,",
        ",",
    ),
    "padding": ("def f(x): return as_strided(x, (x.size + 1,), (4,))[1:].reshape(x.shape)", "[1:]", "[:-1]"),
    "exception": ("def f(x): raise KeyError('a \"tile\"\\n\\\\ of 3')", "raise KeyError", "str"),
    "signal": ("def f(x): ctypes.string_at(0)", "string_at(0)", "c_int(0)"),
    "hang": ("def f(x): ctypes.PyDLL(None).sleep(99)", "sleep(99)", "sleep(0)"),
}
PRELUDE = """\
import ctypes, itertools
from numpy.lib.stride_tricks import as_strided
COUNT = itertools.count()
@ulpfuzz.target("relu")
"""


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_finding(ulp, kind):
    function, old, new = KINDS[kind]
    deadline = ("--deadline", "0.1s") if kind == "hang" else ()
    repro = repro_of(ulp, ulp.write("k.py", PRELUDE + function), *SMALL, *deadline)
    assert repro.shows_bug()
    assert repro.is_mended_by(old, new)
    if kind in ("exception", "signal"):
        assert repro.run(old, "undefined_name") == TROUBLE


def test_a_row_is_computed_alone(ulp):
    text = """
        @ulpfuzz.target("sum", contract={"batch_invariant": True})
        def f(x, dim):
            return (x if x.shape[dim + 1] == 1 else np.flip(x, dim)).cumsum(dim).take(-1, dim)
    """
    repro = repro_of(ulp, ulp.write("k.py", text), "--dims", "rows=5,cols=300", "--option", "dim=first")
    assert repro.shows_bug() and "as alone" in repro.out
    assert repro.is_mended_by("np.flip(x, dim)", "x")


def test_a_flaky_failure_is_tried_again_and_again(ulp):
    text = """
        import itertools
        COUNT = itertools.count(1)

        @ulpfuzz.target("relu", limits={"rows": 1, "cols": 1})
        def f(x):
            assert next(COUNT) % 9
            return np.maximum(x, 0)
    """
    finding = ulp("check", ulp.write("k.py", text), "--json").json()["findings"][0]["path"]
    repro = Repro(ulp.path / ulp("minimize", finding, "--time", "1s", "--json").json()["repro"])
    assert "does not show every time" in repro.text
    assert repro.shows_bug()


def test_helpers_and_settings_come_along_and_names_do_not_clash(ulp):
    ulp.write(
        "helpers.py", "import ulpfuzz\nSCALES = {}\nSCALES['x'] = 2\ndef check(x): return x * SCALES['x']"
    )
    text = """
        from helpers import check as doubled
        sys = aligned = 0

        @ulpfuzz.target("relu", options={"mode": ["'\\n# coding: x"]})
        def abs(x, mode):
            return doubled(np.maximum(x, sys + aligned + len(mode) - 13))
    """
    repro = repro_of(ulp, ulp.write("k.py", text), *SMALL)
    copies = sorted(each.name for each in repro.path.parent.glob("repro_modules/*"))
    assert copies == ["helpers.py", "k.py", "ulpfuzz_stand_in.py"]
    assert repro.shows_bug()
    assert repro.is_mended_by("SCALES['x'] = 2", "SCALES['x'] = 1")


def test_an_assigned_call_that_changes_a_needed_array_comes_along(ulp):
    text = """
        TABLE, FIRST = np.zeros(3, "f4"), 0
        def fill(table): table[FIRST] = 2
        def finish(): TABLE[2] = 1
        _ = fill(TABLE)
        copied = np.add(TABLE[:1], 0, out=TABLE[1:2])
        finished = finish()

        @ulpfuzz.target("relu")
        def f(x): return np.maximum(x, 0) * (1 + TABLE.prod())
    """
    repro = repro_of(ulp, ulp.write("k.py", text), *SMALL)
    assert repro.shows_bug()
    assert repro.is_mended_by("_ = fill(TABLE)", "")


def test_a_lambda_and_an_option_without_a_literal_come_from_the_copy(ulp):
    ulp.write("helpers.py", "SCALE = 2")
    text = """
        import helpers
        for floor in (0, 1):
            ulpfuzz.target("relu", name=f"from{floor}", options={"kind": [np.float32]})(
                lambda x, kind, floor=floor: np.maximum(x, floor) * kind(helpers.SCALE)
            )
    """
    repro = repro_of(ulp, ulp.write("my k.py", text) + "::from0", *SMALL)
    assert repro.shows_bug()
    (repro.path.parent / "repro_modules/helpers.py").write_text("SCALE = 1.0")
    assert repro.run() == RIGHT


DOUBLED = "@ulpfuzz.target('relu')\ndef f(x): return np.maximum(x, 0) * 2\n"


@pytest.mark.parametrize(
    "name", ["math.py", "k.v2.py", "repro.py", "pack/k.py", "pack/test_k.py", "k_test.py"]
)
def test_a_file_of_any_name_is_copied_and_pytest_collects_no_copy(ulp, name):
    ulp.write("pack/__init__.py", "")
    repro = repro_of(ulp, ulp.write(name, DOUBLED + "if __name__ == '__main__': print(__file__)"), *SMALL)
    (ulp.path / name).unlink(missing_ok=True)
    assert repro.shows_bug()
    assert repro.is_mended_by("0) * 2", "0)")
    assert not [*repro.path.parent.rglob("test_*.py"), *repro.path.parent.rglob("*_test.py")]


def test_a_file_that_reads_its_neighbours_is_imported_where_it_lies(ulp):
    ulp.write("lib/scale.txt", "2", "")
    text = "SCALE = int(open(__file__.replace('k.py', 'scale.txt')).read())\n" + DOUBLED.replace("2", "SCALE")
    repro = repro_of(ulp, ulp.write("lib/k.py", text), *SMALL)
    assert "read where they were" in repro.text and repro.shows_bug()


def test_a_file_may_use_all_of_the_package_and_read_its_command_line(ulp):
    text = """
        import argparse, ctypes, dataclasses
        from ulpfuzz import *

        argparse.ArgumentParser().parse_args()
        LOOSE = dataclasses.replace(Contract(approximate=True), ulp_limit=4)
        LIMIT = Limit(high=64)

        @op(inputs={"function": "n"}, outputs={"options": "n"})
        def twice(x):
            return 2 * x

        def takes(call: Call | None): return True

        @target("twice", contract=LOOSE, limits={"n": LIMIT}, supports=takes)
        def f(x):
            if twice(LIMIT.high) == 128:
                ctypes.string_at(0)
    """
    repro = repro_of(ulp, ulp.write("k.py", text))
    assert repro.shows_bug()
    assert repro.is_mended_by("high=64", "high=65")
    assert set(ulpfuzz.__all__) <= set(vars(stand_in))
