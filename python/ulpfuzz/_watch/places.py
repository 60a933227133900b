"""The module and the line of the user's that a call comes from."""

import os
import sys
import weakref
from dataclasses import dataclass
from types import FrameType
from typing import Any

import torch

from .report import Place

_LIBRARY_FOLDERS = tuple(
    os.path.dirname(file) + os.sep for file in (torch.__file__, os.path.dirname(__file__))
)
_MODULE_CALL = torch.nn.Module._call_impl.__code__
_MOST_REMEMBERED_NODES = 100_000


@dataclass(frozen=True)
class _CallSite:
    line: str = ""
    kind: str = ""
    modules: tuple[weakref.ref[Any], ...] = ()  # from the innermost

    def module(self) -> str:
        if not self.modules:
            return ""
        inner, root = self.modules[0](), self.modules[-1]()
        names = [] if root is None else [name for name, each in root.named_modules() if each is inner]
        return f"{names[0]} ({self.kind})" if names and names[0] else self.kind


def _site_on_stack() -> _CallSite:
    line, modules = "", []
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        code = frame.f_code
        # Reading a frame's locals keeps them alive for as long as it runs, so no other frame's are read.
        if code is _MODULE_CALL:
            modules.append(frame.f_locals["self"])
        is_users = not code.co_filename.startswith(_LIBRARY_FOLDERS) and code.co_name != "__torch_dispatch__"
        if is_users and not line:
            line = f"{code.co_filename}:{frame.f_lineno}"
        frame = frame.f_back
    return _CallSite(line, type(modules[0]).__name__ if modules else "", tuple(map(weakref.ref, modules)))


def users_line() -> str:
    return _site_on_stack().line


class Places:
    def __init__(self) -> None:
        self._sites: dict[int, _CallSite] = {}  # by the sequence number of an autograd node
        self._last_node = torch._C._autograd._get_sequence_nr() - 1

    def note_call(self) -> None:
        """Autograd makes a call's node just before the call, so a new node is this call's."""
        node = torch._C._autograd._get_sequence_nr() - 1
        if node == self._last_node or torch._C._current_autograd_node() is not None:
            return
        self._last_node = node
        if len(self._sites) >= _MOST_REMEMBERED_NODES:
            del self._sites[next(iter(self._sites))]
        self._sites[node] = _site_on_stack()

    def of_running_call(self, op: str, number: int) -> Place:
        node = torch._C._current_autograd_node()
        site = _site_on_stack() if node is None else self._sites.get(node._sequence_nr(), _CallSite())
        return Place(op, "forward" if node is None else "backward", number, site.module(), site.line)
