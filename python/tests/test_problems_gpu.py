"""Kernels against their PyTorch references on a GPU, at the sizes of models."""

import pytest
import torch

if not torch.cuda.is_available():
    pytest.skip("no GPU", allow_module_level=True)

TORCH = "import torch\nimport torch.nn.functional as F\nimport ulpfuzz\n"


def test_a_search_passes_an_honest_layer_and_finds_its_twin(ulp):
    source = """
    def inputs(rows=512, hidden=1024, *, dtype, device):
        x = torch.randn(rows, hidden, dtype=dtype, device=device)
        return x, 0.03 * torch.randn(hidden, hidden, dtype=dtype)

    def reference(x, w):
        return F.gelu(x.float() @ w.float()).to(x.dtype)

    declare = ulpfuzz.target(reference=reference, inputs=inputs, dtypes="bf16", device="cuda", backward=True)

    @declare
    def honest(x, w):
        return F.gelu(x @ w)

    @declare
    def short(x, w):
        return F.gelu(x[:, :1000] @ w[:1000])
    """
    ulp.write("layer.py", source, TORCH)
    flags = ["--runs", 200, "--seed", 1, "--values", "ordinary", "--minimize-share", 0, "--giant-share", 0]
    ran = ulp("fuzz", "layer.py::honest", *flags)
    assert ran.status == 0, ran.out + ran.err
    assert ulp("check", "layer.py::short").status == 1


def test_a_search_finds_a_fault_of_inductor(ulp):
    """PyTorch 2.11 has pytorch#180956 here, and may have others. None shows at these sizes."""
    source = """
    def inputs(n=8, c=64, side=14, *, dtype):
        return torch.randn(n, c, side, side, dtype=dtype)

    @ulpfuzz.target(inputs=inputs, device="cuda", dtypes=["f32", "f64"])
    @torch.compile
    def pooled(x):
        return F.adaptive_avg_pool2d(x, 7).flatten(1).sum(1)
    """
    if not torch.__version__.startswith("2.11."):
        pytest.skip("the fault is known only in PyTorch 2.11")
    ran = ulp("fuzz", ulp.write("pool.py", source, TORCH), "--time", "2m", "--stop-at-defect", "--json")
    # The compiled kernels read from wrong places, so the first symptom depends on what lies there.
    harms = {(each["severity"], each["impact"], each["kind"]) for each in ran.json()["findings"]}
    wanted = {("defect", "gross", kind) for kind in ("wrong", "nondeterministic", "memory")}
    assert harms & wanted, ran.out + ran.err
