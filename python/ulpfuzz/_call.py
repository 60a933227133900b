"""What a target is told about one case."""

import math
from dataclasses import dataclass, replace

from . import _native
from ._schema import DTYPE_BY_CODE, dtype_named

BASE_ALIGNMENT = 256  # in bytes, of the memory from which an operand's offset counts


@dataclass(frozen=True)
class Operand:
    name: str
    dtype: str  # such as "f16"
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements
    is_read: bool
    is_written: bool
    alignment: int = BASE_ALIGNMENT  # the largest power of two up to 256 that divides the address
    address: int = 0  # only while the target runs
    memory_of: str = ""  # likewise: for an output, the input that it overwrites

    @property
    def item_size(self) -> int:
        return dtype_named(self.dtype).size

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def is_broadcast(self) -> bool:
        return any(
            extent > 1 and stride == 0 for extent, stride in zip(self.shape, self.strides, strict=True)
        )

    @property
    def span(self) -> int:
        """The elements from the first to the last, with the gaps between them."""
        reach = sum((extent - 1) * stride for extent, stride in zip(self.shape, self.strides, strict=True))
        return reach + 1 if self.count > 0 else 0

    @property
    def dim_order(self) -> tuple[int, ...]:
        """Its axes from the slowest to the fastest."""
        return tuple(sorted(range(len(self.shape)), key=lambda axis: -self.strides[axis]))

    def packed(self) -> "Operand":
        strides = tuple(math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))
        return replace(self, strides=strides)

    def with_axes(self, axes: list[int]) -> "Operand":
        return replace(
            self,
            shape=tuple(self.shape[axis] for axis in axes),
            strides=tuple(self.strides[axis] for axis in axes),
        )


@dataclass(frozen=True)
class Call:
    operands: dict[str, Operand]  # in the op's order, without those that are absent
    dims: dict[str, int]
    attributes: dict[str, float]
    options: dict[str, str]
    compute_capability: int = 0  # 90 for Hopper; 0 on the CPU
    stream: int = 0
    axes: tuple[str, ...] = ()  # the dim that each axis is a factor of; empty for the op's own axes

    @property
    def dtype(self) -> str:
        """The first operand's dtype. `grad_out` is skipped, so a gradient agrees with its forward op."""
        return next(each.dtype for name, each in self.operands.items() if name != "grad_out")


def read_call(struct: _native.CallStruct) -> Call:
    operands = {}
    for pointer in struct.operands:
        if not pointer:
            break
        tensor = pointer[0]
        if tensor.access != _native.ABSENT:
            name = tensor.name.decode()
            operands[name] = Operand(
                name,
                DTYPE_BY_CODE[tensor.dtype].name,
                tuple(tensor.shape[: tensor.rank]),
                tuple(tensor.strides[: tensor.rank]),
                tensor.access != _native.OUTPUT,
                tensor.access != _native.INPUT,
                tensor.alignment,
                tensor.data or 0,
            )
    inputs = {each.address: name for name, each in operands.items() if each.address and not each.is_written}
    for name, each in operands.items():
        if each.is_written and each.address in inputs:
            operands[name] = replace(each, memory_of=inputs[each.address])
    return Call(
        operands,
        {each.name.decode(): each.integer for each in struct.dims.items[: struct.dims.count]},
        {each.name.decode(): each.real for each in struct.attributes.items[: struct.attributes.count]},
        {each.name.decode(): each.text.decode() for each in struct.options.items[: struct.options.count]},
        struct.compute_capability,
        struct.stream or 0,
        tuple(each.name.decode() for each in struct.axes.items[: struct.axes.count]),
    )
