"""Finds the dims whose slices are independent, and those along which elements are summed or mixed."""

from collections.abc import Callable, Mapping, Sequence

import torch

Axes = Sequence[Sequence[str]]  # formulas, for each of some operands

# The true results for these operands and dims, or None if the reference refuses them.
Truth = Callable[[list[torch.Tensor], Mapping[str, int]], list[torch.Tensor] | None]


def _along(tensors: Sequence[torch.Tensor], axes: Axes, dim: str, part: slice) -> list[torch.Tensor]:
    return [
        each[tuple(part if axis == dim else slice(None) for axis in its_axes)]
        for each, its_axes in zip(tensors, axes, strict=True)
    ]


def _agree(some: Sequence[torch.Tensor] | None, others: Sequence[torch.Tensor]) -> bool:
    return some is not None and all(
        one.shape == other.shape and torch.allclose(one, other, 1e-9, 1e-12, equal_nan=True)
        for one, other in zip(some, others, strict=True)
    )


def role_of(
    dim: str,
    dims: Mapping[str, int],
    inputs: list[torch.Tensor],
    input_axes: Axes,
    output_axes: Axes,
    truth: Truth,
    may_be_row: bool,
) -> str:
    """One of "row", "reduction" and "other". `may_be_row` says that it is only ever a whole axis."""
    whole = truth(inputs, dims)
    if whole is None or not any(dim in each for each in input_axes):
        return "other"
    last = slice(-1, None)
    if may_be_row and all(dim in each for each in output_axes):
        alone = truth([each.clone() for each in _along(inputs, input_axes, dim, last)], {**dims, dim: 1})
        if _agree(alone, _along(whole, output_axes, dim, last)):
            return "row"
    changed = [each.clone() for each in inputs]
    for part, axes in zip(_along(changed, input_axes, dim, slice(1)), input_axes, strict=True):
        if dim in axes and part.is_floating_point():
            part.copy_(part.double() / 2)
    results = truth(changed, dims)
    others = slice(1, None)
    is_apart = results is not None and _agree(
        _along(results, output_axes, dim, others), _along(whole, output_axes, dim, others)
    )
    return "other" if is_apart else "reduction"
