"""More of Liger-Kernel's fused layers and losses. It needs `pip install liger-kernel` and a GPU."""

from typing import Any

import torch
from liger_kernel.transformers import functional as liger
from torch import Tensor
from torch.nn import functional as F

import ulpfuzz

# Most of them work in the memory of the output's gradient, and refuse a row that does not fit one block.
ON_GPU: dict[str, Any] = {
    "dtypes": ["bf16", "f32"],
    "device": "cuda",
    "backward": True,
    "overwrites": "grad_out",
    "limits": {"cols": range(1, 65537)},
}


def rows_of(rows: int = 1024, cols: int = 4096, *, dtype: torch.dtype) -> Any:
    return torch.randn(rows, cols, dtype=dtype)


def normed(x: Tensor) -> Tensor:
    return x.float() * (x.float().square().mean(-1, keepdim=True) + 1e-6).rsqrt()


@ulpfuzz.target("geglu", arrays="torch", **{**ON_GPU, "overwrites": ["gate", "up"]})
def geglu(gate: Tensor, up: Tensor) -> Any:
    return liger.liger_geglu(gate, up)


@ulpfuzz.target(reference=lambda x: x.relu().square(), inputs=rows_of, **ON_GPU)
def relu_squared(x: Tensor) -> Any:
    return liger.liger_relu_squared(x)


def sparsemax_reference(x: Tensor) -> Tensor:
    counts = torch.arange(1, x.shape[1] + 1, device=x.device)
    shifted = x.float() - x.float().amax(1, keepdim=True).detach()
    threshold = ((shifted.sort(1, descending=True).values.cumsum(1) - 1) / counts).amax(1, keepdim=True)
    return (shifted - threshold).relu().to(x.dtype)


@ulpfuzz.target(
    reference=sparsemax_reference, inputs=rows_of, **{**ON_GPU, "backward": False, "overwrites": []}
)
def sparsemax(x: Tensor) -> Any:
    return liger.liger_sparsemax(x)


def dyt_inputs(rows: int = 1024, cols: int = 4096, *, dtype: torch.dtype) -> Any:
    return [torch.randn(shape, dtype=dtype) for shape in ((rows, cols), (1,), (cols,), (cols,))]


@ulpfuzz.target(
    reference=lambda x, a, gamma, beta: (a * x).tanh() * gamma + beta, inputs=dyt_inputs, **ON_GPU
)
def dyt(x: Tensor, a: Tensor, gamma: Tensor, beta: Tensor) -> Any:
    return liger.liger_dyt(x, a, gamma, beta)


def poly_inputs(rows: int = 1024, cols: int = 4096, *, dtype: torch.dtype) -> Any:
    return [torch.randn(shape, dtype=dtype) for shape in ((rows, cols), (3,), ())]


def poly_reference(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    cubes, squares, firsts = (normed(x.float() ** power) for power in (3, 2, 1))
    return (weight[0] * cubes + weight[1] * squares + weight[2] * firsts + bias).to(x.dtype)


@ulpfuzz.target(reference=poly_reference, inputs=poly_inputs, **ON_GPU)
def poly_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Any:
    return liger.liger_poly_norm(x, weight, bias)


def residual_inputs(rows: int = 1024, cols: int = 4096, *, dtype: torch.dtype) -> Any:
    return [torch.randn(shape, dtype=dtype) for shape in ((rows, cols), (rows, cols), (cols,))]


def residual_reference(x: Tensor, residual: Tensor, weight: Tensor) -> Any:
    both = x + residual
    return normed(both).to(x.dtype) * weight, both


@ulpfuzz.target(reference=residual_reference, inputs=residual_inputs, **ON_GPU)
def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor) -> Any:
    return liger.liger_fused_add_rms_norm(x, residual, weight, 1e-6)


def modulated_inputs(batch: int = 4, tokens: int = 256, cols: int = 1152, *, dtype: torch.dtype) -> Any:
    shapes = (batch, tokens, cols), (cols,), (batch, cols), (batch, cols)
    return [torch.randn(shape, dtype=dtype) for shape in shapes]


def modulated_reference(x: Tensor, weight: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return normed(x).to(x.dtype) * weight * (1 + scale[:, None]) + shift[:, None]


# The gradients of the scale and the shift are summed with atomics.
@ulpfuzz.target(
    reference=modulated_reference,
    inputs=modulated_inputs,
    backward_contract={"deterministic": False},
    **ON_GPU,
)
def modulated_rms_norm(x: Tensor, weight: Tensor, scale: Tensor, shift: Tensor) -> Any:
    return liger.liger_modulated_rms_norm(x, weight, scale, shift)


def distributions(rows: int = 256, cols: int = 32000, *, dtype: torch.dtype) -> Any:
    """The logarithms of a student's probabilities, and of a teacher's."""
    student, teacher = (torch.randn(rows, cols).log_softmax(1).to(dtype) for _ in range(2))
    return student.requires_grad_(), teacher


def kl_reference(student: Tensor, teacher: Tensor) -> Tensor:
    return F.kl_div(student.float(), teacher.float(), reduction="batchmean", log_target=True)


@ulpfuzz.target(reference=kl_reference, inputs=distributions, **ON_GPU)
def kl_div(student: Tensor, teacher: Tensor) -> Any:
    return liger.liger_kl_div(student, teacher, reduction="batchmean", log_target=True).float()


def jsd_reference(student: Tensor, teacher: Tensor) -> Tensor:
    middle = torch.logaddexp(student.float(), teacher.float()) - torch.tensor(2.0).log().item()
    return ((kl_reference(middle, student) + kl_reference(middle, teacher)) / 2).to(student.dtype)


@ulpfuzz.target(reference=jsd_reference, inputs=distributions, **ON_GPU)
def jsd(student: Tensor, teacher: Tensor) -> Any:
    return liger.liger_jsd(student, teacher)


def probabilities(rows: int = 256, cols: int = 32000, *, dtype: torch.dtype) -> Any:
    student, teacher = (torch.randn(rows, cols).softmax(1).to(dtype) for _ in range(2))
    return student.requires_grad_(), teacher


@ulpfuzz.target(reference=lambda p, q: (p - q).float().abs().sum() / 2, inputs=probabilities, **ON_GPU)
def tvd(p: Tensor, q: Tensor) -> Any:
    return liger.liger_tvd(p, q, reduction="sum")


def heads_of(batch: int = 2, heads: int = 4, tokens: int = 256, cols: int = 64, *, dtype: torch.dtype) -> Any:
    return [torch.randn(batch, heads, tokens, cols, dtype=dtype) for _ in range(3)]


def neighbours_reference(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    at = torch.arange(q.shape[2], device=q.device)
    scores: Tensor = q @ k.mT * q.shape[3] ** -0.5
    return scores.masked_fill((at - at[:, None]).abs() > 3, -torch.inf).softmax(-1) @ v


@ulpfuzz.target(reference=neighbours_reference, inputs=heads_of, **{**ON_GPU, "dtypes": "bf16"})
def neighborhood_attention(q: Tensor, k: Tensor, v: Tensor) -> Any:
    return liger.liger_fused_neighborhood_attention(q, k, v)
