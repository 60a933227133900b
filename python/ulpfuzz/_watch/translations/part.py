"""An aten call is one or more parts, each of which is a call of one of our ops."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from ..._native import MAX_RANK
from ..._schema import built_in_op
from ..aten_call import AtenCall
from ..forward_calls import ForwardCalls
from ..tensors import FLOATS, Tensor


class Untranslatable(Exception):
    """Its text is the reason, for the list of skipped ops."""


@dataclass
class Part:
    op: str
    inputs: dict[str, Tensor]  # by operand; None leaves one out
    outputs: dict[str, Tensor]
    attributes: dict[str, float] = field(default_factory=dict)
    dims: dict[str, int] = field(default_factory=dict)  # those that no shape shows
    variant: str = ""  # of the target
    options: dict[str, object] = field(default_factory=dict)  # the target's options, as the call implies them
    saved: Tensor | None = None  # a result that autograd passes to the backward call, and so identifies it
    context: dict[str, Any] = field(default_factory=dict)  # what else judging that call needs
    axes: list[tuple[str, int]] = field(default_factory=list)  # of an op on rows: each one's dim and size
    made_up: tuple[str, ...] = ()  # dims of one element, for which the call's tensors have no axis
    stand_ins: dict[str, Tensor] = field(default_factory=dict)  # tensors whose strides an operand is given
    in_place: dict[str, str] = field(default_factory=dict)  # from an output to the input that it overwrites
    constants: dict[str, float] = field(default_factory=dict)  # inputs whose value chooses the kernel

    def __post_init__(self) -> None:
        self.inputs = {name: each for name, each in self.inputs.items() if each is not None}
        self.outputs = {name: each for name, each in self.outputs.items() if each is not None}

    def extent(self, dim: str) -> int:
        return math.prod(size for name, size in self.axes if name == dim)

    def folded(self, name: str, tensor: Tensor) -> Tensor:
        """An operand in the op's shape. That may take a copy."""
        if not self.axes:
            return tensor
        dims = built_in_op(self.op).operands[name].axes
        places = [dims.index(dim) for dim, _ in self.axes if dim in dims]
        order = sorted(range(len(places)), key=places.__getitem__)
        return tensor.permute(order).reshape([self.extent(dim) for dim in dims])

    @property
    def dtype(self) -> torch.dtype:
        return next(iter(self.inputs.values())).dtype

    @property
    def device(self) -> torch.device:
        return next(iter(self.outputs.values())).device


def on_rows(op: str, shape: Sequence[int], along: Collection[int], **fields: Any) -> Part:
    """A part whose tensors keep the axes of `shape`. Each row runs along the given ones."""
    axes = [("cols" if axis in along else "rows", size) for axis, size in enumerate(shape)]
    part = Part(op, axes=axes, **fields)
    if 0 < len(axes) <= MAX_RANK:
        return part
    # A case cannot hold these axes, so they are folded.
    for group in (part.inputs, part.outputs):
        for name, each in group.items():
            rank = len(built_in_op(op).operands[name].axes)
            group[name] = part.folded(name, each) if axes else each.reshape([1] * rank)
    return replace(part, axes=[], stand_ins={}, in_place={})


Translation = Callable[[AtenCall, ForwardCalls], list[Part]]
_translations: dict[str, Translation] = {}


def translates(*ops: str) -> Callable[[Translation], Translation]:
    def register(translation: Translation) -> Translation:
        _translations.update(dict.fromkeys(ops, translation))
        return translation

    return register


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Untranslatable(reason)


def forward_context(saved: Tensor, forward_calls: ForwardCalls) -> dict[str, Any]:
    context = forward_calls.recall(saved)
    if context is None:
        raise Untranslatable("its forward call was not judged right in this step")
    return context


def has_translation(call: AtenCall) -> bool:
    return call.op in _translations


def parts_of(call: AtenCall, forward_calls: ForwardCalls) -> list[Part]:
    require(has_translation(call), "no reference")
    require(call.outputs and all(each.dtype in FLOATS for each in call.outputs), "no reference")
    require(call.tensors[0].dtype in FLOATS, "no reference")
    require(call.tensors[0].numel() > 0 and call.outputs[0].numel() > 0, "empty")
    return [part for part in _translations[call.op](call, forward_calls) if part.outputs]
