"""Products of quantised matrices."""

from dataclasses import replace

import torch

from .._call import Call
from .._contract import Contract
from .._declaration import Limit
from .declaring import PRECISE, builtin, on_gpu


def scaled_contract(call: Call) -> Contract:
    """PyTorch lets cuBLAS add the parts of a split sum in the output's dtype."""
    output = call.operands["out"].dtype
    if not on_gpu(call):
        return PRECISE
    return replace(PRECISE, tensor_cores=True, partial_format=None if output == "f32" else output)


def scaled_mm_takes(call: Call) -> bool:
    """What its errors ask for."""
    a, b = call.operands["a"], call.operands["b"]
    if any(
        each.strides[1] != 1 or each.strides[0] % 16 or each.strides[0] < each.shape[1] for each in (a, b)
    ):
        return False
    return "bias" not in call.operands or call.operands["out"].dtype != "f32"


def int_mm_takes(call: Call) -> bool:
    """What its errors ask for on a GPU, where cuBLAS also wants aligned rows."""
    m, n, k = (call.dims[name] for name in "mnk")
    is_aligned = all(
        each.strides[1] == 1 and each.strides[0] % 4 == 0 for each in (call.operands["a"], call.operands["b"])
    )
    return not on_gpu(call) or (m > 16 and n % 8 == 0 and k % 8 == 0 and is_aligned)


def scaled_mm(
    a: torch.Tensor,
    b: torch.Tensor,
    a_scale: torch.Tensor,
    b_scale: torch.Tensor,
    out: torch.Tensor,
    bias: torch.Tensor | None = None,
    fast_accum: bool = False,
) -> None:
    """torch._scaled_mm"""
    # It takes the scales of rows column by column, and those of 128 x 128 blocks row by row.
    a_scale, b_scale = (
        scales.new_empty(scales.shape[::-1]).T.copy_(scales)
        if len(scales) == len(codes)
        else scales.new_empty(scales.shape).copy_(scales)
        for scales, codes in ((a_scale, a), (b_scale, b))
    )
    try:
        result = torch._scaled_mm(
            a, b.T, a_scale, b_scale.T, bias, out_dtype=out.dtype, use_fast_accum=fast_accum
        )
    except RuntimeError as error:
        if "CUBLAS_STATUS_NOT_SUPPORTED" not in str(error):
            raise
        raise NotImplementedError("cuBLAS has no algorithm for it") from None
    out.copy_(result)


for variant, block in {
    "tensor": "tensor",
    "row": "row",
    "strips": "1x128",
    "squares_of_b": "1x128/128x128",
    "squares_of_a": "128x128/1x128",
}.items():
    builtin(
        "scaled_matmul",
        variant=variant,
        devices=("cuda",),
        dtypes=[
            "e4m3,bias=bf16,out=bf16",
            "e4m3,bias=f16,out=f16",
            "e4m3,bias=bf16",
            "e4m3,b=e5m2,bias=bf16,out=bf16",
        ],
        contract=scaled_contract,
        supports=scaled_mm_takes,
        attributes={"block": block},
        layouts=("permuted", "padded"),
        limits={
            "m": Limit(multiple_of=4 if block.startswith("1x128") else 1),
            "n": Limit(multiple_of=16),
            "k": Limit(multiple_of=16),
        },
        cuda_options={} if "128" in block else {"fast_accum": [False, True]},
    )(scaled_mm)


@builtin(
    "scaled_matmul",
    variant="int8",
    dtypes=["i8,out=i32"],
    supports=int_mm_takes,
    layouts=("permuted", "padded"),
)
def int_mm(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """torch._int_mm"""
    return torch._int_mm(a, b.T)
