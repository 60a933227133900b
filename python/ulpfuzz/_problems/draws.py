"""Runs a maker with its random draws taken from a case's recipes. Whatever it does next still happens."""

import enum
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from .portable.flat import flattened
from .portable.problem import Dims, Problem, making_tensors


class Distribution(enum.Enum):
    NORMAL = enum.auto()
    UNIFORM = enum.auto()
    WHOLE = enum.auto()


_DISTRIBUTIONS = {
    **dict.fromkeys(("randn", "randn_like", "normal_"), Distribution.NORMAL),
    **dict.fromkeys(("rand", "rand_like", "uniform_"), Distribution.UNIFORM),
    **dict.fromkeys(("randint", "randint_like"), Distribution.WHOLE),
}

_MOST_DISTINCT_VALUES = 1_000_003  # a prime, so that rows differ

# Fills a new, contiguous tensor for the draw of that number, with standard normal values or any others.
Fill = Callable[[int, Distribution, torch.Tensor], None]


def _within_unit(values: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Keeps the values from 0 to under 1, and brings the others there."""
    sizes = values.abs_().nan_to_num_(0)
    return torch.where(sizes < 1, sizes, 1 - 0.5 / sizes).clamp_(max=1 - torch.finfo(dtype).eps / 2)


class _Drawing(TorchDispatchMode):
    def __init__(self, fill: Fill) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._fill = fill
        self._count = 0

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        drawn = op(*args, **(kwargs or {}))
        distribution = _DISTRIBUTIONS.get(op.overloadpacket.__name__)
        if distribution is None or drawn.is_complex() or drawn.numel() == 0:
            return drawn
        given = {
            **dict(zip((each.name for each in op._schema.arguments), args, strict=False)),
            **(kwargs or {}),
        }
        dtype = torch.float64 if distribution is Distribution.WHOLE else drawn.dtype
        values = torch.empty(drawn.shape, dtype=dtype)
        self._fill(self._count, distribution, values)
        self._count += 1
        if distribution is Distribution.NORMAL:
            return drawn.copy_(values * given.get("std", 1) + given["mean"] if "mean" in given else values)
        low, high = given.get("low", given.get("from", 0)), given.get("high", given.get("to", 1))
        values = _within_unit(values, dtype) * (high - low)
        return drawn.copy_((values.floor_() if distribution is Distribution.WHOLE else values) + low)


def _with_data(leaf: Any, device: str, generator: torch.Generator) -> Any:
    """A maker's leaf on the device, filled in if it is `any_values`. A large one repeats its values."""
    if not isinstance(leaf, torch.Tensor):
        return leaf
    if not leaf.is_meta or device == "meta":
        return leaf.detach().to(device)
    count = min(leaf.numel(), _MOST_DISTINCT_VALUES)
    values = torch.randn(count, generator=generator, device="cpu").to(leaf.dtype).to(device)
    return values.repeat(-(-leaf.numel() // max(count, 1)))[: leaf.numel()].view(leaf.shape)


def made_on(device: str, problem: Problem, dims: Dims, dtype: torch.dtype) -> tuple[list[Any], Any]:
    """The leaves of the maker's arguments, from its own draws, and their structure."""
    home = "meta" if device == "meta" else "cpu"
    with making_tensors(home):
        leaves, structure = flattened(problem.make(dims, dtype, home))
    generator = torch.Generator().manual_seed(0)
    return [_with_data(each, device, generator) for each in leaves], structure


def made_with(fill: Fill, problem: Problem, dims: Dims, dtype: torch.dtype, seed: int) -> list[Any]:
    """The leaves of the maker's arguments, on the CPU. Its other draws, such as `randperm`, follow `seed`."""
    with making_tensors("cpu", seed), _Drawing(fill):
        made = problem.make(dims, dtype, "cpu")
    return flattened(made)[0]
