"""Runs a function through torch.compile, for any number of shapes and layouts. A repro quotes this too."""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch


def kind_of(argument: object, dynamic: bool) -> object:
    """What Dynamo specialises on, so that each kind of argument gets a compiled function of its own."""
    if not isinstance(argument, torch.Tensor):
        return argument
    axes = list(zip(argument.shape, argument.stride(), strict=True))
    if not dynamic:
        return argument.dtype, argument.device, argument.requires_grad, argument.storage_offset(), tuple(axes)
    dense = [0, 1, *(size * stride for size, stride in axes)]
    layout = tuple((min(size, 2), dense.index(stride) if stride in dense else None) for size, stride in axes)
    return argument.dtype, argument.device, argument.requires_grad, min(argument.storage_offset(), 2), layout


def compile_afresh(function: Callable[..., Any], dynamic: bool) -> Any:
    def traced(*arguments: Any, **named: Any) -> Any:
        if not torch.compiler.is_compiling():
            raise NotImplementedError("torch.compile is switched off, and would run the function eagerly")
        return function(*arguments, **named)

    # Dynamo keeps its guards, and counts to its limit, for each code object.
    copy = FunctionType(traced.__code__.replace(), traced.__globals__, closure=traced.__closure__)
    return torch.compile(copy, fullgraph=True, dynamic=dynamic, options={"compile_threads": 1})


def through_inductor(function: Callable[..., Any], dynamic: bool = True) -> Callable[..., Any]:
    by_kind: dict[object, Any] = {}

    @functools.wraps(function)
    def run(*given: Any, **named: Any) -> Any:
        # Dynamo would also guard on the tensor that a view was taken from.
        arguments = [x.detach() if torch.is_tensor(x) and not x.requires_grad else x for x in given]
        kind = tuple(kind_of(each, dynamic) for each in [*arguments, *named.values()])
        if kind not in by_kind:
            by_kind[kind] = compile_afresh(function, dynamic)
        shapes: Any = torch.fx.experimental._config  # PyTorch adds its `patch` at run time
        with (
            torch._dynamo.config.patch(suppress_errors=False, specialize_float=True, specialize_int=True),
            shapes.patch(use_duck_shape=False),
            torch._inductor.config.patch(compile_threads=1),
        ):
            try:
                return by_kind[kind](*arguments, **named)
            except torch._dynamo.exc.FailOnRecompileLimitHit:
                by_kind[kind] = compile_afresh(function, dynamic)
                return by_kind[kind](*arguments, **named)

    return run


def through_static_inductor(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles for each shape alone, as torch.compile does by default for the first that it sees."""
    return through_inductor(function, dynamic=False)
