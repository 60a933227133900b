"""Has the core judge the results of one call in this process, and says in words how they fail."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from .. import _native
from .._schema import dtype_named
from .arithmetic import FRACTION_BITS
from .estimate import Estimate, Expected, as_real


@dataclass(frozen=True)
class Failure:
    kind: str
    severity: str
    symptom: str
    text: str


def _on_host(tensor: torch.Tensor) -> torch.Tensor:
    packed = tensor.cpu().resolve_neg().contiguous()
    return packed.flatten(0, -_native.MAX_RANK) if packed.dim() > _native.MAX_RANK else packed


def _violations(got: torch.Tensor, expected: Expected) -> list[dict[str, Any]]:
    got = _on_host(got if got.dtype in FRACTION_BITS else got.double())
    columns = {"truth": expected.truth, "typical": expected.typical, "is_excused": expected.is_excused}
    copies = {name: each if each is None else _on_host(each) for name, each in columns.items()}
    answer = _native.ask(
        "judge_measured",
        shape=got.shape,
        dtype=dtype_named(got.dtype).name,
        got=got.data_ptr(),
        scale=repr(expected.scale),
        always_gross=repr(expected.always_gross),
        **{name: each if each is None else each.data_ptr() for name, each in copies.items()},
    )
    return list(answer["violations"])


def _describe(name: str, violation: dict[str, Any], expected: Expected) -> str:
    worst = violation["worst"]
    got, true = float(worst["got"]), float(worst["expected"])
    lines = [
        f"{name}: {violation['summary']}",
        f"  bad    {violation['bad_elements']:,} of {violation['elements']:,} elements: {violation['where']}",
        f"  worst  {name}{worst['at']} = {got:.7g}, true value {true:.7g}",
    ]
    if math.isfinite(got - true):
        error, size = abs(got - true), max(abs(true), expected.scale if math.isfinite(expected.scale) else 0)
        typical = float(_on_host(expected.typical)[tuple(worst["at"])])
        relative = f"{100 * error / size:.3g}% of the result's size, and " if size else ""
        explained = (
            f"{error / typical:,.1f} times what rounding explains ({typical:.2g})"
            if typical
            else "rounding explains none"
        )
        lines.append(f"  error  {error:.2g}: {relative}{explained}")
    if expected.gain is not None:
        direction = "large" if expected.gain > 0 else "small"
        lines.append(
            f"  scale  taken together, the elements are {100 * abs(expected.gain):.2g}% too {direction}"
        )
    return "\n".join(lines)


def failures_of(estimate: Estimate, names: Sequence[str], results: Sequence[torch.Tensor]) -> list[Failure]:
    """The defects come first. Results that plainly pass never leave their device."""
    pairs = zip(estimate.truths, map(as_real, results), strict=True)
    loses_a_nan = estimate.with_hazards and any((truth.isnan() & ~got.isnan()).any() for truth, got in pairs)
    if estimate.passes(results) and not loses_a_nan:
        return []
    failures = [
        Failure(each["kind"], each["severity"], each["symptom"], _describe(name, each, expected))
        for name, result, expected in zip(names, results, estimate.expected(results), strict=True)
        if result.numel() > 0
        for each in _violations(as_real(result), expected)
    ]
    return sorted(failures, key=lambda each: each.severity != "defect")
