"""Matrix products."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

import torch

from .._call import Call
from .._contract import Contract
from .declaring import PRECISE, builtin, cpu_products, is_16_bit, is_on, on_gpu


def matmul_contract(call: Call) -> Contract:
    if not on_gpu(call):
        return cpu_products(call)
    if is_16_bit(call):
        parts = "input" if is_on(call, "reduced_precision_reduction") else None
        return replace(PRECISE, tensor_cores=True, partial_format=parts)
    if call.dtype == "f32" and is_on(call, "tf32"):
        return replace(PRECISE, tensor_cores=True, input_format="tf32", input_rounding="toward_zero")
    return PRECISE


@contextlib.contextmanager
def cublas_switches(**switches: bool) -> Iterator[None]:
    before = {name: getattr(torch.backends.cuda.matmul, name) for name in switches}
    try:
        for name, value in switches.items():
            setattr(torch.backends.cuda.matmul, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(torch.backends.cuda.matmul, name, value)


@builtin(
    "matmul",
    contract=matmul_contract,
    empty=True,
    broadcasts_updated=True,
    options={"batched": [False, True]},
    cuda_options={"tf32": [False, True], "reduced_precision_reduction": [True, False]},
)
def matmul(
    a: torch.Tensor,
    b: torch.Tensor,
    c: torch.Tensor,
    alpha: float,
    beta: float,
    batched: bool = False,
    tf32: bool = False,
    reduced_precision_reduction: bool = True,
) -> torch.Tensor:
    """a @ b, or with alpha or beta addmm_ and baddbmm_, or for a broadcast c addmm and baddbmm"""
    is_single = len(a) == 1 and not batched
    with cublas_switches(
        allow_tf32=tf32,
        allow_fp16_reduced_precision_reduction=reduced_precision_reduction,
        allow_bf16_reduced_precision_reduction=reduced_precision_reduction,
    ):
        if alpha == 1 and beta == 0:
            return (a[0] @ b[0])[None] if is_single else torch.bmm(a, b)
        if 0 in c.stride() and is_single:
            bias = c[0, 0] if c.stride(1) == 0 else c[0]
            return torch.addmm(bias, a[0], b[0], alpha=alpha, beta=beta)[None]
        if 0 in c.stride():
            return torch.baddbmm(c, a, b, alpha=alpha, beta=beta)
        if is_single:
            return c[0].addmm_(a[0], b[0], alpha=alpha, beta=beta)[None]
        return c.baddbmm_(a, b, alpha=alpha, beta=beta)
