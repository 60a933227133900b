"""repro.py for JAX targets, on the CPU."""

import pytest
from repros import repro_of

SOFTMAX = """
    @jax.jit
    def shifted(x, top):
        return jax.numpy.exp(x - top)

    @ulpfuzz.target("softmax", arrays="jax", dtypes="f64", backward=True)
    def softmax(x):
        e = shifted(x, x.max(-1, keepdims=True))
        return e / (e.sum(-1, keepdims=True) + 1e-9)
"""


@pytest.mark.parametrize("name", ["softmax", "softmax.backward"])
def test_a_result_and_a_gradient_in_f64(ulp, name):
    file = ulp.write("k.py", SOFTMAX, "import jax\nimport ulpfuzz\n")
    repro = repro_of(ulp, f"{file}::{name}", "--dims", "rows=5,cols=7")
    assert repro.shows_bug()
    assert repro.is_mended_by(" + 1e-9", "")
