"""A worker process for Python targets. The C++ core runs its loop, and calls back here for each case."""

import contextlib
import ctypes
import functools
import gc
import hashlib
import importlib
import json
import os
import platform
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

from . import _compiling, _native
from ._arrays.base import Overrun
from ._call import read_call
from ._custom_op import custom_ops
from ._declaration import Declaration, declarations
from ._description import describe
from ._errors import (
    EXIT_BAD_INPUT,
    EXIT_ENVIRONMENT,
    EnvironmentFailure,
    InputError,
    Unsupported,
    describe_exception,
)
from ._fingerprint import fingerprint
from ._function_target import FunctionTarget, targets_of
from ._loading import declarations_in, imported
from ._misuse import Misuse
from ._modules import UserModules
from ._reference import evaluate
from ._schema import Definitions, built_in_op_names

_OUT_OF_MEMORY_WORDS = (
    "OutOfMemoryError",
    "MemoryError",
    "RESOURCE_EXHAUSTED",
    "_ALLOC_FAILED",
    "allocate memory",
    "CUDA error: out of memory",
    "[CUDA]: out of memory",
    "CUDA_ERROR_OUT_OF_MEMORY",
)
_TRITON_REFUSALS = ("OutOfResources", "exceeds triton maximum tensor numel")
_TORCH_REFUSALS = (
    "No available kernel",
    "No viable backend",
    "is not correctly aligned",
    "no kernel found to launch",
    "unable to find an engine",
    "No execution plans support the graph",
    "No valid execution plans built",
    "No valid engine configs",
)
_MISSING_COMPILERS = ("No working C++ compiler", "Failed to find C compiler", "Cannot find a working triton")
_REFUSALS = _TRITON_REFUSALS + _TORCH_REFUSALS + _MISSING_COMPILERS

_targets: list[FunctionTarget] = []
_have_run: set[int] = set()
_run_lock = threading.Lock()
_this_thread = threading.local()
_answers: dict[int, Any] = {}  # each thread's latest, kept alive while the core reads it


def _targets_of(
    declaration: Declaration, family: str, is_builtin: bool, ops: Definitions
) -> list[FunctionTarget]:
    name = f"{family}.{declaration.name}"
    if declaration.inputs is None:
        return targets_of(declaration, name, is_builtin, ops)
    return _with_pytorch("targets").declared_targets(declaration, name)  # type: ignore[no-any-return]


def _with_pytorch(module: str) -> Any:
    """A module of `_problems`. Most workers never need those, or PyTorch."""
    try:
        return importlib.import_module(f"{__package__}._problems.{module}")
    except ModuleNotFoundError as error:
        raise EnvironmentFailure(f"{sys.executable}: {error}; ULPFUZZ_PYTHON names another Python") from None


def _register(targets: list[FunctionTarget], code_hash: str) -> list[dict[str, Any]]:
    """Adds the targets, and describes them. A built-in one has no `code_hash`."""
    described = []
    for target in targets:
        triton = f"triton {sys.modules['triton'].__version__}" if sys.modules.get("triton") else ""
        versions = code_hash, target.arrays.version(), triton, f"Python {platform.python_version()}"
        libraries = ", ".join(filter(None, versions))
        described.append({**describe(target), "number": len(_targets), "libraries": libraries})
        _targets.append(target)
    return described


def _ops_for(file: Path, earlier: int) -> Definitions:
    """The user's ops that the file's targets can name. Its import followed the first `earlier` of them.

    One worker loads several files. An op that replaces a built-in one for another of them does not for this.
    """
    return {
        op.definition["name"]: op.definition
        for number, op in enumerate(custom_ops)
        if number >= earlier
        or op.definition["name"] not in built_in_op_names()
        or UserModules(file).reaches(Path(op.file))
    }


@functools.cache  # a worker that has described targets to the supervisor may go on to run them
def _describe_file(file: Path) -> dict[str, Any]:
    earlier = len(custom_ops)
    found = declarations_in(file)
    # The hash keeps a campaign from being resumed on code that has changed.
    code_hash = f"{file.name} {fingerprint(file)}"
    described, ops = [], _ops_for(file, earlier)
    for each in found:
        try:
            described += _register(_targets_of(each, file.stem, False, ops), code_hash)
        except (InputError, EnvironmentFailure) as error:
            raise type(error)(f"{each.file}:{each.line}: {each.name}: {error}") from None
    return {"targets": described}


@functools.cache
def _describe_family(family: str) -> dict[str, Any]:
    try:
        package = importlib.import_module(f"{__package__}._{family}_targets")
    except ImportError as error:
        raise EnvironmentFailure(f"{sys.executable}: {error}; ULPFUZZ_PYTHON names another Python") from None
    found = [each for each in declarations if os.path.dirname(each.file) in package.__path__]
    return {
        "targets": [target for each in found for target in _register(_targets_of(each, family, True, {}), "")]
    }


@functools.cache
def _describe_solution(file: Path, reference: Path, any_shape: bool) -> dict[str, Any]:
    targets = _with_pytorch("targets").solution_targets(file, vars(imported(file)), reference, any_shape)
    of_reference = hashlib.sha256(reference.read_bytes()).hexdigest()[:12]
    hashes = f"{file.name} {fingerprint(file)}, {reference.name} {of_reference}"
    return {"targets": _register(targets, hashes)}


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """An import of PyTorch makes many lasting objects, which the collector would walk again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@_without_collection()
def _describe(request: dict[str, Any]) -> dict[str, Any]:
    if request.get("reference"):
        return _describe_solution(Path(request["file"]), Path(request["reference"]), request["any_shape"])
    return _describe_file(Path(request["file"])) if "file" in request else _describe_family(request["family"])


def _write_repro(request: dict[str, Any]) -> dict[str, Any]:
    from ._repro import write_repro  # most workers never need it

    return write_repro(_targets[request["number"]], request, _targets)


def _about_a_problem(request: dict[str, Any]) -> dict[str, Any]:
    _keep_thread_state()
    answer = getattr(_with_pytorch("requests"), request["type"])
    try:
        return answer(_targets[request["number"]], request)  # type: ignore[no-any-return]
    except Exception as error:
        is_full = _status_of(error) == _native.OUT_OF_MEMORY or any(
            each in str(error) for each in _OUT_OF_MEMORY_WORDS
        )
        return {"out_of_memory" if is_full else "unsupported": str(error).partition("\n")[0]}


# The core's requests, by their "type".
_HANDLERS = {
    "describe": _describe,
    "repro": _write_repro,
    "derive_inputs": _about_a_problem,
    "expect": _about_a_problem,
}


def _answer(request: dict[str, Any]) -> dict[str, Any]:
    handler = _HANDLERS.get(request.get("type", ""))
    if handler is None:
        raise EnvironmentFailure(f"the core sent a request of the unknown type {request.get('type')!r}")
    return handler(request)


def _ask(request: bytes) -> int:
    try:
        answer = _answer(json.loads(request))
    except (InputError, EnvironmentFailure) as error:
        status = EXIT_BAD_INPUT if isinstance(error, InputError) else EXIT_ENVIRONMENT
        answer = {"error": str(error), "status": status}
    except BaseException as error:
        answer = {"error": describe_exception(error, ""), "status": EXIT_ENVIRONMENT}
    text = json.dumps(answer, ensure_ascii=False).encode(errors="replace")
    kept = _answers[threading.get_ident()] = ctypes.create_string_buffer(text)
    return ctypes.addressof(kept)


def _status_of(error: BaseException) -> int:
    text = f"{type(error).__name__} {error} {error.__cause__}"
    if isinstance(error, Unsupported | NotImplementedError) or any(each in text for each in _REFUSALS):
        return _native.UNSUPPORTED
    return _native.OUT_OF_MEMORY if any(each in text for each in _OUT_OF_MEMORY_WORDS) else _native.FAILED


def _set_message(message: Any, text: str) -> None:
    # The second step drops a character that the cut has split.
    whole_letters = text.encode(errors="replace")[: _native.MESSAGE_BYTES - 1].decode(errors="ignore")
    message[0].text = whole_letters.encode()


def _report(error: BaseException, file: str, message: Any) -> int:
    is_plain = isinstance(error, Unsupported) and str(error)
    _set_message(message, str(error) if is_plain else describe_exception(error, file))
    return _status_of(error)


def _report_misuse(message: Any, text: str) -> int:
    """The prefix makes the core end the command with status 2, and record no finding."""
    _set_message(message, f"misuse: {text}")
    return _native.FAILED


def _call_hook(number: int, what: str, message: Any, work: Callable[[FunctionTarget], None]) -> int:
    """Calls a target's `supports` or `contract`. No kernel runs there, so an exception is no finding."""
    target = _targets[number]
    try:
        work(target)
    except BaseException as error:
        file = target.declaration.file
        if _status_of(error) != _native.FAILED:
            return _report(error, file, message)
        return _report_misuse(message, f"its {what} fails: {describe_exception(error, file)}")
    return _native.OK


def _evaluate(number: int, call: Any, is_budget: int, message: Any) -> int:
    op = custom_ops[number]
    try:
        evaluate(op, read_call(call[0]), bool(is_budget))
    except BaseException as error:
        return _report(error, op.file, message)
    return _native.OK


def _supports(number: int, call: Any, message: Any) -> int:
    return _call_hook(number, "`supports`", message, lambda each: each.check_support(read_call(call[0])))


def _prepare(number: int, call: Any, contract: Any, message: Any) -> int:
    return _call_hook(number, "contract", message, lambda each: each.prepare(read_call(call[0]), contract[0]))


def _report_run(error: BaseException, target: FunctionTarget, message: Any) -> int:
    file = target.declaration.file
    if isinstance(error, Overrun):
        _set_message(message, str(error))
        return _native.OVERRUN
    # A built-in target is declared correctly, so its malformed result is the framework's bug.
    if isinstance(error, Misuse) and not target.is_builtin:
        return _report_misuse(message, f"the function does not fit {target.binding.op.name}: {error}")
    status = _report(error, file, message)
    is_missing = isinstance(error, EnvironmentFailure | ModuleNotFoundError)
    return _native.ENVIRONMENT_FAILURE if is_missing and status == _native.FAILED else status


def _keep_thread_state() -> None:
    """Python would make and destroy a lane's thread state, with its stack, in every call from the core."""
    if not hasattr(_this_thread, "is_kept"):
        _this_thread.is_kept = True
        ctypes.pythonapi.PyGILState_Ensure()


def _run(number: int, call: Any, watchdog: int, poison: int, message: Any) -> int:
    _keep_thread_state()
    with _run_lock, _compiling.extending_deadline(watchdog, is_first=number not in _have_run):
        _have_run.add(number)
        try:
            _targets[number].run(read_call(call[0]), None if poison < 0 else poison)
        except BaseException as error:
            return _report_run(error, _targets[number], message)
        return _native.OK


HOST = _native.HostStruct(
    _native.Ask(_ask),
    _native.Supports(_supports),
    _native.Prepare(_prepare),
    _native.Run(_run),
    _native.Evaluate(_evaluate),
)


def serve(supervisor: str) -> NoReturn:
    # Several workers share a GPU, and JAX would take most of it for the first.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    threading.Thread(target=_compiling.poll_for_compilers, daemon=True).start()
    os._exit(_native.library().ulpfuzz_serve(HOST, supervisor.encode()))
