"""Searches of functions that sleep for each new specialisation, as Triton's kernels compile for it."""

import collections
import re

COMPILING = """
    import contextlib, os, time
    from pathlib import Path

    loaded = set()

    def log(name, *facts):
        with open(name, "a") as file:
            print(os.getpid(), *facts, file=file)

    def relu(x, key, seconds, on_disk=False, says_so=False):
        stored = Path(f"{key}.bin")
        if key not in loaded and not (on_disk and stored.exists()):
            with ulpfuzz.compiling() if says_so else contextlib.nullcontext():
                time.sleep(seconds)
            stored.touch()
            log("compiled", key)
        loaded.add(key)
        log("calls", *x.shape, x.dtype)
        return np.maximum(x, 0)

    @ulpfuzz.target("relu", dtypes=["f32", "f16"])
    def by_width(x):
        key = x.shape[1], x.shape[0] == 1, x.dtype.name, x.ctypes.data % 16 == 0
        return relu(x, key, 0.2, on_disk=True)

    @ulpfuzz.target("relu")
    def by_shape(x):
        return relu(x, (x.shape, x.strides), 0.1)

    @ulpfuzz.target("relu")
    def briefly_by_width(x):
        return relu(x, x.shape[1], 0.05, on_disk=True)

    @ulpfuzz.target("relu")
    def for_ever(x):
        return relu(x, 0, 600, says_so=True)

    @ulpfuzz.target("relu")
    def slow(x):
        time.sleep(0.03)
        return np.maximum(x, 0)
"""

SMALL = ("--dims", "rows=1:300,cols=1:300", "--seed", "1", "--minimize-share", "0")


def search(ulp, name, *flags):
    return ulp("fuzz", f"{ulp.write('k.py', COMPILING)}::{name}", *SMALL, *flags)


def by_process(ulp, log):
    """The lines of a log for each process, beginning with the one that searches."""
    lines = collections.defaultdict(list)
    for line in (ulp.path / log).read_text().splitlines():
        process, *facts = line.split()
        lines[process].append(tuple(facts))
    return list(lines.values())


def test_most_cases_go_to_kernels_that_are_compiled_and_still_vary(ulp):
    summary = search(ulp, "by_width", "--time", "20s", "--lanes", "2", "--json").json()
    (compiled,), (calls,) = by_process(ulp, "compiled"), by_process(ulp, "calls")
    assert summary["cases"] > 10 * len(compiled) > 100
    assert len({rows for rows, _, _ in calls}) > 3 * len({cols for _, cols, _ in calls}) > 15
    assert 0.15 * len(compiled) < summary["clock"][0]["seconds_compiling"] < 0.85 * summary["seconds"]


def test_other_workers_compile_ahead(ulp):
    search(ulp, "by_width", "--time", "12s", "--lanes", "3")
    _, *ahead = by_process(ulp, "compiled")
    widths_ahead = {facts[0].strip("(,") for each in ahead for facts in each}
    assert len(widths_ahead & {cols for _, cols, _ in by_process(ulp, "calls")[0]}) >= 5


def test_they_stop_if_the_search_has_to_compile_again(ulp):
    ran = search(ulp, "by_shape", "--time", "20s", "--lanes", "3", "--json")
    in_search, *ahead = by_process(ulp, "compiled")
    assert 0 < sum(map(len, ahead)) < 60
    assert ran.json()["cases"] > 3 * len(in_search) > 60


def test_a_seed_repeats_with_cold_and_with_warm_caches(ulp):
    def calls_of_a_run(out, lanes):
        search(ulp, "briefly_by_width", "--runs", "200", "--lanes", lanes, "--out", out)
        calls = sorted(by_process(ulp, "calls")[0])
        (ulp.path / "calls").unlink()
        return calls

    cold = calls_of_a_run("cold", 3)
    assert len(cold) >= 400
    assert calls_of_a_run("warm", 1) == cold


def test_a_long_compilation_is_the_reason_given_for_no_cases(ulp):
    ran = search(ulp, "for_ever", "--time", "8s")
    assert re.search(r"\] 0 cases .*; [\d.]+s compiling", ran.out + ran.err), ran.err
    assert re.search(r"The search waited [\d.]+s for kernels to compile", ran.out)


def test_a_slow_function_is_not_said_to_compile(ulp):
    summary = search(ulp, "slow", "--runs", "40", "--json").json()
    assert summary["cases"] == 40 and summary["clock"][0]["seconds_compiling"] == 0
