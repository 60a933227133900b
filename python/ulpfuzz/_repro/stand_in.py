"""Replaces the package ulpfuzz for a repro, so that the target's files import where it is not installed."""

import contextlib
import dataclasses
import os
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

# The function and the options of each target, by "FILE::NAME". One with a reference has that and its
# inputs beside the function.
targets: dict[str, tuple[Any, Any]] = {}


def target(
    op: Any = None, name: str | None = None, options: Any = None, **named: Any
) -> Callable[[Any], Any]:
    file = os.path.basename(sys._getframe(1).f_code.co_filename)

    def declare(function: Any) -> Any:
        own_name = name or getattr(function, "__name__", op or type(function).__name__).strip("<>")
        problem = (function, named.get("reference"), named["inputs"]) if named.get("inputs") else None
        targets[f"{file}::{own_name}"] = problem or function, options
        return function

    return declare


def op(*_: Any, **__: Any) -> Callable[[Any], Any]:
    return lambda reference: reference


@contextlib.contextmanager
def _do_nothing(*_: Any, **__: Any) -> Iterator[None]:
    yield


@dataclasses.dataclass(init=False)
class _Record(types.SimpleNamespace):
    """Takes any fields, also through `dataclasses.replace`."""


compiling = fuzz = assert_correct = assert_matches = watch = _do_nothing
Call = Contract = Finding = Limit = Operand = Result = _Record
Unsupported, InputError, EnvironmentFailure = NotImplementedError, ValueError, RuntimeError
