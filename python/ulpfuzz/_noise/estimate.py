"""Runs a reference once for the truth, and then as often as it takes to tell rounding from a fault."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from .._errors import InputError
from .arithmetic import FRACTION_BITS, Arithmetic, roundoff
from .discrete import Answers
from .extremes import ExtremesAsNan, NansAsNumber, NansInSortedRows
from .noise import Noise, Reach
from .notes import Notes
from .rounding import Rounding
from .spread import Spread
from .wide import Observer, WideMode

# Calls the reference, and returns its results in a fixed order.
Evaluation = Callable[[], Sequence[torch.Tensor]]

# The runs after which a result is looked at again. Most that are right pass after the first few.
_USUAL_RUNS = (0, 1, 2, 4, 8)
_FAR_RUNS_AT_ONCE = 4
_LEAST_FAR_RUNS_FOR_JUMPS = 12
_MOST_FAR_RUNS = 64
_NAIVE_RUNS = 4
_TRIES_FOR_A_RUN = 4

_LEAST_DECIDED = 0.1

# One lies below any ordinary threshold, and the other above.
_STAND_INS_FOR_NAN = (-(2.0**15), 2.0**15)


_HONEST = (Reach.USUAL, Reach.FAR)


@dataclass
class Expected:
    """What the judge needs for one output. The tensors are in float64, with at least one axis."""

    truth: torch.Tensor
    typical: torch.Tensor  # infinite where any result passes
    scale: float  # an error is gross only against this too; infinite if a naive kernel would have it
    is_excused: torch.Tensor | None = None  # the elements that depend on an extreme input
    always_gross: float = math.inf  # an error that is gross whatever the size of its element
    gain: float | None = None  # the relative error that all elements share, if that is too much


@dataclass
class _Verdict:
    """On the latest results. The errors are kept only if they fail."""

    results: list[torch.Tensor]
    errors: list[torch.Tensor] | None


def as_real(tensor: torch.Tensor) -> torch.Tensor:
    """As the judge takes results: real, and with an axis."""
    tensor = tensor.detach()
    return torch.atleast_1d(torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor)  # type: ignore[no-any-return]


class Estimate:
    def __init__(self, evaluate: Evaluation, arithmetic: Arithmetic, with_hazards: bool = True) -> None:
        """Raises what the reference does, or RandomReference. To rule out defects alone takes fewer runs."""
        self.with_hazards = with_hazards
        self.evaluate = evaluate
        self.arithmetic = arithmetic
        self.gradients: Sequence[int] = ()  # which of the results are; the caller says so
        self._notes = Notes()
        mode = WideMode(self._notes)
        with mode.running():
            results = evaluate()
        self.dtypes = [each.dtype for each in results]
        self.shapes = [tuple(each.shape) for each in results]
        self.truths = [as_real(mode.wide(each)).double() for each in results]
        self.written_storages = mode.written_outside
        # Each output has one of these two, by its number.
        self._answers: dict[int, Answers] = {}
        self._spreads: dict[int, Spread] = {}
        for number, (result, truth) in enumerate(zip(results, self.truths, strict=True)):
            dtype = as_real(result).dtype
            if dtype not in FRACTION_BITS or truth.untyped_storage() in self._notes.cast_from_discrete:
                self._answers[number] = Answers(truth, list(self._notes.choices))
            else:
                before = as_real(result) if result.untyped_storage() in mode.written_outside else None
                self._spreads[number] = Spread(truth, dtype, arithmetic.stored, before, self._notes.compares)
        self._notes.choices.clear()
        self._verdict: _Verdict | None = None
        self._runs = dict.fromkeys(Reach, 0)
        self._failed_runs = dict.fromkeys(Reach, 0)
        self._failure = ""  # what the reference did in the latest of those

    @property
    def runs(self) -> int:
        return sum(self._runs.values())

    def rounding(self, reach: Reach, number: int) -> Rounding:
        return Rounding(self.arithmetic, reach, number, self._notes)

    def _run(self, observer: Observer) -> list[torch.Tensor] | None:
        """None if the changed values led the reference to fail, or to give other shapes."""
        mode = WideMode(observer)
        try:
            with mode.running():
                results = self.evaluate()
        except (torch.OutOfMemoryError, torch.AcceleratorError):
            raise
        except (IndexError, ValueError, AssertionError, OverflowError, RuntimeError) as error:
            if "allocate memory" in str(error):
                raise
            self._failure = f"raises {type(error).__name__}: {error}"
            return None
        if [tuple(each.shape) for each in results] != self.shapes:
            self._failure = "gives a result of another shape"
            return None
        return [as_real(mode.wide(each)).double() for each in results]

    def _run_until(self, reach: Reach, count: int) -> None:
        """Gives up on a reference that most runs lead to fail."""
        while self._runs[reach] < count and self._failed_runs[reach] < _TRIES_FOR_A_RUN * count:
            results = self._run(self.rounding(reach, self._runs[reach] + self._failed_runs[reach]))
            (self._failed_runs if results is None else self._runs)[reach] += 1
            if results and reach is Reach.NAIVE:
                error = roundoff(self.arithmetic.stored)
                results = self._notes.recurrence.in_chunks(
                    results, self.truths, Noise(reach, self.runs), error
                )
            for number, result in enumerate(results or ()):
                if number in self._spreads:
                    self._spreads[number].add(result, reach)
                elif reach is not Reach.NAIVE:
                    self._answers[number].add(result)

    def _suspects_in(self, number: int, errors: torch.Tensor) -> int:
        if number in self._spreads:
            return self._spreads[number].count_suspects(errors, _HONEST, self.with_hazards)
        return int((~self._answers[number].are_right(errors)).sum())

    def _count_suspects(self, errors: list[torch.Tensor]) -> int:
        return sum(self._suspects_in(*each) for each in enumerate(errors))

    def _errors_of(self, results: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """A discrete result stays as it is."""
        return [
            self._spreads[number].errors_of(each) if number in self._spreads else each
            for number, each in enumerate(map(as_real, results))
        ]

    def passes(self, results: Sequence[torch.Tensor]) -> bool:
        """True if rounding explains all of the kernel's results. If not, `expected` has the last word."""
        return self._failing_errors(results) is None

    def _failing_errors(self, results: Sequence[torch.Tensor]) -> list[torch.Tensor] | None:
        if self._verdict is None or any(map(operator.is_not, results, self._verdict.results)):
            errors = self._errors_of(results)
            self._verdict = _Verdict(list(results), None if self._passes(errors) else errors)
        return self._verdict.errors

    def _passes(self, errors: list[torch.Tensor]) -> bool:
        open_outputs = dict(enumerate(errors))
        for count in _USUAL_RUNS:
            if count >= self._runs[Reach.USUAL]:
                self._run_until(Reach.USUAL, count)
                failing = {
                    number: each for number, each in open_outputs.items() if self._suspects_in(number, each)
                }
                if not failing:
                    return True
                # For hazards the core judges every output by the latest runs, so all must pass at once.
                open_outputs = open_outputs if self.with_hazards else failing
        if self._runs[Reach.USUAL] < _USUAL_RUNS[-1]:
            raise InputError(
                f"the reference is too unstable to judge by: once its values are rounded, it {self._failure}"
            )
        least = _LEAST_FAR_RUNS_FOR_JUMPS if self._notes.may_jump else 0
        before, left = math.inf, self._count_suspects(errors)
        for count in range(self._runs[Reach.FAR], _MOST_FAR_RUNS, _FAR_RUNS_AT_ONCE):
            # Each run finds only some of the jumps, so they go on while they explain more.
            may_explain_more = left < 0.9 * before or (least > 0 and left < _MOST_FAR_RUNS)
            if left == 0 or (count >= max(least, _FAR_RUNS_AT_ONCE) and not may_explain_more):
                break
            self._run_until(Reach.FAR, count + _FAR_RUNS_AT_ONCE)
            before, left = left, self._count_suspects(errors)
        return left == 0

    def expected(self, results: Sequence[torch.Tensor]) -> list[Expected]:
        """For the kernel's results, which have the shapes of the reference's."""
        errors = self._failing_errors(results)
        expected = [self._honest(number, as_real(each)) for number, each in enumerate(results)]
        if errors is None:
            return expected
        self._run_until(Reach.NAIVE, _NAIVE_RUNS if self._spreads else 0)
        marking = ExtremesAsNan(self.arithmetic)
        marked = self._run(marking)
        if marked is not None and marking.may_hide_nans:
            marked = self._with_nans_dependents_marked(marked, marking.sorts)
        # A fused backward pass works out one gradient from the others, and so passes their NaNs on.
        in_gradients = marked is not None and any(
            marking.depends(self.truths[number], marked[number]).any() for number in self.gradients
        )
        for number, each in enumerate(expected):
            each.is_excused = marking.excused(
                as_real(results[number]),
                self.truths[number],
                marked[number] if marked else None,
                in_gradients and number in self.gradients,
            )
            if number in self._spreads:
                each.is_excused |= self._allow_naive(each, self._spreads[number], errors[number])
        return expected

    def _with_nans_dependents_marked(self, marked: list[torch.Tensor], sorts: bool) -> list[torch.Tensor]:
        observers: list[Observer] = [NansAsNumber(each) for each in _STAND_INS_FOR_NAN]
        if sorts:
            observers.append(NansInSortedRows())
        for observer in observers:
            for at, result in enumerate(self._run(observer) or ()):
                stays = torch.isclose(result, self.truths[at], 2.0**-30, 0)
                marked[at] = marked[at].where(stays, math.nan)
        return marked

    def _honest(self, number: int, got: torch.Tensor) -> Expected:
        if spread := self._spreads.get(number):
            typical = spread.typical(_HONEST).double()
            return Expected(spread.truth, typical, spread.scale, always_gross=spread.always_gross)
        answers = self._answers[number]
        truth = torch.where(answers.are_right(got), got.double(), answers.truth)
        return Expected(truth, torch.zeros_like(truth), 0, always_gross=0)

    def _allow_naive(self, expected: Expected, spread: Spread, errors: torch.Tensor) -> torch.Tensor:
        """Makes hazards of the errors that a naive kernel has. Returns where such a kernel overflows."""
        with_naive = spread.typical(tuple(Reach)).double()
        if spread.count_suspects(errors, tuple(Reach), self.with_hazards) == 0:
            expected.scale = expected.always_gross = math.inf
            return with_naive.isinf()
        expected.typical = with_naive
        if excess := spread.excess_gain(errors, tuple(Reach)):
            expected.gain, limit = excess
            # The core's judge must then fail it too, and gives one element alone far more room than a group.
            share = limit / (8 if expected.truth.numel() == 1 else 2)
            bound = expected.truth.abs().nan_to_num(0, 0, 0).clamp(min=spread.scale) * share
            expected.typical = torch.where(with_naive.isinf(), with_naive, with_naive.minimum(bound))
        return with_naive.isinf()

    def measure(self) -> None:
        """Makes a few runs without a kernel's results, for `is_undecided`."""
        self._run_until(Reach.USUAL, _USUAL_RUNS[-2])

    def is_undecided(self, output: int) -> bool:
        """Whether zeros would pass for nearly all the elements that are not zero, by the runs so far."""
        return output in self._spreads and self._spreads[output].decided_share(_HONEST) < _LEAST_DECIDED
