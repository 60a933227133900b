"""A problem's kernel or reference as a function from a case's operands to a tuple of its results."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .problem import Dims, Function, Problem, making_tensors
from .results import Tensors, gradients, paired_parameters, parameters_of, tensors_by_name

_OPERAND_DTYPES = (
    torch.float64,
    torch.float32,
    torch.float16,
    torch.bfloat16,
    torch.float8_e4m3fn,
    torch.float8_e5m2,
    torch.float8_e4m3fnuz,
    torch.float8_e5m2fnuz,
    torch.float8_e8m0fnu,
)
_WHOLE_OPERAND_DTYPES = (torch.bool, torch.int8, torch.uint8, torch.int32, torch.int64)


# An op needs a dim, and gets this one if its maker has none.
NO_DIMS = "no_dims"


class Misfit(Exception):
    """The kernel does not return what the reference does."""


def flattened(made: Any) -> tuple[list[Any], Any]:
    """The leaves of what a maker returned, and their structure."""
    args, kwargs = ((), dict(made)) if isinstance(made, Mapping) else (made, {})
    return pytree.tree_flatten((list(args) if isinstance(args, list | tuple) else [args], kwargs))


def _as_bytes_if_packed(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.view(torch.uint8) if str(tensor.dtype).endswith("_x2") else tensor


def as_result(tensor: torch.Tensor) -> torch.Tensor:
    """An output operand has an axis, and holds real floating-point numbers."""
    tensor = _as_bytes_if_packed(tensor)
    real = torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
    real = real if real.dtype in _OPERAND_DTYPES else real.double()
    return real.reshape(1) if real.dim() == 0 else real


@dataclass(frozen=True)
class Slot:
    """How one leaf of the maker's arguments is kept as an operand."""

    leaf: int
    order: tuple[
        int, ...
    ] = ()  # the axes from the slowest, so that the maker's layout is the operand's plain one

    def operand(self, made: Any) -> torch.Tensor:
        if not isinstance(made, torch.Tensor):
            return torch.tensor([made], dtype=torch.float64 if isinstance(made, float) else torch.int64)
        tensor = _as_bytes_if_packed(made.permute(self.order) if self.order else made)
        if tensor.dtype in _WHOLE_OPERAND_DTYPES:
            return tensor.reshape(tensor.shape or (1,))
        return (
            as_result(tensor)
            if tensor.is_floating_point() or tensor.is_complex()
            else tensor.reshape(tensor.shape or (1,)).int()
        )

    def argument(self, operand: torch.Tensor, like: Any) -> Any:
        if not isinstance(like, torch.Tensor):
            return type(like)(operand.item())
        if like.is_complex():
            tensor = torch.complex(*operand.unbind(-1))
        else:
            tensor = operand.view(like.dtype) if str(like.dtype).endswith("_x2") else operand.to(like.dtype)
        if like.dim() == 0:
            return tensor.reshape(())
        return (
            tensor.permute([self.order.index(axis) for axis in range(like.dim())]) if self.order else tensor
        )


@dataclass(frozen=True)
class Plan:
    """What the operands of an op stand for. A repro has it as text."""

    dims: dict[str, str]  # the maker's name for each dim of the op
    dtypes: dict[tuple[torch.dtype, ...], torch.dtype]  # the maker's, for those of the slots
    slots: dict[str, Slot]  # by operand
    outputs: tuple[str, ...]  # as `tensors_by_name` gives them
    # For a backward pass. Its further inputs are the gradients of these outputs.
    differentiated: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()  # the operands whose gradients it returns
    parameters: tuple[str, ...] = ()  # and then the module's
    overwritten: tuple[str, ...] = ()


class FlatFunction:
    def __init__(self, problem: Problem, plan: Plan, device: str, is_reference: bool = False) -> None:
        self._problem, self._plan, self._device, self._is_reference = problem, plan, device, is_reference
        self.prepared = functools.lru_cache(2)(self._prepare)

    def _prepare(
        self, dims: tuple[tuple[str, int], ...], dtype: torch.dtype
    ) -> tuple[Function, Tensors, list[Any], Any]:
        """The function and its parameters, and the maker's arguments for those that are no operands."""
        sizes, problem = dict(dims), self._problem
        try:
            with making_tensors("meta"):
                made = problem.make(sizes, dtype, "meta")
        except Exception:  # it reads the values that it draws
            with making_tensors("cpu"):
                made = problem.make(sizes, dtype, "cpu")
        leaves, structure = flattened(made)
        leaves = [each.to("meta") if isinstance(each, torch.Tensor) else each for each in leaves]
        function = (problem.reference if self._is_reference else problem.kernel)(sizes, dtype, self._device)
        parameters = parameters_of(function)
        if self._plan.parameters and not self._is_reference:
            parameters = paired_parameters(function, problem.reference(sizes, dtype, self._device))
        return function, {name: parameters[name] for name in self._plan.parameters}, leaves, structure

    def key(
        self, operands: Sequence[torch.Tensor], dims: Dims
    ) -> tuple[tuple[tuple[str, int], ...], torch.dtype]:
        plan = self._plan
        dtypes = tuple(each.dtype for each in operands[: len(plan.slots)])
        return tuple((own, dims[name]) for name, own in plan.dims.items()), plan.dtypes[dtypes]

    def __call__(self, *operands: torch.Tensor, **named: Any) -> tuple[torch.Tensor, ...]:
        """`named` holds the dims, and any options of the kernel."""
        plan = self._plan
        function, parameters, leaves, structure = self.prepared(*self.key(operands, named))
        inputs = dict(zip(plan.slots, operands, strict=False))
        sources = {name: inputs[name].detach().requires_grad_() for name in plan.sources}
        leaves = list(leaves)
        with torch.enable_grad() if plan.differentiated else torch.no_grad():
            for name, slot in plan.slots.items():
                operand = sources.get(name, inputs[name])
                if name in sources and name in plan.overwritten:
                    # Autograd forbids writes to a leaf. A copy onto the same memory is no leaf.
                    operand = operand.clone() if self._is_reference else operand.detach().copy_(operand)
                leaves[slot.leaf] = slot.argument(operand, leaves[slot.leaf])
            args, kwargs = pytree.tree_unflatten(leaves, structure)
            options = {
                name: each for name, each in named.items() if name not in plan.dims and name != NO_DIMS
            }
            outputs = tensors_by_name(function(*args, **kwargs, **options))
            if set(outputs) != set(plan.outputs):
                raise Misfit(
                    f"it gives {', '.join(outputs) or 'nothing'}, "
                    f"and the reference {', '.join(plan.outputs) or 'nothing'}"
                )
            results = {name: as_result(outputs[name]) for name in plan.outputs}
            if not plan.differentiated:
                return tuple(results.values())
            grad_outputs = dict(zip(plan.differentiated, operands[len(plan.slots) :], strict=True))
            found = gradients(
                results, grad_outputs, {**sources, **{f".{name}": each for name, each in parameters.items()}}
            )
        if missing := [name.lstrip(".") for name, each in found.items() if each is None]:
            raise Misfit(
                f"it gives no gradient for {', '.join(missing)}; "
                "to check only some, mark those with requires_grad_() in inputs"
            )
        return tuple(as_result(each) for each in found.values() if each is not None)
