"""Disturbs each op's wide results as that op's roundings would, with other errors in every run."""

import enum
import math
import random
import weakref
from collections import deque
from typing import Any

import torch

from .arithmetic import FRACTION_BITS, Arithmetic, roundoff
from .op_kinds import Kind, terms_of
from .wide import Observer, WideCall

# Uniform noise of this many roundoffs has the root mean square of a rounding's relative error.
_WIDTH_OF_A_ROUNDING = 0.73

# A pointwise op in f32 is often several instructions, or a function that is good to a few ULP.
_ROUNDINGS_OF_AN_OP = 2

# A group is held to a third of what one element may have, which assumes that its errors are independent.
_ROOM_FOR_A_SHARED_ERROR = 3

# Far enough beyond honest errors to cross every jump that they can cross.
AMPLIFICATION = 4
_FAR_RUNS_FOR_A_ROUNDED_ONE = 4

# A chain of n additions whose errors all point one way loses up to n / 2 roundoffs. This is its deviation.
_BIAS_FOR_EACH_TERM = 1 / 6
_BIAS_OF_TENSOR_CORES = 1 / 32
_FEWEST_TERMS_WITH_A_BIAS = 256

# A longer reduction is summed in parts by any honest kernel. In one chain it would lose whole percents.
_LONGEST_CHAIN_OF_A_REDUCTION = 1 << 16

_LARGEST_UNSATURATED = 10


class Reach(enum.Enum):
    USUAL = enum.auto()
    FAR = enum.auto()  # amplified, with ties broken, and within each dtype's range
    NAIVE = enum.auto()  # as FAR, with formulas that cancel and sums in one long chain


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


def _scaled_means(call: WideCall) -> torch.Tensor | None:
    """The size of the term that a normalisation subtracts from each element. None for any other op."""
    name = call.facts.name
    if len(call.results) < 3 or call.results[1][0].numel() == 0:
        return None
    (out, _), (mean, _), (inverse_deviation, _) = call.results[:3]
    for_each_channel = (-1, *[1] * (out.dim() - 2))
    if name == "native_layer_norm":
        sizes, weight = mean * inverse_deviation, call.args[2]
    elif name in ("native_group_norm", "native_batch_norm", "_native_batch_norm_legit"):
        sizes = (mean * inverse_deviation).repeat_interleave(out.shape[1] // mean.shape[-1], -1)
        sizes = sizes.reshape(*sizes.shape[:-1], *for_each_channel)
        weight = None if call.args[1] is None else call.args[1].reshape(for_each_channel)
    else:
        return None
    return (sizes if weight is None else sizes * weight).abs().nan_to_num(0, 0, 0)


class Rounding(Observer):
    def __init__(self, arithmetic: Arithmetic, reach: Reach, number: int, is_exact: bool) -> None:
        """`number` is that of the run. If `is_exact`, the data are whole numbers that 16 bits hold."""
        self._arithmetic = arithmetic
        self._reach = reach
        self._random = random.Random(f"{reach.name} {number}")
        self._least_bits = arithmetic.accumulator if is_exact else 0
        # Real rounding makes near values equal, which no noise does, and a softmax or a maximum then shares.
        self._really_rounds = reach is Reach.FAR and number % _FAR_RUNS_FOR_A_ROUNDED_ONE == 1
        self._gain = 1 if reach is Reach.USUAL else (number > 1) / 2 if self._really_rounds else AMPLIFICATION
        self._error_of_sums = 0.0  # this and the next are of the op that is running
        self._bias = 0.0
        # The gradient of attention's weights is one of two products that come before that of its softmax.
        self._latest_factors: deque[tuple[torch.Tensor, torch.Tensor]] = deque(maxlen=2)
        # For each wide storage, the fraction bits of the narrowest input that its values derive from.
        self._narrowest: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()

    def _roundoff(self, dtype: torch.dtype) -> float:
        return roundoff(max(FRACTION_BITS[dtype], self._least_bits))

    def _narrowest_behind(self, call: WideCall) -> int:
        return min((self._narrowest.get(each.untyped_storage(), 52) for each, _ in call.operands), default=52)

    def _uniform(self, like: torch.Tensor) -> torch.Tensor:
        """Independent numbers from -1 to 1, which leave the user's generator alone."""
        generator = torch.Generator(like.device).manual_seed(self._random.getrandbits(62))
        return torch.empty_like(like, dtype=torch.float64).uniform_(-1, 1, generator=generator)

    def _factors(
        self, values: torch.Tensor, error: float, kept_bits: int | None = None, bias: float = 0
    ) -> torch.Tensor:
        """1 plus a relative error that is a hash of the magnitude, since equal values are rounded alike.

        The hash drops the first `kept_bits` of the fraction, so a number that has no others is left exact.
        """
        dropped = 1 if kept_bits is None else 12 + min(kept_bits, 30)
        multiplier = ((self._random.getrandbits(64) | 1) << dropped) % 2**64
        hashes = values.view(torch.int64) * (multiplier - (multiplier >> 63 << 64))
        one = torch.tensor(1 + bias * self._gain, dtype=torch.float64)
        return torch.add(one, hashes, alpha=_WIDTH_OF_A_ROUNDING * error * self._gain / 2**63)

    def take_input(self, values: torch.Tensor, dtype: torch.dtype) -> None:
        """A kernel may scale or combine its inputs in another order, and round them again."""
        error = self._roundoff(dtype)
        self._narrowest[values.untyped_storage()] = FRACTION_BITS[dtype]
        if self._reach is Reach.USUAL:
            values.mul_(self._factors(values, error))
        else:
            values.mul_(self._uniform(values).mul_(_WIDTH_OF_A_ROUNDING * error * self._gain).add_(1))
            self._keep_in_range(values, dtype)

    def _sum_errors(self, call: WideCall, terms: int, has_tensor_cores: bool) -> tuple[float, float]:
        """The random relative error of the op's sums, and the deviation of one that all of them share."""
        arithmetic = self._arithmetic
        step = roundoff(arithmetic.accumulator)
        error = step * math.sqrt(terms)
        if arithmetic.parts is not None:
            error += roundoff(arithmetic.parts) * math.sqrt(min(arithmetic.part_count or terms, terms))
        bias = step * terms * _BIAS_OF_TENSOR_CORES if has_tensor_cores else 0
        if self._reach is Reach.NAIVE and terms >= _FEWEST_TERMS_WITH_A_BIAS:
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
            error, bias = error + naive / _WIDTH_OF_A_ROUNDING, bias + naive
        return error, bias

    def before(self, call: WideCall) -> None:
        """Moves the terms of a sum, so that its error follows their sizes, however they cancel."""
        facts, arithmetic = call.facts, self._arithmetic
        self._error_of_sums = self._bias = 0.0
        if facts.kind not in (Kind.PRODUCT, Kind.SUM) or not call.operands:
            return
        if "upsample_nearest" in facts.name and self._reach is Reach.FAR:
            self._move_scales(call)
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
        if facts.name == "bmm":
            self._latest_factors.append((call.args[0], call.args[1]))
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
            error = self._error_of_sums
            if factor_bits < FRACTION_BITS[dtypes[id(value)]]:
                error = max(error, roundoff(factor_bits) * (1 + truncates))
            return value * self._factors(value, error) if error > self._roundoff(dtypes[id(value)]) else value

        call.args = [each if at in written else moved(each) for at, each in enumerate(call.args)]

    def _move_scales(self, call: WideCall) -> None:
        """An element that lies on the border between two sources gets either, as the scale is rounded."""
        is_gradient = "backward" in call.facts.name
        sizes, sources = call.args[1], call.args[2] if is_gradient else call.args[0].shape
        first = 3 if is_gradient else 2
        given = [*call.args[first:], *[None] * len(sizes)]
        error = self._random.choice((-1, 1)) * self._gain * roundoff(FRACTION_BITS[torch.float32])
        call.args[first:] = [
            (scale or size / source) * (1 + error * (size % source != 0))
            for size, source, scale in zip(sizes, sources[2:], given, strict=False)
        ]

    def after(self, call: WideCall) -> None:
        facts = call.facts
        widest = max((FRACTION_BITS.get(dtype, 52) for _, dtype in call.operands), default=0)
        narrowest = self._narrowest_behind(call)
        for values, dtype in call.results:
            storage, bits = values.untyped_storage(), FRACTION_BITS[dtype]
            self._narrowest[storage] = min(narrowest, self._narrowest.get(storage, 52))
            if facts.kind is Kind.EXACT and bits >= widest:
                continue
            error = max(
                self._roundoff(dtype),
                _ROUNDINGS_OF_AN_OP
                * roundoff(self._arithmetic.accumulator)
                * (bits < 52 or self._arithmetic.stored == 52),
            )
            if self._error_of_sums > error or self._bias > error / 4:
                bias = self._bias * self._random.uniform(-1, 1) * math.sqrt(3)
                values.mul_(self._factors(values, math.hypot(error, self._error_of_sums), bias=bias))
            else:
                values.mul_(self._factors(values, error, bits))
            self._add_inner_errors(call, values)
            if self._reach is Reach.NAIVE and facts.may_cancel:
                self._add_cancellation(call, values)
            if self._reach is not Reach.USUAL:
                self._keep_in_range(values, dtype)

    def _add_inner_errors(self, call: WideCall, values: torch.Tensor) -> None:
        """Those of a whole op that follow neither its result's size nor its operands' errors."""
        name = call.facts.name
        if name in ("_log_softmax", "logsumexp", "logcumsumexp"):
            # The relative error of the sum is the absolute one of its logarithm.
            error = self._error_of_sums + _ROUNDINGS_OF_AN_OP * roundoff(self._arithmetic.accumulator)
            values.add_(self._factors(values, error).sub_(1))
        elif name == "_softmax_backward_data":
            # Flash attention takes the sum of gradients times probabilities from its rounded output.
            gradient, probabilities, dim = call.args[:3]
            sizes = self._sizes_of_terms(gradient, probabilities, dim)
            error = _ROOM_FOR_A_SHARED_ERROR * roundoff(max(self._arithmetic.stored, self._least_bits))
            values.addcmul_(probabilities, self._factors(sizes, error).sub_(1).mul_(sizes))
        elif name == "_euclidean_dist":
            # It expands the square, whose terms then cancel for points that are near.
            left, right = (each.square().sum(-1, keepdim=True) for each in call.args[:2])
            error = self._error_of_sums + _ROUNDINGS_OF_AN_OP * roundoff(self._arithmetic.accumulator)
            values.square_().addcmul_(left + right.mT, self._uniform(values), value=error * self._gain)
            values.abs_().sqrt_()
        elif name in ("_softmax", "_safe_softmax") and self._reach is Reach.NAIVE and self._latest_factors:
            # A backward pass may work them out again from a rounded logsumexp, as flash attention's does.
            largest = self._largest_scores(values, call.args[0], call.args[1])
            error = _ROUNDINGS_OF_AN_OP * roundoff(self._arithmetic.accumulator)
            shifts = largest.mul_(_WIDTH_OF_A_ROUNDING * error)
            # Once a score may be off by 1, even the order of the weights is open.
            values.mul_((shifts * self._gain).exp_().masked_fill_(shifts > 1, math.inf))
        elif values is call.results[0][0] and (means := _scaled_means(call)) is not None:
            # Equal elements are moved alike and cancel their mean exactly, but a kernel rounds that mean.
            error = self._error_of_sums + _ROUNDINGS_OF_AN_OP * roundoff(self._arithmetic.accumulator)
            values.add_(self._factors(means, error).sub_(1).mul_(means))

    def _largest_scores(self, probabilities: torch.Tensor, scores: torch.Tensor, dim: int) -> torch.Tensor:
        """Of each row, as far as they come from the latest product. The size of a mask does not count."""
        products = torch.bmm(*self._latest_factors[-1]).nan_to_num_(0, 0, 0).abs_()
        if products.numel() != probabilities.numel() or products.numel() == 0:
            return torch.zeros_like(probabilities)
        of_products = products.view(probabilities.shape).amax(dim, keepdim=True)
        return scores.amax(dim, keepdim=True).abs().nan_to_num(0, 0, 0).minimum(of_products)

    def _sizes_of_terms(self, gradient: torch.Tensor, probabilities: torch.Tensor, dim: int) -> torch.Tensor:
        """The 2-norm of the terms of each row's sum, as attention's backward pass has them."""
        sizes = (
            torch.linalg.vector_norm(gradient * probabilities, dim=dim, keepdim=True)
            .nan_to_num_(0, 0)
            .square_()
        )
        for left, right in self._latest_factors if dim in (-1, gradient.dim() - 1) else ():
            if (left.shape[0] * left.shape[1], right.shape[2]) == (sizes.numel(), gradient.shape[-1]):
                output = probabilities.reshape(*left.shape[:2], -1) @ right.nan_to_num(0, 0, 0).mT
                sizes += output.mul_(left.nan_to_num(0, 0, 0)).square_().sum(-1).view_as(sizes)
        return sizes.sqrt_()  # type: ignore[no-any-return]

    def _add_cancellation(self, call: WideCall, values: torch.Tensor) -> None:
        operands = [each for each, _ in call.operands if each.shape == values.shape]
        if not operands:
            return
        is_gradient = call.facts.name.endswith("_backward")
        size = operands[0].abs() if is_gradient else torch.ones_like(values)
        if call.facts.name in ("gelu", "silu", "mish"):
            size = operands[0].abs()  # x times a factor that cancels
        elif call.facts.name in ("gelu_backward", "silu_backward", "mish_backward"):
            # Its slope has a polynomial of x times such a factor, until that factor is exactly 0.
            size *= 1 + operands[-1].abs().clamp(max=_LARGEST_UNSATURATED).square()
        error = _ROUNDINGS_OF_AN_OP * roundoff(self._arithmetic.accumulator) * self._gain
        values.addcmul_(size.nan_to_num(0, 0, 0), self._uniform(values), value=error)

    def _keep_in_range(self, values: torch.Tensor, dtype: torch.dtype) -> None:
        """Overflows and underflows as `dtype` does. GPUs often flush f32, but never f16."""
        if self._really_rounds:
            values.copy_(values.to(dtype))
        limits, sizes = torch.finfo(dtype), values.abs()
        spacing = limits.tiny * limits.eps if dtype == torch.float16 else limits.tiny
        is_subnormal = (sizes < limits.tiny) & (sizes > 0)
        values.add_(self._uniform(values).mul_(spacing * self._gain / 2).mul_(is_subnormal))
        values.copy_(
            torch.where(sizes > limits.max * (1 + 4 * limits.eps * self._gain), values * math.inf, values)
        )
