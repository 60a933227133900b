"""Softmax along rows of any length, in two passes."""

# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-decorators
import torch
import triton
import triton.language as tl

import ulpfuzz

DEVICE = "cpu" if triton.knobs.runtime.interpret else "cuda"


@triton.jit(do_not_specialize=["cols"])
def softmax_kernel(x, out, cols, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) * cols
    peak = -float("inf")
    total = 0.0
    for start in range(0, cols, BLOCK):
        at = start + tl.arange(0, BLOCK)
        logits = tl.load(x + row + at, at < cols, other=-float("inf")).to(tl.float32)
        new_peak = tl.maximum(peak, tl.max(logits))
        # While every logit so far is -Inf, subtracting the peak would give NaN.
        shift = tl.where(new_peak == -float("inf"), 0.0, new_peak)
        total = total * tl.exp(peak - shift) + tl.sum(tl.exp(logits - shift))
        peak = new_peak
    for start in range(0, cols, BLOCK):
        at = start + tl.arange(0, BLOCK)
        logits = tl.load(x + row + at, at < cols).to(tl.float32)
        tl.store(out + row + at, tl.exp(logits - peak) / total, at < cols)


@ulpfuzz.target("softmax", dtypes=["f32", "f16"], arrays="torch", device=DEVICE, layouts="contiguous")
def softmax(x: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    softmax_kernel[(x.shape[0],)](x, out, x.shape[1], BLOCK=1024)
    return out
