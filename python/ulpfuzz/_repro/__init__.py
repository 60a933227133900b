"""Writes repro.py, which needs only the target's array library. fuzz/python/python_repro.cpp asks for it."""

from typing import Any

from .._errors import Unsupported, describe_exception
from .._function_target import FunctionTarget
from .checks import Checks
from .cutting import CannotCut, cut_out
from .importing import import_whole
from .literals import NoLiteral, option_literals
from .modules import OwnModules
from .script import assemble


def write_repro(target: FunctionTarget, request: dict[str, Any]) -> dict[str, Any]:
    """{"source", "copies"}, or {"unsupported"} with the reason."""
    modules = OwnModules(request["source"])
    try:
        try:
            options = option_literals(target, request["call"]["options"])
            function = cut_out(target.declaration, modules)
        except (CannotCut, NoLiteral) as obstacle:
            function, options = import_whole(target, modules, request, str(obstacle))
        source = assemble(request, function, Checks(target, request, function, options).program())
    except Unsupported as error:
        return {"unsupported": str(error)}
    except Exception as error:  # the rest of the folder is still worth having
        return {"unsupported": f"it could not be written: {describe_exception(error, '')}"}
    return {"source": source, "copies": [{"from": old, "to": new} for new, old in function.copies.items()]}
