"""Writes repro.py, which needs only the target's array library. minimize/repro/python_repro.cpp asks for it."""

from collections.abc import Sequence
from typing import Any

from .._errors import Unsupported, describe_exception
from .._function_target import FunctionTarget
from .._modules import OwnModules
from .checks import Checks
from .cutting import CannotCut, cut_out
from .earlier_calls import earlier_calls
from .importing import import_whole, option_expressions
from .literals import NoLiteral, option_literals
from .script import assemble


def write_repro(
    target: FunctionTarget, request: dict[str, Any], targets: Sequence[FunctionTarget] = ()
) -> dict[str, Any]:
    """{"source", "copies"}, or {"unsupported"} with the reason. Earlier calls are of `targets`."""
    modules = OwnModules(request["source"])
    try:
        earlier = earlier_calls(request, target, targets)
        chosen = [call["options"] for call in (request["call"], *(each.json for each in earlier))]
        try:
            options = [option_literals(target, each) for each in chosen]
            function = cut_out(target.declaration, modules)
        except (CannotCut, NoLiteral) as obstacle:
            options = [option_expressions(target, each) for each in chosen]
            function = import_whole(target, modules, request, str(obstacle))
        checks = Checks(target, request, function, options[0])
        for call, its_options in zip(earlier, options[1:], strict=True):
            checks.add_earlier_call(call, its_options)
        source = assemble(request, function, checks.program())
    except Unsupported as error:
        return {"unsupported": str(error)}
    except Exception as error:  # the rest of the folder is still worth having
        return {"unsupported": f"it could not be written: {describe_exception(error, '')}"}
    return {"source": source, "copies": [{"from": old, "to": new} for new, old in function.copies.items()]}
