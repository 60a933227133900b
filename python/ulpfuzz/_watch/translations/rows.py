"""Elementwise ops, reductions and softmax, which are ops on rows."""

from typing import Any

import torch

from ..aten_call import AtenCall
from ..forward_calls import ForwardCalls
from ..tensors import Tensor
from .part import Part, forward_context, on_rows, require, translates

_UNARY = ("exp", "log", "sqrt", "rsqrt", "sin", "cos", "tanh", "erf", "sigmoid", "gelu", "silu", "relu")
_GRADIENTS_FROM_RESULT = ("sigmoid", "tanh")
_TO_F32 = ("sum", "softmax", "log_softmax")
_ROOTS = {0.5: "sqrt", -0.5: "rsqrt"}
_REDUCTIONS = {
    **{name: name for name in ("sum", "mean", "max", "logsumexp", "var", "std")},
    "amax": "max",
    "linalg_vector_norm": "norm",
}


def _along(rank: int, dims: int | list[int] | None) -> set[int]:
    listed = [dims] if isinstance(dims, int) else dims or range(rank)
    return {dim % rank for dim in listed} if rank else set()


def _of_same_shape(
    op: str, call: AtenCall, dim: int, inputs: dict[str, Tensor], name: str, **fields: Any
) -> list[Part]:
    """For an op whose result, the operand `name`, has the shape of its inputs."""
    result = call.returned
    if call.written:
        fields.update(in_place={name: "x"}, stand_ins={"x": result})
    along = _along(result.dim(), dim)
    return [on_rows(op, result.shape, along, inputs=inputs, outputs={name: result}, **fields)]


def _widened(tensor: Tensor, like: Tensor) -> Tensor:
    """Converts an input to the result's dtype, as the op does. The conversion must be exact."""
    is_exact = tensor.is_floating_point() and torch.promote_types(tensor.dtype, like.dtype) == like.dtype
    require(is_exact, "no reference for these dtypes")
    return tensor.to(like.dtype)


def _as_read(op: str, tensor: Tensor, result: Tensor) -> tuple[Tensor, str]:
    """The input, and the variant of the target. Some ops have kernels that read 16 bits and write f32."""
    if op in _TO_F32 and result.dtype == torch.float32 and tensor.element_size() == 2:
        return tensor, "to_f32"
    return _widened(tensor, result), ""


def _elementwise(op: str, inputs: dict[str, Tensor], name: str, call: AtenCall, **fields: Any) -> list[Part]:
    result = call.returned
    spread = {each: _widened(tensor, result).expand(result.shape) for each, tensor in inputs.items()}
    return _of_same_shape(op, call, -1, spread, name, **fields)


def _with_form(call: AtenCall) -> str:
    return call.op.replace("gelu", "gelu_tanh") if call.get("approximate") == "tanh" else call.op


@translates(*_UNARY, *(name + "_" for name in _UNARY))
def _unary(call: AtenCall, _: ForwardCalls) -> list[Part]:
    op, x = _with_form(call).removesuffix("_"), call["self"]
    saved = call.returned if op in _GRADIENTS_FROM_RESULT else None
    return _elementwise(op, {"x": x}, "out", call, saved=saved, context={"x": x})


def _as_tensor(value: Any, like: Tensor) -> Tensor:
    if isinstance(value, torch.Tensor) and (value.dim() > 0 or value.dtype == like.dtype):
        return value
    tensor = torch.full((), float(value), dtype=like.dtype, device="cpu")
    require(float(tensor) == float(value), "a scalar that its dtype cannot hold")
    return tensor


@translates("div", "div_", "pow", "pow_")
def _binary(call: AtenCall, _: ForwardCalls) -> list[Part]:
    require(call.get("rounding_mode") is None, "no reference")
    op, result = call.op.removesuffix("_"), call.returned
    x, y = (call[name] for name in list(call.arguments)[:2])
    is_scalar = not isinstance(y, torch.Tensor) or y.device != result.device
    if is_scalar:
        # PyTorch hands these to the roots' kernels, which differ from pow at -Inf and -0.
        if op == "pow" and float(y) in _ROOTS and (result.is_cuda or result.dtype != torch.float16):
            return _elementwise(_ROOTS[float(y)], {"x": _as_tensor(x, result)}, "out", call)
        # Such a quotient is a product with the reciprocal, and a small power is several products.
        rounds_once = not result.is_cuda if op == "div" else y == 2 or result.element_size() > 2
        require(rounds_once, "no contract with a scalar")
    inputs = {"x": _as_tensor(x, result), "y": _as_tensor(y, result)}
    constants = {"y": float(y)} if is_scalar and op == "pow" else {}
    return _elementwise(op, inputs, "out", call, options={"scalar": is_scalar}, constants=constants)


@translates("threshold_backward", "gelu_backward", "silu_backward", "sigmoid_backward", "tanh_backward")
def _activation_backward(call: AtenCall, forward_calls: ForwardCalls) -> list[Part]:
    require(call.get("threshold", 0) == 0, "no reference")
    # ReLU's backward gets the result, at which the slope is the same as at the input.
    x = call["self"] if "self" in call.arguments else forward_context(call["output"], forward_calls)["x"]
    op = _with_form(call).replace("threshold", "relu")
    return _elementwise(op, {"grad_out": call["grad_output"], "x": x}, "grad_x", call)


@translates(*_REDUCTIONS)
def _reduction(call: AtenCall, _: ForwardCalls) -> list[Part]:
    require("other" not in call.arguments and "unbiased" not in call.arguments, "no reference")
    op, result = _REDUCTIONS[call.op], call.results[0]
    attributes = {}
    if op == "norm":
        require(call["ord"] in (1, 2), "no reference for this order")
        attributes["p"] = call["ord"]
    if op in ("var", "std"):
        attributes["correction"] = 1 if call["correction"] is None else call["correction"]
    x, variant = _as_read(op, call["self"], result)
    along = _along(x.dim(), call.get("dim"))
    out = result.reshape([size for axis, size in enumerate(x.shape) if axis not in along])
    part = on_rows(
        op, x.shape, along, inputs={"x": x}, outputs={"out": out}, attributes=attributes, variant=variant
    )
    part.options["indices"] = isinstance(call.returned, tuple)
    return [part]


@translates("cumsum", "cumsum_")
def _cumsum(call: AtenCall, _: ForwardCalls) -> list[Part]:
    x = _widened(call["self"], call.returned)
    return _of_same_shape("cumsum", call, call["dim"], {"x": x}, "out")


@translates("_softmax", "_log_softmax", "_safe_softmax")
def _softmax(call: AtenCall, _: ForwardCalls) -> list[Part]:
    op, result = "log_softmax" if call.op == "_log_softmax" else "softmax", call.returned
    x, variant = _as_read(op, call["self"], result)
    if call.op == "_safe_softmax":
        require(not x.isneginf().all(call["dim"]).any(), "a row that is wholly masked")
    return _of_same_shape(
        op, call, call["dim"], {"x": x}, "out", variant=variant, saved=result, context={"x": x}
    )


@translates("_softmax_backward_data", "_log_softmax_backward_data")
def _softmax_backward(call: AtenCall, forward_calls: ForwardCalls) -> list[Part]:
    x = forward_context(call["output"], forward_calls)["x"]
    op = call.op.removeprefix("_").removesuffix("_data")
    inputs = {"grad_out": call["grad_output"], "x": x}
    variant = "to_f32" if x.dtype != call["grad_output"].dtype else ""
    return _of_same_shape(op, call, call["dim"], inputs, "grad_x", variant=variant)
