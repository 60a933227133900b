"""RMS norm with a hand-written backward pass that has a bug, and the fix.

    ulpfuzz fuzz examples/pytorch/rms_norm.py::buggy.backward --stop-at-defect
    ulpfuzz fuzz examples/pytorch/rms_norm.py::fixed examples/pytorch/rms_norm.py::fixed.backward --time 20s

The buggy one gets the normalised x back by dividing its output by the weight, so that it need not keep x.
That passes gradcheck with a random weight. It gives NaN once a weight is 0, as some are at initialisation.
"""

# mypy: allow-subclassing-any
from typing import Any

import torch

import ulpfuzz

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

Gradients = tuple[torch.Tensor, torch.Tensor, None]  # of x, weight and eps


def inverse_rms(x: torch.Tensor, eps: float) -> torch.Tensor:
    return torch.rsqrt(x.square().mean(-1, keepdim=True) + eps)


def gradients(
    grad_out: torch.Tensor, normalised: torch.Tensor, weight: torch.Tensor, scale: torch.Tensor
) -> Gradients:
    weighted = grad_out * weight
    along = (weighted * normalised).mean(-1, keepdim=True)
    return scale * (weighted - normalised * along), (grad_out * normalised).sum(0), None


class KeepsOutput(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor, weight: torch.Tensor, eps: float) -> torch.Tensor:
        scale = inverse_rms(x, eps)
        out = x * scale * weight
        context.save_for_backward(out, weight, scale)
        return out

    @staticmethod
    def backward(context: Any, grad_out: torch.Tensor) -> Gradients:
        out, weight, scale = context.saved_tensors
        return gradients(grad_out, out / weight, weight, scale)


class KeepsInput(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor, weight: torch.Tensor, eps: float) -> torch.Tensor:
        scale = inverse_rms(x, eps)
        context.save_for_backward(x, weight, scale)
        return x * scale * weight

    @staticmethod
    def backward(context: Any, grad_out: torch.Tensor) -> Gradients:
        x, weight, scale = context.saved_tensors
        return gradients(grad_out, x * scale, weight, scale)


@ulpfuzz.target("rms_norm", arrays="torch", device=DEVICE, backward=True)
def buggy(x: torch.Tensor, weight: torch.Tensor, eps: float) -> torch.Tensor:
    out: torch.Tensor = KeepsOutput.apply(x, weight, eps)  # type: ignore[no-untyped-call]
    return out


@ulpfuzz.target("rms_norm", arrays="torch", device=DEVICE, backward=True)
def fixed(x: torch.Tensor, weight: torch.Tensor, eps: float) -> torch.Tensor:
    out: torch.Tensor = KeepsInput.apply(x, weight, eps)  # type: ignore[no-untyped-call]
    return out
