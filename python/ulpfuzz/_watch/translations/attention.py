"""The fused back ends of attention. The math back end comes as products and a softmax."""

from dataclasses import replace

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
    require(query.dim() == 4 and key.shape[:3] == value.shape[:3], "no reference for these shapes")
    require(len(query) == len(key) and query.shape[1] % key.shape[1] == 0, "no reference for these shapes")
    require(call["scale"] is None or call["scale"] > 0, "no reference for this scale")
    mask = call.get("attn_mask", call.get("attn_bias"))
    if mask is not None:
        mask = mask.expand(*query.shape[:3], key.shape[2])
    return {"query": query, "key": key, "value": value, "attn_mask": mask}


def _part(call: AtenCall, op: str, inputs: dict[str, Tensor], outputs: dict[str, Tensor]) -> Part:
    (_, heads, queries, width), (_, key_heads, keys, value_width) = call["query"].shape, call["value"].shape
    forward = call.op.removesuffix("_backward")
    # On a GPU, flash attention aligns its causal mask with the last key.
    bottom_right = forward == "_scaled_dot_product_flash_attention" and call["is_causal"] and queries != keys
    attributes = {
        "is_causal": call["is_causal"],
        "scale": call["scale"] or 0,
        "heads_per_kv": heads // key_heads,
        "value_head_dim": value_width if value_width != width else 0,
        "bottom_right": bottom_right,
    }
    if bottom_right and op == _OP:
        outputs = {**outputs, "logsumexp": call.results[1]}
    variant = "aten_flash" if bottom_right else _BACKENDS[forward]
    return Part(op, inputs, outputs, attributes, {"heads": heads, "head_dim": width}, variant)


@translates(*_BACKENDS)
def _attention(call: AtenCall, _: ForwardCalls) -> list[Part]:
    out = call.results[0]
    return [replace(_part(call, _OP, _inputs(call), {"out": out}), saved=out)]


@translates(*(name + "_backward" for name in _BACKENDS))
def _attention_backward(call: AtenCall, forward_calls: ForwardCalls) -> list[Part]:
    inputs = {"grad_out": call.tensors[0], **_inputs(call)}
    forward_context(call["out"], forward_calls)
    outputs = dict(zip(("grad_query", "grad_key", "grad_value"), call.results, strict=False))
    return [_part(call, _OP + "_backward", inputs, outputs)]
