"""Cuts a function out of its file, with what it needs from there and from the user's other modules."""

import ast
import functools
import re
import sys
from numbers import Number
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

from .._compiling import compiling
from .._declaration import Declaration
from .._errors import Unsupported
from .._modules import OwnModules, absolute_name, file_of, imports_in, is_of_ulpfuzz, module_in
from .script import FunctionSource
from .statements import DEFINITIONS, Statement, base_name, replaced, statements_of

# These would mean something else in another file, or reach names that the text does not show.
_TIED_TO_THE_FILE = {"__file__", "__spec__", "__package__", "globals", "eval", "exec", "__import__"}
_STAND_INS = ((Unsupported, "NotImplementedError"), (compiling, "contextlib.nullcontext"))
_CONSTANTS = (Number, str, bytes, range, Path, type(None), type, FunctionType, ModuleType)


class CannotCut(Exception):
    pass


def _names_in_code(code: CodeType) -> set[str]:
    inner = [_names_in_code(each) for each in code.co_consts if isinstance(each, CodeType)]
    return set(code.co_names).union(*inner)


def _declares(value: object, seen: tuple[object, ...] = ()) -> bool:
    """Whether it is the package, its decorator, or a function that applies that."""
    if isinstance(value, functools.partial):
        return _declares(value.func)
    if isinstance(value, ModuleType):
        return is_of_ulpfuzz(value.__name__)
    if not isinstance(value, FunctionType) or value is compiling or value in seen:
        return False
    if is_of_ulpfuzz(value.__module__ or ""):
        return True
    names = _names_in_code(value.__code__)
    used = [value.__globals__.get(name) for name in names]
    used = [each for each in used if "target" in names or not isinstance(each, ModuleType)]
    return len(seen) < 3 and any(_declares(each, (*seen, value)) for each in used)


def _stand_in(value: object) -> str | None:
    return next((text for real, text in _STAND_INS if value is real), None)


def _is_constant(value: object) -> bool:
    if isinstance(value, tuple | frozenset):
        return all(map(_is_constant, value))
    return isinstance(value, _CONSTANTS)


class _Module:
    """One module, and which of its statements are kept."""

    def __init__(self, module: ModuleType) -> None:
        self.values = vars(module)
        self.package = module.__package__ or ""
        self.needed: set[str] = set()
        self.kept: set[Statement] = set()
        if not file_of(module).endswith(".py"):
            raise CannotCut(f"{module.__name__} has no source")
        whole = statements_of(Path(file_of(module)))
        self.used_anywhere = set().union(*(each.uses for each in whole))
        self.statements = [self._without_ulpfuzz(each) for each in whole if not self._is_main_block(each)]

    @staticmethod
    def _is_main_block(statement: Statement) -> bool:
        node = statement.node
        is_plain_if = isinstance(node, ast.If) and not node.orelse
        return is_plain_if and ast.unparse(node).startswith("if __name__ == '__main__':")

    def _without_ulpfuzz(self, statement: Statement) -> Statement:
        lines = statement.text.split("\n")
        definitions = [node for node in ast.walk(statement.node) if isinstance(node, DEFINITIONS)]
        decorators = [each for node in definitions for each in node.decorator_list]
        for each in sorted(decorators, key=lambda each: -each.lineno):
            if _declares(self.values.get(base_name(each))):
                del lines[each.lineno - 1 : each.end_lineno]
        text = "\n".join(lines)
        edits: list[tuple[ast.expr | ast.arg, str]] = []
        for node in ast.walk(ast.parse(text)):
            value: object = None
            if isinstance(node, ast.Name) and node.id in statement.uses:
                value = self.values.get(node.id)
            elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
                owner = self.values.get(node.value.id)
                value = vars(owner).get(node.attr) if isinstance(owner, ModuleType) else None
            if isinstance(node, ast.expr) and (stand_in := _stand_in(value)):
                edits.append((node, stand_in))
        return statement if not edits and text == statement.text else Statement.parse(replaced(text, edits))

    def _is_variable(self, name: str) -> bool:
        binders = [each for each in self.statements if name in each.binds]
        return any(not each.is_import and not isinstance(each.node, DEFINITIONS) for each in binders)

    def _is_mutable(self, name: str) -> bool:
        value = self.values.get(name)
        return not _is_constant(value) and (not callable(value) or self._is_variable(name))

    def _may_change_what_is_needed(self, statement: Statement) -> bool:
        if any(_declares(self.values.get(name)) for name in statement.called()):
            return False
        variables = set(filter(self._is_variable, self.needed))
        # A library's switches, and a call of a function for its effect, are kept unseen.
        if any(not self._is_variable(name) or statement.uses & variables for name in statement.changed()):
            return True
        mutables = set(filter(self._is_mutable, self.needed))
        if statement.given_to_calls() & mutables:
            return True
        for other in self.statements:
            is_called = isinstance(other.node, DEFINITIONS) and other.node.name in statement.called()
            if is_called and (other.uses & mutables or other.binds & variables):
                return True
        decorators = getattr(statement.node, "decorator_list", [])
        methods = {base_name(each) for each in decorators if re.match(r"\w+\.", ast.unparse(each))}
        return any(name in self.needed and not isinstance(self.values[name], ModuleType) for name in methods)

    def wants(self, statement: Statement) -> bool:
        if statement.is_import:
            return bool(statement.binds & self.needed) or statement.text.endswith("*")
        return bool(statement.binds & self.needed) or self._may_change_what_is_needed(statement)


class _Cutter:
    def __init__(self, own: OwnModules) -> None:
        self._own = own
        self._modules: dict[ModuleType, _Module] = {}
        self._inlined: dict[Statement, _Module] = {}  # by the import that they replace

    def need(self, module: ModuleType, name: str) -> _Module:
        if module not in self._modules:
            self._modules[module] = _Module(module)
            self._refuse_imports_for_effect(self._modules[module])
        cut = self._modules[module]
        if not any(name in each.binds for each in cut.statements):
            raise CannotCut(f"no statement of {module.__name__} defines {name}")
        cut.needed.add(name)
        while fresh := next((s for s in cut.statements if s not in cut.kept and cut.wants(s)), None):
            cut.kept.add(fresh)
            cut.needed |= fresh.uses & cut.values.keys()
            self._follow(fresh, cut)
        return cut

    def _refuse_imports_for_effect(self, cut: _Module) -> None:
        for statement in cut.statements:
            is_unused = statement.is_import and not statement.binds & cut.used_anywhere
            of_modules = all(isinstance(cut.values.get(name), ModuleType) for name in statement.binds)
            if is_unused and of_modules and any(map(self._own.__contains__, self._imports(statement, cut))):
                raise CannotCut(f"`{statement.text}` may have effects")

    @staticmethod
    def _imports(statement: Statement, cut: _Module) -> list[str]:
        return sorted(imports_in(statement.node, cut.package))

    def _follow(self, statement: Statement, cut: _Module) -> None:
        if tied := statement.uses & _TIED_TO_THE_FILE:
            raise CannotCut(f"it uses {min(tied)}")
        if "torch.ops." in statement.text and any("library" in each.text for each in cut.statements):
            raise CannotCut("it reaches an op through torch.ops")
        lacking = [name for name in self._imports(statement, cut) if name in self._own or is_of_ulpfuzz(name)]
        if not lacking:
            return
        node = statement.node
        if isinstance(node, ast.ImportFrom) and not is_of_ulpfuzz(lacking[0]):
            module = sys.modules[absolute_name(node, cut.package)]
            if not isinstance(vars(module).get(node.names[0].name, module), ModuleType):
                self._inlined[statement] = self.need(module, node.names[0].name)
                return
        raise CannotCut(f"it needs the module {lacking[0]}")

    def in_order(self, cut: _Module, done: set[_Module]) -> list[Statement]:
        done.add(cut)
        statements = []
        for statement in cut.statements:
            if statement.text.startswith("from __future__ ") or (
                statement in cut.kept and statement not in self._inlined
            ):
                statements.append(statement)
            elif statement in cut.kept and isinstance(statement.node, ast.ImportFrom):
                if self._inlined[statement] not in done:
                    statements += self.in_order(self._inlined[statement], done)
                if (alias := statement.node.names[0]).asname not in (None, alias.name):
                    statements.append(Statement.parse(f"{alias.asname} = {alias.name}"))
        return statements

    def refuse_clashes(self) -> None:
        """In one file, a name has one meaning."""
        meanings: dict[str, object] = {}
        for cut in self._modules.values():
            for name in set().union(*(each.binds | each.uses for each in cut.kept)):
                meaning = cut.values.get(name, sys.modules.get(name))
                if meanings.setdefault(name, meaning) is not meaning:
                    raise CannotCut(f"two of its modules use the name {name}")


def _home_of(declaration: Declaration, own: OwnModules) -> tuple[ModuleType, str]:
    function = declaration.function
    home = str(getattr(function, "__module__", ""))
    modules = [sys.modules.get(home) if home in own else None, module_in(declaration.file)]
    for module in filter(None, modules):
        if names := [name for name, value in vars(module).items() if value is function]:
            return module, min(names, key=lambda name: name != getattr(function, "__name__", ""))
    raise CannotCut("the function has no name at the top of its file")


def _wrapping(declaration: Declaration, name: str, cutter: _Cutter) -> list[Statement]:
    wrapper = declaration.wrapper
    if wrapper is None:
        return []
    cut = cutter.need(sys.modules[wrapper.__module__], wrapper.__name__)
    return [*cutter.in_order(cut, set()), Statement.parse(f"{name} = {wrapper.__name__}({name})")]


def cut_out(declaration: Declaration, own: OwnModules) -> FunctionSource:
    module, name = _home_of(declaration, own)
    cutter = _Cutter(own)
    try:
        cut = cutter.need(module, name)
    except (SyntaxError, OSError) as error:
        raise CannotCut(f"its source cannot be cut up ({type(error).__name__})") from None
    wrapping = _wrapping(declaration, name, cutter)
    cutter.refuse_clashes()
    definition = [each.node for each in cut.statements if name in each.binds][-1]
    is_bare = isinstance(definition, ast.FunctionDef) and not definition.decorator_list
    code = getattr(declaration.function, "__code__", None)
    if is_bare and (code is None or code.co_name != name):
        raise CannotCut("the decorator that declares the function also wraps it")
    return FunctionSource(name, [*cutter.in_order(cut, set()), *wrapping])
