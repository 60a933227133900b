"""The formats of 8 bits and fewer agree with ml_dtypes on every code and at every rounding boundary."""

import json

import ml_dtypes
import numpy as np
import pytest

from ulpfuzz._schema import dtype_named

FLOATS = ["e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0", "e2m3", "e3m2", "e2m1"]

# It keeps the bytes that it is given, and widens them by ml_dtypes.
RECORDER = """
    @ulpfuzz.op(inputs={{"x": "n"}}, outputs="n", budget=lambda x, out: 0)
    def widen(x):
        return x

    @ulpfuzz.target("widen", dtypes="{dtype},f64")
    def recorder(x):
        np.save("seen.npy", x.view(np.uint8))
        return x.astype(np.float64)
"""


def stored_bytes(ulp, dtype, values, status=0):
    ulp.write("k.py", RECORDER.format(dtype=dtype))
    listed = values if isinstance(values, dict) else [repr(float(each)) for each in values]
    count = 4096 if isinstance(values, dict) else len(values)
    case = {"target": "k.recorder", "dims": {"n": count}, "operands": {"x": {"values": listed}}}
    (ulp.path / "case.json").write_text(json.dumps(case))
    ran = ulp("replay", "case.json", "--source", "k.py", "--json")
    assert ran.status == status, ran.out + ran.err
    return np.load(ulp.path / "seen.npy")


@pytest.mark.parametrize("name", FLOATS)
def test_a_float_has_the_codes_and_the_boundaries_of_ml_dtypes(ulp, name):
    theirs = getattr(ml_dtypes, dtype_named(name).long_name)
    codes = np.arange(2 ** ml_dtypes.finfo(theirs).bits).astype(np.uint8)
    decoded = codes.view(theirs).astype(np.float64)
    is_number = ~np.isnan(decoded)
    assert (stored_bytes(ulp, name, decoded[is_number]) == codes[is_number]).all()

    levels = np.unique(decoded[np.isfinite(decoded)])
    beyond = levels[-1] * 2 if name == "e8m0" else 2 * levels[-1] - levels[-2]
    levels = np.concatenate([[] if name == "e8m0" else [-beyond], levels, [beyond]])
    # ml_dtypes takes every subnormal f32 over 2^-127 to 2^-126, which the specification does not ask for.
    middles = ((levels[1:] + levels[:-1]) / 2)[name == "e8m0" :].astype(np.float32)
    near = np.concatenate([np.nextafter(middles, -np.inf), middles, np.nextafter(middles, np.inf)])
    near = np.concatenate([near, np.float32([np.inf, -np.inf, 0, 3e38])])
    with np.errstate(all="ignore"):
        expected = near.astype(theirs)
    got = stored_bytes(ulp, name, near)
    is_nan = np.isnan(expected.astype(np.float64))
    assert (got[~is_nan] == expected.view(np.uint8)[~is_nan]).all()
    assert np.isnan(got[is_nan].view(theirs).astype(np.float64)).all()


def test_the_least_scale_gives_way_to_the_next_halfway(ulp):
    assert list(stored_bytes(ulp, "e8m0", [2.0**-140, 1.49 * 2.0**-127, 1.5 * 2.0**-127])) == [0, 0, 1]


@pytest.mark.parametrize("name", ["i8", "u8", "i4", "u4"])
def test_an_integer_has_the_range_of_ml_dtypes_and_saturates(ulp, name):
    long_name = name.replace("i", "int").replace("u", "uint")
    limits = ml_dtypes.iinfo(getattr(ml_dtypes, long_name, long_name))
    given = np.arange(limits.min - 3, limits.max + 4)
    got = stored_bytes(ulp, name, given).view(dtype_named(name).long_name)
    assert (got == given.clip(limits.min, limits.max)).all()
    drawn = stored_bytes(ulp, name, {"recipe": "any_bits"}).view(got.dtype)
    assert set(drawn) == set(got)


@pytest.mark.parametrize("name", FLOATS)
def test_ordinary_values_hold_no_nan(ulp, name):
    drawn = stored_bytes(ulp, name, {"recipe": "normal", "scale": -8, "sign": "negative"})
    assert np.isfinite(drawn.view(getattr(ml_dtypes, dtype_named(name).long_name)).astype(float)).all()


@pytest.mark.parametrize(
    ("name", "theirs"), [("e2m1x2", "float4_e2m1fn"), ("i4x2", "int4"), ("u4x2", "uint4")]
)
def test_a_packed_byte_has_its_first_value_in_the_low_bits(ulp, name, theirs):
    source = """
    import ml_dtypes

    def declare(name, order):
        @ulpfuzz.target("dequantize", name=name, dtypes="{name}", attributes={{"block": "tensor"}})
        def kernel(codes, scale):
            halves = np.stack([codes & 15, codes >> 4][::order], -1).reshape(len(codes), -1)
            return halves.view(ml_dtypes.{theirs}).astype(np.float32) * scale

    declare("low_first", 1)
    declare("high_first", -1)
    """
    ulp.write("k.py", source.format(name=name, theirs=theirs))
    flags = ["--dims", "rows=1,cols=512", "--values", f"codes={list(range(256))}".replace(" ", "")]
    assert ulp("check", "k.py::low_first", *flags).status == 0
    assert ulp("check", "k.py::high_first", *flags).status == 1
