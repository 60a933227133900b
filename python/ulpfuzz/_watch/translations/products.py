"""Products of matrices and vectors."""

from ..aten_call import AtenCall
from ..forward_calls import ForwardCalls
from ..tensors import Tensor
from .part import Part, translates


def _batched(tensor: Tensor) -> Tensor:
    """A vector is a column."""
    matrix = tensor.unsqueeze(1) if tensor.dim() == 1 else tensor
    return matrix.unsqueeze(0) if matrix.dim() == 2 else matrix


def _repeated(tensor: Tensor, like: Tensor) -> Tensor:
    """As `expand`, but a new axis has the stride 0 even if it has one element."""
    new = like.dim() - tensor.dim()
    return tensor.as_strided(like.shape, (0,) * new + tensor.expand(like.shape).stride()[new:])


@translates("mm", "bmm", "mv", "addmm", "baddbmm", "addmv", "addmm_", "baddbmm_")
def _matmul(call: AtenCall, _: ForwardCalls) -> list[Part]:
    left, right = map(_batched, call.tensors[-2:])
    result, beta = call.returned, call.get("beta", 0)
    addend = {"c": _batched(call["self"].expand(result.shape))} if beta != 0 else {}
    attributes = {"alpha": call.get("alpha", 1), "beta": beta}
    part = Part("matmul", {"a": left, "b": right, **addend}, {"c": _batched(result)}, attributes)
    part.made_up = {1: ("batch", "n"), 2: ("batch",), 3: ()}[result.dim()]
    part.options["batched"] = result.dim() == 3 and len(result) == 1
    if addend and call["self"].shape != result.shape and call["self"].is_contiguous():
        part.stand_ins["c"] = _batched(_repeated(call["self"], result))
    return [part]


@translates("dot")
def _dot(call: AtenCall, _: ForwardCalls) -> list[Part]:
    x, y = (each.unsqueeze(0) for each in call.tensors)
    return [Part("dot", {"x": x, "y": y}, {"out": call.returned.reshape(1)}, made_up=("rows",))]
