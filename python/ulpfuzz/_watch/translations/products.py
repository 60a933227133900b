"""Products of matrices and vectors."""

from ..aten_call import AtenCall
from ..forward_calls import ForwardCalls
from ..tensors import Tensor
from .part import Part, translates


def _batched(tensor: Tensor) -> Tensor:
    """A vector is a column."""
    matrix = tensor.unsqueeze(1) if tensor.dim() == 1 else tensor
    return matrix.unsqueeze(0) if matrix.dim() == 2 else matrix


@translates("mm", "bmm", "mv", "addmm", "baddbmm", "addmv", "addmm_", "baddbmm_")
def _matmul(call: AtenCall, _: ForwardCalls) -> list[Part]:
    left, right = map(_batched, call.tensors[-2:])
    result, beta = call.returned, call.get("beta", 0)
    addend = {"c": _batched(call["self"].expand(result.shape))} if beta != 0 else {}
    attributes = {"alpha": call.get("alpha", 1), "beta": beta}
    return [Part("matmul", {"a": left, "b": right, **addend}, {"c": _batched(result)}, attributes)]


@translates("dot")
def _dot(call: AtenCall, _: ForwardCalls) -> list[Part]:
    x, y = (each.unsqueeze(0) for each in call.tensors)
    return [Part("dot", {"x": x, "y": y}, {"out": call.returned.reshape(1)})]
