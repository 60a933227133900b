"""Kernels against their PyTorch references on a GPU, at the sizes of models."""

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

import ulpfuzz

if not torch.cuda.is_available():
    pytest.skip("no GPU", allow_module_level=True)

TORCH = "import torch\nimport torch.nn.functional as F\nimport ulpfuzz\n"


def grouped_attention(q, k, v):
    hidden = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool, device=q.device).triu(1)
    k, v = (each.float().repeat_interleave(4, 1) for each in (k, v))
    scores = q.float() @ k.mT * q.shape[-1] ** -0.5
    return (scores.masked_fill(hidden, -torch.inf).softmax(-1) @ v).to(q.dtype)


@pytest.mark.parametrize("backend", [SDPBackend.FLASH_ATTENTION, SDPBackend.CUDNN_ATTENTION])
def test_grouped_query_attention_passes_and_fails_when_2_percent_off(backend):
    def fused(q, k, v):
        with sdpa_kernel(backend):
            return scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)

    def with_wrong_gradient(q, k, v):
        k = k.view_as(k)
        k.register_hook(lambda gradient: 1.02 * gradient)
        return fused(q, k, v)

    torch.manual_seed(0)
    inputs = [
        torch.randn(1, heads, 2048, 128, device="cuda").bfloat16().requires_grad_() for heads in (8, 2, 2)
    ]
    ulpfuzz.assert_matches(fused, grouped_attention, *inputs)
    with pytest.raises(AssertionError, match="out: "):
        ulpfuzz.assert_matches(lambda *x: 1.02 * fused(*x), grouped_attention, *inputs)
    with pytest.raises(AssertionError, match=r"k\.grad: "):
        ulpfuzz.assert_matches(with_wrong_gradient, grouped_attention, *inputs)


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
