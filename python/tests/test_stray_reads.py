"""A read outside an operand is a defect even if its value is dropped, as after a load with no mask."""

import pytest
import torch
from repros import repro_of

IN_PYTHON = """
import ctypes

@ulpfuzz.target("relu", arrays="{arrays}", layouts="contiguous")
def loads_whole_tiles(x):
    first = x.data_ptr() if hasattr(x, "data_ptr") else x.ctypes.data
    count = x.shape[0] * x.shape[1]
    ctypes.string_at(first - {before}, 4 * (-(-count // 128) * 128 if {before} == 0 else count))
    return x.clip(0)
"""

ON_GPU = """
import triton
import triton.language as tl

@triton.jit
def kernel(x, out, count):
    at = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(out + at, tl.maximum(tl.load(x + at), 0, tl.PropagateNan.ALL), at < count)

@ulpfuzz.target("relu", arrays="torch", device="cuda", layouts="contiguous")
def no_mask(x, out):
    kernel[(triton.cdiv(x.numel(), 128),)](x, out, x.numel())
"""


def symptoms(ran):
    return [each["symptom"] for each in ran.json()["findings"] if each["severity"] == "defect"]


@pytest.mark.parametrize(
    "arrays, before, where", [("numpy", 0, "past the end"), ("torch", 4, "before the start")]
)
def test_a_check_finds_it_and_its_repro_faults(ulp, arrays, before, where):
    file = ulp.write("k.py", IN_PYTHON.format(arrays=arrays, before=before))
    repro = repro_of(ulp, file, "--dims", "rows=1,cols=64")
    assert where in repro.text
    assert repro.shows_bug() and repro.is_mended_by("ctypes.string_at", "print")


def test_a_search_goes_on_to_other_bugs(ulp):
    source = IN_PYTHON.format(arrays="numpy", before=0).replace(
        "x.clip(0)", "x.clip(0) * (1 + (count % 16 == 3))"
    )
    ran = ulp("fuzz", ulp.write("k.py", source), "--runs", 400, "--seed", 1, "--minimize-share", 0, "--json")
    assert {"past-end", "outside-budget"} <= set(symptoms(ran)), ran.out + ran.err
    assert ran.json()["cases"] > 300


def test_it_hides_no_hazard_of_the_same_case(ulp):
    source = IN_PYTHON.format(arrays="numpy", before=4).replace("x.clip(0)", "np.fmax(x, 0)")
    flags = "--runs", 300, "--seed", 1, "--minimize-share", 0, "--dims", "rows=4:8,cols=32:64", "--json"
    ran = ulp("fuzz", ulp.write("k.py", source), *flags)
    (hazard,) = (each for each in ran.json()["findings"] if each["kind"] == "nonfinite")
    assert ulp("replay", hazard["path"], "--json").json()["results"][0]["status"] == "still fails"


def test_a_read_of_an_empty_operand_gets_a_repro(ulp):
    source = IN_PYTHON.format(arrays="numpy", before=0).replace("-(-count // 128)", "max(count // 128, 1)")
    file = ulp.write("k.py", source.replace("layouts=", "empty=True, layouts="))
    assert repro_of(ulp, file, "--dims", "rows=0,cols=63").shows_bug()


def test_whole_tiles_pass(ulp):
    file = ulp.write("k.py", IN_PYTHON.format(arrays="numpy", before=0))
    assert ulp("check", file, "--dims", "rows=2,cols=64").status == 0


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_a_triton_load_without_a_mask(ulp):
    file = ulp.write("k.py", ON_GPU)
    assert ulp("check", file, "--dims", "rows=2,cols=64").status == 0
    assert symptoms(ulp("check", file, "--dims", "rows=1,cols=64", "--json")) == ["past-end"]
    repro = repro_of(ulp, file, "--dims", "rows=1,cols=64")
    assert repro.shows_bug() and repro.is_mended_by("tl.load(x + at)", "tl.load(x + at, at < count)")
