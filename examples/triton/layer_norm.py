"""Layer norm along rows of any length: a pass for the mean, one for the variance, and one to scale."""

# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-decorators
import torch
import triton
import triton.language as tl

import ulpfuzz

DEVICE = "cpu" if triton.knobs.runtime.interpret else "cuda"


@triton.jit(do_not_specialize=["cols"])
def layer_norm_kernel(x, weight, bias, out, cols, eps, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) * cols
    sums = tl.zeros([BLOCK], tl.float32)
    for start in range(0, cols, BLOCK):
        at = start + tl.arange(0, BLOCK)
        sums += tl.load(x + row + at, at < cols, other=0.0).to(tl.float32)
    mean = tl.sum(sums) / cols

    squares = tl.zeros([BLOCK], tl.float32)
    for start in range(0, cols, BLOCK):
        at = start + tl.arange(0, BLOCK)
        centred = tl.load(x + row + at, at < cols).to(tl.float32) - mean
        squares += tl.where(at < cols, centred * centred, 0.0)
    invstd = tl.rsqrt(tl.sum(squares) / cols + eps)

    for start in range(0, cols, BLOCK):
        at = start + tl.arange(0, BLOCK)
        centred = tl.load(x + row + at, at < cols).to(tl.float32) - mean
        scaled = centred * invstd * tl.load(weight + at, at < cols).to(tl.float32)
        tl.store(out + row + at, scaled + tl.load(bias + at, at < cols).to(tl.float32), at < cols)


@ulpfuzz.target("layer_norm", dtypes=["f32", "f16"], arrays="torch", device=DEVICE, layouts="contiguous")
def layer_norm(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, eps: float) -> torch.Tensor:
    out = torch.empty_like(x)
    layer_norm_kernel[(x.shape[0],)](x, weight, bias, out, x.shape[1], float(eps), BLOCK=1024)
    return out
