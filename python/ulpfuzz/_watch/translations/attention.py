"""The fused back ends of attention. The math back end comes as products and a softmax."""

from ..aten_call import AtenCall
from ..forward_calls import ForwardCalls
from ..tensors import Tensor
from .part import Part, forward_context, require, translates

_OP = "scaled_dot_product_attention"
_BACKENDS = {
    "_scaled_dot_product_flash_attention_for_cpu": "flash",
    "_scaled_dot_product_flash_attention": "flash",
    "_scaled_dot_product_efficient_attention": "efficient",
    "_scaled_dot_product_cudnn_attention": "cudnn",
}


def _inputs(call: AtenCall) -> dict[str, Tensor]:
    query, key, value = call["query"], call["key"], call["value"]
    require(call["dropout_p"] == 0, "dropout")
    require(query.dim() == 4 and key.shape == value.shape, "no reference for values of another width")
    require(call["scale"] is None or call["scale"] > 0, "no reference for this scale")
    # On a GPU, flash attention would align its mask with the last key.
    is_aligned = call.op.removesuffix("_backward") != "_scaled_dot_product_flash_attention"
    require(
        is_aligned or not call["is_causal"] or query.shape[2] == key.shape[2], "no reference for its mask"
    )
    mask = call.get("attn_mask", call.get("attn_bias"))
    if mask is not None:
        mask = mask.expand(*query.shape[:3], key.shape[2])
    return {"query": query, "key": key, "value": value, "attn_mask": mask}


def _attributes(call: AtenCall) -> dict[str, float]:
    return {"is_causal": call["is_causal"], "scale": call["scale"] or 0}


@translates(*_BACKENDS)
def _attention(call: AtenCall, _: ForwardCalls) -> list[Part]:
    inputs, out = _inputs(call), call.results[0]
    if (group_size := call["query"].shape[1] // call["key"].shape[1]) > 1:
        inputs.update({name: inputs[name].repeat_interleave(group_size, 1) for name in ("key", "value")})
    return [Part(_OP, inputs, {"out": out}, _attributes(call), variant=_BACKENDS[call.op], saved=out)]


@translates(*(name + "_backward" for name in _BACKENDS))
def _attention_backward(call: AtenCall, forward_calls: ForwardCalls) -> list[Part]:
    inputs = {"grad_out": call.tensors[0], **_inputs(call)}
    require(call["query"].shape[1] == call["key"].shape[1], "no reference for grouped queries")
    forward_context(call["out"], forward_calls)
    outputs = dict(zip(("grad_query", "grad_key", "grad_value"), call.results, strict=False))
    backend = _BACKENDS[call.op.removesuffix("_backward")]
    return [Part(_OP + "_backward", inputs, outputs, _attributes(call), variant=backend)]
