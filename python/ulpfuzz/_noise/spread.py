"""From the results of a few disturbed runs to the typical error of each element of one output."""

import math

import torch

from .arithmetic import FRACTION_BITS, roundoff
from .rounding import AMPLIFICATION, Reach

# Neighbouring elements may have an RMS error of this many deviations, and one alone three times that.
_TYPICAL_IN_DEVIATIONS = 2.5
_SPIKE_OVER_TYPICAL = 3
_GROUP = 64

# Smooth errors do not reach this many deviations in so few runs, so an element that does has crossed a jump.
_DEVIATIONS_OF_A_JUMP = 6

# A common factor in all of an output may be off by a few rounded constants, and by the runs' own spread.
_ROUNDOFFS_IN_A_GAIN = 2
_DEVIATIONS_IN_A_GAIN = 5
_LEAST_GAIN_LIMIT = 2.0**-11

_SHORTEST_POOLED_ROW = 16
_SAMPLED_ELEMENTS = 1 << 14


def _finite(values: torch.Tensor) -> torch.Tensor:
    return values.nan_to_num(0, 0, 0)


def _geometric_mean(sizes: torch.Tensor) -> torch.Tensor:
    """Of those that are finite and not zero, along each row. A mean would follow the row's largest."""
    logs = sizes.log()
    is_counted = logs.isfinite()
    dims = (-1,) if sizes.shape[-1] >= _SHORTEST_POOLED_ROW else tuple(range(sizes.dim()))
    counts = is_counted.sum(dims, keepdim=True)
    return (logs.nan_to_num_(0, 0, 0).sum(dims, keepdim=True) / counts).exp_().nan_to_num_(0)


class Spread:
    def __init__(self, truth: torch.Tensor, dtype: torch.dtype, stored_bits: int) -> None:
        """`dtype` is that of the kernel's result."""
        self.truth = truth
        self._dtype = dtype
        self._is_float = dtype in FRACTION_BITS
        self._roundoff = roundoff(FRACTION_BITS[dtype]) if self._is_float else 0
        self._least_gain_limit = max(
            _ROUNDOFFS_IN_A_GAIN * max(self._roundoff, roundoff(stored_bits)), _LEAST_GAIN_LIMIT
        )
        sample = _finite(truth.flatten()[:: max(truth.numel() // _SAMPLED_ELEMENTS, 1) | 1]).abs_()
        self.scale = float(sample[sample > 0].median().nan_to_num())  # the usual size of an element
        # For each reach: the root of the sum of squared errors, the count of runs, and the largest error.
        self._norms: dict[Reach, torch.Tensor] = {}
        self._runs = dict.fromkeys(Reach, 0)
        self._largest: dict[Reach, torch.Tensor] = {}
        self._gains: dict[Reach, list[float]] = {reach: [] for reach in Reach}
        self._weights: torch.Tensor | None = None

    def add(self, result: torch.Tensor, reach: Reach) -> None:
        errors = result - self.truth
        self._gains[reach].append(self._gain_of(errors))
        errors.abs_().nan_to_num_(math.inf, math.inf).masked_fill_(result == self.truth, 0)
        self._runs[reach] += 1
        if reach is not Reach.USUAL:
            self._largest[reach] = torch.maximum(errors, self._largest.get(reach, errors))
        self._norms[reach] = self._norms[reach].hypot_(errors) if reach in self._norms else errors

    def _gain_of(self, errors: torch.Tensor) -> float:
        """The relative error that all elements share. None counts for more than a usual one."""
        if self._weights is None:
            ratios = self.truth / (self.scale or 1)
            weights = _finite(ratios / (1 + ratios.square()))
            total = float(_finite(weights * ratios).sum()) * self.scale
            self._weights = _finite(weights / total)
        return float((errors * self._weights).nan_to_num_(0, 0, 0).sum())

    def _deviation(self, reach: Reach) -> torch.Tensor:
        return self._norms[reach] / (
            math.sqrt(self._runs[reach]) * (1 if reach is Reach.USUAL else AMPLIFICATION)
        )

    def _pooled_deviation(self) -> torch.Tensor:
        """A few runs can all err little at an element by chance, so it also gets what its row has."""
        sizes = _finite(self.truth).abs_()
        least = sizes * (self._roundoff / 2)
        if Reach.USUAL not in self._norms:
            return least
        own = self._deviation(Reach.USUAL)
        if not self._is_float:
            return own
        relative = _geometric_mean(own / sizes) / 2
        return torch.maximum(torch.maximum(own, _geometric_mean(own)), least.clamp_(min=sizes.mul_(relative)))

    def typical(self, reaches: tuple[Reach, ...]) -> torch.Tensor:
        """Infinite where a run has overflowed."""
        usual = self._pooled_deviation()
        deviation = usual
        for reach in (each for each in reaches if each in self._largest):
            largest = self._largest[reach]
            has_jumped = largest > usual * (_DEVIATIONS_OF_A_JUMP * AMPLIFICATION)
            far = (
                torch.where(has_jumped, largest / _TYPICAL_IN_DEVIATIONS, 0) if reach is Reach.FAR else usual
            )
            deviation = torch.maximum(deviation, torch.maximum(far, self._deviation(reach)))
        return deviation * _TYPICAL_IN_DEVIATIONS

    def excess_gain(self, got: torch.Tensor, reaches: tuple[Reach, ...]) -> tuple[float, float] | None:
        """The shared relative error and its limit, if it is over that. Noise cannot hide it."""
        if not self._is_float or self.truth.numel() < _GROUP:
            return None
        gain = self._gain_of(got - self.truth)
        spread = max(
            (
                math.sqrt(sum(each * each for each in gains) / len(gains))
                / (1 if reach is Reach.USUAL else AMPLIFICATION)
                for reach, gains in self._gains.items()
                if gains and reach in reaches
            ),
            default=0,
        )
        limit = math.hypot(_DEVIATIONS_IN_A_GAIN * spread, self._least_gain_limit)
        return (gain, limit) if abs(gain) > limit else None

    def count_suspects(self, got: torch.Tensor, typical: torch.Tensor) -> int:
        """The elements and groups that the judge might fail. If there is none, it would pass them all."""
        excess = (got - self.truth).abs_().sub_(self.truth.abs(), alpha=self._roundoff / 2).clamp_(min=0)
        ratios = excess.div_(typical).nan_to_num_(math.inf, math.inf)
        is_right = (got == self.truth.to(got.dtype)) | (got.isnan() & self.truth.isnan()) | typical.isinf()
        ratios = ratios.masked_fill_(is_right | ((got - self.truth).abs_() <= typical), 0).flatten()
        whole = ratios.numel() // _GROUP * _GROUP
        groups = torch.linalg.vector_norm(ratios[:whole].view(-1, _GROUP), dim=1) > math.sqrt(_GROUP)
        rest = torch.linalg.vector_norm(ratios[whole:]) > math.sqrt(ratios.numel() - whole)
        return int((ratios > _SPIKE_OVER_TYPICAL).sum() + groups.sum() + rest)
