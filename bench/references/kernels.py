"""A built-in target as a user's kernel, which ulpfuzz knows only by a PyTorch reference."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from plugin_calls import BuiltInTarget, targets_in
from problems import PROBLEMS, Problem

SOUND_FAMILIES = {"cpu": ("cpu", "libm"), "cuda": ("cuda",)}
_LAYOUTS = {"permuted": 1, "padded": 2, "stepped": 4, "broadcast": 8, "offset": 16}
_FLOATS = ("f32", "f64", "f16", "bf16")

# What the target's own contract declares, and a reference cannot show.
_CONTRACTS = {"split_by_rows": {"batch_invariant": True}}


def forward_op_of(target: BuiltInTarget) -> str:
    return target.op.name.partition("_backward")[0]


def sound_targets(device: str) -> list[BuiltInTarget]:
    found = [each for family in SOUND_FAMILIES[device] for each in targets_in(family).values()]
    return [
        each
        for each in found
        if forward_op_of(each) in PROBLEMS and not each.name.endswith((".fast", ".tensor_core"))
    ]


def _output_shape(problem: Problem, arguments: Mapping[str, Any]) -> torch.Size:
    """The reference's, without its values."""
    empty = {name: each.to("meta") if torch.is_tensor(each) else each for name, each in arguments.items()}
    empty.pop("in_place", None)
    return problem.reference(**empty).shape  # type: ignore[no-any-return]


def _run(
    target: BuiltInTarget, arguments: Mapping[str, Any], shapes: Mapping[str, Sequence[int]]
) -> dict[str, Any]:
    """Returns the outputs of these shapes. A target with no 16-bit form works on copies in f32."""
    given = {name: each for name, each in arguments.items() if torch.is_tensor(each)}
    first = next(iter(given.values()))
    is_widened = first.element_size() == 2 and not {"f16", "bf16"} & set(target.dtypes)
    tensors = {
        name: each.float() if is_widened and each.is_floating_point() else each
        for name, each in given.items()
    }
    dtype = torch.float32 if is_widened else first.dtype
    if arguments.get("in_place") and target.overwritten:
        tensors["out"] = tensors[target.overwritten] = tensors[target.overwritten].contiguous().clone()
    for name, spec in target.op.operands.items():
        if spec.is_written and name not in tensors and not spec.optional:
            own = dtype if not name.startswith("save_") else torch.promote_types(dtype, torch.float32)
            tensors[name] = torch.empty(shapes[name], dtype=own, device=first.device)
    target(tensors, arguments)
    for name, each in given.items():
        if is_widened and name in target.op.operands and target.op.operands[name].is_written:
            each.copy_(tensors[name])
    return {name: each.to(first.dtype) for name, each in tensors.items() if name not in given}


def _kernel(
    problem: Problem, forward: BuiltInTarget, backwards: Sequence[BuiltInTarget]
) -> Callable[..., Any]:
    def run_forward(arguments: Mapping[str, Any]) -> Any:
        if problem.op in ("adam", "sgd"):
            _run(forward, arguments, {})
            return None
        shape = _output_shape(problem, arguments)
        shapes = {name: shape[1:2] if name.startswith("save_") else shape for name in forward.op.operands}
        return _run(forward, arguments, shapes)["c" if problem.op == "matmul" else "out"]

    class Differentiable(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, names: list[str], *values: Any) -> Any:
            context.arguments = dict(zip(names, values, strict=True))
            return run_forward(context.arguments)

        @staticmethod
        def backward(context: Any, grad_out: torch.Tensor) -> Any:
            shapes = {
                f"grad_{name}": each.shape
                for name, each in context.arguments.items()
                if torch.is_tensor(each)
            }
            found: dict[str, Any] = {}
            for each in backwards:
                found |= _run(each, {"grad_out": grad_out, **context.arguments}, shapes)
            return None, *(found.get(f"grad_{name}") for name in context.arguments)

    def kernel(**arguments: Any) -> Any:
        if not backwards:
            return run_forward(arguments)
        return Differentiable.apply(list(arguments), *arguments.values())  # type: ignore[no-untyped-call]

    return kernel


def declaration(name: str) -> tuple[dict[str, Any], Callable[..., Any]]:
    """The keywords of `ulpfuzz.target`, and the kernel. Sound targets do the rest of a backward pass."""
    parts = name.split(".")
    target = targets_in(".".join(parts[: 2 if parts[0] == "planted" else 1]))[name]
    problem, sound = PROBLEMS[forward_op_of(target)], sound_targets(target.device)
    is_backward = target.op.name != problem.op
    siblings = {each.op.name: each for each in (*sound, target) if forward_op_of(each) == problem.op}
    forward = siblings.pop(problem.op)
    backwards = list(siblings.values()) if is_backward else []
    is_planted = parts[0] == "planted"
    keywords = {
        "name": "kernel",
        "reference": problem.reference,
        "inputs": problem.inputs,
        "device": target.device,
        "dtypes": [
            each for each in _FLOATS if each in target.dtypes or (target.device == "cpu" and not is_planted)
        ],
        "layouts": [
            word
            for word, bit in _LAYOUTS.items()
            if all(each.layouts & bit for each in (forward, *backwards))
        ]
        or "contiguous",
        "contract": _CONTRACTS.get(parts[-1]),
        "options": {"in_place": [False, True]} if forward.overwritten else {},
        "backward": is_backward,
    }
    return keywords, _kernel(problem, forward, backwards)
