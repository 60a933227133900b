"""The random numbers of one disturbed run."""

import enum
import random

import torch

# Uniform noise of this many roundoffs has the root mean square of a rounding's relative error.
WIDTH_OF_A_ROUNDING = 0.73

# A pointwise op in f32 is often several instructions, or a function that is good to a few ULP.
ROUNDINGS_OF_AN_OP = 2

# Far enough beyond honest errors to cross every jump that they can cross.
AMPLIFICATION = 4
_FAR_RUNS_FOR_A_ROUNDED_ONE = 4

# Kernels break a tie for the first or the last element, which chance may never choose among many.
_SLOPES_OF_FAR_RUNS = {6: -1, 7: 1}


class Reach(enum.Enum):
    USUAL = enum.auto()
    FAR = enum.auto()  # amplified, with ties broken, and within each dtype's range
    NAIVE = enum.auto()  # as FAR, with formulas that cancel and sums in one long chain


class Noise:
    def __init__(self, reach: Reach, number: int) -> None:
        """`number` is that of the run."""
        self.reach = reach
        self.random = random.Random(f"{reach.name} {number}")
        # Real rounding makes near values equal, which no noise does, and a softmax or a maximum then shares.
        self.really_rounds = reach is Reach.FAR and number % _FAR_RUNS_FOR_A_ROUNDED_ONE == 1
        self._slope = _SLOPES_OF_FAR_RUNS.get(number, 0) if reach is Reach.FAR else 0
        self.gain: float = 1 if reach is Reach.USUAL else AMPLIFICATION
        if self.really_rounds:
            self.gain = 0 if number == 1 else 0.5

    def for_input(self, values: torch.Tensor) -> torch.Tensor:
        """Numbers from -1 to 1 for a flat storage, which tell its equal values apart."""
        if self._slope == 0:
            return self.uniform(values)
        ramp = torch.linspace(
            -self._slope, self._slope, len(values), dtype=values.dtype, device=values.device
        )
        return ramp.mul_(values.sign().nan_to_num_(0))

    def uniform(self, like: torch.Tensor) -> torch.Tensor:
        """Independent numbers from -1 to 1, which leave the user's generator alone."""
        generator = torch.Generator(like.device).manual_seed(self.random.getrandbits(62))
        return torch.empty_like(like, dtype=torch.float64).uniform_(-1, 1, generator=generator)

    def factors(
        self, values: torch.Tensor, error: float, kept_bits: int | None = None, bias: float = 0
    ) -> torch.Tensor:
        """1 plus a relative error that is a hash of the magnitude, since equal values are rounded alike.

        The hash drops the first `kept_bits` of the fraction, so a number that has no others is left exact.
        """
        dropped = 1 if kept_bits is None else 12 + min(kept_bits, 30)
        multiplier = ((self.random.getrandbits(64) | 1) << dropped) % 2**64
        hashes = values.view(torch.int64) * (multiplier - (multiplier >> 63 << 64))
        one = torch.tensor(1 + bias * self.gain, dtype=torch.float64)
        return torch.add(one, hashes, alpha=WIDTH_OF_A_ROUNDING * error * self.gain / 2**63)
