"""What the core is told about a target: its dtypes, layouts and limits."""

import inspect
import numbers
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from ._binding import DIM_OPTION
from ._contract import ALGORITHMS
from ._declaration import Declaration, Limit, LimitLike
from ._errors import InputError, require_among
from ._function_target import FunctionTarget
from ._signatures import signatures_of

# As in `ulpfuzz_layouts` of plugin.h.
_LAYOUTS = {
    "contiguous": 0,
    "permuted": 1,
    "padded": 2,
    "stepped": 4,
    "broadcast": 8,
    "offset": 16,
    "any": 31,
}


def _layouts(declaration: Declaration) -> int:
    bits = 0
    for name in declaration.layouts:
        bits |= _LAYOUTS[require_among("layout", name, _LAYOUTS)]
    return bits


def _as_limit(given: LimitLike) -> Limit:
    if isinstance(given, Limit):
        return given
    if isinstance(given, Mapping):
        names = [field.name for field in fields(Limit)]
        return Limit(**{require_among("field of a limit", name, names): given[name] for name in given})
    if isinstance(given, range) and len(given) > 0 and given.step > 0 and given.start % given.step == 0:
        return Limit(low=given.start, high=given[-1], multiple_of=given.step)
    if isinstance(given, int):
        return Limit(one_of=[given])
    if isinstance(given, list | tuple) and given:
        return Limit(one_of=given)
    raise InputError(
        f"a limit is a Limit, a dict, a size, a list of sizes or a range of multiples, not {given!r}"
    )


def _size(value: object) -> int:
    if not isinstance(value, int) or not 0 <= value < 2**62:
        raise InputError(f"a limit's sizes are whole numbers from 0, and {value!r} is not")
    return value


def _limits(target: FunctionTarget) -> list[dict[str, Any]]:
    declaration = target.declaration
    given = {
        require_among("dim", dim, target.op.dims): _as_limit(each) for dim, each in declaration.limits.items()
    }
    given.update(dict.fromkeys(declaration.squeeze, Limit(one_of=[1])))
    limits = {dim: given.get(dim, Limit()) for dim in target.op.dims}
    return [
        {
            "dim": dim,
            "low": int(not declaration.empty) if limit.low is None else _size(limit.low),
            "high": _size(limit.high or 0),
            "multiple_of": _size(limit.multiple_of or 0),
            "power_of_two": bool(limit.power_of_two),
            "one_of": [_size(each) for each in limit.one_of],
            "equal_to": str(limit.equal_to or ""),
        }
        for dim, limit in limits.items()
        if limit != Limit() or not declaration.empty
    ]


def _attribute_text(name: str, value: object) -> str:
    if isinstance(value, str):
        return value
    if not isinstance(value, numbers.Real):
        raise InputError(f"the attribute {name} is one number or word, not {value!r}")
    return repr(float(value))


def _fixed_attributes(target: FunctionTarget) -> list[str]:
    """As in plugin.h: NAME for one at its default, NAME=VALUE, or NAME? to opt in to one."""
    given, named = target.declaration.attributes, target.binding.named_attributes()
    if not isinstance(given, Mapping):
        raise InputError(f'attributes is a dict, such as {{"eps": 1e-6}}, not {given!r}')
    for name in given:
        if require_among("attribute", name, target.binding.op.attributes) in named:
            raise InputError(
                f"{name} {'is in features' if name in target.declaration.features else 'has a parameter'}, "
                "and so is varied; drop that, or its entry in attributes"
            )
    fixed = [
        f"{name}={_attribute_text(name, given[name])}" if name in given else name
        for name in target.op.attributes
        if name not in named
    ]
    return fixed + [
        f"{name}?" for name, spec in target.op.attributes.items() if spec.opt_in and name in named
    ]


def _signatures(target: FunctionTarget) -> list[str]:
    op, binding = target.op, target.binding
    masks = (name for name, spec in op.operands.items() if spec.is_mask and binding.takes(name))
    signatures = signatures_of(target.declaration, binding.op, op, next(masks, None))
    for signature in signatures:
        for name in (signature.main, *signature.named.values()):
            target.arrays.dtype(name)  # raises if the library lacks it
    return list(dict.fromkeys(signature.text(op) for signature in signatures))


def _summary(target: FunctionTarget) -> str:
    declaration = target.declaration
    text = declaration.summary or inspect.getdoc(declaration.function)
    first_line = (text or f"a function on {declaration.arrays} arrays").partition("\n")[0].rstrip(".")
    if declaration.wrapper:
        first_line += f", {declaration.wrapper.__name__.replace('_', ' ')}"
    return f"by autograd: {first_line}" if target.is_gradient else first_line


def describe(target: FunctionTarget) -> dict[str, Any]:
    binding, op = target.binding, target.op
    optional = [spec.name for spec in op.operands.values() if spec.optional]
    needed = [name for name in optional if binding.needs(name) or "grad_" + name in op.operands]
    opted_in = [name for name in optional if op.operands[name].opt_in and binding.takes(name)]
    options = binding.options()
    if not all(options.values()):
        raise InputError("an option needs at least one value")
    return {
        "name": target.name,
        "op": op.name,
        "own_op": op.definition,
        "summary": _summary(target),
        "device": target.declaration.device,
        "dtypes": _signatures(target),
        "layouts": _layouts(target.declaration) if target.arrays.has_strides else 0,
        "options": options,
        "limits": _limits(target) + target.inferred_limits,
        "fixed_attributes": _fixed_attributes(target),
        "needed_operands": needed + [f"{name}?" for name in opted_in if name not in needed],
        "unused_operands": [name for name in optional if not binding.takes(name)],
        "in_place": [] if target.is_gradient else binding.in_place,
        "ranks": binding.ranks,
        "any_place": binding.takes_any_place,
        "several": binding.takes_several_axes,
        "dim_option": DIM_OPTION if binding.has_dim_option else "",
        "broadcasts_updated": target.declaration.broadcasts_updated,
        "has_supports": target.has_supports,
        "algorithm_signs": [
            {"in_name": text, "algorithm": ALGORITHMS.index(algorithm)}
            for text, algorithm in target.declaration.algorithm_signs
        ],
    }
