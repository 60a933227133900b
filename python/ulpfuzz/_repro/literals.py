"""Values as Python source. It is all ASCII, and no value can end its own literal."""

import enum
import json
import math
import sys
from collections.abc import Iterable

from .._function_target import FunctionTarget

_WIDTH = 88  # beyond the indentation


class NoLiteral(Exception):
    pass


def number(value: float) -> str:
    if math.isnan(value):
        return "math.nan"
    return repr(value) if math.isfinite(value) else "math.inf" if value > 0 else "-math.inf"


def literal(value: object) -> str:
    kind = type(value)
    if isinstance(value, str) and kind is str:
        return json.dumps(value) if value.isascii() else ascii(value)
    if value is None or kind in (bool, int):
        return repr(value)
    if isinstance(value, float) and kind is float:
        return number(value)
    if isinstance(value, tuple) and kind is tuple:
        return f"({', '.join(map(literal, value))}{',' if len(value) == 1 else ''})"
    if isinstance(value, list) and kind is list:
        return f"[{', '.join(map(literal, value))}]"
    if not isinstance(value, enum.Enum) and repr(value).startswith("torch."):
        name = repr(value).removeprefix("torch.")
        if getattr(sys.modules.get("torch"), name, None) is value:
            return repr(value)
    raise NoLiteral("an option's value has no literal")


def option_literals(target: FunctionTarget, chosen: dict[str, str]) -> dict[str, str]:
    return {
        name: literal(next(value for value in values if str(value) == chosen[name]))
        for name, values in target.declaration.options.items()
    }


def index(at: Iterable[int]) -> str:
    return f"[{', '.join(map(str, at)) or '()'}]"


def filled(items: Iterable[str]) -> str:
    """The items with commas between them, on lines of their own if they do not fit on half of one."""
    items = list(items)
    if len(", ".join(items)) <= _WIDTH // 2:
        return ", ".join(items)
    lines = [""]
    for item in items:
        if lines[-1] and len(lines[-1]) + len(item) + 1 > _WIDTH:
            lines.append("")
        lines[-1] += item + ", "
    return "".join(f"\n    {line.rstrip()}" for line in lines) + "\n"
