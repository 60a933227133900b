"""Ranks other than two, inner dims, and outputs in an input's memory."""

import json

import pytest

SOFTMAX = """
def softmax(x, dim):
    e = np.exp(x.astype(np.float64) - x.max(dim, keepdims=True))
    return (e / e.sum(dim, keepdims=True)).astype(x.dtype)
"""

# Each is right on a matrix, along either axis, into memory of its own.
TWINS = """
@ulpfuzz.target("softmax", ranks="any")
def counts_rows_by_first_axis(x):
    out = np.zeros(x.shape, x.dtype)
    rows = x.shape[0] if x.ndim == 3 else x.size // x.shape[-1]
    out.reshape(-1, x.shape[-1])[:rows] = softmax(x.reshape(-1, x.shape[-1])[:rows], 1)
    return out

@ulpfuzz.target("sum", ranks="any")
def swaps_in_place_of_moving(x, dim):
    return x.astype(np.float64).swapaxes(dim, -1).sum(-1).reshape(np.delete(x.shape, dim)).astype(x.dtype)

@ulpfuzz.target("relu", ranks=[4])
def takes_dense_for_contiguous(x):
    is_channels_last = x.transpose(0, 2, 3, 1).flags.c_contiguous
    return np.maximum(x.transpose(0, 2, 3, 1).reshape(x.shape) if is_channels_last else x, 0)

@ulpfuzz.target("softmax", in_place="x")
def clears_its_output_first(x, out):
    out[...] = 0
    out += softmax(x, 1)

@ulpfuzz.target("softmax", ranks="any", in_place="x", layouts=["padded"])
def writes_between_rows_in_place(x, dim, inplace):
    if not inplace:
        return softmax(x, dim)
    x[...] = softmax(x, dim)
    if x.ndim > 2 and x.shape[-2] > 1 and x.strides[-2] > x.shape[-1] * x.itemsize:
        np.lib.stride_tricks.as_strided(x, [x.shape[-1] + 1], [x.itemsize])[-1] = 0
"""

SOUND = """
@ulpfuzz.target("softmax", ranks="any", in_place="out=x")
def any_dim(x, dim, out):
    out[...] = softmax(x, dim)

@ulpfuzz.target("max", ranks=range(3, 7))
def several_dims(x, dims):
    assert 3 <= x.ndim <= 6
    return x.max(dims)

@ulpfuzz.target("softmax", ranks="any", layouts="contiguous")
def last_dim(x):
    assert x.flags.c_contiguous
    return softmax(x, -1)

@ulpfuzz.target("softmax")
def two_axes(x, dim, out):
    rows, cols = x.shape
    assert dim in (0, -1) and not np.shares_memory(x, out)
    out[...] = softmax(x, 0 if dim == 0 else 1)
"""

SMALL = ["--dims", "rows=1:300,cols=1:300", "--values", "ordinary"]


@pytest.mark.parametrize("seed", ["1", "2"])
@pytest.mark.parametrize(
    ("name", "kind", "axes", "in_place"),
    [
        ("counts_rows_by_first_axis", "wrong", ["rows=1", "rows=2", "cols=1"], False),
        ("swaps_in_place_of_moving", "wrong", ["cols=1", "rows=2", "rows=2"], False),
        ("takes_dense_for_contiguous", "wrong", 4, False),
        ("clears_its_output_first", "wrong", [], True),
        ("writes_between_rows_in_place", "memory", 3, True),
    ],
)
def test_a_bug_of_one_form_is_found_and_shrunk_to_a_repro(ulp, tmp_path, name, kind, axes, in_place, seed):
    ulp.write("twins.py", SOFTMAX + TWINS)
    ran = ulp("fuzz", f"twins.py::{name}", "--runs", "1000", "--seed", seed, "--stop-at-defect", "--json")
    assert kind in ran.kinds(), ran.err
    if seed != "1":
        return
    path = next(tmp_path.glob(f"*/findings/*.{kind}.*json"))
    result = ulp("minimize", path, "--json", "--time", "20s").json()
    assert result["verification"].startswith("verified"), result
    case = json.loads((tmp_path / result["repro"]).with_name("case.json").read_text())
    assert (len if isinstance(axes, int) else list)(case.get("axes", [])) == axes
    assert case["operands"]["out"].get("memory_of") == ("x" if in_place else None)


@pytest.mark.parametrize(
    ("name", "word"), [("counts_rows_by_first_axis", "axes"), ("clears_its_output_first", "in_place")]
)
def test_accepting_such_a_bug_covers_only_its_form(ulp, tmp_path, name, word):
    ulp.write("twins.py", SOFTMAX + TWINS)
    # A search that is limited by its runs would end before it has minimised the finding.
    flags = ["--time", "6s", "--minimize-share", "100%", "--lanes", "1", "--seed", "1"]
    assert ulp("fuzz", f"twins.py::{name}", *flags, *SMALL).status == 1
    assert ulp("accept", "ulpfuzz-out", "--known", "known.jsonc", "--reason", "planted").status == 0
    assert f'"layout": "{word}"' in (tmp_path / "known.jsonc").read_text()
    assert ulp("replay", "ulpfuzz-out", "--known", "known.jsonc").status == 0


def test_a_bug_that_needs_no_form_is_shrunk_to_two_axes(ulp, tmp_path):
    ulp.write("doubled.py", SOFTMAX + SOUND.replace("= softmax(x, dim)", "= 2 * softmax(x, dim)"))
    ran = ulp("check", "doubled.py::any_dim", "--axes", "rows=2,cols=5,rows=3", "--in-place", "out=x")
    assert ran.status == 1 and "rows=2 cols=5 rows=3" in ran.out and "in the memory of x" in ran.out
    result = ulp("minimize", next(tmp_path.glob("*/findings/*.json")), "--json", "--time", "20s").json()
    text = (tmp_path / result["repro"]).with_name("case.json").read_text()
    assert "axes" not in text and "memory_of" not in text


def test_sound_functions_pass_and_get_only_what_they_declare(ulp, tmp_path):
    ulp.write("sound.py", SOFTMAX + SOUND)
    ran = ulp("fuzz", "sound.py", "--runs", "4000", "--seed", "1", *SMALL)
    assert ran.status == 0, ran.out + ran.err
    covered = (tmp_path / "ulpfuzz-out" / "summary-1.json").read_text()
    assert all(f'"{word}"' in covered for word in ("rank 1", "rank 5", "rank 6", "in place"))
    for flags in (["--axes", "rows=2,rows=3,cols=4"], ["--in-place", "out=x"]):
        refused = ulp("check", "sound.py::two_axes", *flags)
        assert refused.status == 2 and "does not support this case" in refused.err


@pytest.mark.parametrize("factor", [0, 2])
def test_a_wrong_result_along_an_inner_dim_fails(ulp, factor):
    ulp.write("wrong.py", SOFTMAX + SOUND.replace("= softmax(x, dim)", f"= {factor} * softmax(x, dim)"))
    assert ulp("check", "wrong.py::any_dim", "--axes", "rows=2,cols=5,rows=3", "--json").kinds() == {"wrong"}


def test_a_row_that_depends_on_the_others_is_found_along_an_inner_dim(ulp, tmp_path):
    source = """
        @ulpfuzz.target("sum", ranks="any", contract={"batch_invariant": True})
        def total(x, dim):
            order = np.flip(x, dim) if x.size == x.shape[dim] else x
            return order.cumsum(dim).take(-1, dim)
    """
    ran = ulp("check", ulp.write("rows.py", source), "--axes", "rows=3,cols=200,rows=4", "--json")
    assert ran.kinds() == {"batch-dependent"}, ran.err
    result = ulp("minimize", next(tmp_path.glob("*/findings/*.json")), "--json", "--time", "10s").json()
    assert result["verification"].startswith("verified"), result


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ('"softmax", ranks="all"', 'ranks is "any", or whole numbers'),
        ('"softmax", ranks=[2, 9]', "from 1 to 8"),
        ('"softmax", ranks=1', 'squeeze="rows"'),
        ('"softmax", ranks="any", squeeze="rows"', "not both"),
        ('"max_pool2d", ranks="any"', "fixed axes"),
        ('"softmax", in_place="y"', "unknown operand"),
        ('"sum", in_place="x"', "out and x have different axes"),
    ],
)
def test_a_bad_declaration_gets_a_clear_error(ulp, declared, message):
    ran = ulp("check", ulp.write("bad.py", f"@ulpfuzz.target({declared})\ndef f(x, out): pass"))
    assert ran.status == 2 and message in ran.err, ran.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("cpu.softmax --axes 2,3", 'they look like ["rows=2"'),
        ("cpu.softmax --axes rows=2,cols=3 --dims rows=4", "it is 4, but its axes give 2"),
        ("cpu.matmul --axes m=2,m=3", "only an op on rows"),
        ("cpu.sum --in-place out=x", "x has another shape"),
        ("cpu.softmax --in-place x=out", "only an output"),
        ("cpu.softmax --in-place out=x --layout x=broadcast=0", "x is broadcast"),
        ("cpu.softmax --layout x=strides=3,1", "overlap"),
        ("cpu.softmax --layout x=strides=1", "not those of 2 axes"),
    ],
)
def test_a_bad_case_gets_a_clear_error(ulp, arguments, message):
    ran = ulp("check", *arguments.split())
    assert ran.status == 2 and message in ran.err, ran.err
