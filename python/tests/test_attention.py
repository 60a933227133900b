"""Attention's opt-in features: a blind search finds a bug in each, and sends none to who has not asked."""

import json

import pytest

# BUG names the one mistake that it makes.
KERNEL = """
import itertools
import torch
import ulpfuzz

BUG = {bug!r}

def repeated(x, times):
    if BUG == "group_mapping":
        return x.repeat(1, times, 1, 1)
    copies = [x.detach() if BUG == "group_gradient" and member > 0 else x for member in range(times)]
    return torch.stack(copies, 2).flatten(1, 2)

def seen_in(queries, keys, left, right, bottom_right):
    shift = keys - queries if bottom_right and BUG != "top_left" else 0
    ahead = torch.arange(keys) - torch.arange(queries)[:, None] - shift
    if BUG == "window" and left >= 16:
        left -= 1
    return ((ahead >= -left) | (left < 0)) & ((ahead <= right) | (right < 0))

@ulpfuzz.target("scaled_dot_product_attention", arrays="torch", backward=True,
                features=["heads_per_kv", "value_head_dim", "logsumexp"])
def attention(query, key, value, *, cu_seqlens_q=None, cu_seqlens_k=None, is_causal, scale,
              window_left, window_right, bottom_right, soft_cap):
    (_, heads, queries, width), (_, key_heads, keys, value_width) = query.shape, value.shape
    query, key, value = query.double(), key.double(), value.double()
    key, value = (repeated(x, heads // key_heads) for x in (key, value))
    if BUG == "value_width":
        value = value * (torch.arange(value_width) < width)
    if BUG == "wide_head":
        key = key * (torch.arange(width) < 256)
    scores = query @ key.mT * scale
    if soft_cap and not (BUG == "cap" and soft_cap >= 30):
        capped = soft_cap * torch.tanh(scores / soft_cap)
        scores = scores + (capped - scores).detach() if BUG == "cap_gradient" else capped

    query_offsets = [0, queries] if cu_seqlens_q is None else cu_seqlens_q.tolist()
    key_offsets = [0, keys] if cu_seqlens_k is None else cu_seqlens_k.tolist()
    right = 0 if is_causal else window_right
    seen = torch.zeros(queries, keys, dtype=torch.bool)
    for (q0, q1), (k0, k1) in zip(itertools.pairwise(query_offsets), itertools.pairwise(key_offsets)):
        seen[q0:q1, k0:k1] = seen_in(q1 - q0, k1 - k0, window_left, right, bottom_right)
        if BUG == "boundary" and k0 > 0:
            seen[q0:q1, k0 - 1] = True
        if BUG == "empty_sequence" and q0 == q1 and k0 > 0:
            seen[q0 : q0 + 1, k0 - 1] = True
    if BUG == "one_query" and queries == 1 and keys > 1024 and width >= 64:
        seen[:, keys // 2 :] = False
    scores = scores.masked_fill(~seen, -torch.inf)

    weights = scores.masked_fill(~seen.any(-1, keepdim=True), 0).softmax(-1) * seen
    logsumexp = scores.detach().logsumexp(-1)
    if BUG == "base_2":
        logsumexp = logsumexp * 1.4426950408889634
    if BUG == "no_maximum":
        logsumexp = logsumexp - scores.detach().amax(-1)
    return (weights @ value).float(), logsumexp.float()
"""

# The target that shows each, and what its case must have.
BUGS = {
    "group_mapping": ("attention", lambda case: 1 < case["heads_per_kv"] < case["heads"]),
    "value_width": ("attention", lambda case: case["value_head_dim"] > case["head_dim"]),
    "wide_head": ("attention", lambda case: case["head_dim"] > 256),
    "one_query": ("attention", lambda case: case["queries"] == 1),
    "top_left": ("attention", lambda case: case["bottom_right"] == 1),
    "window": ("attention", lambda case: case["window_left"] >= 16),
    "cap": ("attention", lambda case: case["soft_cap"] >= 30),
    "boundary": ("attention", lambda case: case["cu_seqlens_q"] is not None),
    "empty_sequence": ("attention", lambda case: case["cu_seqlens_q"] is not None),
    "base_2": ("attention", lambda case: case["logsumexp"] is not None),
    "no_maximum": ("attention", lambda case: case["logsumexp"] is not None),
    "group_gradient": ("attention.backward", lambda case: case["heads_per_kv"] > 1),
    "cap_gradient": ("attention.backward", lambda case: case["soft_cap"] > 0),
}


def search(ulp, tmp_path, bug, name, seed, runs):
    (tmp_path / "twin.py").write_text(KERNEL.format(bug=bug))
    return ulp("fuzz", f"twin.py::{name}", "--runs", runs, "--seed", seed, "--stop-at-defect", "--json")


def first_defect(ulp, tmp_path, bug):
    ran = search(ulp, tmp_path, bug, BUGS[bug][0], 1, 5000)
    assert ran.status == 1, ran.err
    return next(path for path in tmp_path.glob("*/findings/*.json") if "hazard" not in path.name)


def fields_of(path):
    case = json.loads(path.read_text())["case"]
    return {**case["dims"], **case["attributes"], **case["operands"]}


@pytest.mark.parametrize("bug", BUGS)
def test_a_bug_in_one_feature_is_found(ulp, tmp_path, bug):
    assert BUGS[bug][1](fields_of(first_defect(ulp, tmp_path, bug)))


@pytest.mark.parametrize("name", ["attention", "attention.backward"])
def test_the_kernel_without_a_bug_passes(ulp, tmp_path, name):
    ran = search(ulp, tmp_path, "", name, 2, 500)
    assert ran.status == 0, ran.out


def test_a_leak_between_sequences_shrinks_to_two_and_gets_a_repro(ulp, tmp_path):
    (tmp_path / "twin.py").write_text(KERNEL.format(bug="boundary"))
    case = ["--dims", "heads=4,queries=40,keys=50", "--attr", "heads_per_kv=2,soft_cap=30"]
    offsets = ["--values", "cu_seqlens_q=[0,9,9,20,40]", "--values", "cu_seqlens_k=[0,12,13,30,50]"]
    [finding] = ulp("check", "twin.py::attention", *case, *offsets, "--json").json()["findings"][:1]
    result = ulp("minimize", finding["path"], "--json", "--time", "20s").json()
    assert result["verification"].startswith("verified")
    smallest = fields_of(tmp_path / result["path"])
    assert len(smallest["cu_seqlens_q"]["values"]) == 3 and smallest["keys"] <= 3
    assert (smallest["heads_per_kv"], smallest["soft_cap"]) == (1, 0)


PLAIN = """
import torch
import ulpfuzz

@ulpfuzz.target("scaled_dot_product_attention", arrays="torch", dtypes=["f64,f64,f64,bool,f64"])
def plain(query, key, value, mask=None, dropout=None, *, is_causal, enable_gqa=False, window_size=(-1, -1)):
    assert dropout is None and key.shape == value.shape and key.shape[1] == query.shape[1]
    if is_causal and mask is not None:
        raise ulpfuzz.Unsupported
    return torch.nn.functional.scaled_dot_product_attention(query, key, value, mask, is_causal=is_causal)
"""


def test_a_function_that_names_no_feature_is_sent_none(ulp, tmp_path):
    (tmp_path / "plain.py").write_text(PLAIN)
    ran = ulp("fuzz", "plain.py", "--runs", 400, "--seed", 1, "--values", "ordinary")
    assert ran.status == 0, ran.out
    refused = ulp("check", "plain.py", "--attr", "window_left=3")
    assert refused.status != 0 and "it takes only window_left = -1" in refused.out + refused.err


@pytest.mark.parametrize(
    "arguments, parameters, message",
    [
        ('features=["cu_seqlens_q"]', "", "unknown feature"),
        ("", ", *, cu_seqlens_k", "needs one named cu_seqlens_q"),
        ('features="soft_cap", attributes={"soft_cap": 30}', "", "is in features"),
    ],
)
def test_a_bad_declaration_is_explained(ulp, tmp_path, arguments, parameters, message):
    decorator = f'@ulpfuzz.target("scaled_dot_product_attention", {arguments})'
    (tmp_path / "bad.py").write_text(f"import ulpfuzz\n{decorator}\ndef f(q, k, v{parameters}): ...\n")
    ran = ulp("list", "bad.py")
    assert ran.status == 2 and message in ran.err


def test_pytorch_s_back_ends_take_their_features(ulp, tmp_path):
    f32_mask = {
        "dtype": "bf16",
        "options": {"mask_shape": "full"},
        "operands": {"attn_mask": {"dtype": "f32"}},
    }
    grouped = {"dims": {"heads": 6}, "attributes": {"heads_per_kv": 3}}
    wider = {"dims": {"heads": 4}, "attributes": {"heads_per_kv": 2, "value_head_dim": 48}}
    cases = [
        {"target": f"torch.cpu.scaled_dot_product_attention{direction}.{backend}", **fields}
        for direction in ("", "_backward")
        for backend, fields in [("math", wider), ("math", f32_mask), ("flash", grouped), ("flash", f32_mask)]
    ]
    cases.append({"target": "torch.cpu.scaled_dot_product_attention.aten_flash", **grouped})
    for number, case in enumerate(cases):
        ulp.write(f"cases/{number}.json", json.dumps(case), imports="")
    ran = ulp("replay", "cases", "--json")
    assert [each["status"] for each in ran.json()["results"]] == ["passes"] * len(cases), ran.out
