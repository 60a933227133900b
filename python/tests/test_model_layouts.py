"""A blind search finds bugs that need the layouts which models give to several operands at once."""

import json

import pytest

ATTENTION = """
import torch
import ulpfuzz

def is_tokens_first(x):
    return min(x.shape[1:]) > 1 and x.stride(3) == 1 and x.shape[3] == x.stride(1) < x.stride(2)

def is_one_of_three(x):
    return x.stride(2) == 3 * x.shape[1] * x.shape[3]

@ulpfuzz.target("scaled_dot_product_attention", dtypes=["f32"], arrays="torch")
def attention(query, key, value, *, is_causal, scale):
    if {condition}:
        value = value.roll(1, -1)
    scores = query.double() @ key.double().mT * (scale or query.shape[3] ** -0.5)
    if is_causal:
        scores = scores.masked_fill(torch.ones(scores.shape[2:]).triu(1) > 0, -torch.inf)
    return (scores.softmax(-1) @ value.double()).float()
"""

CONDITIONS = {
    "tokens_first": "all(map(is_tokens_first, (query, key, value)))",
    "packed": "all(is_tokens_first(x) and is_one_of_three(x) for x in (query, key, value))",
    "shared_heads": "key.shape[1] > 1 and key.stride(1) == value.stride(1) == 0",
}

POOL = """
import torch
import ulpfuzz

@ulpfuzz.target("avg_pool2d", dtypes=["f32"], arrays="torch", backward=True)
def pool(x, kernel_size, stride, padding, count_include_pad):
    out = torch.nn.functional.avg_pool2d(x, kernel_size, stride, padding, count_include_pad=count_include_pad)
    if x.requires_grad and not x.is_contiguous() and x.is_contiguous(memory_format=torch.channels_last):
        out.register_hook(lambda gradient: 2 * gradient)
    return out
"""


def first_defect(ulp, tmp_path, source, name, seed, dims):
    (tmp_path / "twin.py").write_text(source)
    flags = ["--runs", "3000", "--seed", seed, "--dims", dims, "--stop-at-defect", "--json"]
    ran = ulp("fuzz", f"twin.py::{name}", *flags)
    assert ran.status == 1, ran.err
    return next(path for path in tmp_path.glob("*/findings/*.json") if "hazard" not in path.name)


@pytest.mark.parametrize("seed", ["1", "2"])
@pytest.mark.parametrize("condition", CONDITIONS)
def test_a_bug_that_needs_a_joint_layout_is_found(ulp, tmp_path, condition, seed):
    source = ATTENTION.format(condition=CONDITIONS[condition])
    path = first_defect(ulp, tmp_path, source, "attention", seed, "queries=1:40,keys=1:40")
    operands = json.loads(path.read_text())["case"]["operands"]
    sign = "'broadcast': [1]" if condition == "shared_heads" else "0213"
    assert all(sign in str(operands[name]["layout"]) for name in ("key", "value"))


def test_the_attention_without_the_bug_passes(ulp, tmp_path):
    (tmp_path / "sound.py").write_text(ATTENTION.format(condition="False"))
    ran = ulp("fuzz", "sound.py", "--runs", "1000", "--seed", "2", "--dims", "queries=1:40,keys=1:40")
    assert ran.status == 0, ran.out


def test_a_gradient_that_goes_by_its_inputs_layout_is_found_and_gets_a_repro(ulp, tmp_path):
    path = first_defect(ulp, tmp_path, POOL, "pool.backward", "1", "h=1:20,w=1:20")
    result = ulp("minimize", path, "--json", "--time", "5s").json()
    assert "empty_permuted" in (tmp_path / result["repro"]).read_text()
    assert result["verification"].startswith("verified")
