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

    SLOW_RELU = cupy.RawKernel(
        'extern "C" __global__ void relu(const float* x, float* y, long n) {'
        "  const long start = clock64(), i = blockIdx.x * 128L + threadIdx.x;"
        "  while (clock64() - start < 1000000) {}"
        "  if (i < n) y[i] = x[i] < 0 ? 0 : x[i]; }", "relu")

    @ulpfuzz.target("relu", arrays="cupy", limits={"rows": range(1, 99), "cols": range(1, 999)})
    def on_other_streams(x):
        x = cupy.ascontiguousarray(x)
        y = cupy.empty_like(x)
        with cupy.cuda.Stream.null if x.size % 2 else OWN_STREAM:
            SLOW_RELU((-(-x.size // 128),), (128,), (x, y, cupy.int64(x.size)))
        return y.copy()

    OWN_STREAM = cupy.cuda.Stream()
"""


def test_a_right_function_passes_and_an_unwritten_column_shows(ulp):
    file = ulp.write("k.py", KERNELS, imports="import cupy, ulpfuzz\n")
    ran = ulp("fuzz", file + "::good", "--runs", 300, "--seed", 1, "--minimize-share", 0)
    assert ran.status == 0, ran.out + ran.err
    skips = ulp("check", file + "::skips")
    assert "never written" in skips.out, skips.out + skips.err


def test_the_default_stream_and_blocking_streams_are_in_order(ulp):
    file = ulp.write("k.py", KERNELS, imports="import cupy, ulpfuzz\n")
    ran = ulp("fuzz", file + "::on_other_streams", "--runs", 300, "--seed", 1, "--lanes", 4, "--json")
    assert (ran.status, ran.json()["unconfirmed"]) == (0, []), ran.out + ran.err
