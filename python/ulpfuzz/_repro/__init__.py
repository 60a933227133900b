"""Writes repro.py, which runs without ulpfuzz. minimize/repro/python_repro.cpp asks for it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .._errors import Unsupported, describe_exception
from .._function_target import FunctionTarget
from .call_text import LIBRARIES, STANDARD_MODULES
from .checks import Checks
from .function_source import FunctionSource, import_users_file, quote_builtin
from .literals import comment, names_in

_EXIT_STATUS = """
# The exit status is 1 on the bug, 0 without it, and 2 for any other trouble.
sys.excepthook = lambda *error: (sys.__excepthook__(*error), sys.exit(2))
"""


def _script(request: dict[str, Any], function: FunctionSource, program: str) -> str:
    used = names_in("\n".join([_EXIT_STATUS, *function.imports, program]))
    interpreter = "TRITON_INTERPRET=1 " if os.environ.get("TRITON_INTERPRET") == "1" else ""
    heading = [f"{interpreter}python {request['name']}.py", request["title"], *request["remarks"]]
    imports = [
        *(f"import {name}" for name in STANDARD_MODULES if name in used),
        _EXIT_STATUS,
        *function.imports,
        # These come last, since the user's file may set variables that a library reads on import.
        *(statement for name, statement in LIBRARIES.items() if name in used),
    ]
    head = "\n".join([*map(comment, heading), *dict.fromkeys(imports)])
    return "\n\n\n".join([head, *function.definitions, program])


def write_repro(
    target: FunctionTarget, request: dict[str, Any], targets: Sequence[FunctionTarget] = ()
) -> dict[str, Any]:
    """Gives {"source", "copies"}, or {"unsupported"} with the reason. Earlier calls index `targets`."""
    try:
        if request["source"]:
            function = import_users_file(
                target.declaration, Path(request["source"]), request["modules"], target.is_solution
            )
            target.extend_repro(function, request["modules"])
        else:
            function = quote_builtin(target.declaration)
        checks = Checks(target, request, function)
        for call in request.get("earlier", ()):
            checks.add_earlier_call(targets[call["number"]], call)
        source = _script(request, function, checks.program())
    except Unsupported as error:
        return {"unsupported": str(error)}
    except Exception as error:  # the rest of the repro folder is still worth having
        return {"unsupported": f"it could not be written: {describe_exception(error, '')}"}
    return {"source": source, "copies": [{"from": old, "to": new} for new, old in function.copies.items()]}
