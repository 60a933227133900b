"""Results that are whole numbers or quantised codes: they have no error, but may have several answers."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from .wide import WideCall

# Each gives indices along an axis as its last result. The value is the axis that it takes by default.
_CHOOSING = {
    **dict.fromkeys(("argmax", "argmin", "max", "min")),
    **dict.fromkeys(("topk", "sort", "kthvalue", "median"), -1),
}


@dataclass
class Choice:
    """Indices that an op took by the values of `source`. Both have the axis last."""

    source: torch.Tensor
    indices: torch.Tensor
    chosen: torch.Tensor
    shape: torch.Size  # of the indices, with the axis in its place
    dim: int

    @staticmethod
    def made_by(call: WideCall) -> "Choice | None":
        """None too for a stable sort, which has only one answer."""
        facts, source = call.facts, call.args[0] if call.args else None
        if facts.name not in _CHOOSING or facts.dim_position is None or call.kwargs.get("stable"):
            return None
        if source is None or source.dim() == 0 or source.numel() == 0 or not call.discrete_results:
            return None
        given = call.args[facts.dim_position : facts.dim_position + 1] or [call.kwargs.get("dim")]
        dim = _CHOOSING[facts.name] if given[0] is None else given[0]
        source, dim = (source.flatten(), 0) if dim is None else (source, dim % source.dim())
        indices = call.discrete_results[-1].reshape(*source.shape[:dim], -1, *source.shape[dim + 1 :])
        source, moved = source.movedim(dim, -1), indices.movedim(dim, -1).clone()
        return Choice(source, moved, source.gather(-1, moved), indices.shape, dim)

    def parts_like(self, result: torch.Tensor) -> "Iterator[Choice]":
        """Its first and its last few indices, in either order, as a top-k is taken from a sort."""
        length = self.indices.shape[-1]
        count, left_over = divmod(result.numel() * length, max(self.indices.numel(), 1))
        if left_over or not 0 < count <= length:
            return
        shape = torch.Size([*self.shape[: self.dim], count, *self.shape[self.dim + 1 :]])
        for start in dict.fromkeys((0, length - count)):
            indices, chosen = self.indices.narrow(-1, start, count), self.chosen.narrow(-1, start, count)
            yield Choice(self.source, indices, chosen, shape, self.dim)
            yield Choice(self.source, indices.flip(-1), chosen.flip(-1), shape, self.dim)

    def _with_axis_last(self, result: torch.Tensor) -> torch.Tensor:
        return result.reshape(self.shape).movedim(self.dim, -1)

    def is_behind(self, result: torch.Tensor) -> bool:
        """Whether the result is these indices, and the source has not been overwritten since."""
        return (
            result.device == self.indices.device
            and bool((self._with_axis_last(result) == self.indices).all())
            and bool((self.source.gather(-1, self.indices) == self.chosen).all())
        )

    def losses(self, result: torch.Tensor) -> torch.Tensor:
        """How far the value at each index is from the true one. NaN if it is out of range or repeated."""
        given = self._with_axis_last(result)
        indices = given.nan_to_num(-1).clamp(0, self.source.shape[-1] - 1).long()
        ordered, order = indices.sort(-1)
        repeats = ordered.diff(dim=-1, prepend=ordered[..., :1] - 1) == 0
        is_invalid = (indices != given) | torch.zeros_like(repeats).scatter_(-1, order, repeats)
        values = self.source.gather(-1, indices)
        losses = (values.double() - self.chosen.double()).abs_().masked_fill_(values == self.chosen, 0)
        return losses.masked_fill_(is_invalid, torch.nan).movedim(-1, self.dim).reshape(result.shape)


class Answers:
    """Those that the disturbed runs show to be right for one output.

    An index passes if its value is as near the true one as some run's was. Any other number passes within the
    range that the runs have given.
    """

    def __init__(self, truth: torch.Tensor, choices: list[Choice]) -> None:
        self.truth = truth
        parts = (part for each in reversed(choices) for part in each.parts_like(truth))
        self._choice = next((each for each in parts if each.is_behind(truth)), None)
        self._low = self._high = self._measured(truth)

    def _measured(self, result: torch.Tensor) -> torch.Tensor:
        return self._choice.losses(result) if self._choice else result

    def add(self, result: torch.Tensor) -> None:
        measured = self._measured(result)
        self._low, self._high = self._low.fmin(measured), self._high.fmax(measured)

    def are_right(self, got: torch.Tensor) -> torch.Tensor:
        got = got.double()
        measured = self._measured(got)
        return ((self._low <= measured) & (measured <= self._high)) | (got.isnan() & self.truth.isnan())
