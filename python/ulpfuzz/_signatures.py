"""A declaration's dtypes as the core reads them, for the function and for its gradients."""

from dataclasses import dataclass

from ._declaration import Declaration
from ._errors import InputError, require_among
from ._schema import OpSchema, dtype_named


@dataclass(frozen=True)
class Signature:
    """An operand that is not in `named` gets the op's default for the dtype `main`."""

    main: str
    named: dict[str, str]

    def text(self, op: OpSchema) -> str:
        if self.named.keys() == set(op.usual_operands):
            return ",".join(self.named[name] for name in op.usual_operands)
        return ",".join([self.main, *(f"{name}={dtype}" for name, dtype in self.named.items())])


def _parse(given: object, op: OpSchema) -> Signature:
    if not isinstance(given, str):
        return Signature(dtype_named(given).name, {})
    first, *others = parts = [part.strip() for part in given.split(",")]
    if "=" not in given and len(op.usual_operands) <= len(parts) <= len(op.operands):
        names = [dtype_named(part).name for part in parts]
        return Signature(names[0], dict(zip(op.operands, names, strict=False)))
    pairs = [[word.strip() for word in part.split("=")] for part in others]
    if "=" in first or any(len(pair) != 2 for pair in pairs):
        raise InputError(
            f"the dtypes {given!r} are neither one for each of {', '.join(op.usual_operands)}, "
            f"nor one and its exceptions, as in 'bf16,{op.usual_operands[-1]}=f32'"
        )
    named = {require_among("operand", name, op.operands): dtype_named(dtype).name for name, dtype in pairs}
    if len(named) < len(pairs):
        raise InputError(f"the dtypes {given!r} name an operand twice")
    return Signature(dtype_named(first).name, named)


def _of_gradient(signature: Signature, forward: OpSchema, gradient: OpSchema) -> Signature:
    """As in autograd, the gradient of an operand has that operand's dtype."""
    named = {}
    for name in gradient.operands:
        source = forward.first_output if name == "grad_out" else name
        source = source if source in forward.operands else source.removeprefix("grad_")
        if source in signature.named:
            named[name] = signature.named[source]
    return Signature(signature.main, named)


def signatures_of(
    declaration: Declaration, forward: OpSchema, op: OpSchema, mask: str | None
) -> list[Signature]:
    """Of `op`, which is `forward` or one of its gradients. `mask` is the function's mask, if it has one."""
    masks = [require_among("mask", each, ("additive", "bool")) for each in declaration.masks]
    signatures = []
    for given in declaration.dtypes:
        signature = _parse(given, forward)
        if op is not forward:
            signature = _of_gradient(signature, forward, op)
        if mask is None or mask in signature.named or "additive" in masks:
            signatures.append(signature)
        if mask is not None and mask not in signature.named and "bool" in masks:
            usual = dict.fromkeys(op.usual_operands, signature.main)
            signatures.append(Signature(signature.main, {**usual, **signature.named, mask: "bool"}))
    if not signatures:
        raise InputError("it needs a dtype")
    return signatures
