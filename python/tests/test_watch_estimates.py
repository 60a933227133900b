"""`watch` judges the ops that have no built-in one against themselves in float64."""

import ctypes
import re

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from watched_models import llama_step, train

import ulpfuzz

torch.set_num_threads(1)


def test_nearly_every_call_of_a_llamas_step_is_judged(tmp_path):
    watch = ulpfuzz.watch(out=tmp_path, quiet=True)
    train(*llama_step(), around=lambda: watch)
    assert not [each for each in watch.defects if each.target.startswith("aten.")], watch.summary()
    assert {"aten.mul", "aten.addcdiv_", "aten.nll_loss_forward"} <= set(watch.estimated), watch.summary()
    skipped = sum(each.total() for each in watch.skipped.values())
    assert skipped < 0.05 * watch.calls and not watch.unseen, watch.summary()


def test_it_says_when_a_kernel_bypassed_it(tmp_path):
    x = torch.randn(9)
    with ulpfuzz.watch(out=tmp_path, quiet=True) as watch:
        filled, unread = torch.empty_like(x), torch.empty(4)
        ctypes.memmove(filled.data_ptr(), x.data_ptr(), x.nbytes)
        filled[1:].sum()
        torch.empty_like(x).copy_(x).sum()
        torch.exp(x, out=torch.empty(9)).sum()
        torch.zeros_like(unread)
    assert watch.unseen.total() == 1
    assert re.search(r"cannot see.*\n.*fills the tensor from\s.*test_watch_estimates.py:\d+", watch.summary())


class Spoiling(TorchDispatchMode):
    """Stands in for a kernel that is wrong."""

    def __init__(self, name, factor):
        super().__init__()
        self.name, self.factor = name, factor

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if function.overloadpacket.__name__ == self.name:
            (args[0][-1] if self.name.startswith("_foreach") else result).mul_(self.factor)
        return result


@pytest.mark.parametrize("factor", [1, 0, 2, 1.001])
@pytest.mark.parametrize("name", ["softplus", "lerp_", "_foreach_addcmul_", "upsample_bilinear2d"])
def test_a_wrong_result_is_a_defect(tmp_path, name, factor):
    x, y = torch.randn(2, 2, 3, 9, 9)
    with Spoiling(name, factor), ulpfuzz.watch(out=tmp_path, quiet=True) as watch:
        torch.nn.functional.softplus(x)
        x.clone().lerp_(y, 0.3)
        torch._foreach_addcmul_([x.clone(), y.clone()], [x, y], [y, y], 0.5)
        torch.nn.functional.interpolate(x, scale_factor=1.7, mode="bilinear")
    assert [each.target for each in watch.defects] == ([] if factor == 1 else [f"aten.{name}"]), (
        watch.summary()
    )
