"""A blind search finds bugs that need the masks and the mixed dtypes of models, or rare features together."""

import pytest

ATTENTION = """
import torch
import ulpfuzz

def seen_by(mask):
    return mask if mask.dtype == torch.bool else mask > -1e3

def band(seen, low, high):
    return torch.ones_like(seen).triu(low).tril(high)

def is_causal(mask):
    seen = seen_by(mask)
    return seen.shape[2] > 8 and seen.shape[3] > 8 and seen.equal(band(seen, -99, 0))

def is_window(mask):
    seen = seen_by(mask)
    return min(seen.shape[2:]) > 12 and any(seen.equal(band(seen, -width, 0)) for width in range(1, 10))

def is_block_diagonal(mask):
    seen = seen_by(mask)
    rows, keys = torch.arange(seen.shape[2])[:, None], torch.arange(seen.shape[3])
    return min(seen.shape[2:]) > 12 and any((seen == (rows // n == keys // n)).all() for n in range(2, 12))

def is_padded_by_sample(mask):
    seen = seen_by(mask).int()
    lengths = seen[:, 0, 0].sum(-1)
    ends_early = (seen.diff() <= 0).all() and seen.shape[3] > 8
    return mask.stride()[1:3] == (0, 0) and ends_early and lengths.min() < lengths.max()

def hides_with_lowest(mask):
    return mask.dtype != torch.bool and mask.min() == torch.finfo(mask.dtype).min

@ulpfuzz.target("scaled_dot_product_attention", dtypes=["f32"], arrays="torch")
def attention(query, key, value, attn_mask, *, scale):
    mask = attn_mask
    if {condition}:
        value = value.roll(1, -1)
    scores = query.double() @ key.double().mT * (scale or query.shape[3] ** -0.5)
    scores = scores.masked_fill(~mask, -torch.inf) if mask.dtype == torch.bool else scores + mask
    return (scores.softmax(-1) @ value.double()).float()
"""

SHORT = "batch=1:8,heads=1:8,queries=1:40,keys=1:40"

CONDITIONS = {
    "causal_bool": "mask.dtype == torch.bool and is_causal(mask)",
    "causal_lowest": "hides_with_lowest(mask) and is_causal(mask)",
    "window": "is_window(mask)",
    "block_diagonal": "is_block_diagonal(mask)",
    "padding": "is_padded_by_sample(mask)",
}

RMS_NORM = """
import torch
import ulpfuzz

@ulpfuzz.target("rms_norm", dtypes=["bf16", "bf16,weight=f32"], arrays="torch")
def rms_norm(x, weight, *, eps):
    if {reads_as_x}:
        weight = weight.contiguous().view(x.dtype)[: len(weight)]
    wide = x.double()
    return (wide * (wide.square().mean(-1, keepdim=True) + eps).rsqrt() * weight.double()).to(x.dtype)
"""

# With --unguided, five searches of 15,000 cases all miss it.
MATMUL = """
import numpy as np
import ulpfuzz

@ulpfuzz.target("matmul", squeeze="batch")
def matmul(a, b):
    out = (a.astype(np.float64) @ b.astype(np.float64)).astype(np.float32)
    if a.shape[0] % 64 == 1 and a.shape[0] > 1 and b.shape[1] % 64 == 1 and b.shape[1] > 1 and 0 in a.strides:
        out[-1, -1] = 7
    return out
"""


def search(ulp, source, runs, seed, *flags):
    name = ulp.write("twin.py", source, imports="")
    return ulp("fuzz", name, "--runs", runs, "--seed", seed, "--stop-at-defect", "--json", *flags)


@pytest.mark.parametrize("condition", CONDITIONS)
def test_a_bug_that_needs_a_models_mask_is_found(ulp, condition):
    source = ATTENTION.format(condition=CONDITIONS[condition])
    ran = search(ulp, source, 4000, 1, "--dims", SHORT)
    assert ran.status == 1, ran.err


def test_attention_without_the_bug_passes_under_those_masks(ulp):
    ran = search(ulp, ATTENTION.format(condition="False"), 1500, 1, "--dims", SHORT)
    assert ran.status == 0, ran.out
    (target,) = ran.json()["targets"]
    assert (
        0
        < target["pairs"]["met"]
        <= target["pairs"]["of"]
        < target["triples"]["met"]
        < target["triples"]["of"]
    )


@pytest.mark.parametrize(("reads_as_x", "status"), [(True, 1), (False, 0)])
def test_an_f32_weight_that_is_read_as_bf16_is_found(ulp, reads_as_x, status):
    ran = search(ulp, RMS_NORM.format(reads_as_x=reads_as_x), 200, 1, "--values", "ordinary")
    assert ran.status == status, ran.out + ran.err


@pytest.mark.parametrize("seed", [1, 2])
def test_a_bug_that_needs_three_rare_features_is_found(ulp, seed):
    ran = search(ulp, MATMUL, 15000, seed, "--dims", "m=1:300,n=1:300,k=1:20")
    assert ran.status == 1, ran.err


LEFT_PADDING = """
@ulpfuzz.target("softmax", layouts="contiguous", limits={"rows": 4})
def fails_on_a_masked_tile(x):
    powers = np.exp(x - x.max(1, keepdims=True))
    powers[np.isneginf(x[:, :4096]).all(1)] = np.nan
    return powers / powers.sum(1, keepdims=True)
"""


def test_a_search_opens_with_long_rows_that_are_padded_on_the_left(ulp):
    flags = "--runs", 2000, "--seed", 1, "--stop-at-defect", "--minimize-share", 0, "--json"
    ran = ulp("fuzz", ulp.write("k.py", LEFT_PADDING), *flags)
    assert "nonfinite" in ran.kinds("defect"), ran.out + ran.err
