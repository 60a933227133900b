"""Attention's opt-in features: a blind search finds a bug in each, and sends none to who has not asked."""

import json

import pytest

# Each target is named after the one mistake that it makes.
KERNEL = """
import itertools
import torch
import ulpfuzz

def repeated(bug, x, times):
    if bug == "group_mapping":
        return x.repeat(1, times, 1, 1)
    copies = [x.detach() if bug == "group_gradient" and member > 0 else x for member in range(times)]
    return torch.stack(copies, 2).flatten(1, 2)

def seen_in(bug, queries, keys, left, right, bottom_right):
    shift = keys - queries if bottom_right and bug != "top_left" else 0
    ahead = torch.arange(keys) - torch.arange(queries)[:, None] - shift
    if bug == "window" and left >= 16:
        left -= 1
    return ((ahead >= -left) | (left < 0)) & ((ahead <= right) | (right < 0))

def declare(bug):
    @ulpfuzz.target("scaled_dot_product_attention", name=bug or "attention", arrays="torch",
                    backward=not bug or "gradient" in bug,
                    features=["heads_per_kv", "value_head_dim", "logsumexp"])
    def attention(query, key, value, *, cu_seqlens_q=None, cu_seqlens_k=None, is_causal, scale,
                  window_left, window_right, bottom_right, soft_cap):
        (_, heads, queries, width), (_, key_heads, keys, value_width) = query.shape, value.shape
        query, key, value = query.double(), key.double(), value.double()
        key, value = (repeated(bug, x, heads // key_heads) for x in (key, value))
        if bug == "value_width":
            value = value * (torch.arange(value_width) < width)
        if bug == "wide_head":
            key = key * (torch.arange(width) < 256)
        scores = query @ key.mT * scale
        if soft_cap and not (bug == "cap" and soft_cap >= 30):
            capped = soft_cap * torch.tanh(scores / soft_cap)
            scores = scores + (capped - scores).detach() if bug == "cap_gradient" else capped

        query_offsets = [0, queries] if cu_seqlens_q is None else cu_seqlens_q.tolist()
        key_offsets = [0, keys] if cu_seqlens_k is None else cu_seqlens_k.tolist()
        right = 0 if is_causal else window_right
        seen = torch.zeros(queries, keys, dtype=torch.bool)
        for (q0, q1), (k0, k1) in zip(itertools.pairwise(query_offsets), itertools.pairwise(key_offsets)):
            seen[q0:q1, k0:k1] = seen_in(bug, q1 - q0, k1 - k0, window_left, right, bottom_right)
            if bug == "boundary" and k0 > 0:
                seen[q0:q1, k0 - 1] = True
            if bug == "empty_sequence" and q0 == q1 and k0 > 0:
                seen[q0 : q0 + 1, k0 - 1] = True
        if bug == "one_query" and queries == 1 and keys > 1024 and width >= 64:
            seen[:, keys // 2 :] = False
        scores = scores.masked_fill(~seen, -torch.inf)

        weights = scores.masked_fill(~seen.any(-1, keepdim=True), 0).softmax(-1) * seen
        logsumexp = scores.detach().logsumexp(-1)
        if bug == "base_2":
            logsumexp = logsumexp * 1.4426950408889634
        if bug == "no_maximum":
            logsumexp = logsumexp - scores.detach().amax(-1)
        return (weights @ value).float(), logsumexp.float()

for bug in {bugs!r}:
    declare(bug)
"""

# What the case that shows each must have.
BUGS = {
    "group_mapping": lambda case: 1 < case["heads_per_kv"] < case["heads"],
    "value_width": lambda case: case["value_head_dim"] > case["head_dim"],
    "wide_head": lambda case: case["head_dim"] > 256,
    "one_query": lambda case: case["queries"] == 1,
    "top_left": lambda case: case["bottom_right"] == 1,
    "window": lambda case: case["window_left"] >= 16,
    "cap": lambda case: case["soft_cap"] >= 30,
    "boundary": lambda case: case["cu_seqlens_q"] is not None,
    "empty_sequence": lambda case: case["cu_seqlens_q"] is not None,
    "base_2": lambda case: case["logsumexp"] is not None,
    "no_maximum": lambda case: case["logsumexp"] is not None,
    "group_gradient": lambda case: case["heads_per_kv"] > 1,
    "cap_gradient": lambda case: case["soft_cap"] > 0,
}


def target_of(bug):
    return f"{bug}.backward" if "gradient" in bug else bug


def search(ulp, bugs, runs, *flags):
    file = ulp.write("twin.py", KERNEL.format(bugs=bugs), imports="")
    targets = [f"{file}::{target_of(bug)}" for bug in bugs]
    return ulp("fuzz", *targets, "--runs", runs, "--seed", 1, "--minimize-share", 0, "--json", *flags)


def fields_of(finding):
    case = finding["case"]
    return {**case["dims"], **case["attributes"], **case["operands"]}


@pytest.fixture(scope="module")
def search_of_all_bugs(shared_ulp):
    return search(shared_ulp, list(BUGS), 100 * len(BUGS), "--values", "ordinary")


@pytest.mark.parametrize("bug", BUGS)
def test_a_bug_in_one_feature_is_found(ulp, search_of_all_bugs, bug):
    ran = search_of_all_bugs
    if not ran.defects_of(target_of(bug)):  # its share of the runs was too small
        ran = search(ulp, [bug], 5000, "--stop-at-defect")
    found = ran.defects_of(target_of(bug))
    assert ran.status == 1 and found, ran.err
    assert all(BUGS[bug](fields_of(each)) for each in found)


def test_the_kernel_without_a_bug_passes_and_so_does_its_gradient(ulp):
    file = ulp.write("twin.py", KERNEL.format(bugs=[""]), imports="")
    ran = ulp("fuzz", file, "--runs", 800, "--seed", 2, "--minimize-share", 0, "--json")
    assert ran.status == 0, ran.out
    assert len(ran.json()["targets"]) == 2 and ran.fewest_cases() > 100


def test_a_leak_between_sequences_shrinks_to_two_and_gets_a_repro(ulp, tmp_path):
    (tmp_path / "twin.py").write_text(KERNEL.format(bugs=["boundary"]))
    case = ["--dims", "heads=4,queries=40,keys=50", "--attr", "heads_per_kv=2,soft_cap=30"]
    offsets = ["--values", "cu_seqlens_q=[0,9,9,20,40]", "--values", "cu_seqlens_k=[0,12,13,30,50]"]
    [finding] = ulp("check", "twin.py::boundary", *case, *offsets, "--json").json()["findings"][:1]
    result = ulp("minimize", finding["path"], "--json", "--time", "20s").json()
    assert result["verification"].startswith("verified")
    smallest = fields_of(json.loads((tmp_path / result["path"]).read_text()))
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
