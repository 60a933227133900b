"""Copies, comparisons and scans of the tensors that a watched call reads and writes."""

import enum
import math
from collections.abc import Iterable, Iterator
from typing import Any

import torch

Tensor = torch.Tensor

FLOATS = (torch.float64, torch.float32, torch.float16, torch.bfloat16)


def no_dispatch() -> Any:
    """Hides our own tensor ops from other dispatch modes, such as a counter of FLOPs."""
    return torch._C._DisableTorchDispatch()


def leaves_of(value: object) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for each in value:
            yield from leaves_of(each)
    else:
        yield value


def tensors_in(value: object) -> list[Tensor]:
    return [each for each in leaves_of(value) if isinstance(each, torch.Tensor)]


def is_plain(tensor: Tensor) -> bool:
    return bool(
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and tensor.layout == torch.strided
        and tensor.device.type in ("cpu", "cuda")
        and not (tensor.is_nested or tensor.is_quantized or tensor.is_complex() or tensor.is_neg())
        and not tensor._is_zerotensor()
    )


def bytes_of(tensors: Iterable[Tensor]) -> int:
    return sum(each.numel() * each.element_size() for each in tensors)


def strided_clone(tensor: Any) -> Any:
    """A copy with the same strides, since they may decide which kernel runs. Of a list, it copies each."""
    if isinstance(tensor, list | tuple):
        return [strided_clone(each) for each in tensor]
    clone = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=tensor.device)
    return clone.copy_(tensor)


def packed_on_host(tensor: Tensor) -> Tensor:
    return tensor.contiguous().cpu()


def same_bits(one: Tensor, other: Tensor) -> bool:
    """Any NaN equals any other."""
    if one.shape != other.shape:
        return False
    bits = getattr(torch, f"int{8 * one.element_size()}")
    same = one.view(bits) == other.view(bits)
    return bool(same.all() or (one.dtype in FLOATS and (same | (one.isnan() & other.isnan())).all()))


class NonFinite(enum.IntEnum):
    NONE = 0
    INF = 1
    NAN = 2


def worst_nonfinite(values: object) -> NonFinite:
    """Scans tensors and plain numbers, in lists at any depth. NaN counts as worse than Inf."""
    numbers: list[float] = []
    for value in leaves_of(values):
        if isinstance(value, float):
            numbers.append(value)
        elif isinstance(value, torch.Tensor) and value.dtype in FLOATS and value.numel() > 0:
            numbers += [float(end) for end in torch.aminmax(value)]
    if any(map(math.isnan, numbers)):
        return NonFinite.NAN
    return NonFinite.INF if any(map(math.isinf, numbers)) else NonFinite.NONE
