"""`watch` stores calls as they were made, and `fuzz` and `bench` start from those that it records."""

import json
import sys
from collections import Counter
from pathlib import Path

import pytest
import torch
from aten_signatures import LOG_VARIABLE, signature
from torch.nn import functional
from watched_models import channels_last_resnet_step, failed_checks, llama_step, train

import ulpfuzz
from ulpfuzz._watch.recorder import Recorder

# It starts a worker as Python would, but with the package loaded from the path, so that it can be patched.
LOGGING_PYTHON = """\
#!{python}
import sys
sys.path.insert(0, {tests!r})
import aten_signatures
from ulpfuzz import _worker
aten_signatures.log_calls_of_targets()
_worker.serve(sys.argv[-1])
"""


@pytest.fixture(autouse=True)
def _seeded_in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def recording(seconds=0):
    return ulpfuzz.watch(record="step.json", seconds=seconds, reruns=0, quiet=True)


def recorded():
    return json.loads(Path("step.json").read_text())["calls"]


def models(around):
    train(*llama_step(), around=around)
    train(*channels_last_resnet_step(), around=around)


def unusual_calls(around):
    x = torch.randn(2, 3, 4, 5, 6)
    weight = torch.randn(5, 6, requires_grad=True)
    with around():
        x.permute(2, 0, 4, 1, 3).sum((0, 2, 3))
        x[:, 1:, ::2, 1:4, :5].exp()  # more gaps than a layout has
        x.softmax(2)
        x.bfloat16().sum((1, 4), dtype=torch.float32)
        x[0, 0, 0, 0].std()
        x[0] / x[1, :, :1]  # only one axis of the rows is broadcast
        x[1].transpose(0, 2).cumsum(1)
        x.clone()[1, :, 1:].sigmoid_()
        functional.layer_norm(x[0], (5, 6), weight, weight + 1).exp().sum().backward()
        torch.baddbmm(x[0, 0, 0, 0, :5], x[0, 0].mT[:, :3], x[1, 1, :, :, :5])
        torch.addmm(x[0, 0, 0, 0], x[0, 0, 0, :1, :5], x[1, 0, 0])


@pytest.mark.parametrize("step", [models, unusual_calls])
def test_each_judged_call_is_replayed_as_the_same_aten_call(ulp, tmp_path, monkeypatch, step):
    made, note = set(), Recorder.note
    monkeypatch.setattr(Recorder, "note", lambda self, call: note(self, call) and made.add(signature(call)))
    watch = recording(seconds=600)
    step(lambda: watch)
    assert not watch.defects and not failed_checks(watch)
    assert "refuses" not in watch.summary()
    counts = Counter()
    for number, call in enumerate(recorded()):
        counts[call["case"]["target"]] += call["count"]
        ulp.write(f"cases/{number}.json", json.dumps(call["case"]), imports="")
    assert counts == watch.judged

    python = tmp_path / "logging-python"
    python.write_text(LOGGING_PYTHON.format(python=sys.executable, tests=str(Path(__file__).parent)))
    python.chmod(0o755)
    ran = ulp("replay", "cases", ULPFUZZ_PYTHON=str(python), **{LOG_VARIABLE: str(tmp_path / "log")})
    assert ran.status == 0, ran.out + ran.err
    assert len(made) >= 10
    missing = made - set(Path("log").read_text().splitlines())
    assert not missing, "\n".join(sorted(missing))


def test_recording_needs_no_judging_and_lists_each_call_once():
    lists = []
    for seconds in (600, 0):
        with recording(seconds) as watch:
            x = torch.randn(2, 3, 4, requires_grad=True)
            (x.softmax(1).tanh() + x.softmax(1)).backward(torch.ones(2, 3, 4))
        lists.append(recorded())
    assert lists[0] == lists[1] and not watch.judged
    counts = {call["case"]["op"]: call["count"] for call in lists[1]}
    assert counts == {"softmax": 2, "softmax_backward": 2, "tanh": 1, "tanh_backward": 1}
    assert lists[1][0]["case"]["axes"] == ["rows=2", "cols=3", "rows=4"]
    assert "Recorded 6 calls, 4 of them distinct" in watch.summary()


SOFTMAXES = """
def right(x, dim):
    e = np.exp(x.astype(np.float64) - x.max(dim, keepdims=True))
    return (e / e.sum(dim, keepdims=True)).astype(x.dtype)

@ulpfuzz.target("softmax", ranks="any")
def at_one_shape(x, dim):
    return right(x, dim) * (2 if x.shape == (3, 211, 13) and dim == 1 else 1)

@ulpfuzz.target("softmax", ranks="any")
def near_that_shape(x, dim):
    is_near = x.shape[:2] == (3, 211) and x.shape[2:] not in ((), (13,))
    return right(x, dim) * (2 if is_near else 1)

@ulpfuzz.target("softmax", layouts="contiguous")
def of_two_axes(x):
    rows, cols = x.shape
    return right(x, 1) * (2 if (rows, cols) == (39, 211) else 1)

@ulpfuzz.target("softmax", dtypes="f16")
def in_half(x):
    return right(x, 1)
"""


@pytest.fixture
def step(ulp):
    ulp.write("mine.py", SOFTMAXES)
    with recording():
        torch.randn(3, 211, 13).softmax(1)
        functional.linear(torch.randn(5, 7), torch.randn(3, 7), torch.randn(3))
    return "step.json"


@pytest.mark.parametrize("name", ["at_one_shape", "near_that_shape", "of_two_axes"])
def test_a_search_runs_the_recorded_calls_and_then_their_mutations(ulp, step, name):
    flags = [f"mine.py::{name}", "--runs", "2000", "--seed", "1", "--stop-at-defect", "--json"]
    flags += ["--dims", "rows=1:1000,cols=1:1000"]  # larger cases take most of the time, and cannot fail
    assert ulp("fuzz", *flags, "--out", "blind").kinds() == set()
    ran = ulp("fuzz", *flags, "--from", step)
    assert ran.kinds() == {"wrong"}, ran.err


def test_a_benchmark_times_the_recorded_calls_on_every_target_of_their_ops(ulp, step):
    targets = ["cpu.matmul", "torch.cpu.matmul", "cpu.softmax", "torch.cpu.softmax", "mine.py::in_half"]
    ran = ulp("bench", *targets, "--from", step, "--min-time", "1x", "--repetitions", "1", "--json")
    assert ran.status == 0, ran.err
    rows = {row["target"]: (row["dims"], row["status"]) for row in ran.json()["rows"]}
    products, softmaxes = ("batch=1,m=5,n=3,k=7", "ok"), ("rows=39,cols=211", "ok")
    assert rows == dict(zip(targets, [products, products, softmaxes, softmaxes], strict=False))
    assert "mine.in_half does not take 1 call of step.json: its dtypes are f16" in ran.err


@pytest.mark.parametrize("command", ["fuzz", "bench"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:100], "step.json"),
        (lambda text: json.dumps(json.loads(text)["calls"][0]["case"]), 'it has no "calls"'),
        (lambda text: '{"calls": []}', "it lists no call"),
        (lambda text: '{"calls": [{"count": 2}]}', 'call 1: it has no "case"'),
        (lambda text: text.replace('"format": 1', '"format": 9', 1), "format"),
        (lambda text: text.replace('"op": "matmul"', '"op": "matmull"'), "call 2: unknown op"),
        (lambda text: text.replace("rows=13", "rows=12"), "it is 39, but its axes give 36"),
        (lambda text: text, "has no call of these targets' ops; it has matmul, softmax"),
    ],
)
def test_a_bad_file_gets_a_clear_error(ulp, step, command, change, message):
    Path(step).write_text(change(Path(step).read_text()))
    ran = ulp(command, "cpu.sum", "--from", step)
    assert ran.status == 2 and "--from: " in ran.err and message in ran.err, ran.err


@pytest.mark.parametrize("file", [".", True])
def test_a_bad_place_to_record_in_gets_a_clear_error(file):
    with pytest.raises(ulpfuzz.InputError, match="file"):
        ulpfuzz.watch(record=file)
