"""What a run needs from an array library."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any

from .. import _cuda
from .._call import Call, Operand
from .._errors import InputError


class Arrays(ABC):
    has_strides = True
    has_gradients = False

    def __init__(self, module: ModuleType, device: str) -> None:
        self.module = module
        self.device = device
        self._poison: int | None = None  # the byte that fills new arrays
        self._allocators = {
            name: getattr(module, name) for name in ("empty", "empty_like") if hasattr(module, name)
        }
        self._poisoners = {name: self._poisoning(allocate) for name, allocate in self._allocators.items()}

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
        """The address and the size of what `empty` gave, if it holds real numbers on the target's device."""
        return None

    def _poisoning(self, allocate: Callable[..., Any]) -> Callable[..., Any]:
        def poisoned(*arguments: Any, **named: Any) -> Any:
            array = allocate(*arguments, **named)
            memory = self.memory_of_new(array)
            if memory is not None and self._poison is not None:
                _cuda.fill(memory[0], self._poison, memory[1], self.current_stream())
            return array

        return poisoned

    @contextlib.contextmanager
    def poisoning_new_arrays(self, call: Call) -> Iterator[None]:
        """Fills arrays from `empty` as the output is filled, or reused memory could hide a missing write."""
        outputs = [each for each in call.operands.values() if not each.is_read and each.count > 0]
        # An output that is in place holds its input, but the byte before it is poison.
        addresses = [each.address - bool(each.memory_of) for each in outputs]
        self._poison = _cuda.byte_at(addresses[0], call.stream) if addresses else None
        vars(self.module).update(self._poisoners)
        try:
            yield
        finally:
            vars(self.module).update(self._allocators)
            self._poison = None
