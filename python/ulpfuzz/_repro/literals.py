"""Values and text as Python source. A user's text cannot end its literal or its comment."""

import ast
import json
import math
import re
from collections.abc import Iterable

_WIDTH = 88  # beyond the indentation


def number(value: float) -> str:
    if math.isnan(value):
        return "math.nan"
    return repr(value) if math.isfinite(value) else "math.inf" if value > 0 else "-math.inf"


def literal(value: object) -> str:
    """Of None, a number or a string, or of a tuple or a list of those."""
    if isinstance(value, str):
        return json.dumps(value) if value.isascii() else ascii(value)
    return number(value) if isinstance(value, float) else ascii(value)


def comment(text: str) -> str:
    """One line, which cannot run on into the next, nor declare an encoding."""
    plain = "".join(letter if letter.isprintable() else " " for letter in text)
    return "# " + re.sub(r"coding(?=[:=])", "coding ", plain)


def names_in(source: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}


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
