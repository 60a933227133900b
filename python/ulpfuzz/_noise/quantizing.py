"""The errors of a kernel that scales the factors of its products, and rounds them to a few levels."""

import math
from dataclasses import dataclass

import torch

from .noise import Noise


@dataclass(frozen=True)
class Grid:
    """The levels are whole numbers up to `even_below`, and then twice as far apart in each binade."""

    largest: float
    even_below: float
    has_one_scale: bool = False  # it may, for a whole tensor
    most_clipped: float = 0  # the share of a peak that a scale may cut off by being a power of two

    def errors(self, factor: torch.Tensor, noise: Noise, has_scale_for_each_row: bool) -> torch.Tensor:
        if factor.numel() == 0 or factor.dim() == 0:
            return torch.zeros_like(factor)
        step = self._peaks(factor, has_scale_for_each_row) / self.largest
        top = self.largest * (1 - self.most_clipped * noise.random.random())
        levels = factor / step
        spacing = (levels.abs() * (2 / self.even_below)).log2_().floor_().clamp_(min=0).exp2_()
        # A value under half a step becomes zero, so it loses no more than itself.
        errors = (
            torch.where(levels.abs() < 0.5, levels * math.sqrt(3), spacing.div_(2))
            .mul_(noise.uniform(factor))
            .mul_(step)
        )
        errors += (levels.clamp(-top, top) - levels).mul_(step)
        return errors.nan_to_num_(0, 0, 0).mul_(noise.gain)

    def _peaks(self, factor: torch.Tensor, has_scale_for_each_row: bool) -> torch.Tensor:
        """The largest magnitude that may share a scale with each element."""
        sizes = factor.abs().nan_to_num_(0, 0, 0)
        if has_scale_for_each_row or factor.dim() == 1:
            return sizes.amax(-1, keepdim=True)
        if self.has_one_scale:
            return sizes.amax()
        # With so few levels, kernels have scales for short blocks, which may run along either axis.
        return sizes.amax(-1, keepdim=True).maximum(sizes.amax(-2, keepdim=True))


# In units of each format's smallest step.
GRIDS = {
    "i8": Grid(127, 256, has_one_scale=True),
    "i4": Grid(7, 16),
    "e2m1": Grid(12, 4, most_clipped=1 / 4),
    "e2m3": Grid(60, 16, most_clipped=1 / 16),
    "e3m2": Grid(448, 8, most_clipped=1 / 8),
}
