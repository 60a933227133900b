"""Calls a problem's maker and reference at some sizes, for their shapes and for how much they compute."""

import functools
import math
import traceback
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from .._noise.op_kinds import Kind, facts_of, terms_of
from .draws import made_on
from .portable.problem import Dims, Problem
from .portable.results import parameters_of, tensors_by_name

Shape = tuple[int, ...]
_PROBES_KEPT = 4096


@dataclass(frozen=True)
class Step:
    """One op of the reference."""

    name: str
    elements: int
    products: int
    is_random: bool


@dataclass(frozen=True)
class Seen:
    shapes: dict[str, Shape]  # of the leaves by their numbers, the outputs by their names, and ".PARAMETER"
    steps: tuple[Step, ...]
    dtypes: dict[str, torch.dtype] = field(default_factory=dict)  # of the outputs
    written: tuple[int, ...] = ()  # the leaves that the reference updates in place

    def work(self) -> int:
        """Roughly, in multiply-adds."""
        return sum(30 * each.elements + each.products for each in self.steps)


class _Counting(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.steps: list[Step] = []

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        facts = facts_of(op)
        first = result[0] if isinstance(result, tuple | list) and result else result
        if facts.kind is not Kind.VIEW and isinstance(first, torch.Tensor):
            read = max((each.numel() for each in args if isinstance(each, torch.Tensor)), default=0)
            products = first.numel() * terms_of(facts, args, {}) if facts.kind is Kind.PRODUCT else 0
            if "attention" in facts.name:
                products = 2 * args[0].numel() * args[1].shape[-2]
                read = max(read, products // args[0].shape[-1])
            elements = max(first.numel(), read if facts.kind is Kind.SUM else 0)
            # A fused attention is marked as random even with no dropout.
            is_random = facts.is_random and "attention" not in facts.name
            self.steps.append(Step(facts.name, elements, products, is_random))
        elif facts.name == "_local_scalar_dense":  # `item` may be all that a loop does for an empty sequence
            self.steps.append(Step(facts.name, 1, 0, False))
        return result


def merged_by_name(steps: tuple[Step, ...]) -> dict[str, tuple[int, int, int]]:
    """For each op: its calls, their elements, and their products."""
    calls = Counter(each.name for each in steps)
    return {
        name: (
            count,
            sum(each.elements for each in steps if each.name == name),
            sum(each.products for each in steps if each.name == name),
        )
        for name, count in calls.items()
    }


class Probe:
    def __init__(self, problem: Problem, dtype: torch.dtype, device: str) -> None:
        """On the device "meta", nothing is computed, so any size is quick."""
        self.problem, self.dtype, self.device = problem, dtype, device
        self._cached = functools.lru_cache(_PROBES_KEPT)(self._call)

    def _call(self, dims: tuple[tuple[str, int], ...]) -> Seen | Exception:
        sizes = dict(dims)
        try:
            leaves, structure = made_on(self.device, self.problem, sizes, self.dtype)
            tensors = {number: each for number, each in enumerate(leaves) if isinstance(each, torch.Tensor)}
            shapes = {str(number): tuple(each.shape) for number, each in tensors.items()}
            versions = {number: each._version for number, each in tensors.items() if not each.is_inference()}
            reference = self.problem.reference(sizes, self.dtype, self.device)
            args, kwargs = pytree.tree_unflatten(leaves, structure)
            saved = [each.clone() for each in buffers_of(reference)]
            with torch.no_grad(), torch.device(self.device), _Counting() as counting:
                outputs = tensors_by_name(reference(*args, **kwargs))
            for buffer, before in zip(buffers_of(reference), saved, strict=True):
                buffer.copy_(before)
        except Exception as error:
            traceback.clear_frames(error.__traceback__)  # or the cache would keep their tensors
            return error
        shapes |= {name: tuple(each.shape) for name, each in outputs.items()}
        shapes |= {f".{name}": tuple(each.shape) for name, each in parameters_of(reference).items()}
        if any(math.prod(each) == 0 for each in shapes.values()):
            return ValueError("a tensor is empty")
        return Seen(
            shapes,
            tuple(counting.steps),
            {name: each.dtype for name, each in outputs.items()},
            tuple(number for number, version in versions.items() if tensors[number]._version != version),
        )

    def attempt(self, dims: Dims) -> Seen | Exception:
        return self._cached(tuple((name, dims[name]) for name in self.problem.dims))

    def at(self, dims: Dims) -> Seen | None:
        """None if the maker or the reference does not take these sizes."""
        seen = self.attempt(dims)
        return seen if isinstance(seen, Seen) else None


def probes_of(problem: Problem, dtype: torch.dtype, device: str) -> list[Probe]:
    """In the order in which to try them."""
    devices = ["meta", "cpu", *([device] if device != "cpu" and torch.cuda.is_available() else [])]
    return [Probe(problem, dtype, each) for each in devices]


def buffers_of(function: Any) -> list[torch.Tensor]:
    """Those that a call may update, such as running statistics."""
    return list(function.buffers()) if isinstance(function, torch.nn.Module) and function.training else []
