"""Notices kernels that bypass PyTorch's dispatcher, so that a clean report does not seem to cover them."""

import sys
import weakref
from collections import Counter
from typing import Any

import torch

from .places import users_line
from .tensors import is_plain, tensors_in


class UnseenKernels:
    """Triton names its launches. Any other kernel shows when memory from `empty` is read before any op has
    written to it."""

    def __init__(self, counts: Counter[str]) -> None:
        self._counts = counts
        self._unwritten: weakref.WeakKeyDictionary[Any, str] = (
            weakref.WeakKeyDictionary()
        )  # storages, with lines
        self._hooks: Any = None

    def start(self) -> None:
        if knobs := sys.modules.get("triton.knobs"):
            self._hooks = knobs.runtime.launch_enter_hook
            self._hooks.add(self._note_launch)

    def stop(self) -> None:
        if self._hooks is not None:
            self._hooks.remove(self._note_launch)
        self._hooks = None
        self._unwritten.clear()

    def _note_launch(self, metadata: Any) -> None:
        self._counts[metadata.get()["name"]] += 1
        self._unwritten.clear()  # it may have filled any of them

    def note_allocation(self, returned: Any) -> None:
        for each in filter(is_plain, tensors_in(returned)):
            if each.numel() > 0:
                self._unwritten[each.untyped_storage()] = users_line()

    def note_use(self, read: list[torch.Tensor], written: list[torch.Tensor]) -> None:
        if not self._unwritten:
            return
        for each in written:
            self._unwritten.pop(each.untyped_storage(), None)
        for each in read:
            if (line := self._unwritten.pop(each.untyped_storage(), None)) is not None:
                self._counts[f"one that fills the tensor from {line or 'an unknown line'}"] += 1
