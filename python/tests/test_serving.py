"""Bugs of quantised and serving kernels are found blind, on the GPU if there is one."""

from pathlib import Path

import pytest
import torch

EXAMPLES = Path(__file__).parents[2] / "examples/serving"
SEARCH = ["--seed", 1, "--minimize-share", 0, "--giant-share", 0, "--lanes", 1, "--json"]
HAS_GPU = torch.cuda.is_available()

KERNELS = """
import torch
import torch.nn.functional as F
import ulpfuzz

def declare(name, inputs, function, *bugs):
    '''The function is its own reference unless it is given a bug's name.'''
    device = "cuda" if torch.cuda.is_available() else "cpu"
    for bug in (None, *bugs):
        if (bug or name) not in WANTED:  # each worker would infer its shapes
            continue
        ulpfuzz.target(
            name=bug or name, reference=lambda *x: function(None, *x), inputs=inputs, device=device,
            layouts="contiguous",
        )(lambda *x, bug=bug: function(bug, *x))

def scaled_inputs(rows=16, cols=512):
    codes = (100 * torch.randn(rows, cols)).clamp(-448, 448).to(torch.float8_e4m3fn)
    return torch.rand(rows, (cols + 127) // 128) + 0.5, codes

def dequantise(bug, scales, codes):
    columns = torch.arange(codes.shape[1], device=codes.device)
    blocks = ((columns + 1).clamp(max=codes.shape[1] - 1) if bug == "neighbours_scale" else columns) // 128
    if bug == "scales_past_the_tail":
        scales = scales.as_strided(scales.shape, (codes.shape[1] // 128, 1))
    return codes.float() * scales[:, blocks]

declare("dequantise", scaled_inputs, dequantise, "neighbours_scale", "scales_past_the_tail")

def packed_inputs(m=4, pairs=128, n=32):
    packed = torch.randint(256, (n, pairs)).to(torch.uint8)
    return torch.randn(m, 2 * pairs), packed, torch.randint(16, (n, 1)), torch.rand(n, 1)

def int4_matmul(bug, x, packed, zero_points, scales):
    nibbles = [packed & 15, packed >> 4][:: -1 if bug == "swapped_nibbles" else 1]
    weights = torch.stack(nibbles, -1).flatten(1).float() - (8 if bug == "lost_zero_point" else zero_points)
    return x @ (weights * scales).T

declare("int4_matmul", packed_inputs, int4_matmul, "swapped_nibbles", "lost_zero_point")

def to_int8(bug, x):
    rounded = (16 * x).nan_to_num().round()
    return (rounded.clamp(-1e6, 1e6).int() if bug == "wraps" else rounded.clamp(-128, 127)).to(torch.int8)

declare("to_int8", lambda rows=16, cols=64: torch.randn(rows, cols), to_int8, "wraps")

def int8_inputs(rows=8, terms=8):
    a, b = (torch.randint(-20, 21, (rows, terms)).to(torch.int8) for _ in range(2))
    return torch.rand(rows), a, b

def int8_dot(bug, scales, a, b):
    sums = (a.int() * b.int()).sum(1)
    return (sums.to(torch.int16) if bug == "i16_accumulator" else sums).float() * scales

declare("int8_dot", int8_inputs, int8_dot, "i16_accumulator")

def routed_inputs(tokens=64, width=16):
    return torch.randn(tokens, width), torch.randn(4, width), torch.randint(4, (tokens,))

def dispatch(bug, x, experts, chosen):
    places = F.one_hot(chosen, 4).cumsum(0).gather(1, chosen[:, None])
    return (x * experts[chosen]).where(places <= (len(x) // 2 + 8 if bug == "dropped_token" else len(x)), 0)

declare("dispatch", routed_inputs, dispatch, "dropped_token")

def paged_inputs(pages=4, width=16):
    return torch.randn(pages, 16, width), torch.rand(pages).argsort()

def gather_pages(bug, cache, table):
    slots = torch.arange(16 * len(table), device=table.device)
    pages = slots // 16 % 32 if bug == "wrong_page" else slots // 16
    return cache[table[pages], slots % 16]

declare("gather_pages", paged_inputs, gather_pages, "wrong_page")

def top_k(bug, x):
    if bug == "lost_candidate" and x.shape[1] > 256:
        parts = F.pad(x, (0, -x.shape[1] % 128), value=-torch.inf).unflatten(1, (-1, 128))
        x = parts.scatter(2, parts.topk(3).indices[..., 2:], -torch.inf).flatten(1)
    return x.topk(4).indices

declare("top_k", lambda rows=8, cols=64: torch.randn(rows, cols), top_k, "lost_candidate")
"""
BUGS = [
    *("neighbours_scale", "scales_past_the_tail", "swapped_nibbles", "lost_zero_point", "wraps"),
    *("i16_accumulator", "dropped_token", "wrong_page", "lost_candidate"),
]
RIGHT = ["dequantise", "int4_matmul", "to_int8", "int8_dot", "dispatch", "gather_pages", "top_k"]


def small(dims):
    """A CPU would spend most of its time on the few cases of a model's size."""
    return [] if HAS_GPU else ["--dims", dims]


def search(ulp, names, *flags):
    file = ulp.write("kernels.py", KERNELS, imports=f"WANTED = {names}\n")
    return ulp("fuzz", file, *flags, *SEARCH)


@pytest.fixture(scope="module")
def search_of_all_bugs(shared_ulp):
    dims = "rows=1:32,cols=1:1024,m=1:16,n=1:64,pairs=1:256,tokens=1:512,pages=1:128,width=1:32"
    return search(shared_ulp, BUGS, "--runs", 400, "--values", "ordinary", *small(dims))


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_found(ulp, request, bug):
    # On a GPU a dozen cases have each shape, so a share of the runs would be too few.
    ran = None if HAS_GPU else request.getfixturevalue("search_of_all_bugs")
    if not (ran and ran.defects_of(bug)):
        ran = search(ulp, [bug], "--runs", 1000, "--stop-at-defect")
    assert "wrong" in ran.kinds_of(bug), ran.out + ran.err


def test_the_kernels_without_their_bugs_pass(ulp):
    ran = search(ulp, RIGHT, "--runs", 1000)
    assert ran.status == 0, ran.out + ran.err
    assert len(ran.json()["targets"]) == len(RIGHT)


# Small cases show these bugs so often that few runs do. The quantiser's needs the cases of a longer search.
SMALL_EXAMPLES = {
    "paged_attention": "batch=1:8,pages=1:16,width=1:128",
    "experts": "tokens=1:256,experts=1:16,width=1:64",
}


@pytest.mark.parametrize("name", ["paged_attention", "experts", "fp8_quantiser"])
def test_an_examples_bug_is_found_and_its_fix_passes(ulp, name):
    dims = small(SMALL_EXAMPLES[name]) if name in SMALL_EXAMPLES else []
    runs = 100 if dims else 1000
    ran = ulp("fuzz", f"{EXAMPLES}/{name}.py::buggy", "--runs", runs, "--stop-at-defect", *dims, *SEARCH)
    assert ran.kinds() & {"wrong", "nonfinite"}, ran.out + ran.err
    ran = ulp("fuzz", f"{EXAMPLES}/{name}.py::fixed", "--runs", 200, *dims, *SEARCH)
    assert ran.status == 0, ran.out + ran.err
