"""A problem of KernelBench, with Model, get_inputs and get_init_inputs, and a solution with ModelNew."""

import ast
import copy
import functools
import re
from collections.abc import Mapping
from importlib.util import decode_source
from pathlib import Path
from typing import Any

import torch

from .problem import Dims, Function, Problem, making_tensors

# These are part of what a layer means, though they shape its weights.
_SETTINGS = re.compile("kernel|stride|pad|dilation|group|pool", re.IGNORECASE)


def _whole_number(node: ast.expr) -> int | None:
    """Of an expression that has only numbers, such as 2048 * 2."""
    if not all(isinstance(each, ast.Constant | ast.BinOp | ast.operator) for each in ast.walk(node)):
        return None
    value = eval(compile(ast.Expression(node), "", "eval"))
    return value if type(value) is int and value > 1 else None


def _numbers_in(target: ast.expr, value: ast.expr) -> dict[str, ast.expr]:
    """The parts of an assignment's value that may be sizes, each with a name."""
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        pairs = zip(target.elts, value.elts, strict=False)
        return {name: node for pair in pairs for name, node in _numbers_in(*pair).items()}
    if not isinstance(target, ast.Name) or _SETTINGS.search(target.id):
        return {}
    if isinstance(value, ast.Tuple | ast.List):
        return {f"{target.id}_{axis}": each for axis, each in enumerate(value.elts) if _whole_number(each)}
    return {target.id: value} if _whole_number(value) else {}


class _Parametrised(ast.NodeTransformer):
    """Has those numbers read from the dict __sizes__, so that the globals which derive from them follow."""

    def __init__(self, names: Mapping[int, str]) -> None:
        self._names = names

    def visit(self, node: ast.AST) -> Any:
        if id(node) in self._names:
            return ast.copy_location(
                ast.parse(f"__sizes__[{self._names[id(node)]!r}]", mode="eval").body, node
            )
        return self.generic_visit(node)


class KernelBenchProblem(Problem):
    is_for_one_shape = True
    takes_any_values = True

    def __init__(self, file: str, solution: Mapping[str, Any]) -> None:
        """`solution` holds the globals of the solution's file. A problem is its own solution."""
        self._solution = solution.get("ModelNew") or solution.get("Model")
        if self._solution is None:
            raise ValueError("the solution has no class ModelNew")
        tree = ast.parse(decode_source(Path(file).read_bytes()), file)
        numbers: dict[str, ast.expr] = {}
        for statement in tree.body:
            if isinstance(statement, ast.Assign):
                numbers |= _numbers_in(statement.targets[0], statement.value)
        self._numbers = {name: _whole_number(node) or 0 for name, node in numbers.items()}
        changed = _Parametrised({id(node): name for name, node in numbers.items()}).visit(tree)
        self._code = compile(ast.fix_missing_locations(changed), file, "exec")
        self._globals = functools.lru_cache(4)(self._run_file)
        for name in ("Model", "get_inputs", "get_init_inputs"):
            if name not in self._globals(()):
                raise ValueError(f"{file} has no {name}, which a problem of KernelBench needs")
        usual = self._shapes({})
        self.dims = {
            name: size
            for name, size in self._numbers.items()
            if self._shapes({name: 2 * size}) not in (usual, None)
        }

    def _run_file(self, dims: tuple[tuple[str, int], ...]) -> dict[str, Any]:
        names = {"__name__": "problem", "__sizes__": {**self._numbers, **dict(dims)}}
        with making_tensors("cpu"):
            exec(self._code, names)
        return names

    def _shapes(self, dims: Dims) -> list[torch.Size] | None:
        """Of the inputs and the parameters. None if these sizes do not suit the problem."""
        try:
            with making_tensors("meta"):
                inputs = self.make(dims, torch.float32, "meta")
            model = self._built(None, dims, "meta")
        except Exception:
            if not dims:
                raise
            return None
        return [each.shape for each in (*inputs, *model.parameters()) if isinstance(each, torch.Tensor)]

    def _built(self, model: Any, dims: Dims, device: str) -> Any:
        """Both models are made from one seed, which is how KernelBench gives them the same parameters."""
        names = self._globals(tuple(dims.items()))
        with making_tensors("meta" if device == "meta" else "cpu"):
            built = (model or names["Model"])(*copy.deepcopy(names["get_init_inputs"]()))
        return built.to(device)

    def make(self, dims: Dims, dtype: torch.dtype, device: str) -> Any:
        return self._globals(tuple(dims.items()))["get_inputs"]()

    def reference(self, dims: Dims, dtype: torch.dtype, device: str) -> Function:
        return self._built(None, dims, device)  # type: ignore[no-any-return]

    def kernel(self, dims: Dims, dtype: torch.dtype, device: str) -> Function:
        return self._built(self._solution, dims, device)  # type: ignore[no-any-return]
