"""In 16 bits, a rounded intermediate is a hazard and a wrong formula is a defect, at any size."""

import pytest

KERNELS = """
import ml_dtypes

def wide(x):
    return x.astype(np.float32)

def rounded(x):
    return wide(x.astype(ml_dtypes.bfloat16))

def declare(op):
    return ulpfuzz.target(op, dtypes="bf16", layouts="contiguous")

def normed(x, eps, count=None):
    centred = wide(x) - wide(x)[:, :count].mean(1, keepdims=True)
    return centred / np.sqrt((centred**2).mean(1, keepdims=True) + eps)

def weights_of(query, key, factor=1):
    scores = wide(query) @ wide(key).swapaxes(2, 3) * query.shape[3] ** -0.5 * factor
    powers = np.exp(scores - scores.max(3, keepdims=True))
    return powers / powers.sum(3, keepdims=True)

@declare("gelu_tanh")
def rounds_tanh(x):
    slope = np.float32(0.7978845608) * (wide(x) + np.float32(0.044715) * wide(x) ** 3)
    return (wide(x) / 2 * (1 + rounded(np.tanh(slope)))).astype(x.dtype)

@declare("layer_norm")
def rounds_normed(x, weight, bias, eps):
    return (rounded(normed(x, eps)) * wide(weight) + wide(bias)).astype(x.dtype)

@declare("layer_norm")
def mean_of_one_tile(x, weight, bias, eps):
    return (normed(x, eps, 32) * wide(weight) + wide(bias)).astype(x.dtype)

@declare("scaled_dot_product_attention")
def wrong_base(query, key, value):
    return (weights_of(query, key, np.float32(np.log(2))) @ wide(value)).astype(query.dtype)

@declare("scaled_dot_product_attention_backward")
def no_delta(grad_out, query, key, value):
    weights = weights_of(query, key)
    of_scores = weights * (wide(grad_out) @ wide(value).swapaxes(2, 3)) * query.shape[3] ** -0.5
    grad_value = weights.swapaxes(2, 3) @ wide(grad_out)
    gradients = of_scores @ wide(key), of_scores.swapaxes(2, 3) @ wide(query), grad_value
    return tuple(each.astype(query.dtype) for each in gradients)
"""


@pytest.mark.parametrize(
    "name, dims, values, severity",
    [
        ("rounds_tanh", "rows=8,cols=1024", "normal", "hazard"),
        ("rounds_normed", "rows=8,cols=256", "normal", "hazard"),
        ("rounds_normed", "rows=8,cols=8192", "normal", "hazard"),
        ("mean_of_one_tile", "rows=8,cols=1024", "normal", "defect"),
        ("wrong_base", "batch=1,heads=1,queries=32,keys=512,head_dim=64", "normal,scale=1", "defect"),
        ("no_delta", "batch=1,heads=2,queries=128,keys=128,head_dim=64", "normal,scale=2", "defect"),
        ("no_delta", "batch=1,heads=1,queries=32,keys=512,head_dim=64", "normal", "defect"),
    ],
)
def test_the_severity(ulp, name, dims, values, severity):
    ran = ulp("check", f"{ulp.write('k.py', KERNELS)}::{name}", "--dims", dims, "--values", values, "--json")
    assert "wrong" in ran.kinds(severity) and ran.status == (severity == "defect"), ran.out + ran.err
