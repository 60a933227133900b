"""A replay and a resumed search run the code that the user means."""

import json
import shutil

import pytest

BROKEN = '@ulpfuzz.target("relu")\ndef relu(x):\n    return np.maximum(x, 0) + 1\n'
MENDED = BROKEN.replace(" + 1", "")


def find_bug(ulp, file="k.py", out="ulpfuzz-out"):
    ran = ulp("check", ulp.write(file, BROKEN), "--dims=rows=1,cols=1", "--out", out, "--json")
    assert ran.status == 1, ran.err
    return ulp.path / ran.json()["findings"][0]["path"]


def replay(ulp, *arguments):
    """The status, and the file that ran."""
    [result] = ulp("replay", *arguments, "--json").json()["results"]
    return result["status"], result["source"].removeprefix(f"{ulp.path}/")


def test_source_runs_a_file_of_any_name(ulp):
    find_bug(ulp)
    assert replay(ulp, "ulpfuzz-out", "--source", ulp.write("v2.py", MENDED)) == ("fixed", "v2.py")
    ulp.write("k.py", MENDED)
    renamed = ulp.write("v3.py", BROKEN.replace("def relu", "def other"))
    ran = ulp("replay", "ulpfuzz-out", "--source", renamed)
    assert (ran.status, f"{ulp.path}/v3.py" in ran.out) == (1, True)


def test_source_is_never_ignored(ulp):
    find_bug(ulp)
    ulp.write("k.py", MENDED)
    other = ulp.write("other.py", '@ulpfuzz.target("exp")\ndef exp(x):\n    return np.exp(x)\n')
    ran = ulp("replay", "ulpfuzz-out", "--source", other)
    assert (ran.status, "k.relu" in ran.err, "other.exp" in ran.err) == (2, True, True)


@pytest.mark.parametrize("is_of_first_release", [False, True])
def test_a_copied_project_replays_its_own_file(ulp, is_of_first_release):
    finding = find_bug(ulp, "a/src/k.py", "a/out")
    if is_of_first_release:
        fields = json.loads(finding.read_text())
        del fields["saved_in"]
        finding.write_text(json.dumps(fields))
    shutil.copytree(ulp.path / "a", ulp.path / "b")
    ulp.write("a/src/k.py", MENDED)
    assert replay(ulp, "b/out") == ("still fails", "b/src/k.py")


def test_a_moved_finding_finds_its_project(ulp):
    finding = find_bug(ulp, "a/k.py", "a/out")
    for folder in ("b/tests/kept/cases", "elsewhere"):
        (ulp.path / folder).mkdir(parents=True)
        shutil.copy(finding, ulp.path / folder)
    ulp.write("b/k.py", BROKEN)
    ulp.write("a/out/k.py", MENDED)
    assert replay(ulp, "b/tests/kept/cases") == ("still fails", "b/k.py")
    assert replay(ulp, "elsewhere") == replay(ulp, finding) == ("still fails", "a/k.py")


IMPORTS = {
    "at_the_top": ("impl.py", "import impl\n", ""),
    "in_the_call": ("impl.py", "", "    import impl\n"),
    "from_elsewhere": ("lib/impl.py", "import sys\nsys.path.append('lib')\nimport impl\n", ""),
}


@pytest.mark.parametrize("form", IMPORTS)
def test_a_search_is_not_resumed_after_an_imported_module_was_mended(ulp, form):
    module, at_the_top, in_the_call = IMPORTS[form]
    ulp.write(
        "k.py", f'{at_the_top}@ulpfuzz.target("relu")\ndef f(x):\n{in_the_call}    return impl.relu(x)\n'
    )
    ulp.write(module, "def relu(x):\n    return np.maximum(x, 0) + 1\n")

    def search_and_leave_unfinished():
        ran = ulp("fuzz", "k.py", "--runs=60", "--seed=1", "--dims=rows=1:4,cols=1:4", "--stop-at-defect")
        file = ulp.path / "ulpfuzz-out/summary-1.json"
        file.write_text(json.dumps({**json.loads(file.read_text()), "state": "interrupted"}))
        return ran.status, "Resuming" in ran.err

    assert search_and_leave_unfinished() == (1, False)
    if form == "at_the_top":
        assert search_and_leave_unfinished() == (1, True)
    ulp.write(module, "def relu(x):\n    return np.maximum(x, 0)\n")
    assert search_and_leave_unfinished() == (0, False)
