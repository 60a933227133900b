"""Decorated NumPy functions, through the commands."""

import json
import os
import runpy
import shlex
import shutil
import sys

import pytest

import ulpfuzz

SOFTMAX = """
    SMALL = {"rows": range(1, 300), "cols": range(1, 300)}

    @ulpfuzz.target("softmax", dtypes=["f32", np.float64], limits=SMALL)
    def good(x, dim):
        e = np.exp(x - x.max(dim, keepdims=True))
        return e / e.sum(dim, keepdims=True)

    @ulpfuzz.target("softmax", limits=SMALL)
    def tail(x):
        e = np.exp(x - x.max(-1, keepdims=True))
        return e / e[:, : max(x.shape[1] // 8 * 8, 8)].sum(-1, keepdims=True)
"""


def test_a_right_function_passes_on_both_axes_and_every_layout(ulp):
    ran = ulp("fuzz", ulp.write("k.py", SOFTMAX) + "::good", "--runs", 400, "--seed", 1, "--json")
    assert ran.status == 0, ran.err
    assert ran.json()["cases"] == 400
    (covered,) = ran.json()["targets"]
    assert len(covered["layouts"]) > 4
    assert set(covered["dtypes"]) == {"f32", "f64"}


def test_a_finding_replays_from_elsewhere_and_on_a_mended_copy(ulp):
    ran = ulp("fuzz", ulp.write("a b/k.py", SOFTMAX) + "::tail", "--seed", 1, "--stop-at-defect", "--json")
    assert ran.status == 1, ran.err
    found = next(each for each in ran.json()["findings"] if each["severity"] == "defect")
    assert found["target"] == "k.tail"
    assert ulp("replay", found["path"]).status == 1

    ulp.write("mended/k.py", SOFTMAX.replace("e[:, : max(x.shape[1] // 8 * 8, 8)]", "e"))
    shutil.rmtree(ulp.path / "a b")
    gone = ulp("replay", found["path"])
    assert (gone.status, "--source" in gone.err) == (2, True)
    assert ulp("replay", found["path"], "--source", "mended/k.py").status == 0


def test_native_and_python_targets_take_turns(ulp):
    ran = ulp("fuzz", ulp.write("k.py", SOFTMAX) + "::good", "libm.exp", "--runs", 40, "--seed", 2, "--json")
    assert ran.status == 0, ran.err
    assert {each["name"]: each["cases"] for each in ran.json()["targets"]} == {"k.good": 20, "libm.exp": 20}


def test_operands_have_their_strides_and_out_is_poisoned(ulp):
    file = ulp.write(
        "k.py",
        """
        @ulpfuzz.target("exp")
        def by_memory(x):
            return np.exp(x.ravel("K").reshape(x.shape))

        @ulpfuzz.target("exp")
        def skips(x, out):
            out[:, :-1] = np.exp(x[:, :-1])

        @ulpfuzz.target("exp")
        def skips_own(x):
            result = np.empty_like(x)
            result[:, :-1] = np.exp(x[:, :-1])
            return result

        @ulpfuzz.target("exp")
        def overwrites(x):
            return np.exp(x, out=x)
        """,
    )
    assert ulp("check", file + "::by_memory").status == 0
    assert ulp("check", file + "::by_memory", "--layout", "x=col", "--json").kinds() == {"wrong"}
    assert "never written" in ulp("check", file + "::skips").out
    assert "never written" in ulp("check", file + "::skips_own").out
    assert "overwrites its input" in ulp("check", file + "::overwrites").out


def test_only_what_a_function_names_is_varied(ulp):
    file = ulp.write(
        "k.py",
        """
        import os

        SMALL = dict.fromkeys("mnk", range(1, 20))

        @ulpfuzz.target("matmul", squeeze="batch", limits={**SMALL, "k": range(8, 65, 8)}, dtypes="f64")
        def scaled(a, b, alpha, block=16):
            # One write, as two workers share the log.
            os.write(1, f"SEEN {a.ndim} {a.shape[1] % 8} {block} {alpha}\\n".encode())
            return alpha * (a @ b)

        @ulpfuzz.target("layer_norm", dtypes="f64", limits={"rows": 3, "cols": [5, 40]})
        def norm(x, weight=None):
            y = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
            return y if weight is None else y * weight
        """,
    )
    ran = ulp("fuzz", file, "--runs", 300, "--seed", 1, "--json")
    assert ran.status == 0, ran.err
    assert ran.json()["unsupported"] == 0
    logs = "".join(each.read_text() for each in (ulp.path / "ulpfuzz-out").rglob("*.log"))
    seen = [line.split() for line in logs.splitlines() if line.startswith("SEEN")]
    assert {tuple(each[1:4]) for each in seen} == {("2", "0", "16")}
    assert len({each[4] for each in seen}) > 2
    assert "does not support" in ulp("check", file + "::norm", "--attr", "eps=0.1").err


def test_a_built_in_attribute_is_declared(ulp):
    file = ulp.write(
        "k.py",
        """
        @ulpfuzz.target("rms_norm", dtypes="f64", attributes={"eps": 1e-6})
        def norm(x):
            return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6)
        """,
    )
    assert ulp("check", file).status == 0


def test_a_contract_is_heeded(ulp):
    file = ulp.write(
        "k.py",
        """
        def in_tf32(a, b):
            a, b = ((np.array(each).view(np.uint32) >> 13 << 13).view(np.float32) for each in (a, b))
            return a @ b

        ulpfuzz.target("matmul", name="undeclared")(in_tf32)
        ulpfuzz.target("matmul", name="declared", contract="tf32")(in_tf32)
        """,
    )
    undeclared = ulp("check", file + "::undeclared")
    assert (undeclared.status, "TF32" in undeclared.out.upper()) == (1, True)
    assert ulp("check", file + "::declared").status == 0


def test_exceptions_refusals_crashes_hangs_and_compilation_differ(ulp):
    file = ulp.write(
        "k.py",
        """
        import ctypes, time

        @ulpfuzz.target("relu")
        def moody(x):
            match x.shape[1]:
                case 1: raise ulpfuzz.Unsupported("too narrow")
                case 2: raise KeyError("tile")
                case 3: ctypes.string_at(0)
                case 4: time.sleep(60)
                case 5 if not hasattr(moody, "built"):
                    with ulpfuzz.compiling():
                        moody.built = time.sleep(1.6)
                case 6: raise RuntimeError("Triton Error [CUDA]: out of memory")
            return np.maximum(x, 0)
        """,
    )
    checks = {
        cols: ulp("check", file, "--dims", f"cols={cols}", "--deadline", "0.2s") for cols in range(1, 7)
    }
    assert (checks[1].status, "too narrow" in checks[1].err) == (2, True)
    assert "the call fails: k.py:10: KeyError: 'tile'" in checks[2].out
    assert "SIGSEGV" in checks[3].out
    assert "hang" in checks[4].out
    assert checks[5].status == 0, checks[5].out
    assert (checks[6].status, "out of memory" in checks[6].err) == (3, True), checks[6].out


@pytest.mark.parametrize(
    ("text", "status", "cause"),
    [
        ("def f(:", 2, "k.py:3: SyntaxError"),
        ("x = 1", 2, "has no target"),
        ("1 / 0", 2, "fails on import: k.py:3: ZeroDivisionError"),
        ("import ctypes; ctypes.string_at(0)", 2, "crashes on import: the process dies of SIGSEGV"),
        ("import no_such_package", 3, f"'no_such_package' in {sys.executable}; PYTHONPATH"),
        ("@ulpfuzz.target\ndef f(x): ...", 2, "needs an op"),
        ("@ulpfuzz.target('sofmax')\ndef f(x): ...", 2, "'softmax'"),
        ("@ulpfuzz.target('exp', dtypes=['f31'])\ndef f(x): ...", 2, "k.py:3: f: unknown dtype"),
        ("@ulpfuzz.target('exp', limits={'col': 1})\ndef f(x): ...", 2, "did you mean 'cols'"),
        ("@ulpfuzz.target('exp', contract={'ulps': 1})\ndef f(x): ...", 2, "contract field"),
        ("@ulpfuzz.target('rms_norm', attributes={'esp': 1})\ndef f(x): ...", 2, "did you mean 'eps'"),
        ("@ulpfuzz.target('rms_norm', attributes={'eps': 1})\ndef f(x, epsilon): ...", 2, "has a parameter"),
        ("@ulpfuzz.target('exp', backward=True)\ndef f(x): ...", 2, "exp has none"),
        ("@ulpfuzz.target('exp')\ndef f(x, y): ...", 2, "nothing to pass as 'y'"),
        ("@ulpfuzz.target('div')\ndef f(x): ...", 2, "no parameter for the operand y"),
        ("@ulpfuzz.target('exp')\ndef f(x): return x[0]", 2, "has the shape (64,), where exp gives (64, 64)"),
    ],
)
def test_a_mistake_is_named(ulp, text, status, cause):
    ran = ulp("check", ulp.write("k.py", text))
    assert cause in ran.out + ran.err
    assert ran.status == status


def test_a_missing_python_is_named(ulp):
    ran = ulp("list", ulp.write("k.py", SOFTMAX), ULPFUZZ_PYTHON="no-such-python")
    assert (ran.status, "no-such-python" in ran.err) == (3, True)


def test_a_file_in_a_package_with_a_bom_and_crlf_loads(ulp):
    ulp.write("pack/__init__.py", "")
    ulp.write("pack/helpers.py", "def clip(x): return np.maximum(x, 0)")
    text = "\ufeffimport ulpfuzz\nfrom .helpers import clip\n"
    text += "@ulpfuzz.target('relu')\ndef Relu(x): return clip(x)\n"
    (ulp.path / "pack/cpu.py").write_bytes(text.replace("\n", "\r\n").encode())
    assert [each["name"] for each in ulp("list", "pack/cpu.py", "--json").json()["targets"]] == [
        "user.cpu.relu"
    ]
    assert ulp("check", "pack/cpu.py::Relu").status == 0


def test_bench_times_a_function(ulp):
    ran = ulp("bench", ulp.write("k.py", SOFTMAX), "--dims", "rows=9,cols=33", "--repetitions", 2, "--json")
    assert {row["target"]: row["status"] for row in ran.json()["rows"]} == {"k.good": "ok", "k.tail": "wrong"}


def test_a_report_runs_no_file_that_a_finding_names(ulp):
    file = ulp.write("k.py", "open('imported', 'w')\n@ulpfuzz.target('exp')\ndef f(x): return x")
    finding = ulp.path / ulp("check", file, "--json").json()["findings"][0]["path"]
    (ulp.path / "imported").unlink()
    forged = json.loads(finding.read_text())
    forged["case"]["target"] = "libm.exp"
    finding.with_name("forged.json").write_text(json.dumps(forged))
    assert ulp("report", "ulpfuzz-out", "--out", "r.html").status == 0
    assert not (ulp.path / "imported").exists()


def test_the_pytest_helper_passes_and_fails(ulp, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(ulp.path))
    monkeypatch.setattr("tempfile.tempdir", None)
    functions = runpy.run_path(str(ulp.path / ulp.write("k.py", SOFTMAX)))
    ulpfuzz.assert_correct(functions["good"], runs=50)
    assert not list(ulp.path.glob("ulpfuzz-*"))
    with pytest.raises(AssertionError, match=r"k\.tail .*\n +verdict +\w+ \(defect\)"):
        ulpfuzz.assert_correct(functions["tail"])
    result = ulpfuzz.fuzz(functions["good"], runs=20, out=ulp.path / "out")
    assert (result.cases, result.defects) == (20, [])
    with pytest.raises(ulpfuzz.InputError, match="not decorated"):
        ulpfuzz.fuzz(print)


@pytest.mark.parametrize("search", ["fuzz", "assert_correct"])
def test_a_search_on_import_is_refused(ulp, search):
    text = f"""
        import os
        assert "NESTED" not in os.environ, "a second search has started"
        os.environ["NESTED"] = "1"

        @ulpfuzz.target("relu")
        def f(x): return np.maximum(x, 0)

        ulpfuzz.{search}(f, runs=1)
    """
    ran = ulp("list", ulp.write("k.py", text))
    assert ran.status == 2
    assert "k.py:11: a search" in ran.err and 'if __name__ == "__main__":' in ran.err


def test_the_printed_command_finds_what_the_test_imported(ulp, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(ulp.path))
    ulp.write("my lib/leaky.py", "def relu(x): return np.maximum(x, 0) + 1")
    monkeypatch.syspath_prepend(ulp.path / "my lib")
    text = """
        import leaky

        @ulpfuzz.target("relu", limits={"rows": 1, "cols": 1})
        def f(x): return leaky.relu(x)
    """
    function = runpy.run_path(str(ulp.path / ulp.write("k.py", text)))["f"]
    with pytest.raises(AssertionError) as failure:
        ulpfuzz.assert_correct(function, runs=3, flags=["--lanes=1"])
    *settings, _, command, out = shlex.split(str(failure.value).splitlines()[1])
    variables = dict(each.split("=", 1) for each in settings)
    assert os.path.dirname(os.__file__) not in variables["PYTHONPATH"].split(os.pathsep)
    ran = ulp("replay", out, **variables)  # which imports as minimize does, and is quicker
    assert (command, ran.status) == ("minimize", 1), ran.err


def test_a_sweep_keeps_to_the_limits_and_gives_the_same_figures(ulp):
    limits = ["{}", "{'rows': 3, 'cols': range(8, 1001, 8)}", "{'cols': ulpfuzz.Limit(equal_to='rows')}"]
    text = "".join(
        f"@ulpfuzz.target('sqrt', dtypes=['f16'], limits={each})\ndef f{number}(x): return np.sqrt(x)\n"
        for number, each in enumerate(limits)
    )
    ran = ulp("sweep", ulp.write("k.py", text), "--range", "1:100", "--json")
    assert ran.status == 0, ran.out + ran.err
    fields = ("status", "inputs", "max_ulp", "mean_ulp", "output_hash")
    free, *limited = ([sweep[name] for name in fields] for sweep in ran.json()["sweeps"])
    assert free[:2] == ["ok", 6_721]
    assert limited == [free, free]
