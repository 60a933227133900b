"""A Definition of FlashInfer-Bench or SOL-ExecBench, and a solution with the function `run`."""

import ast
import inspect
import json
import linecache
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from .integers import Integers
from .problem import Dims, Function, Problem, any_values, making_tensors
from .signature import Signature, Spec
from .usual_sizes import usual_sizes


def _number(spec: Spec, sizes: Dims) -> Any:
    """A Definition leaves these to its workloads, so they get what models usually have."""
    if spec.dtype == torch.bool:
        return False
    if not spec.dtype.is_floating_point:
        return sizes.get(spec.name, 0 if spec.is_named("offset|start") else 1)
    head = next((size for axis, size in sizes.items() if re.search("head_dim|head_size|qk_dim", axis)), 4)
    return 1e-5 if spec.is_named("eps") else head**-0.5 if spec.is_named("scal") else 0.5


def _tensor(spec: Spec, shape: tuple[int, ...]) -> torch.Tensor:
    """Of booleans or floating-point numbers."""
    if spec.dtype == torch.bool:
        return torch.rand(shape) < 0.5
    if spec.is_named(r"(^|_)scales?(_|$)"):
        values = torch.exp2(4 * torch.rand(shape) - 3)
    elif spec.is_named(r"^prob(s|abilities)$"):
        values = torch.randn(shape).nan_to_num().softmax(-1)
    elif spec.is_named(r"^(top|min)_p$"):
        values = 1 - torch.rand(shape)
    elif re.search(r"\(negative\b", spec.description):  # as the rates of a decay are
        values = -torch.randn(shape).abs()
    else:
        return any_values(shape, spec.dtype)
    return values.to(spec.dtype)


class DefinitionProblem(Problem):
    def __init__(self, file: str, solution: Mapping[str, Any]) -> None:
        """`solution` holds the globals of the solution's file."""
        fields = json.loads(Path(file).read_bytes())
        for field in ("axes", "inputs", "outputs", "reference"):
            if not isinstance(fields, dict) or field not in fields:
                raise ValueError(f"{file} has no {field!r}, which a Definition needs")
        if not callable(solution.get("run")):
            raise ValueError("the solution has no function run")
        self._solution: Function = solution["run"]
        self._globals: dict[str, Any] = {"__name__": "definition"}
        source, name = fields["reference"], f"{file}:reference"
        linecache.cache[name] = (len(source), None, source.splitlines(True), name)
        exec(compile(source, name, "exec"), self._globals)
        self.signature = Signature(fields)
        self._maker: str | None = fields.get("custom_inputs_entrypoint")
        is_causal = "causal" in json.dumps(fields).lower()
        has_loops = any(isinstance(each, ast.For | ast.While) for each in ast.walk(ast.parse(source)))
        self._integers = Integers(self.signature, self._integers_of_maker(), is_causal)
        self.dims = usual_sizes(self.signature, self._integers, has_loops)

    def _integers_of_maker(self) -> set[str]:
        """The integer inputs that the Definition's own maker gives."""
        names = {each.name for each in self.signature.inputs if each.holds_integers}
        if not names or not self._maker:
            return set()
        dims = usual_sizes(self.signature, Integers(self.signature, names, False), True)
        with making_tensors("cpu"):
            return names & self._given(self.sizes(dims), "cpu").keys()

    def sizes(self, dims: Dims) -> dict[str, int]:
        """Of every axis. Raises ValueError if they break a constraint."""
        sizes = self.signature.sizes(dims)
        if broken := self.signature.broken_constraints(sizes):
            raise ValueError(f"the Definition needs {broken[0]}")
        return sizes

    def _given(self, sizes: Dims, device: str) -> dict[str, Any]:
        made = {each.name: _number(each, sizes) for each in self.signature.inputs if each.is_number}
        if self._maker:
            made |= self._globals[self._maker]({**sizes, **made}, torch.device(device))
        return made

    def make(self, dims: Dims, dtype: torch.dtype, device: str) -> Any:
        sizes, inputs = self.sizes(dims), self.signature.inputs
        made = self._given(sizes, device)
        if device != "meta":
            made |= self._integers.drawn(sizes)
        for each in inputs:
            if each.name not in made:
                shape = each.shape(sizes)
                made[each.name] = any_values(shape, each.dtype) if device == "meta" else _tensor(each, shape)
        return [made[each.name] for each in inputs]

    def reference(self, dims: Dims, dtype: torch.dtype, device: str) -> Function:
        return self._globals["run"]  # type: ignore[no-any-return]

    def kernel(self, dims: Dims, dtype: torch.dtype, device: str) -> Function:
        parameters = inspect.signature(self._solution).parameters.values()
        if sum(each.default is each.empty for each in parameters) <= len(self.signature.inputs):
            return self._solution
        sizes = self.sizes(dims)

        def with_destinations(*inputs: Any) -> Any:
            outputs = [
                torch.empty(each.shape(sizes), dtype=each.dtype, device=device)
                for each in self.signature.outputs
            ]
            self._solution(*inputs, *outputs)
            return outputs

        return with_destinations
