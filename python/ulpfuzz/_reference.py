"""One call of the reference, or the budget function, of a user's op."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy

from ._arrays.of_numpy import host_view
from ._call import Call, Operand
from ._custom_op import INDICES, CustomOp
from ._errors import InputError, require_among


@functools.cache
def _parameters(function: Callable[..., Any]) -> list[str]:
    try:
        return list(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return []


def _settings(op: CustomOp, call: Call, wanted: list[str]) -> dict[str, float]:
    """The dims and attributes in `wanted`. An attribute whose values are all whole is passed as an int."""
    settings: dict[str, float] = dict(call.dims)
    for spec in op.definition["attributes"]:
        value = call.attributes[spec["name"]]
        is_count = all(each.is_integer() for each in (value, spec["fallback"], *spec["samples"]))
        settings[spec["name"]] = int(value) if is_count else value
    return {name: settings[name] for name in wanted if name in settings}


def _by_name(returned: object, call: Call, may_skip_in_place: bool) -> dict[str, Any]:
    written = [each.name for each in call.operands.values() if each.is_written]
    outputs = [name for name in written if not call.operands[name].is_read]
    needed = outputs if may_skip_in_place else written
    if isinstance(returned, Mapping):
        results = {require_among("result", name, written): each for name, each in returned.items()}
    else:
        values = [] if returned is None else returned if isinstance(returned, tuple) else [returned]
        if len(values) not in (len(needed), len(written)):
            raise InputError(f"it returns {len(values)} values, and the op has {', '.join(written)}")
        results = dict(zip(needed if len(values) == len(needed) else written, values, strict=True))
    for name in needed:
        if name not in results:
            raise InputError(f"it does not return {name}")
    return results


def _checked(result: object, operand: Operand, is_budget: bool) -> Any:
    array = numpy.array(result)  # a copy, as it may be a view of an operand that is about to be replaced
    if array.dtype.kind not in ("biuf" if is_budget else "biu") and array.dtype != numpy.float64:
        raise InputError(f"its result for {operand.name} has the dtype {array.dtype}, not float64")
    if array.shape != operand.shape and not (array.shape == () and (is_budget or operand.shape == (1,))):
        raise InputError(
            f"its result for {operand.name} has the shape {array.shape}, where the op has {operand.shape}"
        )
    return array


def evaluate(op: CustomOp, call: Call, is_budget: bool) -> None:
    function = op.budget if is_budget and op.budget is not None else op.reference
    views = {name: host_view(each, each.address) for name, each in call.operands.items()}
    arrays = [
        views[spec["name"]].astype(numpy.int64) if spec["domain"] == INDICES else views[spec["name"]]
        for spec in op.definition["operands"]
        if is_budget or call.operands[spec["name"]].is_read
    ]
    with numpy.errstate(all="ignore"):
        returned = function(*arrays, **_settings(op, call, _parameters(function)[len(arrays) :]))
    results = {
        name: _checked(result, call.operands[name], is_budget)
        for name, result in _by_name(returned, call, not is_budget).items()
    }
    for name, result in results.items():
        views[name][...] = result
