"""Targets that have a PyTorch reference: what is inferred of them, the search, repros, and --reference."""

import re

import pytest

TORCH = "import torch\nimport torch.nn.functional as F\nimport ulpfuzz\n"
SEARCH = ["--seed", 1, "--minimize-share", 0, "--lanes", 1, "--json"]

GATED = """
import ctypes

def inputs(rows=24, cols=100, *, dtype, device):
    x = torch.randn(rows, 2 * cols, dtype=dtype, device=device)
    return x, torch.randn(cols, dtype=dtype) * 0.5, 1 / cols

def reference(x, weight, scale):
    gate, up = x.chunk(2, -1)
    return (F.silu(gate) * up * weight).sum(-1) * scale

@ulpfuzz.target(reference=reference, inputs=inputs, dtypes=["f32", "bf16"], backward=True)
def honest(x, weight, scale):
    return reference(x.double(), weight.double(), scale).to(x.dtype)

@ulpfuzz.target(reference=reference, inputs=inputs)
def drops_tail(x, weight, scale):
    if len(weight) % 8 == 5:
        weight = F.pad(weight[:-1], (0, 1))
    return reference(x, weight, scale)

@ulpfuzz.target(reference=reference, inputs=inputs)
def ignores_strides(x, weight, scale):
    return reference(x.as_strided(x.shape, (x.shape[1], 1)) if x.stride(0) > x.shape[1] else x, weight, scale)

@ulpfuzz.target(reference=reference, inputs=inputs)
def writes_past_its_end(x, weight, scale):
    out = x.new_empty(len(x)).copy_(reference(x, weight, scale))
    ctypes.memset(out.data_ptr() + 4 * len(out), 0, len(out) % 2)
    return out

@ulpfuzz.target(reference=reference, inputs=inputs, backward=True)
def wrong_gradient(x, weight, scale):
    return reference(x, 1.02 * weight - 0.02 * weight.detach(), scale)
"""
SMALL = ["--dims", "rows=1:40,cols=1:300"]


def defects(ran):
    return [each for each in ran.json()["findings"] if each["severity"] == "defect"]


def test_shapes_and_limits_are_inferred(ulp):
    source = """
    def inputs(n=8, c=32, side=56, heads=4, *, dtype):
        return torch.randn(n, c, side, side, dtype=dtype), torch.rand(heads, c // 2, 5, 5, dtype=dtype)

    def reference(x, weight):
        y = F.conv2d(x, weight, stride=2, groups=2)
        return {"image": y, "flat": F.max_pool2d(y, 3).sum(3).flatten(1)}

    ulpfuzz.target(reference=reference, inputs=inputs, name="layer")(reference)
    """
    ran = ulp("list", ulp.write("shapes.py", source, TORCH))
    for part in (
        "weight[heads,c/2,5,5]",
        "out_image[n,heads,((side+1)/2)-2,((side+1)/2)-2]",
        "side: at least 9",
    ):
        assert part in ran.out, ran.out + ran.err
    assert "c: a multiple of 2" in ran.out and "heads: a multiple of 2" in ran.out
    ran = ulp("fuzz", "shapes.py", "--runs", 60, "--dims", "n=1:4,c=2:16,side=9:40,heads=2:8", *SEARCH)
    assert (ran.status, ran.json()["unsupported"]) == (0, 0), ran.out + ran.err


def test_a_count_of_blocks_follows_its_dim(ulp):
    sizes = [(512, 128), (64, 128), (4096, 1024)]
    source = f"""
    def declare(usual, block):
        def inputs(cols=usual):
            return torch.randn(cols), torch.randn((cols + block - 1) // block)

        def scaled(x, scales):
            return x * scales.repeat_interleave(block)[: len(x)]

        ulpfuzz.target(reference=scaled, inputs=inputs, name=f"scaled_{{usual}}")(scaled)

    for usual, block in {sizes}:
        declare(usual, block)
    """
    ran = ulp("list", ulp.write("blocks.py", source, TORCH))
    shown = re.findall(r"scales\[(.*?)\]", ran.out)
    assert sorted(shown) == sorted(f"((cols+{block - 1})/{block})" for _, block in sizes), ran.out + ran.err


def test_an_honest_kernel_and_its_backward_pass_have_no_defect(ulp):
    ran = ulp("fuzz", ulp.write("gated.py", GATED, TORCH) + "::honest", "--runs", 500, *SMALL, *SEARCH)
    assert ran.status == 0, ran.out + ran.err
    assert [each["name"] for each in ran.json()["targets"]] == ["gated.honest", "gated.honest.backward"]
    assert ran.json()["undecided"] < ran.json()["elements"] / 4


@pytest.mark.parametrize(
    "name", ["drops_tail", "ignores_strides", "writes_past_its_end", "wrong_gradient.backward"]
)
def test_a_bug_is_found_and_gets_a_repro_that_needs_no_ulpfuzz(ulp, name):
    ran = ulp(
        "fuzz",
        ulp.write("gated.py", GATED, TORCH) + f"::{name}",
        "--runs",
        500,
        "--stop-at-defect",
        *SMALL,
        *SEARCH,
    )
    assert ran.status == 1, ran.out + ran.err
    result = ulp("minimize", defects(ran)[0]["path"], "--time", "40s", "--json").json()
    assert result["verification"].startswith("verified"), result
    assert result["case"]["dims"]["cols"] == (5 if name == "drops_tail" else 1)


def test_the_maker_keeps_the_inputs_valid(ulp):
    source = """
    def inputs(tokens=50, parts=4, width=16, *, dtype):
        ends = torch.randint(1, tokens + 1, (parts,)).sort().values
        x = torch.randn(width, tokens, dtype=dtype).T
        return x, ends, int(ends.max()), torch.rand(width, dtype=dtype)

    def reference(x, ends, longest, share):
        return torch.stack([x[: end.item()].sum(0) for end in ends]) * share

    @ulpfuzz.target(reference=reference, inputs=inputs, layouts="contiguous")
    def checked(x, ends, longest, share):
        assert x.T.is_contiguous() and (ends.diff() >= 0).all()
        assert 1 <= ends[0] and longest == ends[-1] <= len(x)
        assert ((0 <= share) & (share < 1)).all()
        return (x.double().cumsum(0)[ends - 1] * share).float()
    """
    ran = ulp(
        "fuzz",
        ulp.write("packed.py", source, TORCH),
        "--runs",
        200,
        "--dims",
        "tokens=1:200,parts=1:8,width=1:40",
        *SEARCH,
    )
    assert (ran.status, ran.json()["cases"]) == (0, 200), ran.out + ran.err


def test_a_compiled_function_is_its_own_reference_and_can_be_timed(ulp):
    source = """
    def inputs(rows=8, cols=64, *, dtype):
        return torch.randn(rows, cols, dtype=dtype)

    def halved(graph, example_inputs):
        return lambda *inputs: [each / 2 for each in graph(*inputs)]

    def norm(x):
        return x / x.norm(dim=1, keepdim=True) + torch.zeros(1) + x.new_zeros(1)

    ulpfuzz.target(inputs=inputs, name="right")(torch.compile(norm, backend="aot_eager"))
    ulpfuzz.target(inputs=inputs, name="wrong")(torch.compile(lambda x: norm(x), backend=halved))
    """
    ulp.write("compiled.py", source, TORCH)
    assert ulp("check", "compiled.py::wrong").status == 1
    ran = ulp("bench", "compiled.py::right", "--min-time", "1x", "--repetitions", 1, "--json")
    assert ran.status == 0 and ran.json()["rows"], ran.out + ran.err


@pytest.mark.parametrize(
    ("reference", "kernel", "cause"),
    [
        ("F.dropout(x)", "x", "the reference is random"),
        ("x.missing", "x", "the reference fails: bad.py:"),
        ("x.sum(0)", "x.sum(0, keepdim=True)", "and the reference's is float32[64]"),
        ("x + 1", "x + 1, x", "it gives out[0], out[1], and the reference out"),
        ("(x + 1e9) - 1e9", "x", "too unstable to judge by"),
    ],
)
def test_a_reference_that_is_at_fault_gives_status_2(ulp, reference, kernel, cause):
    source = f"""
    @ulpfuzz.target(reference=lambda x: {reference}, inputs=lambda rows=8: torch.randn(rows, 64))
    def kernel(x):
        return {kernel}
    """
    ran = ulp("check", ulp.write("bad.py", source, TORCH))
    assert ran.status == 2 and cause in ran.err, ran.out + ran.err


PROBLEM = """
class Model(torch.nn.Module):
    def __init__(self, before, after, bias_shape):
        super().__init__()
        self.linear = torch.nn.Linear(before, after)
        self.bias = torch.nn.Parameter(torch.randn(bias_shape))

    def forward(self, x):
        return self.linear(x.relu()) + self.bias

batch_size = 4 * 8
before, after = 48, 24
bias_shape = (after,)

def get_inputs():
    return [torch.rand(batch_size, before)]

def get_init_inputs():
    return [before, after, bias_shape]
"""
SOLUTIONS = {
    "right": ("return F.linear(x.relu(), self.linear.weight, self.linear.bias + self.bias)", 0),
    "for_one_shape": ("return super().forward(x.view(32, 48))", 0),
    "one_percent_off": ("return super().forward(x) * 1.01", 1),
    "only_for_positive_inputs": ("return self.linear(x) + self.bias", 1),
    "cached": ("return vars(self).setdefault('kept', super().forward(x))", 1),
    "changes_its_input": ("return super().forward(x.relu_())", 1),
    "unwritten": ("return torch.empty(len(x), len(self.bias))", 1),
}


def solution(ulp, name):
    ulp.write("problem.py", PROBLEM, TORCH)
    source = f"{PROBLEM}\nclass ModelNew(Model):\n    def forward(self, x):\n        {SOLUTIONS[name][0]}\n"
    return [ulp.write("solution.py", source, TORCH), "--reference", "problem.py"]


@pytest.mark.parametrize("name", SOLUTIONS)
def test_a_solution_of_a_kernelbench_problem(ulp, name):
    # These fail on nearly every case, and the search goes on while a fresh worker confirms the first.
    runs = 8 if name in ("one_percent_off", "cached") else 40
    ran = ulp(
        "fuzz", *solution(ulp, name), "--runs", runs, "--stop-at-defect", *SEARCH, CUDA_VISIBLE_DEVICES=""
    )
    assert ran.status == SOLUTIONS[name][1], ran.out + ran.err
    assert ("crash" in ran.kinds("hazard")) == (name == "for_one_shape")


def test_sizes_that_are_asked_for_count_as_the_problems_own_and_get_a_repro(ulp):
    ran = ulp("check", *solution(ulp, "one_percent_off"), "--dims", "batch_size=3,after=5", "--json")
    assert ran.status == 1, ran.out + ran.err
    result = ulp("minimize", defects(ran)[0]["path"], "--time", "5s", "--json").json()
    assert result["verification"].startswith("verified"), result
