"""Finds small sizes that a problem takes, and how each dim may vary from there."""

from dataclasses import dataclass, field

from .portable.problem import Dims
from .probe import Probe, Seen

_SMALLEST_CAP = 8
_MOST_WORK_OF_A_REAL_PROBE = 1 << 28


@dataclass
class Variable:
    """Dims that change together. Its sizes are the multiples of `step` from `low`."""

    dims: list[str]
    step: int = 1
    low: int = 1


@dataclass
class Sizes:
    probe: Probe
    small: dict[str, int]
    variables: list[Variable] = field(default_factory=list)  # any other dim stays at the problem's size

    def moved(self, *changes: tuple[Variable, int]) -> dict[str, int]:
        return {**self.small, **{dim: size for variable, size in changes for dim in variable.dims}}

    def size_of(self, variable: Variable) -> int:
        return self.small[variable.dims[0]]

    def at_small(self) -> Seen:
        seen = self.probe.at(self.small)
        assert seen is not None
        return seen

    def seen(self, *changes: tuple[Variable, int]) -> Seen | None:
        """None too if the tensors are then others, or have other ranks."""
        seen, usual = self.probe.at(self.moved(*changes)), self.probe.at(self.small)
        if seen is None or usual is None:
            return None
        ranks, usual_ranks = (
            {name: len(shape) for name, shape in each.shapes.items()} for each in (seen, usual)
        )
        return seen if ranks == usual_ranks else None


def _capped(size: int, cap: int) -> int:
    """By halving, which keeps the ratios and the common factors of most dims."""
    while size > cap and size % 2 == 0:
        size //= 2
    return size if size <= 2 * cap else cap


def _small_sizes(probes: list[Probe], usual: Dims, pinned: set[str]) -> tuple[Probe, dict[str, int]]:
    """Raises what the problem does at its own sizes, if it takes none."""
    cap = _SMALLEST_CAP
    while True:
        small = {name: size if name in pinned else _capped(size, cap) for name, size in usual.items()}
        if probe := next((each for each in probes if each.at(small)), None):
            break
        if small == usual:
            error = probes[-1].attempt(small)
            assert isinstance(error, Exception)
            raise error
        cap *= 2
    for name in sorted(usual.keys() - pinned, key=lambda each: (-small[each], each)):
        alike = [each for each in usual if usual[each] == usual[name] and each not in pinned]
        for group in ([name], alike):
            while (size := _capped(small[name], max(small[name] // 2, _SMALLEST_CAP))) < small[name]:
                if not probe.at({**small, **dict.fromkeys(group, size)}):
                    break
                small |= dict.fromkeys(group, size)
    return probe, small


def _variable(sizes: Sizes, dims: list[str], with_data: Probe) -> Variable | None:
    variable, size = Variable(dims), sizes.small[dims[0]]

    def takes(other: int) -> bool:
        seen = sizes.seen((variable, other))
        # With no data, PyTorch lets through some sizes that it otherwise refuses.
        if seen and sizes.probe.device == "meta" and seen.work() < _MOST_WORK_OF_A_REAL_PROBE:
            return bool(with_data.at(sizes.moved((variable, other))) or not with_data.at(sizes.small))
        return seen is not None

    steps = (each for each in range(1, size + 1) if size % each == 0)
    step = next((each for each in steps if takes(size + each) and takes(size + 2 * each)), None)
    if step is None:
        if size % 2 != 0 or not takes(size // 2):
            return None
        step = 1  # it must divide another dim, as key heads do, so the search has to try its sizes
    refused, taken = 0, size // step
    while taken - refused > 1:
        middle = (refused + taken) // 2 if refused > 0 else 1
        refused, taken = (refused, middle) if takes(middle * step) else (middle, taken)
    return Variable(dims, step, taken * step)


def find_sizes(probes: list[Probe], pinned: set[str]) -> Sizes:
    """Adds to `pinned` the dims that cannot vary."""
    problem = probes[0].problem
    with_data = next(each for each in probes if each.device != "meta")
    while True:
        sizes = Sizes(*_small_sizes(probes, problem.dims, pinned))
        stuck = []
        for name in (each for each in problem.dims if each not in pinned):
            if variable := _variable(sizes, [name], with_data):
                sizes.variables.append(variable)
            else:
                stuck.append(name)
        for size in dict.fromkeys(problem.dims[name] for name in stuck):
            alike = [name for name in stuck if problem.dims[name] == size]
            if len(alike) > 1 and (variable := _variable(sizes, alike, with_data)):
                sizes.variables.append(variable)
                stuck = [name for name in stuck if name not in alike]
        pinned.update(stuck)
        if all(sizes.small[name] == problem.dims[name] for name in stuck):
            return sizes
