"""A module's top-level statements, with the names that each binds and uses."""

import ast
import symtable
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .._modules import text_of

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def _scopes(table: symtable.SymbolTable) -> Iterator[symtable.SymbolTable]:
    for child in table.get_children():
        yield child
        yield from _scopes(child)


def names_in(source: str) -> tuple[set[str], set[str]]:
    """The globals that the code binds, and those that it uses."""
    top = symtable.symtable(source, "repro", "exec")
    binds = {each.get_name() for each in top.get_symbols() if each.is_assigned() or each.is_imported()}
    uses = {each.get_name() for each in top.get_symbols() if each.is_referenced()}
    for scope in _scopes(top):
        # In a class, `BLOCK = BLOCK` reads the global.
        is_class = isinstance(scope, symtable.Class)
        for each in scope.get_symbols():
            if each.is_referenced() and (each.is_global() or is_class):
                uses.add(each.get_name())
            if each.is_declared_global() and each.is_assigned():
                binds.add(each.get_name())
    return binds, uses


def base_name(node: ast.AST) -> str:
    """`a` of `a.b[c](d)`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def _run_on_import(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    if isinstance(node, DEFINITIONS):
        children: list[ast.AST] = list(node.decorator_list)
    else:
        children = [] if isinstance(node, ast.Lambda) else list(ast.iter_child_nodes(node))
    for child in children:
        yield from _run_on_import(child)


@dataclass(eq=False)
class Statement:
    text: str  # with the comments just above it
    node: ast.stmt  # parsed from the text
    binds: set[str]
    uses: set[str]

    @classmethod
    def parse(cls, text: str) -> "Statement":
        return cls(text, ast.parse(text).body[0], *names_in(text))

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, ast.Import | ast.ImportFrom)

    def called(self) -> set[str]:
        """The functions that it calls, or decorates with, while its module is imported."""
        nodes = list(_run_on_import(self.node))
        decorators = [each for node in nodes if isinstance(node, DEFINITIONS) for each in node.decorator_list]
        return {base_name(each) for each in [*decorators, *(n for n in nodes if isinstance(n, ast.Call))]}

    def given_to_calls(self) -> set[str]:
        """What a call may change, whatever becomes of its result: `a` of `b = f(a)` and `b = a.pop()`."""
        calls = [node for node in _run_on_import(self.node) if isinstance(node, ast.Call)]
        return {
            node.id for call in calls for node in ast.walk(call) if isinstance(node, ast.Name)
        } & self.uses

    def changed(self) -> set[str]:
        """What it acts on without binding it: `a` of `a.b = c`, `a.b(c)` and `@a.b def ...`."""
        names = set()
        for node in _run_on_import(self.node):
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
                names.add(base_name(node.value))
            elif isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
                names.add(base_name(node))
        return names - {"print"}


def _one_name_each(node: ast.Import | ast.ImportFrom) -> list[str]:
    if isinstance(node, ast.Import):
        return [ast.unparse(ast.Import([alias])) for alias in node.names]
    return [ast.unparse(ast.ImportFrom(node.module, [alias], node.level)) for alias in node.names]


def statements_of(file: Path) -> list[Statement]:
    source = text_of(file)
    lines = source.split("\n")
    body = ast.parse(source).body
    texts = []
    for before, node, after in zip([None, *body], body, [*body[1:], None], strict=False):
        first = min([node.lineno, *(each.lineno for each in getattr(node, "decorator_list", []))])
        if isinstance(node, ast.Import | ast.ImportFrom):
            texts += _one_name_each(node)
        elif (before and before.end_lineno == first) or (after and after.lineno == node.end_lineno):
            texts.append(ast.unparse(node))
        else:
            while before and first - 1 > (before.end_lineno or 0) and lines[first - 2].startswith(("#", "@")):
                first -= 1
            texts.append("\n".join(lines[first - 1 : node.end_lineno]))
    return [Statement.parse(text) for text in texts]


def replaced(text: str, edits: list[tuple[ast.expr | ast.arg, str]]) -> str:
    """With each node's own text replaced."""
    data = text.encode()
    starts = [0, *(at + 1 for at, byte in enumerate(data) if byte == ord("\n"))]
    for node, new in sorted(edits, key=lambda edit: (edit[0].lineno, edit[0].col_offset), reverse=True):
        end = starts[(node.end_lineno or 0) - 1] + (node.end_col_offset or 0)
        data = data[: starts[node.lineno - 1] + node.col_offset] + new.encode() + data[end:]
    return data.decode()
