"""The typical-error test for users' ops and given outputs, and the default contracts of Python functions."""

import numpy as np
import pytest

from ulpfuzz import Contract
from ulpfuzz._contract import complete_contract

OPS = """
    def softmax(x):
        e = np.exp(x - x.max(-1, keepdims=True))
        return e / e.sum(-1, keepdims=True)

    @ulpfuzz.op(inputs={"a": "m, k", "b": "k, n"}, outputs="m, n")
    def product(a, b):
        return a @ b

    @ulpfuzz.op(inputs={"q": "m, d", "k": "seq, d", "v": "seq, d"}, outputs="m, d", summed=["seq", "d"])
    def attend(q, k, v):
        return softmax(q @ k.T / np.sqrt(q.shape[1])) @ v

    @ulpfuzz.op(inputs={"x": "rows, cols", "w": "cols"}, outputs="rows, cols", summed=["cols"])
    def normalise(x, w):
        return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * w

    @ulpfuzz.op(inputs={"x": "rows, cols", "label": "rows"}, outputs="1", indices={"label": "cols"},
                logits=["x"])
    def loss(x, label):
        return -np.log(softmax(x)[np.arange(len(x)), label]).mean()

    # As fused kernels do: in f32, with the probabilities rounded for the second product.
    def fused(q, k, v):
        p = softmax(q.astype("f4") @ k.astype("f4").T / np.float32(8))
        return p.astype(q.dtype).astype("f4") @ v.astype("f4")

    def scaled(kernel):
        def target(*inputs):
            wide = [x.astype("f4") if x.dtype.kind != "i" and kernel is not fused else x for x in inputs]
            return (np.asarray(kernel(*wide)) * np.float32(os.environ["FACTOR"])).astype(inputs[0].dtype)
        return target

    DTYPES = ["f32", "bf16"]

    @ulpfuzz.target("product", dtypes=DTYPES)
    def my_product(a, b):
        return scaled(product)(a, b)

    @ulpfuzz.target("attend", dtypes=DTYPES)
    def my_attend(q, k, v):
        return scaled(fused)(q, k, v)

    @ulpfuzz.target("normalise", dtypes=DTYPES)
    def my_normalise(x, w):
        return scaled(normalise)(x, w)

    @ulpfuzz.target("loss", dtypes=DTYPES)
    def my_loss(x, label):
        return scaled(loss)(x, label)
"""
MODEL_SIZES = {
    "product": "m=64,n=96,k=14336",
    "attend": "m=128,seq=4096,d=64",
    "normalise": "rows=16,cols=4096",
    "loss": "rows=12,cols=128256",
}


@pytest.mark.parametrize(("dtype", "error"), [("f32", 0.001), ("bf16", 0.05)])
@pytest.mark.parametrize("op", MODEL_SIZES)
def test_a_small_error_in_a_users_op_is_a_defect_at_model_sizes(ulp, op, dtype, error):
    file = ulp.write("k.py", OPS, imports="import os\nimport numpy as np\nimport ulpfuzz\n")

    def check(factor):
        flags = ["--dims", MODEL_SIZES[op], "--dtype", dtype, "--json"]
        return ulp("check", f"{file}::my_{op}", *flags, FACTOR=str(factor))

    right = check(1)
    assert (right.status, right.json()["findings"]) == (0, []), right.err
    assert right.json()["undecided"] < 0.01 * right.json()["elements"]
    assert check(1 + error).kinds() == {"wrong"}
    if dtype == "bf16":
        assert check(0).kinds() == check(2).kinds() == {"wrong"}


def test_a_users_mean_of_a_million_squares_may_not_be_a_tenth_off(ulp):
    text = """
        @ulpfuzz.op(inputs={"x": "rows, cols"}, outputs="1")
        def mean_square(x):
            return (x * x).mean()

        @ulpfuzz.target("mean_square")
        def in_one_chain(x):
            return np.cumsum(x * x, dtype="f4")[-1] / np.float32(x.size)

        @ulpfuzz.target("mean_square")
        def too_large(x):
            return (x * x).mean() * np.float32(1.1)
    """
    file = ulp.write("k.py", text)
    assert ulp("check", f"{file}::in_one_chain", "--dims", "rows=1024,cols=1024").status == 0
    assert ulp("check", f"{file}::too_large", "--dims", "rows=1024,cols=1024").status == 1


FOLDED_NORM = """
    @ulpfuzz.op(inputs={"x": "rows, cols", "bias": "cols"}, outputs="rows, cols", summed=["cols"])
    def normalise(x, bias):
        return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) + bias

    # With a fused multiply-add, only one of the two products is rounded.
    @ulpfuzz.target("normalise")
    def folded(x, bias):
        scale = 1 / np.sqrt(x.var(1, keepdims=True) + np.float32(1e-5))
        shift = -x.mean(1, keepdims=True) * scale
        out = (x.astype("f8") * scale + shift).astype("f4") + bias
        return out * np.float32(os.environ["FACTOR"])
"""


@pytest.mark.parametrize(
    ("factor", "defects"), [(1, set()), (0, {"wrong"}), (2, {"wrong"}), (1.01, {"wrong"})]
)
def test_a_sum_of_one_term_may_cancel_inexactly(ulp, factor, defects):
    file = ulp.write("k.py", FOLDED_NORM, imports="import os\nimport numpy as np\nimport ulpfuzz\n")
    ran = ulp("check", file, "--dims", "rows=64,cols=1", "--values", "bias=0.5", "--json", FACTOR=str(factor))
    assert (ran.kinds(), ran.json()["undecided"]) == (defects, 0), ran.err


@pytest.mark.parametrize("target", ["doubled", "half_for_zero", "doubled_inverse"])
def test_no_tie_steep_slope_or_singularity_of_two_terms_excuses_an_error_in_one(ulp, target):
    text = """
        @ulpfuzz.op(inputs={"x": "rows, cols"}, outputs="rows, cols", summed=["cols"])
        def min_max(x):
            return (x - x.min(1, keepdims=True)) / (np.ptp(x, 1, keepdims=True) + 1e-8)

        @ulpfuzz.target("min_max")
        def half_for_zero(x):
            return np.full_like(x, 0.5)

        @ulpfuzz.op(inputs={"x": "rows, cols, cols"}, outputs="rows, cols, cols", summed=["cols"])
        def inverse(x):
            return np.linalg.inv(x)

        @ulpfuzz.target("inverse")
        def doubled_inverse(x):
            return 2 / x

        @ulpfuzz.op(inputs={"x": "rows, cols"}, outputs="rows, cols", summed=["cols"])
        def only_largest(x):
            return x * (x == x.max(1, keepdims=True))

        @ulpfuzz.target("only_largest")
        def doubled(x):
            return 2 * only_largest(x)
    """
    ran = ulp("check", f"{ulp.write('k.py', text)}::{target}", "--dims", "rows=8,cols=1", "--json")
    assert ran.kinds() == {"wrong"}, ran.err


def test_a_given_product_is_judged_where_the_budget_would_pass_anything(ulp):
    random = np.random.default_rng(0)
    a, b = random.standard_normal((8, 100_000), "f4"), random.standard_normal((100_000, 8), "f4")
    for name, array in {"a": a, "b": b, "right": a @ b, "wrong": 1.02 * (a @ b)}.items():
        np.save(ulp.path / name, array)
    inputs = ["check", "matmul", "--input", "a=a.npy", "--input", "b=b.npy"]
    assert ulp(*inputs, "--output", "c=right.npy").status == 0
    wrong = ulp(*inputs, "--output", "c=wrong.npy")
    assert wrong.status == 1
    assert "far above the typical error" in wrong.out


PREFIX_SUM = """
    @ulpfuzz.op(inputs={"x": "rows, slots", "last": "rows"}, outputs="rows", indices={"last": "slots"})
    def prefix_sum(x, last):
        return np.where(np.arange(x.shape[1]) <= last[:, None], x, 0).sum(1)

    @ulpfuzz.target("prefix_sum")
    def selects(x, last):
        return prefix_sum(x, last)

    @ulpfuzz.target("prefix_sum")
    def multiplies(x, last):
        return (x * (np.arange(x.shape[1]) <= last[:, None])).sum(1)

    @ulpfuzz.target("prefix_sum")
    def doubles(x, last):
        return 2 * prefix_sum(x, last)

    @ulpfuzz.target("prefix_sum")
    def skips_nan(x, last):
        return prefix_sum(np.where(np.isnan(x), np.float32(0), x), last)
"""


@pytest.mark.parametrize(
    ("target", "x", "defects", "hazards"),
    [
        ("selects", "[1,2,nan,3,4,inf]", set(), set()),
        ("multiplies", "[1,2,nan,3,4,5]", {"nonfinite"}, set()),
        ("multiplies", "[1,2,3,3,4,-inf]", {"nonfinite"}, set()),
        ("doubles", "[1,2,1e38,3,4,1e38]", {"wrong"}, set()),
        ("doubles", "[nan,2,3,3,4,5]", {"wrong"}, set()),
        ("skips_nan", "[nan,2,3,3,4,5]", set(), {"nonfinite"}),
    ],
)
def test_an_unusual_input_excuses_only_the_results_that_depend_on_it(ulp, target, x, defects, hazards):
    file = ulp.write("k.py", PREFIX_SUM)
    flags = ["--dims", "rows=2,slots=3", "--values", f"x={x}", "--values", "last=[1,1]", "--json"]
    ran = ulp("check", f"{file}::{target}", *flags)
    assert (ran.kinds(), ran.kinds("hazard")) == (defects, hazards)


class OnGpu:
    compute_capability = 90

    def __init__(self, dtype):
        self.dtype = dtype


def test_a_function_on_a_gpu_gets_only_the_liberties_that_triton_takes():
    def contract(op, given=None, dtype="f32"):
        whole = complete_contract(given, op, "torch", OnGpu(dtype))
        return whole.approximate, whole.precise_functions, whole.flush_to_zero

    assert contract("sin") == contract("softmax", Contract(ulp_limit=2)) == (True, True, True)
    assert contract("exp", dtype="f64")[::2] == (False, False)
    assert contract("exp", Contract(ulp_limit=2))[0] is False
    assert contract("sin", "fast_math") == (True, False, True)


@pytest.mark.parametrize(
    ("op", "result", "x"),
    [
        ("sin", "np.where(abs(x) > 3.1416, 0, np.sin(x))", 10),
        ("tanh", "np.tanh(x) * 1.0003", 0.5),
        ("log", "np.log(x) + 3e-7", 1.0001),
    ],
)
def test_only_fast_math_allows_the_errors_of_the_other_intrinsics(ulp, op, result, x):
    text = f"""
        def kernel(x):
            return ({result}).astype(x.dtype)

        @ulpfuzz.target("{op}", contract=dict(approximate=True, precise_functions=True))
        def as_in_triton(x):
            return kernel(x)

        @ulpfuzz.target("{op}", contract="fast_math")
        def fast(x):
            return kernel(x)
    """
    file = ulp.write("k.py", text)
    assert ulp("check", f"{file}::as_in_triton", "--values", f"x={x}").status == 1
    assert ulp("check", f"{file}::fast", "--values", f"x={x}").status == 0
