"""The package's exceptions, and the text of its error messages."""

import difflib
import os
import traceback
from collections.abc import Collection

EXIT_BAD_INPUT = 2
EXIT_ENVIRONMENT = 3


class Unsupported(Exception):
    """A target raises this for a case that it does not take. That is counted apart, and is no finding."""


class InputError(ValueError):
    """An argument or a file is at fault."""


class EnvironmentFailure(RuntimeError):
    """The machine, a library or ulpfuzz itself is at fault."""


def error_for(status: int, text: str) -> Exception:
    return InputError(text) if status == EXIT_BAD_INPUT else EnvironmentFailure(text)


def _is_own_or_pytorchs(file: str) -> bool:
    return file.startswith(os.path.dirname(__file__) + os.sep) or f"{os.sep}torch{os.sep}" in file


def _message_of(error: BaseException) -> str:
    """Triton's CompilationError begins with a page of the kernel's source, and may give no cause itself."""
    while hasattr(error, "error_message") and error.__cause__ is not None:
        error = error.__cause__
    return str(getattr(error, "error_message", None) or error)


def describe_exception(error: BaseException, file: str) -> str:
    """One line: the last place in `file` that the exception passed, its type and its message.

    A backward pass runs outside `file`, and so is placed by the last line of any function named `backward`.
    """
    frames = traceback.extract_tb(error.__traceback__)
    passed = [at for at in frames if at.filename == file] or [
        at for at in frames if at.name == "backward" and not _is_own_or_pytorchs(at.filename)
    ]
    place = f"{os.path.basename(passed[-1].filename)}:{passed[-1].lineno}: " if passed else ""
    kind = "" if isinstance(error, InputError) else type(error).__name__
    return place + ": ".join(filter(None, [kind, " ".join(_message_of(error).split())]))


def require_among(what: str, typed: object, valid: Collection[str]) -> str:
    if isinstance(typed, str) and typed in valid:
        return typed
    nearest = difflib.get_close_matches(str(typed).lower(), valid, 1)
    hint = f"; did you mean {nearest[0]!r}?" if nearest else ""
    raise InputError(f"unknown {what} {typed!r}{hint} (there are: {', '.join(valid) or 'none'})")
