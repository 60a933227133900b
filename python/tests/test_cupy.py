"""CuPy functions, which need a GPU."""

import pytest

cupy = pytest.importorskip("cupy")

KERNELS = """
    @ulpfuzz.target("exp", arrays="cupy", dtypes=["f32", "f16"], limits={"rows": range(1, 999)})
    def good(x):
        return cupy.exp(x)

    @ulpfuzz.target("exp", arrays="cupy")
    def skips(x):
        result = cupy.empty(x.shape, x.dtype)
        cupy.exp(x[:, :-1], out=result[:, :-1])
        return result
"""


def test_a_right_function_passes_and_an_unwritten_column_shows(ulp):
    file = ulp.write("k.py", KERNELS, imports="import cupy, ulpfuzz\n")
    ran = ulp("fuzz", file + "::good", "--runs", 300, "--seed", 1, "--minimize-share", 0)
    assert ran.status == 0, ran.out + ran.err
    skips = ulp("check", file + "::skips")
    assert "never written" in skips.out, skips.out + skips.err
