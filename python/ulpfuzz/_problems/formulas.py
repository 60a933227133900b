"""Works out each axis of each tensor as a formula of the dims, since the core sizes cases without Python.

An axis is taken to be linear in one term for each dim: the dim, its square, its inverse, or a rounded
quotient as strides give. A worker still holds every case against what the reference really returns.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction

from .sizes import Sizes, Variable

Axis = tuple[str, int]  # a tensor's key in Seen.shapes, and a number

_FIRST_STEPS = (1, 2, 3, 13, 38)
_LARGEST_STRIDE = 64
_BLOCK_SIZES = (128, 256, 512, 1024)

# Past two of the usual blocks, whose count looks like a constant at small sizes.
_FAR_SIZE = 300


class NoFormula(Exception):
    def __init__(self, variables: list[Variable]) -> None:
        self.variables = variables


@dataclass(frozen=True)
class _Term:
    """floor((size + shift) / divisor), to a power."""

    shift: int = 0
    divisor: int = 1
    power: int = 1

    def at(self, size: int) -> Fraction:
        return Fraction((size + self.shift) // self.divisor) ** self.power

    def text(self, name: str) -> str:
        """With the sign that comes before it in a product."""
        base = (
            name
            if self.divisor == 1
            else f"(({name}+{self.shift})/{self.divisor})"
            if self.shift
            else f"({name}/{self.divisor})"
        )
        return f"/{base}" if self.power < 0 else f"*{base}" * self.power


def _terms() -> Iterator[_Term]:
    yield from (_Term(), _Term(power=2), _Term(power=-1))
    for divisor in range(2, _LARGEST_STRIDE + 1):
        yield from (_Term(shift, divisor) for shift in range(divisor))
    for divisor in _BLOCK_SIZES:
        yield from (_Term(0, divisor), _Term(divisor - 1, divisor))


def _line(term: _Term, samples: Mapping[int, int]) -> Callable[[int], Fraction] | None:
    """The length at any size, if the samples are linear in the term."""
    first = next(iter(samples))
    other = next(size for size in samples if samples[size] != samples[first])
    if term.at(other) == term.at(first):
        return None
    slope = (samples[other] - samples[first]) / (term.at(other) - term.at(first))

    def length(size: int) -> Fraction:
        return samples[first] + slope * (term.at(size) - term.at(first))

    return length if all(length(size) == samples[size] for size in samples) else None


class Formulas:
    def __init__(self, sizes: Sizes, names: Mapping[str, str]) -> None:
        """`names` has the op's name for each of the maker's dims."""
        self._sizes, self._names = sizes, names
        self._fitted: dict[tuple[int, tuple[tuple[int, int], ...]], tuple[_Term, int]] = {}

    def _length(self, axis: Axis, *changes: tuple[Variable, int]) -> int | None:
        seen = self._sizes.seen(*changes)
        return seen.shapes[axis[0]][axis[1]] if seen else None

    def _term(self, axis: Axis, variable: Variable) -> tuple[_Term, int] | None:
        """With a size at which the length differs from the small one. None if it never does."""
        small = self._sizes.size_of(variable)
        samples: dict[int, int] = {}

        def sample(size: int) -> bool:
            if (length := self._length(axis, (variable, size))) is not None:
                samples[size] = length
            return length is not None

        for size in (small, *(small + variable.step * each for each in _FIRST_STEPS)):
            sample(size)
        own = self._sizes.probe.problem.dims[variable.dims[0]]
        for size in (own, small + variable.step * max((_FAR_SIZE - small) // variable.step, 0)):
            sample(size)
        for size in (2 * small, small // 2, small // 4) if len(samples) < 3 else ():
            sample(max(size, 1))
        if len(set(samples.values())) == 1:
            return None
        key = id(variable), tuple(samples.items())
        for term in _terms() if key not in self._fitted else ():
            if (line := _line(term, samples)) is None:
                continue
            # Few samples fit many quotients, so each is also tried on both sides of two of its steps.
            further = [small + variable.step * each for each in range(3 * term.divisor)]
            edges = [pair for pair in itertools.pairwise(further) if line(pair[0]) != line(pair[1])][:2]
            for size in itertools.chain(*edges) if term.divisor > 1 else ():
                sample(size)
            if _line(term, samples):
                self._fitted[key] = term, next(size for size in samples if samples[size] != samples[small])
                break
        if key not in self._fitted:
            raise NoFormula([variable])
        return self._fitted[key]

    def of(self, axis: Axis) -> str:
        """Raises NoFormula with the variables that keep the axis from having one."""
        sizes = self._sizes
        found = [(each, *fit) for each in sizes.variables if (fit := self._term(axis, each))]
        # The coefficient of each product of terms, from the lengths at the corners of a box.
        corners: dict[tuple[bool, ...], Fraction] = {}
        for corner in itertools.product((False, True), repeat=len(found)):
            length = self._length(
                axis, *((each, size) for (each, _, size), moves in zip(found, corner, strict=True) if moves)
            )
            if length is None:
                raise NoFormula([found[-1][0]])
            corners[corner] = Fraction(length)
        for number, (variable, term, size) in enumerate(found):
            near, far = term.at(sizes.size_of(variable)), term.at(size)
            for corner in [each for each in corners if each[number]]:
                lower = (*corner[:number], False, *corner[number + 1 :])
                corners[corner] = (corners[corner] - corners[lower]) / (far - near)
                corners[lower] -= corners[corner] * near
        far_sizes = [3 * size if term.power > 0 else size for _, term, size in found]
        predicted = sum(
            coefficient
            * math.prod(
                term.at(size) for (_, term, _), size, has in zip(found, far_sizes, corner, strict=True) if has
            )
            for corner, coefficient in corners.items()
        )
        if self._length(axis, *zip((each for each, _, _ in found), far_sizes, strict=True)) not in (
            None,
            predicted,
        ):
            raise NoFormula([found[-1][0]])
        return self._text([term.text(self._names[each.dims[0]]) for each, term, _ in found], corners)

    @staticmethod
    def _text(terms: list[str], coefficients: Mapping[tuple[bool, ...], Fraction]) -> str:
        denominator = math.lcm(*(each.denominator for each in coefficients.values()))
        text = ""
        for corner, coefficient in sorted(
            coefficients.items(), key=lambda each: (each[1] < 0, -sum(each[0]))
        ):
            if coefficient != 0:
                factors = sorted(
                    (term for term, has in zip(terms, corner, strict=True) if has),
                    key=lambda each: each[0] == "/",
                )
                product = f"{abs(coefficient) * denominator}{''.join(factors)}".removeprefix("1*")
                text += ("-" if coefficient < 0 else "+") + product
        text = text.removeprefix("+")
        if denominator == 1:
            return text
        return f"{text}/{denominator}" if text.isidentifier() else f"({text})/{denominator}"
