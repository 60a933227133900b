"""For a function that cannot be cut out: the repro imports its whole file, with a stand-in for ulpfuzz."""

import os
from typing import Any

from .._errors import Unsupported
from .._function_target import FunctionTarget
from .._modules import OwnModules, module_in, text_of
from .literals import literal
from .script import FunctionSource, comment
from .statements import Statement

_DECLARE = '''\
def declare(op, name=None, options=None, **_):
    """Stands in for the decorator of ulpfuzz, which need not be installed."""

    def note(function):
        declared[name or getattr(function, "__name__", op).strip("<>")] = function, options
        return function

    return note'''

_STAND_IN = """\
sys.modules["ulpfuzz"] = mock.MagicMock(
    target=declare, Unsupported=NotImplementedError, compiling=contextlib.nullcontext
)"""


def import_whole(
    target: FunctionTarget, own: OwnModules, request: dict[str, Any], obstacle: str
) -> FunctionSource:
    if own.file is None:
        raise Unsupported(f"the target's source cannot stand alone: {obstacle}")
    files = own.files()
    can_move = all(
        each.suffix == ".py" and each.is_relative_to(own.root) and "__file__" not in text_of(each)
        for each in files
    )
    copies = {
        os.path.join(request["modules"], each.relative_to(own.root)): str(each) for each in files if can_move
    }
    if can_move:
        note = f"{request['modules']}/ has copies of its files."
        root = f"os.path.join(os.path.dirname(os.path.abspath(__file__)), {literal(request['modules'])})"
    else:
        note = "Its files may need others near them, so they are read where they were."
        root = literal(str(own.root))
    if getattr(module_in(str(own.file)), "__name__", "") == own.name and own.file.stem.isidentifier():
        imports, load = "import importlib", f"importlib.import_module({literal(own.name)})"
    else:
        path = literal(str(own.file.relative_to(own.root)))
        imports, load = "import runpy", f"runpy.run_path(os.path.join(root, {path}))"
    declaration = target.declaration
    texts = [
        imports,
        "import os",
        "import sys",
        "from unittest import mock",
        comment(f"The function is imported, as {obstacle}.") + comment(note) + f"root = {root}",
        "declared = {}",
        _DECLARE,
        _STAND_IN,
        "sys.path.insert(0, root)",
        load,
        f"function, options = declared[{literal(declaration.name)}]",
    ]
    return FunctionSource("function", list(map(Statement.parse, texts)), copies, is_whole=True)


def option_expressions(target: FunctionTarget, chosen: dict[str, str]) -> dict[str, str]:
    """For a function that is imported whole."""
    return {
        name: f"OPTIONS[{literal(name)}][{list(map(str, values)).index(chosen[name])}]"
        for name, values in target.declaration.options.items()
    }
