"""A search keeps to --time. Its targets here stop answering for an hour, so no test depends on speed."""

import json

import pytest

import ulpfuzz

TARGETS = """
    import os, time
    from pathlib import Path

    HOUR = 3600
    FOLDER = Path(__file__).parent
    calls = 0
    declare = ulpfuzz.target("relu", dtypes=["f32"])

    addresses = []

    def count_call(x):
        '''Leaves out the calls beside guard pages, which only some cases get, and in other memory.'''
        global calls
        addresses.append(x.ctypes.data)
        calls += abs(addresses[-1] - addresses[0]) < 2**20
        return calls

    def is_first_process():
        mark = FOLDER / "first"
        if not mark.exists():
            mark.write_text(str(os.getpid()))
        return mark.read_text() == str(os.getpid())

    @declare
    def hangs_later(x):
        if count_call(x) > 201:
            time.sleep(HOUR)
        return np.maximum(x, 0)

    @declare
    def compiles_later(x):
        if count_call(x) > 201:
            with ulpfuzz.compiling():
                time.sleep(HOUR)
        return np.maximum(x, 0)

    @declare
    def wrong_and_then_slow(x):
        if not is_first_process():
            with ulpfuzz.compiling():
                time.sleep(HOUR)
        return np.abs(x) + 1

    @declare
    def wrong_after_compiling(x):
        if not (FOLDER / "compiled").exists():
            with ulpfuzz.compiling():
                time.sleep(5)
            (FOLDER / "compiled").touch()
        return np.abs(x) + 1
"""

# With one row, no row is rerun alone, and so a case is two calls.
SMALL = ["--dims", "rows=1,cols=1:64", "--lanes", "1", "--seed", "1"]


def search(ulp, name, *flags):
    ulp.write("slow.py", TARGETS)
    ran = ulp("fuzz", f"slow.py::{name}", "--time", "6s", *SMALL, "--out", "o", *flags)
    summary = json.loads((ulp.path / "o/summary-1.json").read_text())
    assert summary["state"] == "finished"
    assert summary["seconds"] < 60
    return ran, summary


def test_cases_of_a_batch_that_is_cut_off_are_counted(ulp):
    ran, summary = search(ulp, "compiles_later", "--runs", "100k")
    assert ran.status == 0, ran.err
    assert summary["cases"] == 99  # a file's first, smallest case is not counted
    assert "the time ran out while slow.compiles_later was compiling" in ran.out


def test_a_call_that_never_returned_is_no_pass(ulp):
    ran, summary = search(ulp, "hangs_later", "--deadline", "10s")
    assert ran.status == 3, ran.err
    assert "before it could tell a hang from a slow call" in ran.err
    assert summary["not_rerun"] == summary["unconfirmed"] == ["slow.hangs_later.hang.deadline"]
    assert len(list(ulp.path.glob("o/hits/slow.hangs_later.hang.deadline/*.json"))) == 1


def test_cases_before_a_hang_are_counted(ulp):
    ulp.write("slow.py", TARGETS)
    flags = ["--time", "10m", "--deadline", "3s", "--stop-at-defect", "--json"]
    ran = ulp("fuzz", "slow.py::hangs_later", *SMALL, *flags)
    assert ran.kinds() == {"hang"}, ran.err
    assert ran.json()["cases"] >= 99


def test_a_suspect_that_there_was_no_time_to_confirm_fails_the_run_and_is_kept(ulp):
    ran, summary = search(ulp, "wrong_and_then_slow")
    assert ran.status == 1, ran.err
    assert summary["findings"] == []
    assert "slow.wrong_and_then_slow.wrong.outside-budget" in summary["not_rerun"]
    assert "not confirmed alone before the search ended, which fails the run" in ran.out
    assert "\n  slow.wrong_and_then_slow " in ran.out  # the title of what was seen
    assert ulp("merge", "o", "--out", "merged").status == 1

    ulp.write("slow.py", TARGETS.replace("not is_first_process()", "False"))
    replayed = ulp("replay", "o", "--json")
    assert replayed.status == 1, replayed.err
    assert "wrong" in replayed.kinds()


def test_assert_correct_fails_for_such_a_suspect(ulp):
    target = f"{ulp.path / ulp.write('slow.py', TARGETS)}::wrong_and_then_slow"
    with pytest.raises(AssertionError, match="not confirmed alone before the search ended"):
        ulpfuzz.assert_correct(target, time="6s", flags=SMALL[:4])


def test_loading_the_targets_counts_and_is_named(ulp):
    ulp.write("slow.py", TARGETS + "\n    time.sleep(2)\n")
    ran = ulp("fuzz", "slow.py::hangs_later", "--time", "1s", "--json")
    assert ran.status == 2, ran.err
    assert ran.json()["seconds"] >= 2
    assert "loading the targets and starting a worker took over" in ran.json()["notes"][0]


def test_bench_and_minimize_say_that_they_wait_for_a_compiler(ulp):
    target = ulp.write("slow.py", TARGETS) + "::wrong_after_compiling"
    measured = ulp("bench", target, "--dims", "rows=2,cols=3")
    assert measured.status == 1, measured.err
    assert "0 of 1 done; judging slow.wrong_after_compiling/" in measured.err
    assert "; compiling\n" in measured.err

    assert ulp("fuzz", target, "--runs", "5", "--stop-at-defect", *SMALL, "--out", "o").status == 1
    (ulp.path / "compiled").unlink()
    finding = next(ulp.path.glob("o/findings/*.json"))
    minimized = ulp("minimize", finding, "--time", "1s", "--no-verify")
    assert minimized.status == 1, minimized.err
    assert "] reproducing, after 0 checks: " in minimized.err
    assert "; compiling\n" in minimized.err
