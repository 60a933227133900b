import itertools

import pytest
import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from watched_models import failed_checks, mean_square, report_d_network, train, transformer_layer

import ulpfuzz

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
    assert not set(targets) - set(watch.judged)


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
