"""Solutions that --reference holds against a Definition, and the inputs that are inferred for them."""

import json

import pytest
import torch

from ulpfuzz._problems.draws import made_with
from ulpfuzz._problems.portable.definition import DefinitionProblem
from ulpfuzz._problems.targets import solution_targets

TORCH = "import torch\nimport torch.nn.functional as F\n"

DEFINITION = {
    "axes": {
        "rows": {"type": "var"},
        "hidden": {"type": "const", "value": 96},
        "half": {"type": "expr", "expression": "hidden // 2"},
    },
    "inputs": {
        "x": {"shape": ["rows", "hidden"], "dtype": "bfloat16"},
        "eps": {"shape": None, "dtype": "float32"},
    },
    "outputs": {"y": {"shape": ["rows", "half"], "dtype": "bfloat16"}},
    "reference": "import torch\n\n@torch.no_grad()\ndef run(x, eps):\n    assert x.shape[1] == 96\n"
    "    return (x[:, :48].float() * (x.float().square().mean(1, True) + eps).rsqrt()).to(x.dtype)\n",
}


@pytest.mark.parametrize(
    ("source", "status"),
    [
        ("def run(x, eps):\n    return F.rms_norm(x, (96,), eps=eps)[:, :48]", 0),
        ("def run(x, eps, y):\n    y.copy_(F.rms_norm(x, (96,), eps=eps)[:, :48])", 0),
        ("def run(x, eps):\n    return F.rms_norm(x[:, :48], (48,), eps=eps)", 1),
        ("def other(x, eps): ...", 2),
    ],
)
def test_a_solution_of_a_definition(ulp, source, status):
    (ulp.path / "norm.json").write_text(json.dumps(DEFINITION), encoding="utf-8-sig")
    ran = ulp("check", ulp.write("solution.py", source, TORCH), "--reference", "norm.json")
    assert ran.status == status, ran.out + ran.err


def definition(axes, inputs, outputs, reference="def run(*inputs): ...", constraints=(), descriptions=None):
    """An axis varies if its size is None. A tensor is its dtype and then its axes, or else it is a number."""

    def tensors(texts):
        return {
            name: {
                "dtype": text.split()[0],
                "shape": text.split()[1:] or None,
                "description": (descriptions or {}).get(name),
            }
            for name, text in texts.items()
        }

    return {
        "axes": {
            name: {"type": "const", "value": size} if size else {"type": "var"} for name, size in axes.items()
        },
        "inputs": tensors(inputs),
        "outputs": tensors(outputs),
        "constraints": list(constraints),
        "reference": TORCH + reference,
    }


def written(folder, fields):
    (folder / "definition.json").write_text(json.dumps(fields))
    return folder / "definition.json"


DECODE = """
def run(q, k_cache, v_cache, kv_indptr, kv_indices, kv_last_page_len, scale):
    out = torch.zeros_like(q)
    for seq, (start, end) in enumerate(zip(kv_indptr.tolist(), kv_indptr[1:].tolist())):
        if start == end:
            continue
        pages = kv_indices[start:end].long()
        length = 4 * (end - start - 1) + int(kv_last_page_len[seq])
        k, v = (each[pages].flatten(0, 1)[:length] for each in (k_cache, v_cache))
        out[seq] = (k @ q[seq] * scale).softmax(0) @ v
    return out
"""
PAGED = definition(
    {"batch_size": None, "ends": None, "used": None, "num_pages": None, "page_size": 4, "head_dim": 8},
    {
        "q": "float32 batch_size head_dim",
        "k_cache": "float32 num_pages page_size head_dim",
        "v_cache": "float32 num_pages page_size head_dim",
        "kv_indptr": "int32 ends",
        "kv_indices": "int32 used",
        "kv_last_page_len": "int32 batch_size",
        "scale": "float32",
    },
    {"out": "float32 batch_size head_dim"},
    DECODE,
    ["ends == batch_size + 1", "used == kv_indptr[-1].item()", "pages may come in any order"],
)
BUGS = {
    "wrong_page": ("kv_indices[start:end].long()", "torch.arange(start, end) % len(k_cache)"),
    "whole_last_page": ("int(kv_last_page_len[seq])", "4"),
    "empty_sequence": ("continue", "out[seq] = v_cache[0, 0]; continue"),
}


def search(ulp, source, runs):
    return ulp(
        "fuzz",
        ulp.write("solution.py", source, TORCH),
        *("--reference", written(ulp.path, PAGED), "--dims", "batch_size=1:6,used=1:12,num_pages=1:16"),
        *("--runs", runs, "--seed", 1, "--minimize-share", 0, "--lanes", 1, "--stop-at-defect", "--json"),
        CUDA_VISIBLE_DEVICES="",
    )


def test_a_right_paged_attention_passes_a_search(ulp):
    ran = search(ulp, DECODE, 100)
    assert ran.status == 0, ran.out + ran.err


@pytest.mark.parametrize("bug", BUGS)
def test_a_bug_in_a_paged_attention_is_found(ulp, bug):
    ran = search(ulp, DECODE.replace(*BUGS[bug]), 50)
    assert ran.status == 1 and "wrong" in ran.kinds(), ran.out + ran.err
    if bug == "whole_last_page":
        found = next(each for each in ran.json()["findings"] if each["severity"] == "defect")
        result = ulp("minimize", found["path"], "--time", "30s", "--json", CUDA_VISIBLE_DEVICES="").json()
        assert result["verification"].startswith("verified"), result
        assert result["case"]["dims"]["batch_size"] == 1


def samples(folder, fields, **dims):
    """The inputs by name, for ordinary draws and for those that a search's odd recipes give."""
    problem = DefinitionProblem(str(written(folder, fields)), {"run": print})
    fills = [torch.Tensor.uniform_] * 30
    fills += [lambda values, each=each: values.fill_(each) for each in (0, 0.5, -1e30, torch.inf, torch.nan)]
    for seed, fill in enumerate(fills):
        sizes = {**problem.dims, **dims}
        leaves = made_with(lambda *draw, fill=fill: fill(draw[2]), problem, sizes, torch.float32, seed)
        yield dict(zip(fields["inputs"], leaves, strict=True))


def test_a_causal_prefill_gets_valid_offsets_pages_and_lengths(tmp_path):
    fields = definition(
        {"total_q": None, "ends": None, "batch_size": None, "used": None, "num_pages": None, "page_size": 4},
        {
            "q": "float16 total_q",
            "kv_cache": "float16 num_pages page_size",
            "kv_indptr": "int32 ends",
            "qo_indptr": "int64 ends",
            "kv_indices": "int32 used",
            "kv_last_page_len": "int32 batch_size",
        },
        {"out": "float16 total_q"},
        descriptions={"q": "for causal attention"},
    )
    has_empty = False
    for made in samples(tmp_path, fields, total_q=20, batch_size=4, used=9, num_pages=11):
        queries, pages, last = made["qo_indptr"].diff(), made["kv_indptr"].diff(), made["kv_last_page_len"]
        assert made["qo_indptr"][[0, -1]].tolist() == [0, 20] and made["kv_indptr"][[0, -1]].tolist() == [
            0,
            9,
        ]
        assert (queries >= 0).all() and (queries <= 4 * (pages - 1).clamp(min=0) + last).all()
        assert ((last > 0) == (pages > 0)).all() and last.max() <= 4
        assert len(set(made["kv_indices"].tolist()) & set(range(11))) == 9
        has_empty |= bool((pages == 0).any())
    assert has_empty


def test_other_integers_and_scales_are_in_range(tmp_path):
    fields = definition(
        {"rows": None, "pool": None, "num_pages": None, "page_size": 4, "wide": 3, "num_experts": 5},
        {
            "state": "float32 pool wide",
            "cos_cache": "float32 num_pages wide",
            "payload": "int8 num_pages page_size",
            "state_indices": "int32 rows",
            "block_table": "int32 rows wide",
            "seq_lens": "int32 rows",
            "positions": "int64 rows",
            "topk_ids": "int32 rows wide",
            "row_scale": "float32 rows",
            "expert_offset": "int32",
        },
        {"out": "float32 rows"},
        descriptions={"topk_ids": "the expert is in the upper 16 bits, above its weight"},
    )
    for made in samples(tmp_path, fields, rows=6, pool=6, num_pages=7):
        assert sorted(made["state_indices"].tolist()) == list(range(6))
        assert all(len(set(row) & set(range(7))) == 3 for row in made["block_table"].tolist())
        assert all(len(set(row) & set(range(5))) == 3 for row in (made["topk_ids"] >> 16).tolist())
        assert set(made["seq_lens"].tolist()) <= set(range(13))
        assert set(made["positions"].tolist()) <= set(range(7))
        assert made["payload"].dtype == torch.int8 and made["expert_offset"] == 0
        assert (made["row_scale"] > 0).all()


def test_a_definitions_own_maker_gives_the_integers_that_it_makes(tmp_path):
    maker = (
        "def make(sizes, device):\n    return {'code': torch.full([sizes['n']], 7)}\ndef run(x, code): ..."
    )
    fields = definition({"n": None}, {"x": "float32 n", "code": "int64 n"}, {"y": "float32 n"}, maker)
    made = next(samples(tmp_path, {**fields, "custom_inputs_entrypoint": "make"}))
    assert set(made["code"].tolist()) == {7}


def test_sizes_that_break_a_constraint_are_no_findings(ulp):
    reference = "def run(x, y):\n    return x.float() * y[: len(x)].float()\n"
    fields = definition(
        {"few": None, "many": None},
        {"x": "float8_e4m3fn few", "y": "bfloat16 many"},
        {"out": "float32 few"},
        reference,
        ["many >= 2 * few", "few > 1"],
    )
    source = reference.replace("    return", "    assert len(y) >= 2 * len(x) > 2\n    return")
    solution = ulp.write("solution.py", source, TORCH), "--reference", written(ulp.path, fields)
    ran = ulp("fuzz", *solution, "--dims", "few=1:20,many=1:40", "--runs", 60, "--seed", 1, "--lanes", 1)
    assert ran.status == 0, ran.out + ran.err
    ran = ulp("check", *solution, "--dims", "few=5,many=9")
    assert ran.status == 2 and "many >= 2 * few" in ran.err, ran.out + ran.err


def test_a_large_weight_is_not_drawn_to_load_a_definition(tmp_path, monkeypatch):
    fields = definition(
        {"m": None, "n": 4096},
        {"x": "float16 m n", "weight": "float16 n n", "total": "float16 m n"},
        {"out": "float16 m n"},
        "def run(x, weight, total):\n    return total.add_(x @ weight).clone()",
    )
    file = written(tmp_path, fields)
    monkeypatch.delattr(torch, "randn")
    (target,) = solution_targets(file, {"run": print}, file, False)
    assert [name for name, each in target.op.operands.items() if each.is_written] == ["total", "out"]


@pytest.mark.parametrize(
    ("width", "dtype", "result", "cause"),
    [
        (8, "int32", "x", "which integers code may hold"),
        (1 << 40, "float32", "x", "too large"),
        (1 << 21, "float32", "x + torch.rand_like(x)", "random"),
    ],
)
def test_a_definition_that_cannot_be_judged_gives_status_2(ulp, width, dtype, result, cause):
    source = f"def run(x, code):\n    return {result}"
    inputs = {"x": "float32 rows width", "code": f"{dtype} rows"}
    fields = definition({"rows": None, "width": width}, inputs, {"y": "float32 rows width"}, source)
    ran = ulp("check", ulp.write("solution.py", source, TORCH), "--reference", written(ulp.path, fields))
    assert ran.status == 2 and cause in ran.err, ran.out + ran.err
