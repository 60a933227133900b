"""The calls that a repro makes first, for a function that keeps state between calls."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .._errors import Unsupported
from .._function_target import FunctionTarget
from .call_text import CallText

IN_SAME_MEMORY = '''\
def in_same_memory(name, array, buffers={}):
    """Every call gets an operand at the same address, as in a loop that reuses its buffers."""
    buffer = buffers.setdefault(name, array)
    getattr(buffer, "detach", lambda: buffer)()[...] = array
    return buffer'''


@dataclass
class EarlierCall:
    name: str  # of the function that makes it
    target: FunctionTarget
    json: dict[str, Any]  # of its operands and settings
    times: int
    shares_memory: bool

    def definition(self, call: CallText) -> str:
        arrays = ", ".join(each.name for each in call.passed.values())
        lines = [*call.setup(), *call.call_and_wait(), *([] if self.shares_memory else [f"return {arrays}"])]
        return f"def {self.name}():\n" + textwrap.indent("\n".join(lines), "    ")

    def statement(self) -> str:
        if self.times > 1:
            return f"for _ in range({self.times}):\n    {self.name}()"
        if self.shares_memory:
            return f"{self.name}()"
        return f"{self.name}_arrays = {self.name}()  # while they live, the next call's lie elsewhere"


def earlier_calls(
    request: dict[str, Any], own: FunctionTarget, targets: Sequence[FunctionTarget]
) -> list[EarlierCall]:
    calls = [
        EarlierCall(each["name"], targets[each["number"]], each["call"], each["times"], each["shares_memory"])
        for each in request.get("earlier", ())
    ]
    for each in calls:
        if each.target.declaration is not own.declaration:
            raise Unsupported(f"it needs an earlier call of {each.target.name}; `ulpfuzz replay` makes that")
    return calls
