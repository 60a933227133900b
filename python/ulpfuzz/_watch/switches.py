"""The built-in target that stands for a call, and its options, from PyTorch's switches as they are now."""

from typing import Any

import torch

from .translations import Part, Untranslatable


def target_for(part: Part) -> str:
    device = "cpu" if part.device.type == "cpu" else ""
    return ".".join(filter(None, ["torch", device, part.op, part.variant]))


def _f32_precision(switches: Any, older_switches: Any) -> str:
    """Since PyTorch 2.9, reading `allow_tf32` is an error once `fp32_precision` has been set."""
    precision = getattr(switches, "fp32_precision", None)
    if precision is None:
        return "tf32" if getattr(older_switches, "allow_tf32", False) else "ieee"
    return "ieee" if precision == "none" else str(precision)


def _matmul_switches(dtype: torch.dtype) -> dict[str, object]:
    cublas = torch.backends.cuda.matmul
    if dtype == torch.float16 and getattr(cublas, "allow_fp16_accumulation", False):
        raise Untranslatable("no contract for allow_fp16_accumulation")
    name = "bf16" if dtype == torch.bfloat16 else "fp16"
    return {
        "tf32": _f32_precision(cublas, cublas) == "tf32",
        "reduced_precision_reduction": bool(getattr(cublas, f"allow_{name}_reduced_precision_reduction")),
    }


def _convolution_switches() -> dict[str, object]:
    cudnn = torch.backends.cudnn
    if not cudnn.enabled:
        raise Untranslatable("no contract without cuDNN")
    return {
        "tf32": _f32_precision(getattr(cudnn, "conv", None), cudnn) == "tf32",
        "deterministic": cudnn.deterministic or torch.are_deterministic_algorithms_enabled(),
    }


def _require_precise_onednn(part: Part) -> None:
    """Convolution and attention may call oneDNN's matmul, so its precision counts for them too."""
    if part.dtype != torch.float32 or not part.op.startswith(("matmul", "conv2d", "scaled_dot")):
        return
    for family in ("matmul", "conv"):
        if _f32_precision(getattr(torch.backends.mkldnn, family, None), None) != "ieee":
            raise Untranslatable("no contract for a lower fp32_precision on the CPU")


def switches_for(part: Part) -> dict[str, str]:
    """PyTorch's current settings as options. The core ignores those that the target does not have."""
    switches = dict(part.options)
    if part.device.type == "cpu":
        _require_precise_onednn(part)
    elif part.op == "matmul":
        switches.update(_matmul_switches(part.dtype))
    elif part.op.startswith("conv2d"):
        switches.update(_convolution_switches())
    return {name: str(value) for name, value in switches.items()}
