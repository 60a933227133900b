"""The precisions that an honest kernel may work in."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch

from .._contract import Contract
from .._errors import require_among
from .._schema import dtype_named
from .quantizing import GRIDS, Grid

# The dtypes that only approximate real numbers. A cast to any other is part of what a reference means.
FRACTION_BITS = {torch.bfloat16: 7, torch.float16: 10, torch.float32: 23, torch.float64: 52}
_BITS_OF_FORMAT = {
    "bf16": 7,
    "f16": 10,
    "tf32": 10,
    "f32": 23,
    "f64": 52,
    "e4m3": 3,
    "e5m2": 2,
    "e4m3fnuz": 3,
    "e5m2fnuz": 2,
}


def roundoff(fraction_bits: int) -> float:
    """The reference itself runs in f64, so a kernel in f64 is allowed the errors of both, and some more."""
    return 2.0 ** -(min(fraction_bits, 50) + 1)


@dataclass(frozen=True)
class Arithmetic:
    """Each format is given by its fraction bits."""

    stored: int  # the narrowest input's, to which a kernel may round factors that derive from it
    accumulator: int
    product_factors: int | None = None  # narrower still, as with TF32
    convolution_factors: int | None = None
    parts: int | None = None  # of a split sum
    part_count: int = 0
    compute: int = 52  # to which it may round any factor
    grid: Grid | None = None  # to which it may scale and round any factor

    @staticmethod
    def declared(contract: Contract, tensors: Iterable[torch.Tensor]) -> "Arithmetic":
        """What the contract leaves open is as in PyTorch: sums in f32, and TF32 by its switches."""
        floats = [each for each in tensors if each.dtype in FRACTION_BITS]
        narrowest = min((FRACTION_BITS[each.dtype] for each in floats), default=23)
        on_gpu = any(each.is_cuda for each in floats)

        def bits(name: str) -> int:
            if name == "input":
                return narrowest
            return _BITS_OF_FORMAT[require_among("format", dtype_named(name).name, _BITS_OF_FORMAT)]

        grid = (
            GRIDS.get(dtype_named(contract.input_format).name)
            if contract.input_format not in (None, "input")
            else None
        )

        def factors(switch: str) -> int | None:
            if contract.input_format is not None and grid is None:
                return bits(contract.input_format) * (2 if contract.splits_inputs else 1)
            return bits("tf32") if on_gpu and switch == "tf32" and narrowest == 23 else None

        return Arithmetic(
            min(narrowest, bits(contract.compute or "input")),
            bits(contract.accumulator) if contract.accumulator else max(narrowest, 23),
            factors(torch.backends.cuda.matmul.fp32_precision),
            factors(torch.backends.cudnn.conv.fp32_precision),  # type: ignore[attr-defined]
            bits(contract.partial_format) if contract.partial_format else None,
            contract.partial_count or 0,
            bits(contract.compute) if contract.compute else 52,
            grid,
        )
