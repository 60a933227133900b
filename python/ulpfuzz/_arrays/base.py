"""What a run needs from an array library."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any

from .. import _cuda
from .._call import Call, Operand
from .._errors import InputError


class Overrun(Exception):
    """The function wrote past the end of an array that it had allocated."""


class Arrays(ABC):
    has_strides = True
    has_gradients = False

    def __init__(self, module: ModuleType, device: str) -> None:
        self.module = module
        self.device = device
        self._poison: int | None = None  # the byte that fills new arrays
        self._allocators = {
            (owner, name): getattr(owner, name) for owner, name in self.allocators() if hasattr(owner, name)
        }
        self._poisoners = {
            place: self._poisoning(allocate, "empty" in place[1])
            for place, allocate in self._allocators.items()
        }

    def allocators(self) -> list[tuple[object, str]]:
        """The functions that a kernel's wrapper makes its arrays with, as attributes."""
        return [(self.module, "empty"), (self.module, "empty_like")]

    def version(self) -> str:
        return f"{self.module.__name__} {self.module.__version__}"

    @abstractmethod
    def dtype(self, name: str) -> Any:
        """Raises InputError if the library has no such dtype."""

    @abstractmethod
    def running(self, call: Call) -> contextlib.AbstractContextManager[object]:
        """Sets the library up for one call, as by choosing its stream."""

    @abstractmethod
    def view(self, operand: Operand, call: Call) -> Any:
        """An array over the operand's memory, or a copy if the library has no strides."""

    @abstractmethod
    def zeros(self, operand: Operand) -> Any:
        """PyTorch's are in the operand's order, by which it may choose a gradient's kernel."""

    @abstractmethod
    def as_array(self, result: object) -> Any | None:
        """None if the result is not an array of this library."""

    @abstractmethod
    def store(self, result: Any, operand: Operand, call: Call) -> None:
        """Copies an array of the operand's shape and dtype into its memory."""

    def copy(self, array: Any) -> Any:
        return array.copy()

    def current_stream(self) -> int:
        """Where the library queues its work now, which a function may change. It is 0 on the CPU."""
        return 0

    def await_results(self, results: Sequence[Any]) -> None:  # noqa: B027
        """Waits for the results, if the library computes them on a stream of its own."""

    def gradients(self, function: Callable[..., Any], inputs: list[Any], grad_out: Any) -> Sequence[Any]:
        raise InputError(f"{self.module.__name__} has no automatic differentiation")

    def writable(self, leaf: Any) -> Any:
        """An alias of an autograd leaf that the function may change in place."""
        return leaf

    def memory_of_new(self, array: Any) -> tuple[int, int] | None:
        """The address and the size of what `empty` gave, if it holds data on the target's device."""
        return None

    def poison_new(self, array: Any, poison: int, is_empty: bool) -> None:
        if memory := self.memory_of_new(array):
            _cuda.fill(memory[0], poison, memory[1], self.current_stream())

    def _poisoning(self, allocate: Callable[..., Any], is_empty: bool) -> Callable[..., Any]:
        def poisoned(*arguments: Any, **named: Any) -> Any:
            array = allocate(*arguments, **named)
            if self._poison is not None and named.get("out") is None:
                self.poison_new(array, self._poison, is_empty)
            return array

        return poisoned

    @contextlib.contextmanager
    def poisoning_new_arrays(self, poison: int | None) -> Iterator[None]:
        """Fills arrays from `empty` as the output is filled, or reused memory could hide a missing write."""
        self._poison = poison
        for (owner, name), allocate in self._poisoners.items() if poison is not None else ():
            setattr(owner, name, allocate)
        try:
            yield
        finally:
            for (owner, name), allocate in self._allocators.items() if poison is not None else ():
                setattr(owner, name, allocate)
            self._poison = None

    def require_guards_intact(self) -> None:  # noqa: B027
        """Raises Overrun if a guard band has changed since the last time, where the library has those."""
