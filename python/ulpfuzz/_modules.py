"""Finds the user's own modules: a file of targets, and those beside it that it imports."""

import ast
import contextlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

_INSTALLED_FOLDERS = ("site-packages", "dist-packages")
# These import no user's code, and hold thousands of modules.
_LIBRARIES = {*sys.stdlib_module_names, "cupy", "jax", "numpy", "scipy", "torch", "triton", __package__}


def file_of(module: object) -> str:
    # Not getattr, which makes a lazy module import itself.
    return str(vars(module).get("__file__") or "") if isinstance(module, ModuleType) else ""


def text_of(file: Path) -> str:
    return importlib.util.decode_source(file.read_bytes())


def _imports_in(file: Path, package: str) -> set[str]:
    """The dotted names that its import statements mention, of which some are not modules."""
    names = set()
    # A module that is never imported may not parse, and its relative imports may lead nowhere.
    with contextlib.suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(text_of(file))):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                with contextlib.suppress(ImportError):
                    base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                    names |= {base, *(f"{base}.{alias.name}" for alias in node.names)}
    return names


def _with_parents(names: set[str]) -> set[str]:
    """Importing a module imports the packages above it."""
    return {name.rsplit(".", depth)[0] for name in names for depth in range(name.count(".") + 1)}


class UserModules:
    def __init__(self, file: Path) -> None:
        self.file = file
        self.root = file.parent  # the entry of sys.path under which the file is the module `name`
        self.name = file.stem
        while (self.root / "__init__.py").exists() and self.root != self.root.parent:
            self.root, self.name = self.root.parent, f"{self.root.name}.{self.name}"
        self.name = self.name.removesuffix(".__init__")

    def __contains__(self, name: str) -> bool:
        top = name.partition(".")[0]
        if top == __package__:
            return False
        if self.root.name in _INSTALLED_FOLDERS or not top:
            return top == self.name.partition(".")[0]
        if top in sys.modules and not (self.root / top).is_dir():
            return Path(file_of(sys.modules[top])).parent == self.root
        if top in sys.modules:
            return str(self.root / top) in list(vars(sys.modules[top]).get("__path__", ()))
        return (self.root / f"{top}.py").exists() or (self.root / top).is_dir()

    def files(self) -> list[Path]:
        """The user's modules that this process has loaded, and those that they may import later."""
        loaded = [file_of(module) for name, module in list(sys.modules.items()) if name in self]
        return self.imported_by([self.file, *map(Path, filter(None, loaded))])

    def imported_by(self, files: list[Path]) -> list[Path]:
        """The files, and the user's modules that their import statements reach."""
        found = list(dict.fromkeys(files))
        for file in found:
            if file.suffix != ".py" or not file.is_relative_to(self.root):
                continue
            package = ".".join(file.parent.relative_to(self.root).parts)
            for name in sorted(filter(self.__contains__, {package, *_imports_in(file, package)} - {""})):
                path = self.root.joinpath(*name.split("."))
                candidates = (path.with_name(f"{path.name}.py"), path / "__init__.py")
                found += [each for each in candidates if each.exists() and each not in found]
        return found

    def reaches(self, other: Path) -> bool:
        """Whether the file's import statements lead to that loaded module, through installed packages too."""
        found = {self.file: self.name if self.file.stem == "__init__" else self.name.rpartition(".")[0]}
        pending = [self.file]
        while pending and other not in found:
            file = pending.pop()
            for name in _with_parents({found[file], *_imports_in(file, found[file])}):
                module = sys.modules.get(name)
                path = Path(file_of(module))
                if path.suffix == ".py" and path not in found and name.partition(".")[0] not in _LIBRARIES:
                    found[path] = name if path.stem == "__init__" else name.rpartition(".")[0]
                    pending.append(path)
        return other in found
