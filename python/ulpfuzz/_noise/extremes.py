"""Finds the results that depend on an extreme input, for which kernels follow different conventions."""

import math
from typing import Any

import torch

from .arithmetic import Arithmetic
from .op_kinds import Kind
from .wide import Observer, WideCall, mapped

# Stands for every huge negative number. No arithmetic on other inputs comes near it, even after some scaling.
_MASK = -(2.0**900)
_LEAST_SIZE_OF_A_MASK = 2.0**800

# -Inf behaves alike in every dtype, so it excuses only the results that change when it becomes this.
_FOR_MINUS_INFINITY = -(2.0**700)
_LEAST_SIZE_OF_MINUS_INFINITY = 2.0**600

_SORTS = ("sort", "topk")
_OPS_FOR_NAN = ("isnan", "nansum", "nanmedian", "nan_to_num", "fmax", "fmin")


class NansAsNumber(Observer):
    """Turns the NaNs among the inputs into one number.

    A comparison or a sign gives a number for a NaN, so a result may depend on one without being one.
    """

    def __init__(self, number: float) -> None:
        self._number = number

    def take_input(self, values: torch.Tensor, dtype: torch.dtype) -> None:
        values.nan_to_num_(self._number, math.inf, -math.inf)


class NansInSortedRows(Observer):
    """Changes every place of a sorted row that has a NaN, since kernels sort that first or last."""

    def after(self, call: WideCall) -> None:
        if call.facts.name in _SORTS and call.results and call.args[0].dim() > 0:
            source, dim = call.args[0], call.facts.argument("dim", call.args, call.kwargs)
            dim = -1 if dim is False else dim
            has_nan = source.isnan().any(dim, keepdim=True)
            call.results[0][0].masked_fill_(has_nan, math.nan)
            call.discrete_results[-1].add_(has_nan).remainder_(max(source.shape[dim], 1))


class ExtremesAsNan(Observer):
    """Turns huge inputs into NaN, which then reaches every result that depends on them, and tiny ones into 0.

    A huge negative number is ordinary as long as it is used as a mask, so it becomes NaN only at an op that
    computes with it in another way.
    """

    def __init__(self, arithmetic: Arithmetic) -> None:
        # The truth is in f64 too, and must itself neither overflow nor underflow.
        self._largest = 2.0 ** (64 if arithmetic.accumulator > 23 else 32)
        self.sorts = False
        self._has_nans = False
        self._looks_for_nans = False
        self._has_masks = False
        self._has_extremes = False
        self._has_tiny = False
        self._sums_extremes = False  # other than as masks

    def take_input(self, values: torch.Tensor, dtype: torch.dtype) -> None:
        is_infinite, is_huge = values.isneginf(), ~(values <= self._largest)
        is_mask = (values < -self._largest) & ~is_infinite
        is_tiny = (values.abs() < self._largest**-2 * 16) & (values != 0)
        self._has_tiny |= bool(is_tiny.any())
        self._has_nans |= bool(values.isnan().any())
        values.masked_fill_(is_tiny, 0)
        values.masked_fill_(is_huge, math.nan).masked_fill_(is_mask, _MASK)
        values.masked_fill_(is_infinite, _FOR_MINUS_INFINITY)
        self._has_masks |= bool(is_mask.any())
        self._has_extremes |= bool((is_mask | is_huge | is_infinite).any())

    @property
    def may_hide_nans(self) -> bool:
        """False for a reference that deals with NaN on purpose, which a kernel must then do too."""
        return self._has_nans and not self._looks_for_nans

    def before(self, call: WideCall) -> None:
        facts = call.facts
        places = [each.data_ptr() for each, _ in call.operands]
        compares_with_itself = facts.name in ("eq", "ne") and len(places) > len(set(places))
        self.sorts |= facts.name in _SORTS
        self._looks_for_nans |= facts.name in _OPS_FOR_NAN or compares_with_itself
        # The first argument of these is added to a product, as a mask is to scores.
        first = int(facts.kind is Kind.PRODUCT and "add" in facts.name)
        if self._has_extremes and facts.kind in (Kind.PRODUCT, Kind.SUM):
            self._sums_extremes |= any(
                bool(
                    (
                        each.isnan() if facts.takes_masks else ~(each.abs() < _LEAST_SIZE_OF_MINUS_INFINITY)
                    ).any()
                )
                for each, _ in call.operands[first:]
            )
        if self._has_extremes and facts.kind is Kind.PRODUCT:
            # As a factor, -Inf is no mask. It turns into NaN, which a later clamp may hide.
            factors = 3 if facts.name == "convolution_backward" else 2
            self._mark_arguments(call, range(first, first + factors), _LEAST_SIZE_OF_MINUS_INFINITY)
        widths = [each.shape[-1] for each, _ in call.operands if each.dim() > 0]
        only_scales = facts.name in ("mul", "div") and sum(each > 1 for each in widths) == 1  # whole rows
        if self._has_masks and not facts.takes_masks and not only_scales:
            self._mark_arguments(call, range(first, len(call.args)), _LEAST_SIZE_OF_A_MASK)

    @staticmethod
    def _mark_arguments(call: WideCall, places: range, least_size: float) -> None:
        written = {at for at, _ in call.facts.written_in(call.args, call.kwargs)}

        def marked(value: Any, in_place: bool) -> Any:
            if not isinstance(value, torch.Tensor) or value.dtype != torch.float64:
                return value
            is_mask = (value.abs() > least_size) & value.isfinite()
            return (value.masked_fill_ if in_place else value.masked_fill)(is_mask, math.nan)

        for at in places:
            call.args[at] = mapped(lambda each, at=at: marked(each, at in written), call.args[at])  # type: ignore[misc]

    def depends(self, truth: torch.Tensor, marked: torch.Tensor) -> torch.Tensor:
        """Where one output depends on an extreme input. `marked` is what this run gave."""
        depends = ~torch.isclose(marked, truth, 2.0**-30, 0)
        if self._has_extremes:
            depends |= truth.isinf()  # the stand-ins for -Inf overflow in a product, and then look unchanged
        return depends

    def excused(
        self, got: torch.Tensor, truth: torch.Tensor, marked: torch.Tensor | None, sibling_depends: bool
    ) -> torch.Tensor:
        """Where an error of one output is only a hazard. A sibling is an output that shares its sums."""
        if marked is None:
            return torch.full_like(truth, self._has_extremes, dtype=torch.bool)
        depends = self.depends(truth, marked)
        is_lost = ~got.to(truth.device, torch.float64).isfinite()
        if self._sums_extremes and (sibling_depends or depends.any()):
            # A kernel that sums in tiles lets a NaN reach neighbours that do not depend on it.
            return depends | is_lost
        if not self._has_tiny:
            # Conventions give a row that is all masked zeros or equal weights. Neither is a NaN.
            depends &= ~(is_lost & truth.isfinite() & marked.isfinite())
        return depends
