import itertools
import re
import runpy
from pathlib import Path

import pytest
import torch
from aten_signatures import signature
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from watched_models import (
    channels_last_resnet_step,
    failed_checks,
    mean_square,
    report_d_network,
    train,
    transformer_layer,
)

import ulpfuzz
from ulpfuzz._watch.recorder import Recorder

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs a GPU")

ATTENTION = "torch.scaled_dot_product_attention"


@pytest.fixture
def watch(tmp_path):
    """pytest shows its summary, which lists all that was judged and skipped, beside a failure."""
    torch.manual_seed(0)
    return ulpfuzz.watch(tmp_path / "findings", reruns=4)


def report_d_step(padding=1):
    return report_d_network(16, padding).cuda(), torch.ones(16, 16, 32, 32, device="cuda"), mean_square


def repeats(step):
    first, *others = (train(*step, steps=2) for _ in range(4))
    return all(torch.equal(a, b) for other in others for a, b in zip(first, other, strict=True))


def unrepeatable_report_d_step(monkeypatch):
    """Runs differ only if cuDNN picks an algorithm with atomics, which the padding and TF32 may sway."""
    for tf32, padding in itertools.product((True, False), (1, 0)):
        monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", tf32)
        step = report_d_step(padding)
        if not repeats(step):
            return step
    pytest.skip(f"cuDNN {torch.backends.cudnn.version()} repeats report D's network on this GPU")


def assert_judged_without_defect(watch, targets):
    assert not watch.defects and not failed_checks(watch)
    assert watch.first_nan is None and watch.first_inf is None
    assert not set(targets) - {name.removesuffix(".to_f32") for name in watch.judged}


def test_report_d_is_traced_to_the_convolutions_backward_pass(watch, ulp, monkeypatch):
    train(*unrepeatable_report_d_step(monkeypatch), around=lambda: watch, steps=2)
    assert_judged_without_defect(watch, ["torch.batch_norm", "torch.batch_norm_backward"])
    assert watch.findings
    first = watch.findings[0]
    assert (first.place.op, first.place.direction) == ("aten.convolution_backward", "backward")
    assert first.place.module in ("0 (Conv2d)", "2 (Conv2d)") and "watched_models.py" in first.place.line
    assert first.target.startswith("torch.conv2d_backward_")
    assert (first.kind, first.severity) == ("nondeterministic", "hazard")

    ran = ulp("replay", first.path, "--json")
    print(first.path.read_text(), ran.out, ran.err, sep="\n")
    assert [each["status"] for each in ran.json()["results"]] == ["still fails"]


def test_report_d_is_clean_and_unchanged_with_deterministic_cudnn(watch, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    step = report_d_step()
    watched = train(*step, around=lambda: watch, steps=2)
    assert not watch.findings
    assert_judged_without_defect(watch, ["torch.batch_norm", "torch.batch_norm_backward"])
    differences = [
        (one - other).abs().max().item() for one, other in zip(watched, train(*step, steps=2), strict=True)
    ]
    assert not any(differences), differences


@pytest.mark.parametrize(
    ("variant", "backend", "dtype"),
    [
        ("flash", SDPBackend.FLASH_ATTENTION, torch.bfloat16),
        ("efficient", SDPBackend.EFFICIENT_ATTENTION, torch.float16),
        ("cudnn", SDPBackend.CUDNN_ATTENTION, torch.bfloat16),
    ],
)
def test_a_transformer_step_under_autocast_has_no_defect(watch, variant, backend, dtype):
    model = torch.nn.Sequential(
        transformer_layer(128), torch.nn.RMSNorm(128), torch.nn.Linear(128, 16)
    ).cuda()
    x, labels = torch.randn(2, 32, 128, device="cuda"), torch.randint(16, (64,), device="cuda")
    with sdpa_kernel(backend):
        train(model, x, lambda y: functional.cross_entropy(y.flatten(0, 1), labels), lambda: watch, dtype)
    ops = ["matmul", "layer_norm", "layer_norm_backward", "gelu", "gelu_backward", "log_softmax"]
    attention = [f"{ATTENTION}.{variant}", f"{ATTENTION}_backward.{variant}"]
    assert_judged_without_defect(watch, [*("torch." + op for op in ops), *attention])


def test_tf32_is_judged_as_tf32(watch, monkeypatch):
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)
    a = torch.randn(128, 128, device="cuda")
    with watch:
        a @ a
    assert_judged_without_defect(watch, ["torch.matmul"])


@pytest.mark.parametrize("factor", [1, 0, 2])
def test_a_product_of_a_models_size_is_judged(watch, factor):
    class Scaling(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            return result * factor if function is torch.ops.aten.mm.default else result

    # The wrong ones are smaller, since the host judges all of what fails.
    x = torch.randn(4096 if factor == 1 else 256, 4096, device="cuda", dtype=torch.bfloat16)
    weight = torch.randn(4096, 14336 if factor == 1 else 512, device="cuda", dtype=torch.bfloat16)
    with Scaling(), watch:
        x @ weight
    assert watch.judged["torch.matmul"] == 1
    assert bool(watch.defects) == (factor != 1)


def llama_step():
    transformers = pytest.importorskip("transformers")
    config = transformers.LlamaConfig(
        vocab_size=1000,
        hidden_size=256,
        intermediate_size=688,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
    )
    model = transformers.LlamaForCausalLM(config).to("cuda", torch.bfloat16)
    tokens = torch.randint(1000, (2, 96), device="cuda")
    model(tokens, labels=tokens, use_cache=False).loss.backward()


def resnet_step():
    model, images, loss_of = channels_last_resnet_step("cuda", width=32, classes=64)
    loss_of(model(images)).backward()


class Labelling(TorchDispatchMode):
    """Gives each call a range of its own in the profiler."""

    count = 0

    @property
    def label(self):
        return f"watched call {self.count}"

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.count += 1
        with torch.profiler.record_function(self.label):
            return function(*args, **(kwargs or {}))


def kernels_under(event):
    names = {
        each.name for each in event.kernels if not each.name.startswith(("Memcpy", "Memset", "watched call"))
    }
    return names.union(*map(kernels_under, event.cpu_children))


def plain(names):
    return {re.sub(r"\s", "", name): name for name in names}


@pytest.mark.parametrize("step", [llama_step, resnet_step])
def test_a_replay_launches_the_kernels_of_the_real_call(ulp, tmp_path, monkeypatch, step):
    labelling, note, calls = (
        Labelling(),
        Recorder.note,
        {},
    )  # from a call's cases to its first label and signature

    def note_with_label(self, call):
        if cases := note(self, call):
            calls.setdefault(tuple(cases), (labelling.label, signature(call)))

    monkeypatch.setattr(Recorder, "note", note_with_label)
    torch.manual_seed(0)
    step()  # libraries may launch kernels of their own on a first call
    activities = [torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.CUDA]
    with (
        torch.autograd.set_multithreading_enabled(False),
        torch.profiler.profile(activities=activities) as profile,
    ):
        with labelling, ulpfuzz.watch(seconds=0, record=tmp_path / "step.json") as watch:
            step()
        torch.cuda.synchronize()
    launched = {}
    for event in profile.events():
        if event.name.startswith("watched call"):
            launched.setdefault(event.name, set()).update(kernels_under(event))
    assert not failed_checks(watch), watch.summary()

    names = {case: str(number) for number, case in enumerate(dict.fromkeys(itertools.chain(*calls)))}
    for case, name in names.items():
        ulp.write(f"cases/{name}.json", case, imports="")
    ran = ulp("bench", "cases", "--min-time", "1x", "--repetitions", "1", "--json")
    assert ran.out, ran.err
    rows = {row["shape"]: row for row in ran.json()["rows"]}

    mismatches = []
    for cases, (label, call) in calls.items():
        replays = [rows[names[case]] for case in cases]
        real, replayed = (
            plain(launched.get(label, ())),
            plain(name for row in replays for name in row["kernels"]),
        )
        # A replay copies its results between guard bands, and autograd needs the forward call first.
        is_gradient = any("backward" in row["op"] for row in replays)
        extra = (
            []
            if is_gradient
            else [replayed[key] for key in replayed.keys() - real if not re.search("(?i)copy", key)]
        )
        missing = [real[key] for key in real.keys() - replayed]
        if missing or extra or any(row["status"] not in ("ok", "wrong") for row in replays):
            statuses = [(row["name"], row["status"], row["reason"]) for row in replays]
            lines = [
                call,
                *cases,
                f"replays: {statuses}",
                f"only in the real call: {missing}",
                f"only in the replay: {extra}",
            ]
            mismatches.append("\n  ".join([*lines, f"all of the replay: {sorted(replayed.values())}"]))
    traced = sum(bool(launched.get(label)) for label, _ in calls.values())
    print(
        f"{len(calls)} distinct calls, {traced} with kernels:",
        sorted({row["target"] for row in rows.values()}),
    )
    if mismatches:
        pytest.fail(
            f"{len(mismatches)} of {len(calls)} calls differ:\n" + "\n".join(mismatches), pytrace=False
        )
    assert len(calls) >= 15 and traced >= 0.9 * len(calls)


def test_a_triton_launch_is_named_as_unseen(tmp_path):
    softmax = runpy.run_path(str(Path(__file__).parents[2] / "examples/triton/softmax.py"))["softmax"]
    x = torch.randn(4, 100, device="cuda")
    with ulpfuzz.watch(out=tmp_path, quiet=True) as watch:
        softmax(softmax(x)).sum()
    assert watch.unseen == {"softmax_kernel": 2}, watch.summary()


def test_nearly_every_call_of_a_llamas_step_is_judged(tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 256, "intermediate_size": 688, "num_attention_heads": 4, "num_key_value_heads": 2}
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(vocab_size=1000, num_hidden_layers=2, **sizes)
    )
    optimizer = torch.optim.AdamW(model.cuda().parameters())
    tokens = torch.randint(1000, (2, 128), device="cuda")
    with ulpfuzz.watch(out=tmp_path, quiet=True) as watch:
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
    print(watch.summary())
    assert not watch.defects and not watch.unseen
    assert sum(each.total() for each in watch.skipped.values()) < 0.05 * watch.calls
