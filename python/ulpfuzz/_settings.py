"""A case's attributes as a Python function expects them, in the forms of PyTorch's functional API."""

import math

from ._call import Call
from ._schema import OpSchema

# Other libraries' names for parameters, and ours.
_ALIASES = {
    "causal": "is_causal",
    "epsilon": "eps",
    "sm_scale": "scale",
    "softmax_scale": "scale",
    "pad": "padding",
}
_PAIRS = {
    "stride": ("stride_h", "stride_w"),
    "padding": ("pad_h", "pad_w"),
    "dilation": ("dilation_h", "dilation_w"),
    "kernel_size": ("r", "s"),
}
_FLAGS = {
    "is_causal",
    "bottom_right",
    "training",
    "nesterov",
    "count_include_pad",
    "decoupled_weight_decay",
    "interleaved",
}
_WINDOW_OF_STRIDE = {"stride_h": "r", "stride_w": "s"}


def sources_of(parameter: str, op: OpSchema) -> tuple[str, ...]:
    """The attributes, or a window's dims, whose values a parameter of this name gets. It may be empty."""
    if parameter in op.attributes:
        return (parameter,)
    usual = _ALIASES.get(parameter, parameter)
    names = _PAIRS.get(usual, (usual,))
    known = [*op.attributes, *(op.dims if len(names) > 1 else ())]
    return names if all(name in known for name in names) else ()


def _one_value(name: str, op: OpSchema, call: Call) -> object:
    if name not in op.attributes:
        return call.dims[name]
    spec = op.attributes[name]
    # The op batch_norm_backward has no attribute `training`: it always means training mode.
    value = call.attributes.get(name, 1 if name == "training" else spec.default)
    if spec.words:
        return spec.words[int(value)]
    if name in _FLAGS:
        return value != 0
    if value == 0 and name == "scale" and "head_dim" in call.dims:
        return 1 / math.sqrt(max(call.dims["head_dim"], 1))
    if value == 0 and name == "value_head_dim" and "head_dim" in call.dims:
        return call.dims["head_dim"]
    if name == "soft_cap":
        return float(value)
    if value == 0 and name in _WINDOW_OF_STRIDE:
        return call.dims[_WINDOW_OF_STRIDE[name]]
    is_count = all(float(each).is_integer() for each in (value, spec.default, *spec.samples))
    return int(value) if is_count else float(value)


def value_of(sources: tuple[str, ...], op: OpSchema, call: Call) -> object:
    values = tuple(_one_value(name, op, call) for name in sources)
    return values if len(values) > 1 else values[0]
