"""What changes a result or a verdict from outside the case."""

import json

UNTRACED = """
    from dataclasses import replace
    from numpy.lib.stride_tricks import sliding_window_view
    from ulpfuzz._declaration import declarations

    # As PyTorch's convolutions are declared. No kernel is traced on the CPU.
    @ulpfuzz.target("conv2d", contract={"algorithm": "winograd_6x6"}, options={"scale": [1, 1.001, 2, 0]})
    def convolution(x, weight, scale):
        windows = sliding_window_view(np.float64(x), weight.shape[2:], (2, 3))
        return np.float32(scale * np.einsum("nchwrs,kcrs->nkhw", windows, weight))

    declarations[-1] = replace(declarations[-1], algorithm_signs=[("winograd", "winograd_6x6")])
"""


def test_an_untraced_kernel_does_not_simply_get_the_widest_algorithm_s_budget(ulp):
    file = ulp.write("k.py", UNTRACED)
    assert ulp("check", file, "--json").json()["findings"] == []
    slightly_off = ulp("check", file, "--option", "scale=1.001", "--strict")
    assert (slightly_off.status, "unless Winograd's method" in slightly_off.out) == (1, True), (
        slightly_off.out
    )
    for scale in (2, 0):
        assert ulp("check", file, "--option", f"scale={scale}", "--json").kinds() == {"wrong"}


def test_a_finding_records_the_variables_that_change_arithmetic_and_no_others(ulp):
    recorded = {
        "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "1",
        "TRITON_F32_DEFAULT": "ieee",
        "JAX_DEFAULT_MATMUL_PRECISION": "bfloat16",
        "CUPY_TF32": "1",
        "ONEDNN_DEFAULT_FPMATH_MODE": "BF16",
    }
    file = ulp.write("k.py", "@ulpfuzz.target('exp')\ndef f(x): return x + 1")
    ran = ulp("check", file, "--json", **recorded, TRITON_REDIS_HOST="private")
    finding = json.loads((ulp.path / ran.json()["findings"][0]["path"]).read_text())
    assert recorded.items() <= finding["environment"]["variables"].items()
    assert "TRITON_REDIS_HOST" not in finding["environment"]["variables"]


def test_a_finding_that_seems_fixed_names_the_variable_that_has_changed(ulp):
    text = """
        import os

        @ulpfuzz.target("relu")
        def f(x): return np.maximum(x, 0) + int(os.environ.get("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", 0))
    """
    found = ulp(
        "check", ulp.write("k.py", text), "--dims", "rows=1,cols=3", TORCH_ALLOW_TF32_CUBLAS_OVERRIDE="1"
    )
    assert found.status == 1
    assert "'TORCH_ALLOW_TF32_CUBLAS_OVERRIDE=1', which is now unset" in ulp("replay", "ulpfuzz-out").out
    assert "which is now '0'" in ulp("replay", "ulpfuzz-out", TORCH_ALLOW_TF32_CUBLAS_OVERRIDE="0").out
