"""A rounded intermediate is a hazard and a wrong formula is a defect, at any size."""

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

@ulpfuzz.target("pow", dtypes="f32")
def rounds_exponent(x, y):
    return (np.float64(x) ** (np.float64(y * np.float32(3)) / 3)).astype(x.dtype)

@ulpfuzz.target("pow", dtypes="f32")
def short_constant(x, y):
    return np.exp2(np.log(np.float64(x)) * y * 1.4427).astype(x.dtype)

@declare("layer_norm")
def rounds_normed(x, weight, bias, eps):
    return (rounded(normed(x, eps)) * wide(weight) + wide(bias)).astype(x.dtype)

@declare("layer_norm")
def mean_of_one_tile(x, weight, bias, eps):
    return (normed(x, eps, 32) * wide(weight) + wide(bias)).astype(x.dtype)

@declare("var")
def variance_of_one_tile(x, correction):
    return wide(x)[:, :128].var(1, ddof=int(correction)).astype(x.dtype)

@declare("var")
def wrong_divisor(x, correction):
    return wide(x).var(1, ddof=1 - int(correction)).astype(x.dtype)

@declare("var")
def rounds_mean(x, correction):
    centred = rounded(wide(x) - rounded(wide(x).mean(1, keepdims=True)))
    return (rounded(centred**2).sum(1) / (x.shape[1] - correction)).astype(x.dtype)

def softmax(x):
    powers = np.exp(wide(x) - wide(x).max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)

@declare("softmax_backward")
def no_dot(grad_out, x):
    return (softmax(x) * wide(grad_out)).astype(x.dtype)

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
        (
            "rounds_exponent",
            "rows=8,cols=1024",
            "x=uniform,scale=2,sign=positive y=uniform,scale=5",
            "hazard",
        ),
        ("short_constant", "rows=8,cols=1024", "x=uniform,scale=2,sign=positive y=uniform,scale=5", "defect"),
        ("rounds_normed", "rows=8,cols=256", "normal", "hazard"),
        ("rounds_normed", "rows=8,cols=8192", "normal", "hazard"),
        ("rounds_normed", "rows=8,cols=512", "x=large_mean,value=100,spread=4", "hazard"),
        ("mean_of_one_tile", "rows=8,cols=1024", "normal", "defect"),
        ("mean_of_one_tile", "rows=8,cols=1024", "x=large_mean,value=100,spread=6", "defect"),
        ("variance_of_one_tile", "rows=64,cols=4096", "large_mean,value=100,spread=4", "defect"),
        ("wrong_divisor", "rows=64,cols=20", "large_mean,value=100,spread=4", "defect"),
        ("rounds_mean", "rows=64,cols=64", "large_mean,value=100.1,spread=5", "hazard"),
        ("no_dot", "rows=8,cols=4096", "normal", "defect"),
        ("wrong_base", "batch=1,heads=1,queries=32,keys=512,head_dim=64", "normal,scale=1", "defect"),
        ("no_delta", "batch=1,heads=2,queries=128,keys=128,head_dim=64", "normal,scale=2", "defect"),
        ("no_delta", "batch=1,heads=1,queries=32,keys=512,head_dim=64", "normal", "defect"),
    ],
)
def test_the_severity(ulp, name, dims, values, severity):
    recipes = [f"--values={each}" for each in values.split()]
    ran = ulp("check", f"{ulp.write('k.py', KERNELS)}::{name}", "--dims", dims, *recipes, "--json")
    assert "wrong" in ran.kinds(severity) and ran.status == (severity == "defect"), ran.out + ran.err
