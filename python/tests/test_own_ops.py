"""Ops that a file defines with a NumPy reference, through the commands."""

import json
import os
import sys

import pytest

import ulpfuzz

SWIGLU = '''
    @ulpfuzz.op(inputs={"x": "rows, 2*cols"}, outputs="rows, cols", row_dim="rows",
                attributes={"beta": [1, 1.702]})
    def swiglu(x, beta, cols):
        """A gated activation."""
        gate, value = x[:, :cols], x[:, cols:]
        return gate / (1 + np.exp(-beta * gate)) * value

    SMALL = {"rows": range(1, 40), "cols": range(1, 40)}

    @ulpfuzz.target("swiglu", limits=SMALL)
    def good(x, beta):
        return swiglu(x, beta, x.shape[1] // 2)

    @ulpfuzz.target("swiglu", limits=SMALL)
    def tail(x, beta):
        out = good(x, beta)
        out[:, 8:] = out[:, 8:].astype(np.float16)
        return out
'''

PAIR = """
    @ulpfuzz.op(inputs={{"x": "n"}}, outputs="n", {more})
    def twice(x):
        return {result}

    @ulpfuzz.target("twice")
    def mine(x):
        return x * np.float32(2.001)
"""


def pair(ulp, result="2 * x", more=""):
    return ulp.write("k.py", PAIR.format(result=result, more=more))


def test_a_right_function_passes_and_a_wrong_one_is_found(ulp):
    file = ulp.write("k.py", SWIGLU)
    ran = ulp("fuzz", file, "--runs", 120, "--seed", 1, "--minimize-share", 0, "--json")
    assert ran.status == 1, ran.err
    defects = [each for each in ran.json()["findings"] if each["severity"] == "defect"]
    assert {each["target"] for each in defects} == {"k.tail"}
    (listed,) = ulp("list", file + "::good", "--json").json()["targets"]
    assert (listed["op"], listed["dims"], listed["budget"]) == ("swiglu", ["rows", "cols"], "estimated")


def test_several_results_indices_and_an_operand_in_place(ulp):
    text = """
        @ulpfuzz.op(in_place={"total": "n"}, inputs={"table": "m", "at": "n"}, outputs={"most": "1"},
                    indices={"at": "m"}, positive="table")
        def gather_add(total, table, at):
            return total + table[at], np.sqrt(table).max()

        @ulpfuzz.target("gather_add")
        def mine(total, table, at):
            total += table[at]
            return np.sqrt(table.max())
    """
    ran = ulp("check", ulp.write("k.py", text), "--json")
    assert ran.status == 0, ran.out + ran.err
    assert ulp("check", ulp.write("k.py", text.replace("+=", "-="))).status == 1


def test_the_budget_is_an_estimate_unless_it_is_replaced(ulp):
    ran = ulp("check", pair(ulp))
    assert (ran.status, "estimated budget" in ran.out) == (1, True)
    assert ulp("check", pair(ulp, more="budget=lambda x, out: 1e-3 * abs(out)")).status == 0


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("2 * x[1:]", "its result for out has the shape (31,), where the op has (32,)"),
        ("np.float32(x)", "has the dtype float32, not float64"),
        ("x.nothing", "k.py:6: AttributeError"),
    ],
)
def test_a_faulty_reference_is_blamed(ulp, result, message):
    ran = ulp("check", pair(ulp, result))
    assert ran.status == 2
    assert "the reference of op twice is at fault" in ran.err
    assert message in ran.err


def test_a_bad_description_is_refused(ulp):
    ran = ulp("list", pair(ulp, more="row_dim='rows'"))
    assert (ran.status, "op twice: no shape has the dim rows" in ran.err) == (2, True)
    with pytest.raises(ulpfuzz.InputError, match="a shape for each name"):
        ulpfuzz.op(inputs={"x": ("rows", "cols")}, outputs="rows")
    with pytest.raises(ulpfuzz.InputError, match="did you mean 'x'"):
        ulpfuzz.op(inputs={"x": "n"}, outputs="n", positive="X")


def test_a_finding_tells_of_its_op_though_the_file_is_gone(ulp):
    assert ulp("check", pair(ulp, more="attributes={'gain': [1, 3]}"), "--values", "x=3").status == 1
    (finding,) = ulp.path.glob("ulpfuzz-out/findings/*")
    assert json.loads(finding.read_text())["defaults"] == {"gain": 1}
    (ulp.path / "k.py").unlink()
    assert ulp("report", "ulpfuzz-out", "--out", "page.html").status == 0
    page = (ulp.path / "page.html").read_text()
    assert ">x</dt><dd>f32 row; constant(" in page
    assert ">out</dt><dd>f32 row<" in page


OWN_RELU = """
    @ulpfuzz.op(inputs={"x": "n"}, outputs="n")
    def relu(x):
        return 2 * x
"""
DOUBLES = "@ulpfuzz.target('relu')\ndef f(x): return 2 * x\n"


def test_a_user_s_op_wins_over_a_built_in_one_of_its_name(ulp):
    ulp.write("ops.py", OWN_RELU)
    own = [ulp.write(name, "import ops\n" + DOUBLES) for name in ("a.py", "c.py")]
    built_in = ulp.write("b.py", "@ulpfuzz.target('relu')\ndef f(x): return np.maximum(x, 0)")
    ran = ulp("list", own[0], built_in, "--json")
    assert ran.status == 0, ran.err
    assert [each["dims"] for each in ran.json()["targets"]] == [["n"], ["rows", "cols"]]
    # One worker loads all three files, and each keeps its own meaning of the name.
    ran = ulp("fuzz", own[0], built_in, own[1], "--runs", 90, "--seed", 1, "--json")
    assert (ran.status, ran.json()["findings"]) == (0, []), ran.out + ran.err


def test_an_installed_package_s_op_replaces_a_built_in_one_only_for_files_that_import_it(ulp):
    ulp.write("site-packages/doubling/ops.py", OWN_RELU)
    ulp.write("site-packages/doubling/__init__.py", "from . import ops\n")
    ulp.write("site-packages/wrapper.py", "import doubling\n")
    files = [
        ulp.write("a.py", "import doubling\n" + DOUBLES),
        ulp.write("b.py", "@ulpfuzz.target('relu')\ndef f(x): return np.maximum(x, 0)"),
        ulp.write("c.py", "import wrapper\n" + DOUBLES),
    ]
    path = os.pathsep.join([str(ulp.path / "site-packages"), *sys.path])
    ran = ulp("list", *files, "--json", PYTHONPATH=path)
    assert [each["dims"] for each in ran.json()["targets"]] == [["n"], ["rows", "cols"], ["n"]]
    ran = ulp("fuzz", *files, "--runs", 90, "--seed", 1, "--json", PYTHONPATH=path)
    assert (ran.status, ran.json()["findings"]) == (0, []), ran.out + ran.err


def test_a_user_s_op_does_not_get_the_gradient_of_the_built_in_one_of_its_name(ulp):
    text = OWN_RELU + "\n    @ulpfuzz.target('relu', arrays='torch', backward=True)\n    def f(x): ..."
    ran = ulp("list", ulp.write("k.py", text))
    assert (ran.status, "needs an op for the gradient" in ran.err) == (2, True), ran.err
