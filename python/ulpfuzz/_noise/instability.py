"""Names the op of a reference that most magnifies its rounding errors."""

import os
import traceback

import torch

from .._errors import InputError
from .estimate import Estimate
from .noise import Reach
from .wide import Observer, WideCall, WideMode

_SAMPLED_ELEMENTS = 256
_OUR_FOLDERS = (os.path.dirname(torch.__file__), os.path.dirname(os.path.dirname(__file__)))


def _users_line() -> str:
    for frame, line in traceback.walk_stack(None):
        if not frame.f_code.co_filename.startswith(_OUR_FOLDERS):
            return f"{os.path.basename(frame.f_code.co_filename)}:{line}"
    return "an unknown line"


class _Sampler(Observer):
    """Keeps a few elements of each op's result, after `inner` has had its say."""

    def __init__(self, inner: Observer) -> None:
        self._inner = inner
        self.samples: list[tuple[str, torch.Tensor]] = []

    def take_input(self, values: torch.Tensor, dtype: torch.dtype) -> None:
        self._inner.take_input(values, dtype)

    def before(self, call: WideCall) -> None:
        self._inner.before(call)

    def after(self, call: WideCall) -> None:
        self._inner.after(call)
        if call.results:
            values = call.results[0][0].flatten()
            sample = values[:: max(len(values) // _SAMPLED_ELEMENTS, 1) | 1].cpu().clone()
            self.samples.append((f"{call.facts.name} at {_users_line()}", sample))


def _most_amplifying_op(estimate: Estimate) -> str:
    """The op at which the relative error grows most, such as "sub at norm.py:7"."""
    runs = [_Sampler(Observer()), _Sampler(estimate.rounding(Reach.FAR, 0))]
    for sampler in runs:
        with WideMode(sampler).running():
            estimate.evaluate()
    worst, worst_growth, largest = "", 0.0, 2.0 ** -(estimate.arithmetic.stored + 1)
    for (place, true), (other_place, noisy) in zip(runs[0].samples, runs[1].samples, strict=False):
        if place != other_place or true.shape != noisy.shape:
            break
        relative = ((noisy - true) / true).abs().nan_to_num(1, 1).masked_fill(noisy == true, 0).clamp(max=1)
        error = float(relative.median()) if len(relative) else 0
        if error / largest > worst_growth:
            worst, worst_growth = place, error / largest
        largest = max(largest, error)
    return worst or "its first op"


def require_stable(estimate: Estimate, outputs: dict[str, int]) -> None:
    """Raises InputError if zeros might have passed for one of these, which are given with their numbers."""
    for name, number in outputs.items():
        if not estimate.is_undecided(number):
            continue
        if not estimate.truths[number].isfinite().any():
            raise InputError(f"the reference's {name} is NaN everywhere, so these inputs judge nothing")
        raise InputError(
            f"the reference is too unstable to judge by: its rounding errors are as large as its {name}. "
            f"They grow most in {_most_amplifying_op(estimate)}; "
            "write that in a stable form, or use a wider dtype"
        )
