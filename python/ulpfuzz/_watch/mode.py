"""Stands between PyTorch's dispatcher and its kernels, on every thread of a step."""

import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from .aten_call import AtenCall, computes_nothing
from .inspector import Inspector
from .report import Limits, Report


class WatchMode(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, report: Report, out: Path, limits: Limits) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._report = report
        self._inspector = Inspector(report, out, limits)
        self._lock = threading.RLock()  # autograd has a thread for each GPU

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)  # type: ignore[no-untyped-call]
        self._inspector.end_step()

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if computes_nothing(function):
            return function(*args, **kwargs)
        call = AtenCall(function, args, kwargs)
        is_ready = self._check(self._inspector.before, call)
        returned = function(*args, **kwargs)
        if is_ready:
            call.returned = returned
            self._check(self._inspector.after, call)
        return returned

    def _check(self, check: Callable[[AtenCall], bool | None], call: AtenCall) -> bool:
        with self._lock, torch._C.DisableTorchFunction():
            start = time.monotonic()
            try:
                return bool(check(call))
            except Exception as error:  # such as a lack of memory, which must not end the user's step
                cause = str(error).strip().partition("\n")[0]
                self._report.skip(call.name, f"the check failed: {type(error).__name__}: {cause}")
                return False
            finally:
                self._report.seconds += time.monotonic() - start
