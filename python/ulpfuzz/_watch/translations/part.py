"""An aten call is one or more parts, each of which is a call of one of our ops."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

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

    def __post_init__(self) -> None:
        self.inputs = {name: each for name, each in self.inputs.items() if each is not None}
        self.outputs = {name: each for name, each in self.outputs.items() if each is not None}

    @property
    def dtype(self) -> torch.dtype:
        return next(iter(self.inputs.values())).dtype

    @property
    def device(self) -> torch.device:
        return next(iter(self.outputs.values())).device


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
