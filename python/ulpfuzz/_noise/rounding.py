"""Disturbs each op's wide results as that op's roundings would, with other errors in every run."""

import math
import weakref
from typing import Any

import torch

from .arithmetic import FRACTION_BITS, Arithmetic, roundoff
from .inner_errors import ROOM_FOR_A_SHARED_ERROR, InnerErrors
from .noise import ROUNDINGS_OF_AN_OP, WIDTH_OF_A_ROUNDING, Noise, Reach
from .notes import Notes
from .op_kinds import Kind, terms_of
from .quantizing import Grid
from .wide import Observer, WideCall

# A chain of n additions whose errors all point one way loses up to n / 2 roundoffs. This is its deviation.
_BIAS_FOR_EACH_TERM = 1 / 6
_BIAS_OF_TENSOR_CORES = 1 / 32
_FEWEST_TERMS_WITH_A_BIAS = 256

# A longer reduction is summed in parts by any honest kernel. In one chain it would lose whole percents.
_LONGEST_CHAIN_OF_A_REDUCTION = 1 << 16


def _is_irregular(tensor: torch.Tensor) -> bool:
    """Whether one chain of additions would round most of these terms the same way."""
    sizes = tensor.abs().nan_to_num(0, 0, 0)
    mean = float(sizes.mean())
    steps = [
        float(tensor.diff(dim=axis).abs().nan_to_num(0, 0, 0).mean())
        for axis, extent in enumerate(tensor.shape)
        if extent >= 16
    ]
    return min(steps, default=mean) < mean / 4 or float(sizes.max()) > 16 * mean


class Rounding(Observer):
    def __init__(self, arithmetic: Arithmetic, reach: Reach, number: int, notes: Notes) -> None:
        """`number` is that of the run. `notes` are of the true one."""
        self._arithmetic = arithmetic
        self._least_bits = arithmetic.accumulator if notes.is_exact else 0
        self._exponentials_left = notes.exponentials
        self._noise = Noise(reach, number)
        self._inner = InnerErrors(
            self._noise, arithmetic.accumulator, max(arithmetic.stored, self._least_bits)
        )
        self._error_of_sums = 0.0  # this and the next are of the op that is running
        self._bias = 0.0
        # For each wide storage, the fraction bits of the narrowest input that its values derive from.
        self._narrowest: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._probabilities: weakref.WeakSet[Any] = weakref.WeakSet()  # wide storages too

    def _roundoff(self, dtype: torch.dtype) -> float:
        return roundoff(max(FRACTION_BITS[dtype], self._least_bits))

    def _narrowest_behind(self, call: WideCall) -> int:
        return min((self._narrowest.get(each.untyped_storage(), 52) for each, _ in call.operands), default=52)

    def take_input(self, values: torch.Tensor, dtype: torch.dtype) -> None:
        """A kernel may scale or combine its inputs in another order, and round them again."""
        error = self._roundoff(dtype)
        self._narrowest[values.untyped_storage()] = FRACTION_BITS[dtype]
        if self._noise.reach is Reach.USUAL:
            values.mul_(self._noise.factors(values, error))
        else:
            values.mul_(
                self._noise.for_input(values).mul_(WIDTH_OF_A_ROUNDING * error * self._noise.gain).add_(1)
            )
            self._keep_in_range(values, dtype)

    def _sum_errors(self, call: WideCall, terms: int, has_tensor_cores: bool) -> tuple[float, float]:
        """The random relative error of the op's sums, and the deviation of one that all of them share."""
        arithmetic = self._arithmetic
        step = roundoff(arithmetic.accumulator)
        error = step * math.sqrt(terms)
        if arithmetic.parts is not None:
            error += roundoff(arithmetic.parts) * math.sqrt(min(arithmetic.part_count or terms, terms))
        bias = step * terms * _BIAS_OF_TENSOR_CORES if has_tensor_cores else 0
        if self._noise.reach is Reach.NAIVE and terms >= _FEWEST_TERMS_WITH_A_BIAS:
            summed = [
                each
                for each, _ in call.operands
                if each.numel() >= _FEWEST_TERMS_WITH_A_BIAS and not each.is_complex()
            ]
            if call.facts.is_shift_invariant:
                summed = [(each - each.max()).exp() for each in summed]
            # Regular terms too are lost more often than not, once the sum's last place nears their size.
            share = 1 if any(map(_is_irregular, summed)) else min(1, 2 * step * terms)
            naive = min(share * step * terms * _BIAS_FOR_EACH_TERM, 1 / 4)
            error, bias = error + naive / WIDTH_OF_A_ROUNDING, bias + naive
        return error, bias

    def before(self, call: WideCall) -> None:
        """Moves the terms of a sum, so that its error follows their sizes, however they cancel."""
        facts, arithmetic = call.facts, self._arithmetic
        self._error_of_sums = self._bias = 0.0
        if facts.kind not in (Kind.PRODUCT, Kind.SUM) or not call.operands:
            return
        self._inner.before(call)
        is_product = facts.kind is Kind.PRODUCT
        declared = (
            arithmetic.convolution_factors if "convolution" in facts.name else arithmetic.product_factors
        )
        seen = (FRACTION_BITS.get(dtype, 52) for _, dtype in call.operands)
        undeclared = min(self._narrowest_behind(call), arithmetic.compute, *seen)
        factor_bits = max(min(declared or 52, undeclared), self._least_bits) if is_product else 52
        has_tensor_cores = factor_bits < 23 and call.operands[0][0].is_cuda
        terms = terms_of(facts, call.args, call.kwargs)
        self._error_of_sums, self._bias = self._sum_errors(
            call, terms if is_product else min(terms, _LONGEST_CHAIN_OF_A_REDUCTION), has_tensor_cores
        )
        # A declared format may be reached by truncation, which errs twice as far, and always towards zero.
        truncates = is_product and declared == factor_bits and factor_bits < undeclared
        self._bias += roundoff(factor_bits) * truncates
        if facts.is_shift_invariant:
            return
        dtypes = {id(wide): dtype for wide, dtype in call.operands if dtype in FRACTION_BITS}
        written = {at for at, _ in facts.written_in(call.args, call.kwargs)}

        def moved(value: Any) -> Any:
            if id(value) not in dtypes:
                return value
            error, dtype = self._error_of_sums, dtypes[id(value)]
            if is_product and arithmetic.grid:
                value = self._quantized(call, value, arithmetic.grid)
            if factor_bits < FRACTION_BITS[dtype]:
                error = max(error, roundoff(factor_bits) * (1 + truncates))
            return value * self._noise.factors(value, error) if error > self._roundoff(dtype) else value

        call.args = [each if at in written else moved(each) for at, each in enumerate(call.args)]
        if arithmetic.grid and self._noise.reach is Reach.NAIVE:
            self._inner.note_quantized(call)

    def _quantized(self, call: WideCall, operand: torch.Tensor, grid: Grid) -> torch.Tensor:
        name = call.facts.name
        if operand is call.args[0] if "add" in name else "convolution" in name and operand.dim() == 1:
            return operand  # a bias
        # The error of one large score is shared by a whole row of attention's output.
        room = ROOM_FOR_A_SHARED_ERROR if self._exponentials_left > 0 else 1
        # Attention scales its weights by each row's largest, as it subtracts that.
        errors = grid.errors(operand, self._noise, operand.untyped_storage() in self._probabilities)
        return operand.add(errors, alpha=room)

    def after(self, call: WideCall) -> None:
        facts = call.facts
        self._exponentials_left -= facts.exponentiates
        widest = max((FRACTION_BITS.get(dtype, 52) for _, dtype in call.operands), default=0)
        narrowest = self._narrowest_behind(call)
        for values, dtype in call.results:
            storage, bits = values.untyped_storage(), FRACTION_BITS[dtype]
            self._narrowest[storage] = min(narrowest, self._narrowest.get(storage, 52))
            if facts.name in ("_softmax", "_safe_softmax") or (
                facts.kind is Kind.EXACT
                and any(each.untyped_storage() in self._probabilities for each, _ in call.operands)
            ):
                self._probabilities.add(storage)
            if facts.kind is Kind.EXACT and bits >= widest:
                continue
            error = max(
                self._roundoff(dtype),
                ROUNDINGS_OF_AN_OP
                * roundoff(self._arithmetic.accumulator)
                * (bits < 52 or self._arithmetic.stored == 52),
            )
            if self._error_of_sums > error or self._bias > error / 4:
                bias = self._bias * self._noise.random.uniform(-1, 1) * math.sqrt(3)
                values.mul_(self._noise.factors(values, math.hypot(error, self._error_of_sums), bias=bias))
            else:
                values.mul_(self._noise.factors(values, error, bits))
            self._inner.add(call, values, self._error_of_sums)
            if self._noise.reach is not Reach.USUAL:
                self._keep_in_range(values, dtype)

    def _keep_in_range(self, values: torch.Tensor, dtype: torch.dtype) -> None:
        """Overflows and underflows as `dtype` does. GPUs often flush f32, but never f16."""
        if self._noise.really_rounds:
            values.copy_(values.to(dtype))
        limits, sizes = torch.finfo(dtype), values.abs()
        spacing = limits.tiny * limits.eps if dtype == torch.float16 else limits.tiny
        is_subnormal = (sizes < limits.tiny) & (sizes > 0)
        values.add_(self._noise.uniform(values).mul_(spacing * self._noise.gain / 2).mul_(is_subnormal))
        values.copy_(
            torch.where(
                sizes > limits.max * (1 + 4 * limits.eps * self._noise.gain), values * math.inf, values
            )
        )
