"""Tells the modules that a repro's reader has installed from those that the reader lacks."""

import ast
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

_PACKAGE = __name__.partition(".")[0]
_BUILT_IN_TARGETS = f"{_PACKAGE}._torch_targets"
_INSTALLED_FOLDERS = ("site-packages", "dist-packages")


def _lies_in(name: str, package: str) -> bool:
    return f"{name}.".startswith(f"{package}.")


def is_of_ulpfuzz(name: str) -> bool:
    return _lies_in(name, _PACKAGE) and not _lies_in(name, _BUILT_IN_TARGETS)


def module_in(file: str) -> ModuleType | None:
    return next((each for each in list(sys.modules.values()) if file and file_of(each) == file), None)


def file_of(module: object) -> str:
    # Not getattr, to which some modules answer by importing.
    return str(vars(module).get("__file__") or "") if isinstance(module, ModuleType) else ""


def text_of(file: Path) -> str:
    return importlib.util.decode_source(file.read_bytes())


def absolute_name(statement: ast.ImportFrom, package: str) -> str:
    """Empty for a relative import that leads nowhere, as in code that can be run in two ways."""
    try:
        return importlib.util.resolve_name("." * statement.level + (statement.module or ""), package)
    except ImportError:
        return ""


def imports_in(tree: ast.AST, package: str) -> set[str]:
    """With names that may be modules, or things in one."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and (base := absolute_name(node, package)):
            names |= {base, *(f"{base}.{alias.name}" for alias in node.names)}
    return names


class OwnModules:
    """The user's file and those that lie beside it, or else the built-in targets."""

    def __init__(self, file: str) -> None:
        self.file = Path(file) if file else None
        self.root = Path(file).parent
        self.name = Path(file).stem  # by which the root gives the file
        while file and (self.root / "__init__.py").exists() and self.root != self.root.parent:
            self.root, self.name = self.root.parent, f"{self.root.name}.{self.name}"
        self.name = self.name.removesuffix(".__init__")

    def __contains__(self, name: str) -> bool:
        if self.file is None or _lies_in(name, _PACKAGE):
            return _lies_in(name, _BUILT_IN_TARGETS)
        top = name.partition(".")[0]
        if self.root.name in _INSTALLED_FOLDERS or not top:
            return top == self.name.partition(".")[0]
        if top in sys.modules and not (self.root / top).is_dir():
            return Path(file_of(sys.modules[top])).parent == self.root
        if top in sys.modules:
            return str(self.root / top) in list(vars(sys.modules[top]).get("__path__", ()))
        return (self.root / f"{top}.py").exists() or (self.root / top).is_dir()

    def files(self) -> list[Path]:
        """Those that the user's file has imported, or may import later."""
        assert self.file is not None
        loaded = [file_of(module) for name, module in list(sys.modules.items()) if name in self]
        found = list(dict.fromkeys([self.file, *map(Path, filter(None, loaded))]))
        for file in found:
            if file.suffix != ".py" or not file.is_relative_to(self.root):
                continue
            package = ".".join(file.parent.relative_to(self.root).parts)
            for name in sorted(imports_in(ast.parse(text_of(file)), package)):
                path = self.root.joinpath(*name.split("."))
                files = (path / "__init__.py", path.with_name(f"{path.name}.py")) if name in self else ()
                found += [each for each in files if each.exists() and each not in found]
        return found
