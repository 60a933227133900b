"""The ops for block-scaled formats, integers in users' ops, and kernels that quantise on purpose."""

import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from repros import repro_of

import ulpfuzz

SEARCH = ["--seed", 1, "--minimize-share", 0, "--giant-share", 0, "--json"]

KERNELS = """
import ml_dtypes
import numpy as np
import ulpfuzz

F32 = np.float32

def declare(op, function, bugs, block, **more):
    for bug in (function.__name__, *bugs):
        small = dict.fromkeys("mnk" if op == "scaled_matmul" else ["rows", "cols"], range(1, 300))
        ulpfuzz.target(op, name=bug, attributes={"block": block}, limits=small, **more)(function(bug))

def spread(scale, cols, width):
    return np.repeat(scale.astype(F32), width, 1)[:, :cols]

def peaks(x, width):
    return np.maximum.reduceat(np.abs(x), range(0, x.shape[1], width), 1)

def to_int8(bug):
    def kernel(x):
        scale = peaks(x, 128) / F32(128 if bug == "scale_for_128" else 127)
        if bug == "scale_in_bf16":
            scale = scale.astype(ml_dtypes.bfloat16).astype(F32)
        ratio = np.nan_to_num(x * (1 / spread(scale, x.shape[1], 128)))
        half = 0.49 if bug == "near_a_tie" else 0.5
        whole = np.trunc(ratio) if bug == "truncates" else np.floor(ratio + half)
        factor = {"zero_codes": 0, "doubled_codes": 2}.get(bug, 1)
        return (factor * whole).clip(-127, 127).astype(np.int8), scale
    return kernel

bugs = ["scale_for_128", "scale_in_bf16", "truncates", "near_a_tie", "zero_codes", "doubled_codes"]
declare("quantize", to_int8, bugs, "1x128", dtypes="f32,i8,f32")

def to_mxfp8(bug):
    def kernel(x):
        power = np.frexp(peaks(x, 32))[1] - (8 if bug == "scale_rounded_up" else 9)
        scale = np.ldexp(F32(1), power.clip(-127, 127))
        ratio = x / spread(scale, x.shape[1], 32)
        ratio = ratio if bug == "no_saturation" else ratio.clip(-448, 448)
        return ratio.astype(ml_dtypes.float8_e4m3fn), scale.astype(ml_dtypes.float8_e8m0fnu)
    return kernel

declare("quantize", to_mxfp8, ["scale_rounded_up", "no_saturation"], "1x32", dtypes="f32,e4m3,e8m0")

def to_nvfp4(bug):
    def kernel(x, codes, scale):
        scale[...] = (peaks(x, 16) / 6).clip(0, 448)
        used = peaks(x, 16) / 6 if bug == "unrounded_scale" else scale
        ratio = np.nan_to_num(x / spread(used, x.shape[1], 16))
        halves = ratio.astype(ml_dtypes.float4_e2m1fn).view(np.uint8)
        packed = halves[:, ::2] | halves[:, 1::2] << 4
        rows = len(x) - (bug == "unwritten_row")
        codes[:rows] = (packed >> 4 | packed << 4 if bug == "swapped_halves" else packed)[:rows]
    return kernel

bugs = ["unrounded_scale", "swapped_halves", "unwritten_row"]
declare("quantize", to_nvfp4, bugs, "1x16", dtypes="f32,e2m1x2,e4m3")

def to_fp8(bug):
    def kernel(x):
        scale = peaks(x, 128) / 448
        used = scale if bug == "zero_block" else np.where(scale > 0, scale, 1)
        return (x / spread(used, x.shape[1], 128)).clip(-448, 448).astype(ml_dtypes.float8_e4m3fn), scale
    return kernel

declare("quantize", to_fp8, ["zero_block"], "1x128")

def from_uint8(bug):
    def kernel(codes, scale, zero_point):
        zeros = spread(zero_point, codes.shape[1], 64) * (bug != "no_zero_point")
        factor = {"zero_values": 0, "doubled_values": 2}.get(bug, 1)
        return (codes - zeros) * spread(scale, codes.shape[1], 64) * factor
    return kernel

declare("dequantize", from_uint8, ["no_zero_point", "zero_values", "doubled_values"], "1x64", dtypes="u8")

def fp8_product(bug):
    def kernel(a, b, a_scale, b_scale, bias, activation):
        if bug == "neighbours_scale":
            a_scale = np.roll(a_scale, 1, 1)
        left = a.astype(F32) * spread(a_scale, a.shape[1], 128)
        right = b.astype(F32) * spread(np.repeat(b_scale, 128, 0)[: len(b)], a.shape[1], 128)
        is_late = bug == "late_bias"
        out = left @ right.T + (0 if is_late else bias)
        cubic = 0.04 if bug == "wrong_cubic" else 0.044715
        gelu = out / 2 * (1 + np.tanh(0.7978845608 * (out + cubic * out**3)))
        out = {"none": out, "relu": np.maximum(out, 0), "gelu": gelu}[activation] + (bias if is_late else 0)
        return out * {"zero_product": 0, "doubled_product": 2}.get(bug, 1)
    return kernel

bugs = ["neighbours_scale", "late_bias", "wrong_cubic", "zero_product", "doubled_product"]
declare("scaled_matmul", fp8_product, bugs, "1x128/128x128", dtypes="e4m3")

def int8_product(bug):
    def kernel(a, b):
        out = a.astype(np.int32) @ b.astype(np.int32).T
        if bug == "off_by_one":
            out += np.abs(out) > 100_000
        return out.astype(np.int16).astype(np.int32) if bug == "i16_accumulator" else out
    return kernel

declare("scaled_matmul", int8_product, ["i16_accumulator", "off_by_one"], "tensor", dtypes="i8,out=i32")

@ulpfuzz.op(inputs={"flags": "rows, cols", "x": "rows, cols"}, outputs={"count": "rows", "best": "rows"})
def tally(flags, x):
    return flags.sum(1) + 50_000_000, x.argmax(1)

def tallies(bug):
    def kernel(flags, x):
        best = x.argmax(1) if bug != "least" else x.argmin(1)
        return (flags[:, bug == "skips_a_flag" :].sum(1) + 50_000_000).astype(np.int32), best
    return kernel

for name in "tallies", "skips_a_flag", "least":
    limits = {"rows": range(1, 40), "cols": range(1, 100)}
    ulpfuzz.target("tally", name=name, dtypes="bool,f32,i32,i64", limits=limits)(tallies(name))
"""
RIGHT = ["to_int8", "to_mxfp8", "to_nvfp4", "to_fp8", "from_uint8", "fp8_product", "int8_product", "tallies"]
BUGS = [
    *(
        "scale_for_128",
        "scale_in_bf16",
        "truncates",
        "near_a_tie",
        "zero_codes",
        "doubled_codes",
        "scale_rounded_up",
    ),
    *(
        "no_saturation",
        "unrounded_scale",
        "swapped_halves",
        "unwritten_row",
        "zero_block",
        "no_zero_point",
        "zero_values",
    ),
    *(
        "doubled_values",
        "neighbours_scale",
        "late_bias",
        "wrong_cubic",
        "zero_product",
        "doubled_product",
        "i16_accumulator",
    ),
    *("off_by_one", "skips_a_flag", "least"),
]


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_kernel_has_no_defect(ulp, name):
    ran = ulp("fuzz", ulp.write("k.py", KERNELS, imports="") + f"::{name}", "--runs", 600, *SEARCH)
    assert ran.status == 0, ran.out + ran.err


@pytest.fixture(scope="module")
def search_of_all_bugs(shared_ulp):
    file = shared_ulp.write("k.py", KERNELS, imports="")
    targets = [f"{file}::{bug}" for bug in BUGS]
    return shared_ulp("fuzz", *targets, "--runs", 80 * len(BUGS), "--values", "ordinary", *SEARCH)


@pytest.fixture
def search_of_bug(shared_ulp, search_of_all_bugs, bug):
    """One whose share of the runs was too small gets a search of its own."""
    if search_of_all_bugs.defects_of(bug):
        return search_of_all_bugs
    flags = ["--runs", 600, "--stop-at-defect", "--values", "ordinary", "--out", bug]
    return shared_ulp("fuzz", f"k.py::{bug}", *flags, *SEARCH)


@pytest.mark.parametrize("bug", BUGS)
def test_a_wrong_kernel_is_found(search_of_bug, bug):
    ran = search_of_bug
    assert ran.kinds_of(bug) & {"wrong", "nonfinite", "memory"}, ran.out + ran.err


@pytest.mark.parametrize("bug", ["swapped_halves", "no_saturation", "neighbours_scale", "off_by_one"])
def test_a_finding_is_minimised_to_a_repro_that_shows_it(shared_ulp, search_of_bug, bug):
    ran = shared_ulp("minimize", search_of_bug.defects_of(bug)[0]["path"], "--json", "--time", "3s")
    assert ran.json()["verification"].startswith("verified"), ran.out + ran.err


def test_a_repro_passes_once_its_kernel_is_mended(ulp):
    repro = repro_of(ulp, ulp.write("k.py", KERNELS, imports="") + "::no_zero_point")
    assert repro.shows_bug()
    assert repro.is_mended_by('(bug != "no_zero_point")', "1")


ONE_SCALE = """
PROMISE = {{"promises_extreme_values": True}}

@ulpfuzz.target("scaled_matmul", dtypes="e5m2", attributes={{"block": "tensor"}}, contract=PROMISE)
def product(a, b, a_scale, b_scale, bias, activation):
    out = (a.astype(np.float32) * a_scale) @ (b.astype(np.float32) * b_scale).T + bias
    out = np.maximum(out, 0) if activation == "relu" else out
    return {result}
"""


def status_of_product(ulp, result, case):
    source = ulp.write("k.py", ONE_SCALE.format(result=result))
    typed = {"target": "k.product", "source": {"file": source}, **case}
    return ulp("replay", ulp.write("case.json", json.dumps(typed), imports="")).status


@pytest.mark.parametrize(("result", "status"), [("out", 0), ("np.where(np.isinf(out), 0, out)", 1)])
def test_an_epilogue_must_keep_an_infinity(ulp, result, status):
    operands = {
        "a": {"values": ["inf", 1]},
        "b": {"values": [1, 1, -1, 1]},
        "a_scale": {"values": 1},
        "b_scale": {"values": 1},
    }
    case = {"dims": {"m": 1, "n": 2, "k": 2}, "attributes": {"activation": "relu"}, "operands": operands}
    assert status_of_product(ulp, result, case) == status


@pytest.mark.parametrize(("result", "status"), [("out", 0), ("out * 0", 1), ("out * 2", 1)])
def test_a_product_of_a_models_size_is_judged(ulp, result, status):
    assert status_of_product(ulp, result, {"dims": {"m": 16, "n": 1024, "k": 14336}}) == status


def test_a_dtype_that_an_op_lacks_is_refused_at_once(ulp):
    source = """
    @ulpfuzz.target("relu", dtypes="f32,i32")
    def whole(x):
        return x
    """
    for command in "list", "fuzz":
        ran = ulp(command, ulp.write("k.py", source))
        assert (ran.status, "operand out: its dtype cannot be i32" in ran.err) == (2, True), ran.out + ran.err


def test_only_a_reference_judges_a_kernel_that_quantises(ulp):
    source = """
    @ulpfuzz.target("matmul", contract={"input_format": "i8"})
    def product(a, b):
        return a @ b
    """
    ran = ulp("check", ulp.write("k.py", source))
    assert (ran.status, "reference=" in ran.err) == (2, True), ran.out + ran.err


def rounded(x, largest=127):
    step = x.abs().amax((-1, -2), keepdim=True) / largest
    return (x / step).round() * step


def test_attention_in_int8_passes_only_as_that_and_still_fails_when_wrong():
    def in_int8(q, k, v, largest=127, by=1, keys=None):
        return (
            F.scaled_dot_product_attention(rounded(q, largest), rounded(k, largest)[:, :keys], v[:, :keys])
            * by
        )

    def check(contract=None, **changes):
        ulpfuzz.assert_matches(
            lambda *x: in_int8(*x, **changes), F.scaled_dot_product_attention, *inputs, contract=contract
        )

    torch.manual_seed(0)
    inputs = torch.randn(3, 2, 256, 64)
    check({"input_format": "i8"})
    with pytest.raises(AssertionError):
        check()
    for changes in {"by": 0}, {"by": 2}, {"by": 1.03}, {"largest": 7}, {"keys": -1}:
        with pytest.raises(AssertionError):
            check({"input_format": "i8"}, **changes)


@pytest.mark.parametrize(("name", "largest"), [("i4", 7), ("e2m1", 6)])
def test_a_product_in_4_bits_passes_as_that_but_not_zeros_or_twice_it(name, largest):
    def in_4_bits(x):
        blocks = x.unflatten(1, (-1, 32))
        step = blocks.abs().amax(2, keepdim=True) / largest
        levels = torch.arange(8.0) if name == "i4" else torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
        nearest = levels[((blocks / step).abs()[..., None] - levels).abs().argmin(-1)]
        return (nearest * blocks.sign() * step).flatten(1)

    def check(by):
        ulpfuzz.assert_matches(
            lambda x, w: F.linear(in_4_bits(x), in_4_bits(w)) * by,
            F.linear,
            *inputs,
            contract={"input_format": name},
        )

    torch.manual_seed(0)
    inputs = torch.randn(2, 64, 256)
    check(1)
    for by in 0, 2:
        with pytest.raises(AssertionError):
            check(by)


def test_bench_ranks_a_kernel_that_quantises_beside_an_exact_one(ulp):
    source = """
    import torch

    def inputs(m=64, n=64, k=256):
        return torch.randn(m, k), torch.randn(k, n)

    def reference(a, b):
        return a @ b

    @ulpfuzz.target(reference=reference, inputs=inputs)
    def exact(a, b):
        return a @ b

    @ulpfuzz.target(reference=reference, inputs=inputs, contract={"input_format": "i8"})
    def in_int8(a, b):
        step = a.abs().max() / 127
        return (a / step).round() @ b * step
    """
    ran = ulp("bench", ulp.write("k.py", source), "--dims", "m=64,n=64,k=256", "--out", "results.json")
    assert ran.status == 0, ran.out + ran.err
    ran = ulp("compare", "results.json", "--json")
    (ranking,) = ran.json()["fastest"]
    assert {each["target"] for each in ranking["targets"]} == {"k.exact", "k.in_int8"}
    errors = {each["target"]: each["mean_ulp"] for each in ran.json()["cases"]}
    assert errors["k.in_int8"] > 1000 * errors["k.exact"]


def test_scores_that_int8_cannot_tell_apart_may_choose_any_key():
    def in_int8(q, k, v):
        return F.scaled_dot_product_attention(rounded(q), rounded(k), v)

    torch.manual_seed(0)
    for _ in range(4):
        plain = torch.randn(3, 1, 256, 128)
        shares = torch.tensor([1 / 45, 1 / 6, 1 / 1500]).view(3, 1, 1, 1)
        inputs = torch.where(torch.rand_like(plain) < shares, plain.sign() * 64 + plain * 16, plain)
        ulpfuzz.assert_matches(
            in_int8, F.scaled_dot_product_attention, *inputs, contract={"input_format": "i8"}
        )


def test_a_block_of_zeros_with_a_tiny_scale_excuses_nothing(ulp):
    target = ulp.write("k.py", KERNELS, imports="") + "::zero_product"
    zeros = [0] * 128 + [1] * 128
    flags = [
        "--dims",
        "m=1,n=8,k=256",
        "--attr",
        "block=1x128/128x128",
        "--values",
        "a_scale=[2e-13,0.01]",
        "--json",
    ]
    assert "wrong" in ulp("check", target, *flags, "--values", f"a={zeros}".replace(" ", "")).kinds()


def judged_files(ulp, op, inputs, outputs, *flags):
    for flag, arrays in ("--input", inputs), ("--output", outputs):
        for name, array in arrays.items():
            np.save(ulp.path / f"{name}.npy", array)
            flags += (flag, f"{name}={name}.npy")
    return ulp("check", op, *flags)


@pytest.mark.parametrize(("factor", "status"), [(1, 0), (0, 1), (2, 1)])
def test_the_codes_are_judged_by_a_scale_that_was_raised(ulp, factor, status):
    x = np.float32([np.arange(-16, 16) * 2.0**-14])
    outputs = {"codes": np.int8(x * 2**14 * factor), "scale": np.float16([[2**-14]])}
    ran = judged_files(ulp, "quantize", {"x": x}, outputs, "--dtype", "f32,i8,f16")
    assert ran.status == status, ran.out + ran.err


def test_a_files_codes_are_never_cast_to_other_values(ulp):
    inputs = {"x": np.float32([[7, -7, 1, 0]])}
    outputs = {"codes": np.int8([[100, -7, 1, 0]]), "scale": np.float32([[1]])}
    for flags, cause in ((), "holds i8, and the case has e4m3"), (("--dtype", "codes=i4"), "holds 100"):
        ran = judged_files(ulp, "quantize", inputs, outputs, *flags)
        assert (ran.status, cause in ran.err) == (2, True), ran.out + ran.err


@pytest.mark.parametrize(("factor", "status"), [(1, 0), (2, 1)])
def test_a_files_bytes_are_codes_and_give_the_dims(ulp, factor, status):
    inputs = {"codes": np.uint8([[0x72, 0x09]]), "scale": np.uint8([[128]])}
    outputs = {"out": factor * np.float32([[2, 12, -1, 0]])}
    ran = judged_files(ulp, "dequantize", inputs, outputs, "--dtype", "e2m1x2,e8m0,f32")
    assert ran.status == status, ran.out + ran.err


def test_mxfp4_may_clip_the_largest_values_of_positive_data():
    def in_mxfp4(x):
        blocks = x.unflatten(1, (-1, 32))
        scale = (blocks.amax(2, keepdim=True).log2().floor() - 2).exp2()
        levels = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
        return (levels[((blocks / scale)[..., None] - levels).abs().argmin(-1)] * scale).flatten(1)

    def check(by):
        ulpfuzz.assert_matches(
            lambda x, w: F.linear(in_mxfp4(x), in_mxfp4(w)) * by,
            F.linear,
            *inputs,
            contract={"input_format": "e2m1"},
        )

    torch.manual_seed(0)
    inputs = torch.rand(2, 64, 256)
    check(1)
    for by in 0, 2:
        with pytest.raises(AssertionError):
            check(by)
