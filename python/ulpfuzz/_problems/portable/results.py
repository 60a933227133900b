"""Names the tensors that a function returns, and takes their gradients."""

import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

Tensors = dict[str, torch.Tensor]


def tensors_by_name(value: Any, name: str = "out") -> Tensors:
    """Such as out, out[1] or out['loss']. A None is left out, and a number becomes a tensor."""
    if isinstance(value, torch.Tensor):
        return {name: value}
    if isinstance(value, numbers.Real):
        return {name: torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else None)}
    if isinstance(value, tuple | list) and len(value) == 1:
        return tensors_by_name(value[0], name)
    items = (
        value.items()
        if isinstance(value, Mapping)
        else enumerate(value)
        if isinstance(value, tuple | list)
        else ()
    )
    return {
        path: tensor
        for key, each in items
        for path, tensor in tensors_by_name(each, f"{name}[{key!r}]").items()
    }


def parameters_of(function: Callable[..., Any]) -> Tensors:
    """Those that a module trains."""
    named = function.named_parameters() if isinstance(function, torch.nn.Module) else ()
    return {name.replace("_orig_mod.", ""): each for name, each in named if each.requires_grad}


def paired_parameters(kernel: Callable[..., Any], reference: Callable[..., Any]) -> Tensors:
    """The kernel's, by the reference's names. Where the names differ, they are paired in order."""
    ours, theirs = parameters_of(kernel), parameters_of(reference)
    if set(ours) != set(theirs) and [each.shape for each in ours.values()] == [
        each.shape for each in theirs.values()
    ]:
        return dict(zip(theirs, ours.values(), strict=True))
    return {name: ours[name] for name in theirs if name in ours}


def gradients(outputs: Tensors, grad_outputs: Tensors, sources: Tensors) -> dict[str, torch.Tensor | None]:
    """None for a source that no output depends on."""
    names = [name for name in grad_outputs if name in outputs and outputs[name].requires_grad]
    found: Sequence[torch.Tensor | None] = [None] * len(sources)
    if names and sources:
        found = torch.autograd.grad(
            [outputs[name] for name in names],
            list(sources.values()),
            [grad_outputs[name] for name in names],
            allow_unused=True,
        )
    return dict(zip(sources, found, strict=True))
