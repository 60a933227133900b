"""PyTorch's faults and the Triton examples, on a GPU."""

import json
from pathlib import Path

import pytest
import torch

if not torch.cuda.is_available():
    pytest.skip("no GPU", allow_module_level=True)

ROOT = Path(__file__).parents[2]
TRITON = ROOT / "examples/triton"
FAULTS = sorted((ROOT / "corpus/libraries").glob("torch-*.json"))
SEARCH = ["--seed", 1, "--lanes", 4, "--minimize-share", 0, "--json"]


@pytest.mark.parametrize("fault", FAULTS, ids=lambda path: path.stem)
def test_a_stored_fault_keeps_its_verdict(ulp, fault):
    ran = ulp("replay", fault, "--json")
    (result,) = ran.json()["results"]
    is_where_it_was_seen = torch.__version__.startswith("2.11") and torch.cuda.get_device_capability() == (
        9,
        0,
    )
    allowed = ["still fails"] if is_where_it_was_seen else ["still fails", "fixed", "not checked"]
    assert result["status"] in allowed, ran.out + ran.err


def test_every_eager_target_passes_an_ordinary_case(ulp):
    listed = ulp("list", "torch.*", "--json").json()["targets"]
    targets = [each for each in listed if each["device"] == "cuda"]
    for each in targets:
        ulp.write(f"cases/{each['name']}.json", json.dumps({"target": each["name"]}), imports="")
    ran = ulp("replay", "cases", "--json")
    assert ran.status == 0, ran.out + ran.err
    assert ran.json()["cases"] == len(targets), ran.err


def test_a_convolution_is_judged_as_the_algorithm_that_ran(ulp):
    def check(target, dtype, dims, *flags):
        ran = ulp("check", target, "--dtype", dtype, "--dims", dims, "--values", "exact", *flags, "--json")
        assert ran.json()["findings"] == [], ran.out + ran.err
        return ran.json()

    # On Hopper, cuDNN 9.19 takes Winograd's method for this, which is not exact for whole numbers.
    check("torch.conv2d_backward_data", "bf16", "n=16,c=7,h=2,w=20,k=8,r=3,s=3", "--attr", "pad_h=3")
    # With TF32, Winograd's budget would decide nothing.
    direct = check("torch.conv2d", "f32", "n=2,c=3,h=8,w=8,k=4,r=3,s=3")
    assert (direct["cases"], direct["undecided"]) == (1, 0), direct


def test_compiled_targets_run_triton_s_kernels_and_pass(ulp):
    for op in ("div", "softmax_backward"):
        ulp.write(f"cases/{op}.json", json.dumps({"target": f"torch.compiled.{op}"}), imports="")
    cache = ulp.path / "cache"
    ran = ulp("replay", "cases", "--json", TORCHINDUCTOR_CACHE_DIR=str(cache), TRITON_CACHE_DIR=str(cache))
    assert [each["status"] for each in ran.json()["results"]] == ["passes"] * 2, ran.out + ran.err
    assert any("div.full.f32" in each.read_text() for each in cache.rglob("triton_poi_*.ptx"))


@pytest.mark.parametrize(
    "name", ["softmax.py", "layer_norm.py", "matmul.py", "attention.py", "tail_bug.py::fixed"]
)
def test_a_right_triton_kernel_gives_no_defect(ulp, name):
    ran = ulp("fuzz", TRITON / name, "--runs", 1500, *SEARCH)
    assert ran.status == 0, ran.out + ran.err


def test_the_triton_tail_bug_is_found(ulp):
    ran = ulp("fuzz", TRITON / "tail_bug.py::buggy", "--runs", 1500, "--stop-at-defect", *SEARCH)
    assert "wrong" in ran.kinds(), ran.out + ran.err
