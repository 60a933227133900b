"""Convolution and pooling, on one or two axes."""

from ..aten_call import AtenCall
from ..forward_calls import ForwardCalls
from ..tensors import Tensor
from .part import Part, require, translates


def without_bias(call: AtenCall) -> AtenCall:
    """Our convolution has no bias, so one with a bias is judged by a rerun without it."""
    return call.again(bias=None) if call.op == "convolution" and call["bias"] is not None else call


def _pair(name: str, values: list[int]) -> dict[str, float]:
    return {f"{name}_h": values[0], f"{name}_w": values[-1]}


def _plane(tensor: Tensor) -> Tensor:
    return tensor.unsqueeze(2) if tensor is not None and tensor.dim() == 3 else tensor


def _convolution_part(op: str, call: AtenCall, inputs: dict[str, Tensor], name: str, result: Tensor) -> Part:
    rank = call["weight"].dim()
    require(rank in (3, 4), "no reference for three dimensions")
    attributes = {"groups": call["groups"]}
    for ours, theirs, neutral in (
        ("stride", "stride", 1),
        ("pad", "padding", 0),
        ("dilation", "dilation", 1),
    ):
        attributes.update(_pair(ours, call[theirs] if rank == 4 else [neutral, *call[theirs]]))
    return Part(
        op, {each: _plane(tensor) for each, tensor in inputs.items()}, {name: _plane(result)}, attributes
    )


def _image_part(call: AtenCall, image: Tensor, result: Tensor, is_transposed: bool) -> Part:
    """A transposed convolution is the data gradient of a plain one, and the other way round."""
    op, source, name = (
        ("conv2d_backward_data", "grad_out", "grad_x") if is_transposed else ("conv2d", "x", "out")
    )
    return _convolution_part(op, call, {source: image, "weight": call["weight"]}, name, result)


@translates("convolution")
def _convolution(call: AtenCall, _: ForwardCalls) -> list[Part]:
    return [_image_part(call, call["input"], call.returned, call["transposed"])]


@translates("convolution_backward")
def _convolution_backward(call: AtenCall, _: ForwardCalls) -> list[Part]:
    gradient, x, is_transposed = call["grad_output"], call["input"], call["transposed"]
    images = {"grad_out": x, "x": gradient} if is_transposed else {"grad_out": gradient, "x": x}
    of_image = _image_part(call, gradient, call.results[0], not is_transposed)
    of_weight = _convolution_part("conv2d_backward_filter", call, images, "grad_weight", call.results[1])
    # Their targets pass the gradient in place of the unread input, by whose strides PyTorch chooses a kernel.
    of_image.stand_ins["grad_x"] = _plane(x)
    of_weight.stand_ins["grad_weight"] = _plane(call["weight"])
    return [of_image, of_weight]


def _batch(tensor: Tensor) -> Tensor:
    return tensor.unsqueeze(0) if tensor.dim() == 3 else tensor


@translates(
    "max_pool2d_with_indices", "max_pool2d_with_indices_backward", "avg_pool2d", "avg_pool2d_backward"
)
def _pooling(call: AtenCall, _: ForwardCalls) -> list[Part]:
    is_plain = not call["ceil_mode"] and call.get("divisor_override") is None
    require(is_plain and set(call.get("dilation", [1])) == {1}, "no reference for these settings")
    op, window = call.op.replace("_with_indices", ""), call["kernel_size"]
    attributes = {**_pair("stride", call["stride"] or window), **_pair("pad", call["padding"])}
    if "count_include_pad" in call.arguments:
        attributes["count_include_pad"] = call["count_include_pad"]
    inputs = {"grad_out": _batch(call["grad_output"])} if "backward" in op else {}
    if op != "avg_pool2d_backward":
        inputs["x"] = _batch(call["self"])
    outputs = {"grad_x" if "backward" in op else "out": _batch(call.results[0])}
    return [Part(op, inputs, outputs, attributes, {"r": window[0], "s": window[-1]})]
