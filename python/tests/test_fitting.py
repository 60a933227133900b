"""Functions that do not fit their op, and the declarations that make right ones fit."""

import json

import pytest
from repros import repro_of

SEARCH = ["--seed", 1, "--minimize-share", 0, "--json"]
TORCH = "import torch\nimport ulpfuzz\n"


@pytest.mark.parametrize(
    ("declared", "body", "cause"),
    [
        ("'exp'", "return x[0]", "where exp gives"),
        ("'exp'", "return np.float64(x)", 'dtypes=["f32,out=float64"]'),
        ("'exp'", "return [1]", "of type list"),
        ("'exp'", "return x, x", "it returns 2 values"),
        ("'exp'", "return {'y': x}", "it returns 'y'"),
        ("'exp'", "pass", "neither returns out"),
        ("'exp'", "return x.exp()", "arrays="),
        ("'exp'", "(n,) = x.shape", "squeeze="),
        ("'exp'", "assert x.ndim == 3", "squeeze="),
        ("'exp'", "assert x.flags.c_contiguous; return np.exp(x)", 'layouts="contiguous"'),
        ("'exp', supports=lambda call: call.dims['n']", "return np.exp(x)", "`supports` fails: k.py:3"),
        ("'exp', contract=lambda call: 'exact'", "return np.exp(x)", "unknown contract 'exact'"),
    ],
)
def test_a_misfit_ends_a_search_as_bad_input_with_no_finding(ulp, declared, body, cause):
    file = ulp.write("k.py", f"@ulpfuzz.target({declared})\ndef f(x): {body}")
    ran = ulp("fuzz", file, "--runs", 100, "--dims", "rows=2:9,cols=2:9", *SEARCH)
    assert (ran.status, cause in ran.err) == (2, True), ran.err
    assert not list(ulp.path.glob("ulpfuzz-out/findings/*"))


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("assert x.max() < 0", 1),
        ("assert x.T.flags.c_contiguous", 1),  # it was given a contiguous array
        ("low, high = x", 1),
        ("import no_such_package", 3),
    ],
)
def test_other_exceptions_are_the_kernel_s_or_the_machine_s(ulp, body, status):
    ran = ulp("check", ulp.write("k.py", f"@ulpfuzz.target('exp')\ndef f(x): {body}"))
    assert ran.status == status, ran.out + ran.err


@pytest.mark.parametrize(
    ("declared", "cause"),
    [
        ("dtypes='f16,i64'", "nor one and its exceptions, as in 'bf16,out=f32'"),
        ("dtypes='f16,outt=f32'", "did you mean 'out'"),
        ("dtypes='f16,out=f32,out=f64'", "twice"),
        ("overwrites='out'", "unknown input to overwrite 'out'"),
        ("overwrites='grad_out'", "unknown input to overwrite 'grad_out'"),
    ],
)
def test_a_mistake_in_them_is_named(ulp, declared, cause):
    ran = ulp("list", ulp.write("k.py", f"@ulpfuzz.target('cross_entropy', {declared})\ndef f(x, t): ..."))
    assert (ran.status, cause in ran.err) == (2, True), ran.err


IN_PLACE = """
    from numpy.lib.stride_tricks import as_strided

    SMALL = {"rows": range(1, 40), "cols": range(1, 40)}

    @ulpfuzz.target("div", overwrites="x", limits=SMALL)
    def right(x, y):
        return np.divide(x, y, out=x)

    @ulpfuzz.target("div", overwrites="x")
    def doubles(x, y):
        return np.divide(2 * x, y, out=x)

    @ulpfuzz.target("div", overwrites="y")
    def takes_the_other(x, y):
        return np.divide(x, y, out=x)

    @ulpfuzz.target("div", overwrites="x")
    def fills_gaps(x, y):
        as_strided(x, (x.shape[1] + 1,), (4,))[-1] = 0
        return np.divide(x, y, out=x)
"""


def test_a_declared_input_may_be_overwritten_and_nothing_else(ulp):
    file = ulp.write("k.py", IN_PLACE)
    ran = ulp("fuzz", file + "::right", "--runs", 300, *SEARCH)
    assert (ran.status, ran.json()["cases"], ran.json()["findings"]) == (0, 300, []), ran.err
    assert {"broadcast", "padded"} <= set(ran.json()["targets"][0]["layouts"])
    assert ulp("check", file + "::doubles", "--json").kinds() == {"wrong"}
    assert "overwrites its input x" in ulp("check", file + "::takes_the_other").out

    repro = repro_of(ulp, file + "::fills_gaps", "--dims", "rows=3,cols=5", "--layout", "x=row,pad=2")
    assert repro.shows_bug()
    assert repro.is_mended_by("x.shape[1] + 1", "x.shape[1]")


MIXED = """
    def limits(rows, cols):
        return {"rows": range(1, rows), "cols": range(1, cols)}

    class Loss(torch.autograd.Function):
        '''As fused losses do, it leaves the gradient in the logits.'''

        @staticmethod
        def forward(ctx, x, target, scale):
            log_p = x.double().log_softmax(-1)
            wanted = torch.nn.functional.one_hot(target, x.shape[1])
            ctx.gradient = x.detach().copy_(scale * (log_p.exp() - wanted))
            return -scale * log_p.gather(1, target[:, None])[:, 0].float()

        @staticmethod
        def backward(ctx, grad_out):
            return (ctx.gradient * grad_out[:, None]).to(ctx.gradient.dtype), None, None

    def loss(name, scale):
        ulpfuzz.target(
            "cross_entropy", name=name, arrays="torch", dtypes="bf16,out=f32", backward=True, overwrites="x",
            attributes={"reduction": "none"}, limits=limits(20, 300),
        )(lambda x, target: Loss.apply(x, target, scale))

    loss("right_loss", 1)
    loss("doubled_loss", 2)
    loss("zero_loss", 0)

    @ulpfuzz.target("rms_norm", arrays="torch", dtypes=["f16,f32,f16"], backward=True, limits=limits(20, 300))
    def right_norm(x, weight, eps):
        return torch.nn.functional.rms_norm(x.double(), x.shape[1:], weight.double(), eps).to(x.dtype)

    @ulpfuzz.target("relu", arrays="torch", backward=True, overwrites=["x", "grad_out"], limits=limits(9, 9))
    def right_relu(x):
        y = x.relu_() * 1
        if y.requires_grad:
            y.register_hook(lambda grad: grad.neg_().neg())
        return y
"""


def test_gradients_follow_mixed_dtypes_and_overwritten_inputs(ulp):
    file = ulp.write("k.py", MIXED, TORCH)
    ran = ulp("fuzz", file + "::right_*", "--runs", 360, *SEARCH, OMP_NUM_THREADS="1")
    assert ran.status == 0, ran.out + ran.err
    dtypes = {each["name"]: set(each["dtypes"]) for each in ran.json()["targets"] if each["cases"] > 0}
    assert dtypes["k.right_loss"] == dtypes["k.right_loss.backward"] == {"bf16", "i64", "f32"}
    assert dtypes["k.right_norm"] == dtypes["k.right_norm.backward"] == {"f16", "f32"}
    assert "k.right_relu.backward" in dtypes

    wrong = [f"k.{scale}_loss{part}" for scale in ("doubled", "zero") for part in ("", ".backward")]
    for name in wrong:
        ulp.write(f"cases/{name}.json", json.dumps({"target": name, "source": str(ulp.path / file)}), "")
    ran = ulp("replay", "cases", "--json", OMP_NUM_THREADS="1")
    assert {each["target"] for each in ran.json()["findings"] if each["kind"] == "wrong"} == set(wrong)


def test_the_repro_of_a_gradient_lets_the_input_be_overwritten(ulp):
    text = """
        @ulpfuzz.target("relu", arrays="torch", backward=True, overwrites="x", dtypes="f16,out=f32")
        def f(x):
            return x.relu_().float() * 2
    """
    file = ulp.write("k.py", text, TORCH)
    repro = repro_of(ulp, file + "::f.backward", "--dims", "rows=3,cols=5", "--dtype", "f16,grad_out=f32")
    assert repro.shows_bug()
    assert repro.is_mended_by(" * 2", "")


def test_a_malformed_result_of_a_framework_s_own_op_is_a_finding_with_a_repro(ulp):
    text = """
        import sys

        @ulpfuzz.target("relu")
        def f(x): return np.maximum(x, 0)[0]

        if worker := sys.modules.get("ulpfuzz._worker"):  # so that f counts as built in
            usual = worker.targets_of
            worker.targets_of = lambda declaration, name, *_: usual(declaration, name, True)
    """
    repro = repro_of(ulp, ulp.write("k.py", text), "--dims", "rows=3,cols=5")
    assert repro.shows_bug()
    assert repro.is_mended_by("0)[0]", "0)")
