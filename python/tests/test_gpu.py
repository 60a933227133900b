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


def test_attention_s_back_ends_pass_with_their_features(ulp):
    offsets = {"cu_seqlens_q": {"values": [0, 1, 1, 70]}, "cu_seqlens_k": {"values": [0, 40, 41, 133]}}
    window = {"is_causal": 1, "bottom_right": 1, "window_left": 33}
    both, forward = ("", "_backward"), ("",)
    rows = [
        ("torch.{}.math", both, {"heads_per_kv": 2, "value_head_dim": 32}, {"attn_mask": {"dtype": "f32"}}),
        ("torch.{}.flash", both, {"heads_per_kv": 2}, {}),
        ("torch.{}.efficient", both, {"value_head_dim": 32}, {}),
        ("torch.{}.cudnn", both, {"heads_per_kv": 2, "value_head_dim": 32}, {}),
        ("torch.{}.aten_flash", both, {"heads_per_kv": 2, **window}, {}),
        ("torch.{}.aten_flash", both, {"heads_per_kv": 2, **window}, offsets),
        ("torch.{}.aten_efficient", forward, window, {}),
        ("torch.{}.aten_efficient", both, {"value_head_dim": 32, "is_causal": 1}, offsets),
        ("torch.{}.aten_cudnn", forward, {"heads_per_kv": 2}, {}),
        ("torch.compiled.{}.flex.static", both, {"heads_per_kv": 2, "soft_cap": 5, **window}, {}),
    ]
    cases = [
        {
            "target": name.format("scaled_dot_product_attention" + direction),
            "dtype": "bf16",
            "dims": {"heads": 4, "queries": 130 if "flex" in name else 70, "keys": 133, "head_dim": 64},
            "attributes": attributes,
            "operands": operands,
        }
        for name, directions, attributes, operands in rows
        for direction in directions
    ]
    for number, case in enumerate(cases):
        ulp.write(f"cases/{number:02}.json", json.dumps(case), imports="")
    ran = ulp("replay", "cases", "--json")
    assert [each["status"] for each in ran.json()["results"]] == ["passes"] * len(cases), ran.out + ran.err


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


STREAMS = """
    ON_GPU = {"arrays": "torch", "device": "cuda", "limits": {"rows": range(1, 99), "cols": range(1, 999)}}

    def slow_relu(x, stream):
        y = torch.empty_like(x)
        with torch.cuda.stream(stream):
            torch.cuda._sleep(2_000_000)  # cycles, so that a race always shows
            torch.clamp_min(x, 0, out=y)
        return y

    @ulpfuzz.target("relu", **ON_GPU)
    def right_on_the_default_stream(x):
        return slow_relu(x, torch.cuda.default_stream())

    @ulpfuzz.target("relu", **ON_GPU)
    def right_between_ops_on_the_current_stream(x):
        torch.cuda._sleep(4_000_000)
        return slow_relu(x.clone(), torch.cuda.default_stream()).clone()

    @ulpfuzz.target("relu", **ON_GPU)
    def right_on_a_stream_of_its_own(x):
        own = torch.cuda.Stream()
        own.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(own):
            y = slow_relu(x, own)
        torch.cuda.current_stream().wait_stream(own)
        return y

    @ulpfuzz.target("relu", overwrites="x", **ON_GPU)
    def right_in_place(x):
        return x.relu_()

    @ulpfuzz.target("relu", **ON_GPU)
    def never_waits(x):
        return slow_relu(x, torch.cuda.Stream())
"""


def test_a_function_may_use_the_default_stream_but_must_wait_for_its_own(ulp):
    file = ulp.write("k.py", STREAMS, imports="import torch, ulpfuzz\n")
    ran = ulp("fuzz", file + "::right_*", "--runs", 600, *SEARCH)
    assert (ran.status, ran.json()["unconfirmed"]) == (0, []), ran.out + ran.err
    racing = ulp("fuzz", file + "::never_waits", "--runs", 100, "--stop-at-defect", *SEARCH)
    assert racing.status == 1, racing.out + racing.err
    timed = ulp("bench", file + "::right_on_the_default_stream", "--dims", "rows=8,cols=8", "--json")
    assert [row["status"] for row in timed.json()["rows"]] == ["ok"], timed.out + timed.err


def test_a_profiler_that_holds_cupti_is_reported(ulp):
    text = """
        profile = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])
        profile.start()

        @ulpfuzz.target("relu", arrays="torch", device="cuda")
        def relu(x):
            return x.relu()
    """
    ran = ulp("check", ulp.write("k.py", text, imports="import torch, ulpfuzz\n"), "--json")
    assert ran.status == 0, ran.out + ran.err
    # Some versions of CUPTI take a second subscriber.
    assert bool(ran.json()["kernels"]) != ("kernels are not traced" in ran.err), ran.out + ran.err


@pytest.mark.parametrize(
    "arguments",
    [
        "torch.softmax --axes rows=6,cols=70,rows=5 --in-place out=x",
        "torch.softmax_backward --axes rows=64,cols=300,rows=50",
        "torch.mean --axes rows=8,rows=64,cols=7,cols=7 --layout x=channels_last",
        "torch.silu --axes rows=4,rows=2048,cols=4096 --in-place out=x --dtype bf16",
        "torch.matmul --dims m=64,n=48,k=32 --attr beta=1 --layout c=broadcast=1",
        "cudnn.tanh --dims rows=4096,cols=4096 --in-place out=x",
    ],
)
def test_real_axes_a_bias_and_outputs_in_place_pass(ulp, arguments):
    ran = ulp("check", *arguments.split())
    assert ran.status == 0, ran.out + ran.err
