"""A variance kernel with a bug in its last block, and the fix.

    ulpfuzz fuzz examples/triton/tail_bug.py::buggy --stop-at-defect
    ulpfuzz fuzz examples/triton/tail_bug.py::fixed --time 20s

The lanes past a row's end load 0, which suits the mean. But 0 - mean is not 0, so each adds mean^2 to the sum
of squares. A test on torch.randn, whose mean is near 0, or on a round width, hardly sees that.
"""

# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-decorators
import torch
import triton
import triton.language as tl

import ulpfuzz

DEVICE = "cpu" if triton.knobs.runtime.interpret else "cuda"


@triton.jit(do_not_specialize=["cols"])
def variance_kernel(x, out, cols, BLOCK: tl.constexpr, MASKS_TAIL: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    sums = tl.zeros([BLOCK], tl.float32)
    for start in range(0, cols, BLOCK):
        at = start + tl.arange(0, BLOCK)
        sums += tl.load(x + row * cols + at, at < cols, other=0.0)
    mean = tl.sum(sums) / cols

    squares = tl.zeros([BLOCK], tl.float32)
    for start in range(0, cols, BLOCK):
        at = start + tl.arange(0, BLOCK)
        centred = tl.load(x + row * cols + at, at < cols, other=0.0) - mean
        if MASKS_TAIL:
            centred = tl.where(at < cols, centred, 0.0)  # the fix
        squares += centred * centred
    tl.store(out + row, tl.sum(squares) / (cols - 1))


def variance(x: torch.Tensor, masks_tail: bool) -> torch.Tensor:
    out = torch.empty(x.shape[0], dtype=x.dtype, device=x.device)
    variance_kernel[(x.shape[0],)](x, out, x.shape[1], BLOCK=256, MASKS_TAIL=masks_tail)
    return out


@ulpfuzz.target("var", arrays="torch", device=DEVICE, layouts="contiguous")
def buggy(x: torch.Tensor) -> torch.Tensor:
    return variance(x, masks_tail=False)


@ulpfuzz.target("var", arrays="torch", device=DEVICE, layouts="contiguous")
def fixed(x: torch.Tensor) -> torch.Tensor:
    return variance(x, masks_tail=True)
