"""Joins a repro's parts: the heading, the user's code and the check, none of whose names may clash."""

import ast
import builtins
import os
import re
from dataclasses import dataclass, field
from typing import Any

from .statements import DEFINITIONS, Statement, names_in, replaced

# What a check's text calls the user's function, and the options of one that is imported.
FUNCTION = "FUNCTION"
OPTIONS = "OPTIONS"

STANDARD_MODULES = ("builtins", "contextlib", "ctypes", "math", "os", "signal", "subprocess", "sys")
LIBRARIES = {"np": "numpy", "torch": "torch", "jax": "jax", "cupy": "cupy", "ml_dtypes": "ml_dtypes"}

_EXIT_STATUS = """\
# The exit status is 1 on the bug, 0 without it, and 2 for any other trouble.
{sys}.excepthook = lambda *error: ({sys}.__excepthook__(*error), {sys}.exit(2))"""


@dataclass
class FunctionSource:
    name: str
    statements: list[Statement]
    copies: dict[str, str] = field(default_factory=dict)  # the files beside the repro, and their originals
    is_whole: bool = False  # its file is imported, so the statements do not show what it does

    def may_mention(self, pattern: str) -> bool:
        return self.is_whole or any(re.search(pattern, each.text) for each in self.statements)


def comment(text: str) -> str:
    """One line, which cannot run on into the next, nor declare an encoding."""
    plain = "".join(letter if letter.isprintable() else " " for letter in text)
    return "# " + re.sub(r"coding(?=[:=])", "coding ", plain) + "\n"


def _import_of(name: str, alias: str) -> str:
    module = LIBRARIES.get(name, name)
    return f"import {module}" if module == alias else f"import {module} as {alias}"


class _Names:
    """The check's names give way to the user's: a target may well be called `abs` or `check`."""

    def __init__(self, function: FunctionSource, program: str) -> None:
        self._function = function
        self._binds, self._uses = names_in(program)
        self._users: set[str] = set()
        for each in function.statements:
            self._users |= {name for name in each.binds if not self._imports_as_usual(each, name)}
            self._users |= each.uses & self._binds

    @staticmethod
    def _imports_as_usual(statement: Statement, name: str) -> bool:
        usual = _import_of(name, name)
        return statement.text == usual or statement.text.startswith(f"{usual}.")

    def of(self, name: str) -> str:
        if name in (FUNCTION, OPTIONS):
            return self._function.name if name == FUNCTION else "options"
        is_global = name in self._binds or name in self._uses or name == "builtins"
        if name not in self._users or not (is_global or name == self._function.name):
            return name
        if name in self._uses - self._binds and hasattr(builtins, name):
            return f"{self.of('builtins')}.{name}"
        while name in self._users:
            name += "_"
        return name

    def applied_to(self, program: str) -> str:
        nodes = list(ast.walk(ast.parse(program)))
        edits: list[tuple[ast.expr | ast.arg, str]] = [
            (node, self.of(node.id if isinstance(node, ast.Name) else node.arg))
            for node in nodes
            if isinstance(node, ast.Name | ast.arg)
        ]
        return re.sub(
            r"(?m)^( *def |\s*except \w+ as )(\w+)",
            lambda found: found[1] + self.of(found[2]),
            replaced(program, edits),
        )


def _merged_imports(statements: list[Statement]) -> list[Statement]:
    merged: list[Statement] = []
    seen = set()
    for each in statements:
        if each.is_import and each.text in seen:
            continue
        seen.add(each.text)
        module, _, name = each.text.partition(" import ")
        is_from = isinstance(each.node, ast.ImportFrom) and name != "*"
        if is_from and merged and merged[-1].text.startswith(f"{module} import ") and merged[-1].binds:
            merged[-1] = Statement.parse(f"{merged[-1].text}, {name}")
        else:
            merged.append(each)
    return merged


def _spaced(statements: list[Statement]) -> str:
    text = ""
    for before, each in zip([None, *statements], statements, strict=False):
        if before is not None:
            is_apart = isinstance(before.node, DEFINITIONS) or isinstance(each.node, DEFINITIONS)
            text += "\n\n" if is_apart else "\n" if before.is_import != each.is_import else ""
        text += each.text + "\n"
    return text


def _heading(request: dict[str, Any], function: FunctionSource) -> str:
    interprets = os.environ.get("TRITON_INTERPRET") == "1" and function.may_mention("triton")
    command = f"{'TRITON_INTERPRET=1 ' if interprets else ''}python {request['name']}.py"
    return "".join(map(comment, [command, request["title"], *request["remarks"]]))


def assemble(request: dict[str, Any], function: FunctionSource, program: str) -> str:
    names = _Names(function, program + _EXIT_STATUS.format(sys="sys"))
    program = names.applied_to(program)
    users = function.statements
    used = {names.of("sys"), *names_in(program)[1]}
    bound = set().union(*(each.binds for each in users))
    used |= set().union(*(each.uses for each in users)) - bound

    def imports(among: Any) -> list[Statement]:
        return [Statement.parse(_import_of(name, names.of(name))) for name in among if names.of(name) in used]

    # A library is imported where the user's code does it, as a variable that is set before may matter.
    libraries = [each for each in imports(LIBRARIES) if not each.binds & bound]
    end_of_imports = max((at + 1 for at, each in enumerate(users) if each.is_import), default=0)
    futures = [each for each in users if each.text.startswith("from __future__ ")]
    statements = [
        *futures,
        *imports(STANDARD_MODULES),
        Statement.parse(_EXIT_STATUS.format(sys=names.of("sys"))),
        *users[:end_of_imports],
        *libraries,
        *users[end_of_imports:],
    ]
    return f"{_heading(request, function)}{_spaced(_merged_imports(statements))}\n\n{program}"
