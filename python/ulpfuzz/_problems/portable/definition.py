"""A Definition of FlashInfer-Bench or SOL-ExecBench, and a solution with the function `run`."""

import ast
import inspect
import json
import linecache
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from .problem import Dims, Function, Problem

_USUAL_SIZE = 64  # a Definition gives none for an axis that varies


def _evaluated(expression: str, sizes: Mapping[str, int]) -> Any:
    return eval(expression, {"__builtins__": {"min": min, "max": max}}, dict(sizes))


def _dtype(spec: Mapping[str, Any]) -> torch.dtype:
    dtype = getattr(torch, spec["dtype"], None)
    if not isinstance(dtype, torch.dtype):
        raise ValueError(f"PyTorch has no dtype {spec['dtype']}")
    return dtype


class DefinitionProblem(Problem):
    def __init__(self, file: str, solution: Mapping[str, Any]) -> None:
        """`solution` holds the globals of the solution's file."""
        self._json = json.loads(Path(file).read_bytes())
        for field in ("axes", "inputs", "outputs", "reference"):
            if not isinstance(self._json, dict) or field not in self._json:
                raise ValueError(f"{file} has no {field!r}, which a Definition needs")
        if not callable(solution.get("run")):
            raise ValueError("the solution has no function run")
        self._solution: Function = solution["run"]
        self._globals: dict[str, Any] = {"__name__": "definition"}
        source, name = self._json["reference"], f"{file}:reference"
        linecache.cache[name] = (len(source), None, source.splitlines(True), name)
        exec(compile(source, name, "exec"), self._globals)
        axes = self._json["axes"]
        self._formulas = {name: each["expression"] for name, each in axes.items() if each["type"] == "expr"}
        for constraint in self._json.get("constraints") or ():
            left, equals, right = (each.strip() for each in constraint.partition("=="))
            names = {each.id for each in ast.walk(ast.parse(right or "0")) if isinstance(each, ast.Name)}
            if equals and axes.get(left, {}).get("type") == "var" and names <= axes.keys() - {left}:
                self._formulas[left] = right
        self.dims = {
            name: _USUAL_SIZE
            for name, each in axes.items()
            if each["type"] == "var" and name not in self._formulas
        }

    def _sizes(self, dims: Dims) -> dict[str, int]:
        axes = self._json["axes"]
        sizes = {**{name: each["value"] for name, each in axes.items() if each["type"] == "const"}, **dims}
        for name, formula in self._formulas.items():
            sizes[name] = int(_evaluated(formula, sizes))
        return sizes

    @staticmethod
    def _shape(spec: Mapping[str, Any], sizes: Mapping[str, int]) -> list[int]:
        return [int(_evaluated(str(axis), sizes)) for axis in spec["shape"] or ()]

    @staticmethod
    def _number(name: str, spec: Mapping[str, Any], sizes: Mapping[str, int]) -> Any:
        """A Definition leaves these to its workloads, so they get what models usually have."""
        if not _dtype(spec).is_floating_point:
            return False if _dtype(spec) == torch.bool else 1
        head = next((size for axis, size in sizes.items() if "head_dim" in axis or "head_size" in axis), 4)
        return 1e-5 if "eps" in name else head**-0.5 if "scal" in name else 0.5

    def make(self, dims: Dims, dtype: torch.dtype, device: str) -> Any:
        sizes, inputs = self._sizes(dims), self._json["inputs"]
        made = {
            name: self._number(name, spec, sizes) for name, spec in inputs.items() if spec["shape"] is None
        }
        if maker := self._json.get("custom_inputs_entrypoint"):
            made |= self._globals[maker]({**sizes, **made}, torch.device(device))
        for name, spec in inputs.items():
            if name in made:
                continue
            shape = self._shape(spec, sizes)
            if _dtype(spec).is_floating_point:
                made[name] = torch.randn(shape).to(_dtype(spec))
            elif _dtype(spec) == torch.bool:
                made[name] = torch.rand(shape) < 0.5
            else:
                raise ValueError(
                    f"the Definition does not say which integers {name} may hold; "
                    "declare a target with inputs= that makes them"
                )
        return [made[name] for name in inputs]

    def reference(self, dims: Dims, dtype: torch.dtype, device: str) -> Function:
        return self._globals["run"]  # type: ignore[no-any-return]

    def kernel(self, dims: Dims, dtype: torch.dtype, device: str) -> Function:
        parameters = inspect.signature(self._solution).parameters.values()
        if sum(each.default is each.empty for each in parameters) <= len(self._json["inputs"]):
            return self._solution
        sizes = self._sizes(dims)

        def with_destinations(*inputs: Any) -> Any:
            specs = self._json["outputs"].values()
            outputs = [
                torch.empty(self._shape(each, sizes), dtype=_dtype(each), device=device) for each in specs
            ]
            self._solution(*inputs, *outputs)
            return outputs

        return with_destinations
