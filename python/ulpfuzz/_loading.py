"""Imports a user's file, and finds its declarations."""

import importlib
import importlib.machinery
import importlib.util
import sys
from pathlib import Path
from types import CodeType, ModuleType

from ._declaration import Declaration, declarations
from ._errors import EnvironmentFailure, InputError, describe_exception
from ._modules import UserModules

# Not empty while a file of targets is being imported.
files_being_imported: list[Path] = []


class _FreshLoader(importlib.machinery.SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Ignores cached bytecode, which misses an edit of the same size made within the same second."""
        return self.source_to_code(self.get_data(self.path), self.path)


def _import(file: Path) -> ModuleType:
    """As `python FILE` would, or `python -m` for a file in a package, but not as the main module."""
    modules = UserModules(file)
    name = modules.name
    sys.path.insert(0, str(modules.root))
    sys.argv = [str(file)]
    if package := ".".join(file.parent.relative_to(modules.root).parts):
        importlib.import_module(package)
    if getattr(sys.modules.get(name), "__file__", None) == str(file):
        return sys.modules[name]
    if name in sys.modules:
        name += "_target"
    spec = importlib.util.spec_from_file_location(name, file, loader=_FreshLoader(name, str(file)))
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def imported(file: Path) -> ModuleType:
    files_being_imported.append(file)
    try:
        return _import(file)
    except SyntaxError as error:
        code = f"\n    {error.text.strip()}" if error.text else ""
        place = f"{error.filename or file}:{error.lineno or 1}"
        raise InputError(f"{place}: {type(error).__name__}: {error.msg}{code}") from None
    except ModuleNotFoundError as error:
        raise EnvironmentFailure(
            f"{describe_exception(error, str(file))} in {sys.executable}; "
            "PYTHONPATH adds folders to search, and ULPFUZZ_PYTHON names another Python"
        ) from None
    except BaseException as error:
        raise InputError(f"{file} fails on import: {describe_exception(error, str(file))}") from None
    finally:
        files_being_imported.pop()


def declarations_in(file: Path) -> list[Declaration]:
    """Imports the file. Its targets are those that it declares, or whose functions it imports by name."""
    names = {id(value) for value in vars(imported(file)).values()}
    found = [each for each in declarations if each.file == str(file) or id(each.function) in names]
    if not found:
        raise InputError(
            f'{file} has no target; put a line such as @ulpfuzz.target("softmax") above a function, '
            "or name the problem that it solves with --reference"
        )
    return found
