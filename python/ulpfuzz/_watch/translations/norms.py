"""Batch, group, layer and RMS normalisation."""

from typing import Any

import torch

from ..aten_call import AtenCall
from ..forward_calls import ForwardCalls
from ..tensors import Tensor
from .part import Part, forward_context, on_rows, require, translates

_GRADIENTS = ("grad_x", "grad_weight", "grad_bias")


def _images(tensor: Tensor) -> Tensor:
    return tensor if tensor is None or tensor.dim() == 4 else tensor.reshape(*tensor.shape[:2], 1, -1)


def _backend(call: AtenCall) -> dict[str, object]:
    return {"cudnn": "native" not in call.op and torch.backends.cudnn.enabled}


def _weight_or_ones(weight: Tensor, shape: int | list[int], like: Tensor) -> Tensor:
    """A target for the gradients needs a weight."""
    return torch.ones(shape, dtype=like.dtype, device="cpu") if weight is None else weight.reshape(shape)


@translates(
    "native_batch_norm",
    "cudnn_batch_norm",
    "_native_batch_norm_legit",
    "_native_batch_norm_legit_no_training",
    "_batch_norm_with_update",
    "_batch_norm_no_update",
)
def _batch_norm(call: AtenCall, _: ForwardCalls) -> list[Part]:
    is_training = call.get("training", call.op == "_batch_norm_with_update")
    out, mean, invstd = call.results[:3]
    inputs = {name: call.get(name) for name in ("running_mean", "running_var", "weight", "bias")}
    outputs = {"out": _images(out)}
    if is_training:
        statistics = [name for name in ("running_mean", "running_var") if name in call.arguments]
        outputs.update({name: call.arguments[name] for name in statistics})
        outputs.update(save_mean=mean, save_invstd=invstd)
    attributes = {
        "training": is_training,
        "momentum": call.get("momentum", call.get("exponential_average_factor")),
        "eps": call.get("eps", call.get("epsilon")),
    }
    inputs = {"x": _images(call["input"]), **inputs}
    saved = mean if is_training else None
    return [Part("batch_norm", inputs, outputs, attributes, options=_backend(call), saved=saved)]


@translates("native_batch_norm_backward", "cudnn_batch_norm_backward", "batch_norm_backward")
def _batch_norm_backward(call: AtenCall, forward_calls: ForwardCalls) -> list[Part]:
    require(call.get("train", call.get("update", True)), "no reference outside training")
    forward_context(call["save_mean"], forward_calls)
    x = _images(call["input"])
    inputs = {
        "grad_out": _images(call.get("grad_out", call.get("grad_output"))),
        "x": x,
        "weight": _weight_or_ones(call["weight"], x.shape[1], call["save_mean"]),
    }
    outputs = dict(zip(_GRADIENTS, [_images(call.results[0]), *call.results[1:]], strict=True))
    attributes = {"eps": call.get("eps", call.get("epsilon"))}
    return [Part("batch_norm_backward", inputs, outputs, attributes, options=_backend(call))]


@translates("native_group_norm")
def _group_norm(call: AtenCall, _: ForwardCalls) -> list[Part]:
    out, _mean, rstd = call.results
    inputs = {"x": _images(call["input"]), "weight": call["weight"], "bias": call["bias"]}
    attributes = {"groups": call["group"], "eps": call["eps"]}
    return [Part("group_norm", inputs, {"out": _images(out)}, attributes, saved=rstd, context=attributes)]


@translates("native_group_norm_backward")
def _group_norm_backward(call: AtenCall, forward_calls: ForwardCalls) -> list[Part]:
    x = _images(call["input"])
    inputs = {
        "grad_out": _images(call["grad_out"]),
        "x": x,
        "weight": _weight_or_ones(call["weight"], x.shape[1], x),
    }
    outputs = dict(zip(_GRADIENTS, [_images(call.results[0]), *call.results[1:]], strict=True))
    return [Part("group_norm_backward", inputs, outputs, forward_context(call["rstd"], forward_calls))]


def _row_norm_part(call: AtenCall, **fields: Any) -> list[Part]:
    op, shape = call.op.removeprefix("native_").removeprefix("_fused_"), call["input"].shape
    return [on_rows(op, shape, range(len(shape) - len(call["normalized_shape"]), len(shape)), **fields)]


@translates("native_layer_norm", "_fused_rms_norm")
def _row_norm(call: AtenCall, _: ForwardCalls) -> list[Part]:
    x, eps = call["input"], call["eps"]
    if eps is None:
        eps = torch.finfo(torch.promote_types(x.dtype, torch.float32)).eps
    inputs = {"x": x, "weight": call.get("weight"), "bias": call.get("bias")}
    outputs, rstd, attributes = {"out": call.results[0]}, call.results[-1], {"eps": eps}
    return _row_norm_part(
        call, inputs=inputs, outputs=outputs, attributes=attributes, saved=rstd, context=attributes
    )


@translates("native_layer_norm_backward", "_fused_rms_norm_backward")
def _row_norm_backward(call: AtenCall, forward_calls: ForwardCalls) -> list[Part]:
    x, shape = call["input"], call["normalized_shape"]
    inputs = {"grad_out": call["grad_out"], "x": x, "weight": _weight_or_ones(call["weight"], shape, x)}
    outputs = dict(zip(_GRADIENTS, call.results, strict=False))
    return _row_norm_part(
        call, inputs=inputs, outputs=outputs, attributes=forward_context(call["rstd"], forward_calls)
    )
