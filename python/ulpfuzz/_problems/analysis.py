"""Works out the ops of a problem and of its backward pass: operands, shapes, dtypes, limits and costs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .._contract import Contract
from .._errors import InputError
from .._native import MAX_RANK
from .._noise.arithmetic import Arithmetic
from .._noise.estimate import Estimate
from .._noise.instability import require_stable
from .._schema import dtype_named
from .costs import cost_terms
from .draws import made_on
from .formulas import Formulas, NoFormula
from .operands import RESERVED, Input, inputs_of, plain_name
from .portable.flat import NO_DIMS, FlatFunction, Plan, as_result
from .portable.problem import Problem
from .portable.results import gradients, paired_parameters, parameters_of, tensors_by_name
from .probe import Probe, probes_of
from .roles import role_of
from .sizes import Sizes, find_sizes

_PASSES_OF_A_BACKWARD = 3
_TIMES_LARGER = 4
_SMALL_BATCH = 16


@dataclass
class ProblemOp:
    problem: Problem
    plan: Plan
    inputs: list[Input]
    sizes: Sizes
    axes: dict[str, list[str]]  # of each tensor that a probe sees, as formulas
    definition: dict[str, Any]  # what worker/python/problem_op.cpp reads
    limits: list[dict[str, Any]]
    stated: Probe | None = None  # gives the shapes at any sizes with no call, if the problem states them


def _operand(
    name: str, axes: Sequence[str], is_read: bool, is_written: bool, source: Input | None = None
) -> dict[str, Any]:
    if len(axes) > MAX_RANK:
        raise InputError(f"{name} has {len(axes)} axes, and the most is {MAX_RANK}")
    return {
        "name": name,
        "axes": list(axes) or ["1"],
        "is_read": is_read,
        "is_written": is_written,
        "is_derived": source is not None and source.is_derived,
        "is_positive": source is not None and source.is_positive,
    }


@dataclass
class SmallCall:
    """A call of the reference at the small sizes, in one dtype."""

    leaves: list[Any]
    operands: list[torch.Tensor]
    dtypes: list[torch.dtype]  # of the results
    shapes: list[tuple[int, ...]]
    updated: list[str]  # the operands that it writes to

    @property
    def arithmetic(self) -> Arithmetic:
        return Arithmetic.declared(Contract(), self.operands)


def _is_undecided(estimate: Estimate) -> bool:
    estimate.measure()
    return bool(estimate.truths) and all(map(estimate.is_undecided, range(len(estimate.truths))))


class Analysis:
    """Raises what the maker or the reference does, if it fails at every size."""

    def __init__(self, problem: Problem, dtypes: Sequence[torch.dtype], device: str, name: str) -> None:
        self._problem, self._device, self._name = problem, device, name
        self._names: dict[str, str] = {}
        for own in problem.dims:
            self._names[own] = plain_name(own, {*RESERVED, *self._names.values()})
        self._sizes, self._axes = self._find_shapes(probes_of(problem, dtypes[0], device))
        self._home = "cpu" if self._sizes.probe.device == "meta" else self._sizes.probe.device
        self._small = {self._names[own]: size for own, size in self._sizes.small.items()}
        self._reference = problem.reference(self._sizes.small, dtypes[0], self._home)
        self._inputs = inputs_of(problem, self._sizes.small, dtypes[0], self._reference, self._small)
        self._plan = Plan(
            {name: own for own, name in self._names.items()},
            {},
            {each.name: each.slot for each in self._inputs},
            tuple(name for name in self._axes if name.startswith("out")),
        )
        self._flat = FlatFunction(problem, self._plan, self._home, is_reference=True)
        self._calls = [call for dtype in dtypes if (call := self._call(dtype))]
        self._updated = self._calls[0].updated
        if not self._plan.outputs and not self._updated:
            raise InputError("the reference returns no tensor, and changes none")

    def _find_shapes(self, probes: list[Probe]) -> tuple[Sizes, dict[str, list[str]]]:
        pinned: set[str] = set()
        while True:
            sizes = find_sizes(probes, pinned)
            formulas, seen = Formulas(sizes, self._names), sizes.at_small()
            try:
                return sizes, {
                    name: [formulas.of((name, axis)) for axis in range(len(shape))]
                    for name, shape in seen.shapes.items()
                }
            except NoFormula as error:
                pinned.update(dim for each in error.variables for dim in each.dims)

    def _estimated(
        self, own_dims: Mapping[str, int], dtype: torch.dtype
    ) -> tuple[list[Any], list[torch.Tensor], Estimate]:
        """The maker's leaves, the operands that stand for them, and the reference's true run on those."""
        leaves, _ = made_on("cpu", self._problem, own_dims, dtype)
        operands = [
            each.slot.operand(leaves[each.slot.leaf]).detach().to(self._home, copy=True).contiguous()
            for each in self._inputs
        ]
        self._plan.dtypes.setdefault(tuple(each.dtype for each in operands), dtype)
        dims = {self._names[own]: size for own, size in own_dims.items()}
        self._flat.prepared(*self._flat.key(operands, dims))
        return (
            leaves,
            operands,
            Estimate(lambda: self._flat(*operands, **dims), Arithmetic.declared(Contract(), operands)),
        )

    def _call(self, dtype: torch.dtype) -> SmallCall | None:
        """None if the maker gives an earlier call's dtypes again."""
        known = len(self._plan.dtypes)
        leaves, operands, estimate = self._estimated(self._sizes.small, dtype)
        if len(self._plan.dtypes) == known:
            return None
        if _is_undecided(estimate):
            self._require_stable_when_larger(dtype)
        updated = [
            each.name
            for each, operand in zip(self._inputs, operands, strict=True)
            if operand.untyped_storage() in estimate.written_storages
        ]
        return SmallCall(leaves, operands, estimate.dtypes, estimate.shapes, updated)

    def _require_stable_when_larger(self, dtype: torch.dtype) -> None:
        """Small sizes may have no result to speak of, as a norm of groups of one element has none."""
        sizes = self._sizes
        larger = sizes.moved(*((each, _TIMES_LARGER * sizes.size_of(each)) for each in sizes.variables))
        if sizes.probe.at(larger) is None:
            return
        *_, estimate = self._estimated(larger, dtype)
        if _is_undecided(estimate):
            require_stable(estimate, {name: number for number, name in enumerate(self._plan.outputs)})

    def _input_axes(self, source: Input) -> list[str]:
        axes, leaf = self._axes.get(str(source.slot.leaf), []), self._calls[0].leaves[source.slot.leaf]
        parts = ["2"] if isinstance(leaf, torch.Tensor) and leaf.is_complex() else []
        return [*([axes[axis] for axis in source.slot.order] or axes), *parts] or ["1"]

    def _output_axes(self) -> list[list[str]]:
        """A result has more axes than the reference's output if that is a scalar, or complex."""
        shapes = self._calls[0].shapes
        return [
            [*self._axes[name], *map(str, shape[len(self._axes[name]) :])]
            for name, shape in zip(self._plan.outputs, shapes, strict=True)
        ]

    def _truth(self, operands: list[torch.Tensor], dims: Mapping[str, int]) -> list[torch.Tensor] | None:
        updated = [
            operand
            for each, operand in zip(self._inputs, operands, strict=True)
            if each.name in self._updated
        ]
        try:
            self._flat.prepared(*self._flat.key(operands, dims))
            return Estimate(
                lambda: [*self._flat(*operands, **dims), *updated], self._calls[0].arithmetic
            ).truths
        except Exception:
            return None

    def _roles(self) -> dict[str, str]:
        input_axes = [self._input_axes(each) for each in self._inputs]
        output_axes = [
            *self._output_axes(),
            *(self._input_axes(each) for each in self._inputs if each.name in self._updated),
        ]
        roles: dict[str, str] = {}
        # Offsets, lengths and indices that suit a whole case need not suit one row of it.
        has_indices = any(each.dtype in (torch.int32, torch.int64) for each in self._calls[0].operands)
        # An op has one dim of rows, along which the search makes tall cases. A small batch comes last.
        for variable in sorted(
            self._sizes.variables, key=lambda each: self._problem.dims[each.dims[0]] < _SMALL_BATCH
        ):
            dim = self._names[variable.dims[0]]
            mentions = {
                name: [axis for axis in axes if re.search(rf"\b{dim}\b", axis)]
                for name, axes in self._axes.items()
            }
            may_be_row = (
                not has_indices
                and "row" not in roles.values()
                and len(variable.dims) == variable.low == variable.step == 1
                and all(
                    each in ([], [dim]) and not (each and name.startswith("."))
                    for name, each in mentions.items()
                )
            )
            roles[dim] = role_of(
                dim, self._small, self._calls[0].operands, input_axes, output_axes, self._truth, may_be_row
            )
            if any(mentions[name] for name in self._plan.outputs) and not any(
                dim in each for each in output_axes
            ):
                roles[dim] = "other"  # as the side of an image is, which only shrinks
        return roles

    def _limits(self) -> list[dict[str, Any]]:
        def limit(own: str, **fields: Any) -> dict[str, Any]:
            usual = {
                "low": 0,
                "high": 0,
                "multiple_of": 0,
                "power_of_two": False,
                "one_of": [],
                "equal_to": "",
            }
            return {"dim": self._names.get(own, own), **usual, **fields}

        variables = {own: each for each in self._sizes.variables for own in each.dims}
        return [
            limit(own, low=each.low, multiple_of=each.step, equal_to=self._names[each.dims[0]])
            if (each := variables.get(own))
            else limit(own, one_of=[size])
            for own, size in (self._problem.dims or {NO_DIMS: 1}).items()
        ]

    def _op(
        self,
        suffix: str,
        plan: Plan,
        operands: list[dict[str, Any]],
        signatures: list[list[torch.dtype]],
        roles: Mapping[str, str],
    ) -> ProblemOp:
        sizes = {self._names[own]: size for own, size in self._problem.dims.items()} or {NO_DIMS: 1}
        definition = {
            "name": self._name + suffix,
            "dims": [
                {"name": name, "size": size, "role": roles.get(name, "other")} for name, size in sizes.items()
            ],
            "operands": operands,
            "signatures": [[dtype_named(each).name for each in signature] for signature in signatures],
            **cost_terms(self._sizes, self._names, self._device, _PASSES_OF_A_BACKWARD if suffix else 1),
        }
        return ProblemOp(
            self._problem, plan, self._inputs, self._sizes, self._axes, definition, self._limits()
        )

    def _output_names(self, taken: set[str]) -> list[str]:
        names: list[str] = []
        for each in self._plan.outputs:
            names.append(plain_name(each, {*taken, *names}))
        return names

    def _taken(self) -> set[str]:
        return {*self._small, *self._plan.slots}

    def forward(self) -> ProblemOp:
        operands = [
            _operand(each.name, self._input_axes(each), True, each.name in self._updated, each)
            for each in self._inputs
        ]
        operands += [
            _operand(name, axes, False, True)
            for name, axes in zip(self._output_names(self._taken()), self._output_axes(), strict=True)
        ]
        signatures = [[*(each.dtype for each in call.operands), *call.dtypes] for call in self._calls]
        return self._op("", self._plan, operands, signatures, self._roles())

    def backward(self, forward: ProblemOp, kernel: Any, overwritten: Sequence[str]) -> ProblemOp:
        call = self._calls[0]
        marked = [each for each in self._inputs if each.requires_grad]
        floats = [
            each
            for each in self._inputs
            if isinstance(leaf := call.leaves[each.slot.leaf], torch.Tensor) and leaf.is_floating_point()
        ]
        plan = self._differentiated(
            marked or floats, list(paired_parameters(kernel, self._reference)), overwritten
        )
        taken, operands = (
            self._taken(),
            [_operand(each.name, self._input_axes(each), True, False, each) for each in self._inputs],
        )

        def add_gradient(name: str, axes: Sequence[str], is_read: bool) -> None:
            operands.append(_operand(plain_name(f"grad_{name}", taken), axes, is_read, not is_read))
            taken.add(operands[-1]["name"])

        numbers = [self._plan.outputs.index(name) for name in plan.differentiated]
        for number in numbers:
            add_gradient(self._plan.outputs[number], self._output_axes()[number], True)
        for each in self._inputs:
            if each.name in plan.sources:
                add_gradient(each.name, self._input_axes(each), False)
        for name in plan.parameters:
            add_gradient(name, self._axes[f".{name}"], False)
        parameters = parameters_of(self._reference)
        signatures = [
            [
                *(operand.dtype for operand in each.operands),
                *(each.dtypes[number] for number in numbers),
                *(
                    operand.dtype
                    for source, operand in zip(self._inputs, each.operands, strict=True)
                    if source.name in plan.sources
                ),
                *(parameters[name].dtype for name in plan.parameters),
            ]
            for each in self._calls
        ]
        return self._op(
            "_backward",
            plan,
            operands,
            signatures,
            {each["name"]: each["role"] for each in forward.definition["dims"]},
        )

    def _differentiated(
        self, sources: list[Input], parameters: Sequence[str], overwritten: Sequence[str]
    ) -> Plan:
        """With only the outputs that have a gradient, and the inputs and parameters that get one."""
        call = self._calls[0]
        leaves = [
            each.detach().to(self._home) if isinstance(each, torch.Tensor) else each for each in call.leaves
        ]
        tracked = {each.name: leaves[each.slot.leaf].requires_grad_() for each in sources}
        tracked |= {f".{name}": parameters_of(self._reference)[name] for name in parameters}
        *_, structure = self._flat.prepared(*self._flat.key(call.operands, self._small))
        found: dict[str, Any] = {}
        differentiated: list[str] = []

        def evaluate() -> list[torch.Tensor]:
            args, kwargs = pytree.tree_unflatten(
                [each.clone() if isinstance(each, torch.Tensor) else each for each in leaves], structure
            )
            outputs = {
                name: as_result(each)
                for name, each in tensors_by_name(self._reference(*args, **kwargs)).items()
            }
            differentiated.extend(name for name, each in outputs.items() if each.requires_grad)
            found.update(
                gradients(outputs, {name: torch.ones_like(outputs[name]) for name in differentiated}, tracked)
            )
            return []

        with torch.enable_grad():
            Estimate(evaluate, call.arithmetic)
        if not differentiated:
            raise InputError("backward=True needs a reference whose result has a gradient")
        return replace(
            self._plan,
            differentiated=tuple(differentiated),
            sources=tuple(each.name for each in self._inputs if found.get(each.name) is not None),
            parameters=tuple(name for name in parameters if found[f".{name}"] is not None),
            overwritten=(*overwritten, *self._updated),
        )
