"""Works out the op of a Definition. It states its shapes, so few real calls are needed, however large."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import replace

import torch

from .._errors import InputError
from .._noise.wide import RandomReference
from .analysis import Analysis, ProblemOp, SmallCall
from .costs import BYTES_FOR_AN_ELEMENT, nanoseconds_on_cpu
from .portable.definition import DefinitionProblem
from .portable.flat import as_result, flattened
from .portable.problem import making_tensors
from .probe import Probe, Seen
from .sizes import Sizes

# The checks for stability and for independent rows take several runs in float64.
_MOST_NANOSECONDS_TO_STUDY = 3e8
_MOST_ELEMENTS_FOR_THE_CPU = 1 << 26
_USABLE_SHARE_OF_MEMORY = 0.75


class _StatedProbe(Probe):
    """Gives the shapes that the Definition states, and calls nothing."""

    def __init__(self, problem: DefinitionProblem, dtype: torch.dtype) -> None:
        super().__init__(problem, dtype, "stated")
        self._definition = problem

    def _call(self, dims: tuple[tuple[str, int], ...]) -> Seen | Exception:
        inputs, outputs = self._definition.signature.inputs, self._definition.signature.outputs
        try:
            sizes = self._definition.sizes(dict(dims))
        except (ValueError, ZeroDivisionError) as error:
            return ValueError(str(error))
        specs = {str(number): each for number, each in enumerate(inputs) if not each.is_number}
        specs |= {f"out[{number}]" if outputs[1:] else "out": each for number, each in enumerate(outputs)}
        shapes = {name: each.shape(sizes) for name, each in specs.items()}
        if any(length < 1 for each in shapes.values() for length in each):
            return ValueError("a tensor is empty")
        return Seen(shapes, ())


def _require_room(elements: int, device: str) -> None:
    if device == "cuda":
        memory = torch.cuda.get_device_properties(None).total_memory
    else:
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if elements * BYTES_FOR_AN_ELEMENT > _USABLE_SHARE_OF_MEMORY * memory:
        raise InputError(
            f"the Definition is too large: even at small sizes its inputs have {elements:,} elements. "
            f"To judge it in float64 takes about {elements * BYTES_FOR_AN_ELEMENT / 2**30:.0f} GiB, and "
            f"{_USABLE_SHARE_OF_MEMORY * memory / 2**30:.0f} GiB of the "
            f"{'GPU' if device == 'cuda' else 'machine'}'s memory can be used"
        )


def _lower_limits(sizes: Sizes) -> None:
    """A dim that has to be at least as large as another can be smaller once that one is."""
    for variable in sizes.variables:
        others = [(each, each.low) for each in sizes.variables if each is not variable]
        while variable.low > variable.step and sizes.seen(*others, (variable, variable.low - variable.step)):
            variable.low -= variable.step


class StatedAnalysis(Analysis):
    def __init__(
        self, problem: DefinitionProblem, dtypes: Sequence[torch.dtype], device: str, name: str
    ) -> None:
        self._stated: Probe | None = _StatedProbe(problem, dtypes[0])
        super().__init__(problem, dtypes, device, name)

    def _find_shapes(self, probes: list[Probe]) -> tuple[Sizes, dict[str, list[str]]]:
        assert self._stated is not None
        stated, axes = super()._find_shapes([self._stated])
        shapes = stated.at_small().shapes
        elements = sum(math.prod(shape) for name, shape in shapes.items() if name.isdigit())
        _require_room(elements, self._device)
        if elements > _MOST_ELEMENTS_FOR_THE_CPU:
            probes = [probes[0], probes[-1]]
        real = next((each for each in probes if each.at(stated.small)), None)
        if real is None or replace(stated, probe=real).at_small().shapes != shapes:
            self._stated = None  # the reference knows better
            return super()._find_shapes(probes)
        _lower_limits(stated)
        return replace(stated, probe=real), axes

    def _is_too_slow_to_study(self) -> bool:
        return nanoseconds_on_cpu(self._sizes.at_small()) > _MOST_NANOSECONDS_TO_STUDY

    def _call(self, dtype: torch.dtype) -> SmallCall | None:
        if not self._is_too_slow_to_study():
            return super()._call(dtype)
        seen = self._sizes.at_small()
        if random := next((each.name for each in seen.steps if each.is_random), None):
            raise RandomReference(random)
        with making_tensors("cpu"):
            leaves, _ = flattened(self._problem.make(self._sizes.small, dtype, "cpu"))
        operands = [each.slot.operand(leaves[each.slot.leaf]) for each in self._inputs]
        self._plan.dtypes[tuple(each.dtype for each in operands)] = dtype
        results = [
            as_result(torch.empty(seen.shapes[name], dtype=seen.dtypes[name], device="meta"))
            for name in self._plan.outputs
        ]
        return SmallCall(
            leaves,
            operands,
            [each.dtype for each in results],
            [tuple(each.shape) for each in results],
            [each.name for each in self._inputs if each.slot.leaf in seen.written],
        )

    def _roles(self) -> dict[str, str]:
        if not self._is_too_slow_to_study():
            return super()._roles()
        of_outputs = " ".join(axis for name in self._plan.outputs for axis in self._axes[name])
        return {
            each: "other" if re.search(rf"\b{each}\b", of_outputs) else "reduction" for each in self._small
        }

    def forward(self) -> ProblemOp:
        return replace(super().forward(), stated=self._stated)
