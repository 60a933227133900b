"""The errors inside whole ops that follow neither the size of a result nor the errors of the operands."""

import math
from collections import deque

import torch

from .arithmetic import FRACTION_BITS, roundoff
from .noise import ROUNDINGS_OF_AN_OP, WIDTH_OF_A_ROUNDING, Noise, Reach
from .wide import WideCall

# A group is held to a third of what one element may have, which assumes that its errors are independent.
ROOM_FOR_A_SHARED_ERROR = 3

_LARGEST_UNSATURATED = 10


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


class InnerErrors:
    def __init__(self, noise: Noise, accumulator_bits: int, stored_bits: int) -> None:
        self._noise = noise

        self._error_of_an_op = ROUNDINGS_OF_AN_OP * roundoff(accumulator_bits)
        self._error_of_storage = roundoff(stored_bits)
        # The gradient of attention's weights is one of two products that come before that of its softmax.
        self._latest_factors: deque[tuple[torch.Tensor, torch.Tensor]] = deque(maxlen=2)
        self._quantized_factors: tuple[torch.Tensor, torch.Tensor] | None = None

    def note_quantized(self, call: WideCall) -> None:
        """`call` is the product that `before` has just seen, with its factors' errors added."""
        if call.facts.name == "bmm":
            self._quantized_factors = call.args[0], call.args[1]

    def _is_order_open(self, largest: torch.Tensor) -> torch.Tensor:
        """The rows in which quantising the factors moves a score by over 1."""
        if self._quantized_factors is not None:
            exact = torch.bmm(*self._latest_factors[-1])
            if 0 < largest.numel() == exact[..., :1].numel():
                errors = (torch.bmm(*self._quantized_factors) - exact).abs_().amax(-1)
                shares = errors / (exact.abs_().amax(-1) * ROOM_FOR_A_SHARED_ERROR * self._noise.gain)
                return largest * shares.view_as(largest) > 1
        return torch.zeros_like(largest, dtype=torch.bool)

    def before(self, call: WideCall) -> None:
        if call.facts.name == "bmm":
            self._latest_factors.append((call.args[0], call.args[1]))
        elif "upsample_nearest" in call.facts.name and self._noise.reach is Reach.FAR:
            self._move_scales(call)

    def _move_scales(self, call: WideCall) -> None:
        """An element that lies on the border between two sources gets either, as the scale is rounded."""
        is_gradient = "backward" in call.facts.name
        sizes, sources = call.args[1], call.args[2] if is_gradient else call.args[0].shape
        first = 3 if is_gradient else 2
        given = [*call.args[first:], *[None] * len(sizes)]
        error = self._noise.random.choice((-1, 1)) * self._noise.gain * roundoff(FRACTION_BITS[torch.float32])
        call.args[first:] = [
            (scale or size / source) * (1 + error * (size % source != 0))
            for size, source, scale in zip(sizes, sources[2:], given, strict=False)
        ]

    def add(self, call: WideCall, values: torch.Tensor, error_of_sums: float) -> None:
        """To one of the op's results."""
        name = call.facts.name
        if name in ("_log_softmax", "logsumexp", "logcumsumexp"):
            # The relative error of the sum is the absolute one of its logarithm.
            error = error_of_sums + self._error_of_an_op
            values.add_(self._noise.factors(values, error).sub_(1))
        elif name == "_softmax_backward_data":
            # Flash attention takes the sum of gradients times probabilities from its rounded output.
            gradient, probabilities, dim = call.args[:3]
            sizes = self._sizes_of_terms(gradient, probabilities, dim)
            error = ROOM_FOR_A_SHARED_ERROR * self._error_of_storage
            values.addcmul_(probabilities, self._noise.factors(sizes, error).sub_(1).mul_(sizes))
        elif name == "_log_softmax_backward_data":
            # For a certain class, the sum of the row's gradients cancels that class's own.
            gradient, logarithms, dim = call.args[:3]
            sizes = torch.linalg.vector_norm(gradient, dim=dim, keepdim=True).nan_to_num_(0, 0)
            errors = self._noise.factors(sizes, error_of_sums + self._error_of_an_op).sub_(1).mul_(sizes)
            values.addcmul_(logarithms.exp(), errors)
        elif name == "_euclidean_dist":
            # It expands the square, whose terms then cancel for points that are near.
            left, right = (each.square().sum(-1, keepdim=True) for each in call.args[:2])
            error = error_of_sums + self._error_of_an_op
            values.square_().addcmul_(
                left + right.mT, self._noise.uniform(values), value=error * self._noise.gain
            )
            values.abs_().sqrt_()
        elif (
            name in ("_softmax", "_safe_softmax")
            and self._noise.reach is Reach.NAIVE
            and self._latest_factors
        ):
            # A backward pass may work them out again from a rounded logsumexp, as flash attention's does.
            largest = self._largest_scores(values, call.args[0], call.args[1])
            is_open = self._is_order_open(largest)
            shifts = largest.mul_(WIDTH_OF_A_ROUNDING * self._error_of_an_op)
            # Once a score may be off by 1, even the order of the weights is open.
            values.mul_((shifts * self._noise.gain).exp_().masked_fill_(is_open | (shifts > 1), math.inf))
        elif values is call.results[0][0] and (means := _scaled_means(call)) is not None:
            # Equal elements are moved alike and cancel their mean exactly, but a kernel rounds that mean.
            error = error_of_sums + self._error_of_an_op
            values.add_(self._noise.factors(means, error).sub_(1).mul_(means))
        if self._noise.reach is Reach.NAIVE and call.facts.may_cancel:
            self._add_cancellation(call, values)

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
        error = self._error_of_an_op * self._noise.gain
        values.addcmul_(size.nan_to_num(0, 0, 0), self._noise.uniform(values), value=error)
