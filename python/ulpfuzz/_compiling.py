"""Tells a call that is compiling or autotuning from one that hangs, by looking at its stack."""

import contextlib
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field

from . import _native

_COMPILERS = (
    "<frozen importlib",
    "/triton/compiler/",
    "/triton/runtime/build.py",
    "/triton/runtime/cache.py",
    "/triton/testing.py",
    "/torch/_dynamo/convert_frame.py",
    "/torch/_inductor/async_compile.py",
    "/torch/_inductor/codecache.py",
    "/torch/_inductor/compile_fx.py",
    "/torch/_inductor/runtime/benchmarking.py",
    "/torch/utils/cpp_extension.py",
    "/jax/_src/compiler.py",
    "/jax/_src/interpreters/mlir.py",
    "/cupy/cuda/compiler.py",
    "/numba/core/compiler.py",
)
_POLL_SECONDS = 0.02
_LONGEST_COMPILATION = 600.0

# A compiler may hold the GIL and keep the polling thread out, so each extension is several deadlines long.
_DEADLINES_WHILE_COMPILING = 6.0

# A first call may set up a library, or use a compiler that is not in the list.
_DEADLINES_OF_A_FIRST_CALL = 6.0


@dataclass
class _Run:
    watchdog: int  # the address of the core's
    thread: int = field(default_factory=threading.get_ident)
    started: float = field(default_factory=time.monotonic)
    compiling_depth: int = 0  # how many `with compiling():` blocks it is inside


_lock = threading.Lock()
_running: dict[int, _Run] = {}  # by thread


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Marks a target's own slow set-up, so that it is not taken for a hang. Elsewhere it does nothing."""
    run = _running.get(threading.get_ident(), _Run(0))
    run.compiling_depth += 1
    try:
        yield
    finally:
        run.compiling_depth -= 1


def _is_in_compiler(thread: int) -> bool:
    frame = sys._current_frames().get(thread)
    stack = traceback.walk_stack(frame) if frame else ()
    return any(part in each.f_code.co_filename for each, _ in stack for part in _COMPILERS)


def poll_for_compilers() -> None:
    while True:
        time.sleep(_POLL_SECONDS)
        with _lock:
            for run in _running.values():
                age = time.monotonic() - run.started
                if _POLL_SECONDS < age < _LONGEST_COMPILATION and (
                    run.compiling_depth > 0 or _is_in_compiler(run.thread)
                ):
                    _native.library().ulpfuzz_postpone(run.watchdog, _DEADLINES_WHILE_COMPILING)


@contextlib.contextmanager
def extending_deadline(watchdog: int, is_first: bool) -> Iterator[None]:
    run = _Run(watchdog)
    if is_first:
        _native.library().ulpfuzz_postpone(watchdog, _DEADLINES_OF_A_FIRST_CALL)
    with _lock:
        _running[run.thread] = run
    try:
        yield
    finally:
        with _lock:
            del _running[run.thread]
