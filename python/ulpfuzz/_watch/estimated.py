"""Judges a call that no built-in op stands for against the same call in float64."""

from dataclasses import replace

import torch
from torch.utils._python_dispatch import _disable_current_modes

from .._contract import Contract
from .._noise.arithmetic import Arithmetic
from .._noise.estimate import Estimate
from .._noise.verdict import Failure, failures_of
from .aten_call import AtenCall
from .tensors import FLOATS

# These add each term to the output itself, with atomics or one by one.
_ACCUMULATING = (
    "index_add",
    "index_put",
    "_index_put",
    "scatter_add",
    "scatter_reduce",
    "embedding_dense",
    "put",
)

# Their libraries have algorithms whose errors only the built-in ops know.
_LEFT_TO_BUILT_IN_OPS = ("convolution", "attention")


def can_estimate(call: AtenCall) -> bool:
    has_floats = any(each.dtype in FLOATS and each.numel() > 0 for each in call.outputs)
    return has_floats and not any(each in call.op for each in _LEFT_TO_BUILT_IN_OPS)


def _arithmetic(call: AtenCall) -> Arithmetic:
    arithmetic = Arithmetic.declared(Contract(), [*call.tensors, *call.outputs])
    indices = [each for each in call.tensors if each.dtype in (torch.int32, torch.int64) and each.numel() > 0]
    if not call.op.startswith(_ACCUMULATING) or not indices:
        return arithmetic
    repeats = min(int(each.unique(return_counts=True)[1].max()) for each in indices)
    return replace(arithmetic, parts=arithmetic.stored, part_count=repeats)


def estimated_failures(call: AtenCall) -> list[Failure] | None:
    """None if the op's own rounding leaves its results undecided."""
    with _disable_current_modes(), torch.no_grad():
        outputs = call.outputs
        numbers = [number for number, each in enumerate(outputs) if each.dtype in FLOATS]

        def evaluate() -> list[torch.Tensor]:
            again = call.again().outputs
            return [again[number] for number in numbers]

        estimate = Estimate(evaluate, _arithmetic(call), with_hazards=False)
        names = ["out"] if len(outputs) == 1 else [f"out[{number}]" for number in numbers]
        failures = failures_of(estimate, names, [outputs[number] for number in numbers])
        if not failures and estimate.runs > 0 and all(map(estimate.is_undecided, range(len(numbers)))):
            return None
        return failures
