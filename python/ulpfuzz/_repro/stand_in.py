"""Replaces the package ulpfuzz for a repro, so that the target's files import where it is not installed."""

import contextlib
import dataclasses
import os
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

# The function and the options of each target, by "FILE::NAME".
targets: dict[str, tuple[Any, Any]] = {}


def target(op: str, name: str | None = None, options: Any = None, **_: Any) -> Callable[[Any], Any]:
    file = os.path.basename(sys._getframe(1).f_code.co_filename)

    def declare(function: Any) -> Any:
        targets[f"{file}::{name or getattr(function, '__name__', op).strip('<>')}"] = function, options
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


compiling = fuzz = assert_correct = watch = _do_nothing
Call = Contract = Finding = Limit = Operand = Result = _Record
Unsupported, InputError, EnvironmentFailure = NotImplementedError, ValueError, RuntimeError
