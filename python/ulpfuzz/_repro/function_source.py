"""How a repro gets the function under test: a user's files are copied whole, and a built-in is quoted."""

import ast
import inspect
import os
import re
import symtable
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._declaration import Declaration
from .._modules import UserModules, file_of, text_of
from . import stand_in
from .literals import comment, literal

_STAND_IN = "ulpfuzz_stand_in"


@dataclass
class FunctionSource:
    name: str  # by which the repro calls the function
    imports: list[str]
    definitions: list[str] = field(default_factory=list)
    copies: dict[str, str] = field(default_factory=dict)  # from a path in the repro's folder to its original
    may_compile: bool = False


def _needs_its_folder(file: Path, root: Path) -> bool:
    """True if a copy might not work: it is an extension module, or may open files that lie near it."""
    if file.suffix != ".py" or not file.is_relative_to(root):
        return True
    return "__file__" in text_of(file).partition("\nif __name__ ==")[0]


def import_users_file(declaration: Declaration, file: Path, folder: str, is_solution: bool) -> FunctionSource:
    """Imports `file` from a copy in `folder`, which lies beside the repro. A solution declares no target."""
    modules = UserModules(file)
    paths = {each: each for each in modules.files()}  # from a file to the name that the repro reads it by
    copies = {os.path.join(folder, f"{_STAND_IN}.py"): stand_in.__file__}
    # No import finds a file that has a dot in its stem, or the name of a library's module, such as math.py.
    is_importable = file_of(sys.modules.get(modules.name)) == str(file) and "." not in file.stem
    add_to_path = "sys.path.insert(0, {})" if is_importable else "sys.path.append({})"
    lines = [
        "sys.dont_write_bytecode = True",
        add_to_path.format(f"os.path.join(os.path.dirname(os.path.abspath(__file__)), {literal(folder)})"),
        f'sys.modules["ulpfuzz"] = stand_in = importlib.import_module("{_STAND_IN}")',
    ]
    if any(_needs_its_folder(each, modules.root) for each in paths):
        note = "The target's files may need others near them, so they are read where they were."
        lines.append(add_to_path.format(literal(str(modules.root))))
    else:
        note = f"The target's files are copied to {folder}/."
        if re.fullmatch(r"test_.*|.*_test", file.stem):  # or the user's pytest would collect the copy too
            paths[file] = file.with_stem(f"_{file.stem}_")
        copies |= {
            os.path.join(folder, new.relative_to(modules.root)): str(old) for old, new in paths.items()
        }
    if is_importable:
        load = f"importlib.import_module({literal(UserModules(paths[file]).name)})"
        lines.append(f"solution = vars({load})" if is_solution else load)
    else:
        path = literal(str(paths[file].relative_to(modules.root)))
        lines.append("solution = " * is_solution + f"runpy.run_path(os.path.join(sys.path[-1], {path}))")
    home = Path(declaration.file)
    key = f"{paths.get(home, home).name}::{declaration.name}"
    lines = [comment(note), *lines]
    if not is_solution:
        lines.append(f"function, options = stand_in.targets[{literal(key)}]")
    texts = [text_of(each) for each in paths if each.suffix == ".py"]
    may_compile = any(re.search("triton|compil|jit|cpp_extension", each) for each in texts)
    return FunctionSource("function", lines, copies=copies, may_compile=may_compile)


def _names_defined_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {each.asname or each.name for each in statement.names}
    if isinstance(statement, ast.Assign):
        return {ast.unparse(each) for each in statement.targets}
    return {statement.name} if isinstance(statement, ast.FunctionDef) else set()


def _globals_read_in(scope: symtable.SymbolTable) -> set[str]:
    """A parameter that is named like a function of the module is no use of that function."""
    own = {each.get_name() for each in scope.get_symbols() if each.is_global() and each.is_referenced()}
    return own.union(*map(_globals_read_in, scope.get_children()))


def _quote(function: Callable[..., Any]) -> FunctionSource:
    """One of our functions without its decorators, and the earlier top-level statements that it uses."""
    module = sys.modules[function.__module__]
    name = next(name for name, value in vars(module).items() if value is function)
    text = inspect.getsource(module)
    quoted, needed = FunctionSource(name, []), {name}
    for statement in reversed(ast.parse(text).body):
        defined = _names_defined_by(statement)
        if defined & needed:
            decorators = [] if name in defined else getattr(statement, "decorator_list", [])
            first = min(each.lineno for each in (statement, *decorators))
            source = "\n".join(text.splitlines()[first - 1 : statement.end_lineno])
            is_import = isinstance(statement, ast.Import | ast.ImportFrom)
            (quoted.imports if is_import else quoted.definitions).insert(0, source)
            needed |= _globals_read_in(symtable.symtable(source, name, "exec"))
    return quoted


def quote_builtin(declaration: Declaration) -> FunctionSource:
    """Keeps the repro of a library's bug to one script, which can be sent to its makers."""
    source = _quote(declaration.function)
    if declaration.wrapper is not None:
        wrapper = _quote(declaration.wrapper)
        source.imports = list(dict.fromkeys(wrapper.imports + source.imports))
        source.definitions += [*wrapper.definitions, f"{source.name} = {wrapper.name}({source.name})"]
        source.may_compile = True
    return source
