"""Learns what a problem's arguments are, from real calls at small sizes."""

import inspect
import keyword
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .._errors import InputError
from .draws import Distribution, made_with
from .portable.flat import Slot, flattened
from .portable.problem import Dims, Problem, making_tensors

# These mean something else to a target's function, or to the op.
RESERVED = {"out", "grad_out", "stream", "workspace", *keyword.kwlist}
_RESERVED_FOR_INPUTS = {*RESERVED, "dim", "axis"}


def plain_name(text: str, taken: Collection[str]) -> str:
    """As the core wants names: in lower case, and each used once."""
    name = re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")
    name = name if name[:1].isalpha() else f"x{name}"
    while name in taken:
        name += "_"
    return name


@dataclass
class Input:
    name: str
    slot: Slot
    is_derived: bool  # the maker changes what it draws, or draws nothing for it
    is_positive: bool  # all its draws are from 0 to 1
    requires_grad: bool
    draws: list[int]  # the numbers of those that take its recipe


def _leaf_names(reference: Any, made: Any) -> list[str]:
    leaves, structure = flattened(made)
    args, kwargs = pytree.tree_unflatten(leaves, structure)
    try:
        parameters = list(inspect.signature(getattr(reference, "forward", reference)).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    named = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    pairs = [
        (named[number] if number < len(named) else f"x{number}", each) for number, each in enumerate(args)
    ]
    return [
        name + pytree.keystr(path)
        for name, value in (*pairs, *kwargs.items())
        for path, _ in pytree.tree_leaves_with_path(value)
    ]


def _is_same(one: Any, other: Any) -> bool:
    if not isinstance(one, torch.Tensor):
        return not isinstance(one, int | float) or one == other
    if one.is_meta:
        return True
    if one.shape != other.shape:
        raise InputError(
            "the shape of an input depends on the values that inputs draws; make that size a parameter"
        )
    return bool(((one == other) | ((one != one) & (other != other))).all())


def _order_of(tensor: Any) -> tuple[int, ...]:
    if not isinstance(tensor, torch.Tensor) or tensor.is_contiguous() or 0 in tensor.stride():
        return ()
    order = tuple(sorted(range(tensor.dim()), key=lambda axis: -tensor.stride()[axis]))
    return () if list(order) == sorted(order) else order


def inputs_of(
    problem: Problem, dims: Dims, dtype: torch.dtype, reference: Any, taken: Collection[str]
) -> list[Input]:
    """Its tensors, and the numbers that depend on its draws. One that has the maker's dtype comes first."""
    drawn: dict[int, tuple[Distribution, torch.Tensor]] = {}

    def make(changed: int | None, seed: int = 0) -> list[Any]:
        def fill(number: int, distribution: Distribution, values: torch.Tensor) -> None:
            generator = torch.Generator().manual_seed(2 * number + (number == changed))
            if distribution is Distribution.NORMAL:
                values.normal_(generator=generator)
            else:
                values.uniform_(0, 0.3 if number == changed else 0.99, generator=generator)
            drawn.setdefault(number, (distribution, values.clone()))

        return made_with(fill, problem, dims, dtype, seed)

    leaves, reseeded = make(None), make(None, 1)
    reached = {
        number: [at for at, each in enumerate(make(number)) if not _is_same(leaves[at], each)]
        for number in list(drawn)
    }
    with making_tensors("cpu"):
        names = _leaf_names(reference, problem.make(dims, dtype, "cpu"))
    inputs: list[Input] = []
    for at, leaf in enumerate(leaves):
        draws = [number for number, its_leaves in reached.items() if at in its_leaves]
        is_tensor = isinstance(leaf, torch.Tensor)
        if not is_tensor and not draws and _is_same(leaf, reseeded[at]):
            continue
        slot = Slot(at, _order_of(leaf))
        distribution, values = drawn[draws[0]] if draws else (Distribution.NORMAL, torch.empty(0))
        is_free = distribution is Distribution.NORMAL or (
            distribution is Distribution.UNIFORM and problem.takes_any_values
        )
        is_as_drawn = (
            is_tensor
            and leaf.is_floating_point()
            and len(draws) == 1
            and reached[draws[0]] == [at]
            and 0 not in leaf.stride()
            and leaf.numel() == values.numel()
            and torch.equal(
                slot.operand(leaf).detach().flatten().double(), values.to(leaf.dtype).flatten().double()
            )
        )
        own_draws = [number for number in draws if reached[number][0] == at]
        inputs.append(
            Input(
                plain_name(names[at], {*taken, *_RESERVED_FOR_INPUTS, *(each.name for each in inputs)}),
                slot,
                is_derived=not (is_as_drawn and is_free) and not (is_tensor and leaf.is_meta),
                is_positive=bool(own_draws)
                and all(drawn[each][0] is not Distribution.NORMAL for each in own_draws),
                requires_grad=is_tensor and leaf.requires_grad,
                draws=own_draws,
            )
        )
    floats = [
        each
        for each in inputs
        if isinstance(leaf := leaves[each.slot.leaf], torch.Tensor) and leaf.is_floating_point()
    ]
    if not floats:
        raise InputError("inputs must give at least one tensor of floating-point numbers")
    first = next((each for each in floats if leaves[each.slot.leaf].dtype == dtype), floats[0])
    return [first, *(each for each in inputs if each is not first)]
