"""A tiled matrix product. For f32, tl.dot cuts its inputs to TF32, and so the target declares that."""

# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-decorators
import torch
import triton
import triton.language as tl

import ulpfuzz

DEVICE = "cpu" if triton.knobs.runtime.interpret else "cuda"
TILE = 64


@triton.jit(do_not_specialize=["m", "n", "k"])
def matmul_kernel(a, b, c, m, n, k, TILE: tl.constexpr, DEPTH: tl.constexpr):
    tile = tl.program_id(0).to(tl.int64)
    rows = (tile // tl.cdiv(n, TILE) * TILE + tl.arange(0, TILE))[:, None]
    cols = (tile % tl.cdiv(n, TILE) * TILE + tl.arange(0, TILE))[None, :]
    sums = tl.zeros([TILE, TILE], tl.float32)
    for start in range(0, k, DEPTH):
        terms = start + tl.arange(0, DEPTH).to(tl.int64)
        left = tl.load(a + rows * k + terms[None, :], (rows < m) & (terms[None, :] < k), other=0.0)
        right = tl.load(b + terms[:, None] * n + cols, (terms[:, None] < k) & (cols < n), other=0.0)
        sums = tl.dot(left, right, sums)
    tl.store(c + rows * n + cols, sums, (rows < m) & (cols < n))


@ulpfuzz.target(
    "matmul",
    dtypes=["f16", "f32"],
    arrays="torch",
    device=DEVICE,
    layouts="contiguous",
    squeeze="batch",
    contract="tf32",
)
def matmul(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    (m, k), n = a.shape, b.shape[1]
    c = torch.empty(m, n, dtype=a.dtype, device=a.device)
    matmul_kernel[(triton.cdiv(m, TILE) * triton.cdiv(n, TILE),)](a, b, c, m, n, k, TILE=TILE, DEPTH=32)
    return c
