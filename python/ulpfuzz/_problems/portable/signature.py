"""The axes, tensors and constraints that a Definition states."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch

from .problem import Dims

_FUNCTIONS = {"min": min, "max": max}


def evaluated(expression: str, names: Mapping[str, Any]) -> Any:
    return eval(expression, {"__builtins__": _FUNCTIONS}, dict(names))


def _names_in(expression: str) -> set[str] | None:
    """Without those of which it reads only the shape. None if it is prose."""
    try:
        tree = ast.parse(re.sub(r"\b\w+\.shape\b", "(0,)", expression).strip(), mode="eval")
    except SyntaxError:
        return None
    return {each.id for each in ast.walk(tree) if isinstance(each, ast.Name)} - _FUNCTIONS.keys()


@dataclass(frozen=True)
class Spec:
    """An input or an output."""

    name: str
    axes: tuple[str, ...]
    dtype: torch.dtype
    is_number: bool  # a Python number, and no tensor
    description: str

    @staticmethod
    def read(name: str, json: Mapping[str, Any]) -> "Spec":
        dtype = getattr(torch, json["dtype"], None)
        if not isinstance(dtype, torch.dtype):
            raise ValueError(f"PyTorch has no dtype {json['dtype']}")
        axes = tuple(map(str, json["shape"] or ()))
        return Spec(name, axes, dtype, json["shape"] is None, json.get("description") or "")

    @property
    def holds_integers(self) -> bool:
        return not (self.is_number or self.dtype.is_floating_point or self.dtype == torch.bool)

    def is_named(self, pattern: str) -> bool:
        return re.search(pattern, self.name, re.IGNORECASE) is not None

    def shape(self, sizes: Dims) -> tuple[int, ...]:
        return tuple(int(evaluated(axis, sizes)) for axis in self.axes)


class Signature:
    def __init__(self, json: Mapping[str, Any]) -> None:
        axes = json["axes"]
        self.axes: list[str] = list(axes)
        self.inputs = [Spec.read(*each) for each in json["inputs"].items()]
        self.outputs = [Spec.read(*each) for each in json["outputs"].items()]
        self.constants = {name: each["value"] for name, each in axes.items() if each["type"] == "const"}
        self._formulas = {name: each["expression"] for name, each in axes.items() if each["type"] == "expr"}
        self._conditions: list[str] = []
        self.last_elements: dict[str, str] = {}  # the axis that a constraint gives for each tensor
        for constraint in json.get("constraints") or ():
            self.constrain(constraint)

    @property
    def free_axes(self) -> list[str]:
        return [each for each in self.axes if each not in self.constants and each not in self._formulas]

    def axis_named(self, pattern: str) -> str | None:
        return next((each for each in self.axes if re.search(pattern, each, re.IGNORECASE)), None)

    def _sources(self, expression: str) -> set[str]:
        """The axes that it reads, directly or through formulas."""
        names = _names_in(expression) or set()
        return names.union(*(self._sources(self._formulas[each]) for each in names & self._formulas.keys()))

    def constrain(self, constraint: str) -> None:
        """Ignores prose, and what it says of values other than a tensor's last."""
        sides = [each.strip() for each in constraint.split("==")]
        names = _names_in(constraint)
        is_of_sizes = names is not None and names <= set(self.axes)
        for one, other in (sides, sides[::-1]) if len(sides) == 2 else ():
            last = re.fullmatch(r"(\w+)\[-1\](\.item\(\))?", other)
            if last and one in self.axes:
                self.last_elements[last[1]] = one
            is_formula = is_of_sizes and ".shape" not in other and one not in self._sources(other)
            if is_formula and one in self.free_axes:
                self._formulas[one] = other
                return
        if is_of_sizes:
            self._conditions.append(constraint.strip())

    def sizes(self, dims: Dims) -> dict[str, int]:
        """Of every axis, from those of the free ones."""
        sizes = {**self.constants, **dims}
        for name in sorted(self._formulas, key=lambda each: len(self._sources(self._formulas[each]))):
            sizes[name] = int(evaluated(self._formulas[name], sizes))
        return sizes

    def broken_constraints(self, sizes: Dims) -> list[str]:
        tensors = {each.name: SimpleNamespace(shape=each.shape(sizes)) for each in self.inputs + self.outputs}
        return [each for each in self._conditions if not evaluated(each, {**tensors, **sizes})]
