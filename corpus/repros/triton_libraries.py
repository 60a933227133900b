"""Repros of the faults that docs/library-faults.md lists for FlagGems, Liger-Kernel and FLA.

python triton_libraries.py [NAME...] needs a GPU and the library, but not ulpfuzz. Each repro gives the
library's result, and the same calculation by PyTorch in float64 on the CPU.
"""

import importlib
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

Results = tuple[Tensor, Tensor]
REPROS: dict[str, Callable[[], Results]] = {}


def repro(function: Callable[[], Results]) -> Callable[[], Results]:
    REPROS[function.__name__] = function
    return function


def gems() -> Any:
    return importlib.import_module("flag_gems")


def normal(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.randn(shape, dtype=dtype, device="cuda")


def wide(tensor: Tensor) -> Tensor:
    return tensor.detach().to("cpu", torch.float64)


def gradient(function: Callable[[Tensor], Tensor], x: Tensor, grad_out: Tensor) -> Tensor:
    x = x.detach().requires_grad_()
    return torch.autograd.grad(function(x), x, grad_out)[0]


@repro
def gems_group_norm_of_three_channels() -> Results:
    x = normal(2, 12, 16)
    return gems().group_norm(x, None, None, 2, 12, 16, 4)[0], F.group_norm(wide(x), 4)


@repro
def gems_batch_norm_without_statistics() -> Results:
    """Gives the input as it is after the call, and as it was."""
    x = normal(4, 8, 4, 4)
    before = wide(x)
    gems().batch_norm(x, training=True)
    return x, before


@repro
def gems_cross_entropy_of_low_logits() -> Results:
    x, labels = normal(4, 16) - 120, torch.arange(4)
    return gems().cross_entropy_loss(x, labels.cuda()), F.cross_entropy(wide(x), labels)


@repro
def gems_cross_entropy_reads_ignored_label() -> Results:
    x = torch.cat([torch.full((10, 16), torch.nan, device="cuda"), normal(2, 16)])[10:]
    labels = torch.tensor([3, -100])
    return gems().cross_entropy_loss(x, labels.cuda()), F.cross_entropy(wide(x), labels)


@repro
def gems_cross_entropy_of_many_rows() -> Results:
    x, labels = normal(65536, 4), torch.zeros(65536, dtype=torch.int64)
    return gems().cross_entropy_loss(x, labels.cuda()), F.cross_entropy(wide(x), labels)


@repro
def gems_cross_entropy_gradient_of_transposed_logits() -> Results:
    x, labels, one = normal(16, 4).T, torch.arange(4), torch.ones((), device="cuda")
    got = gradient(lambda x: gems().cross_entropy_loss(x, labels.cuda()), x, one)
    return got, gradient(lambda x: F.cross_entropy(x, labels), wide(x), wide(one))


@repro
def gems_dot_of_strided_vectors() -> Results:
    x, y = normal(64, 2).T
    return gems().dot(x, y), wide(x) @ wide(y)


@repro
def gems_topk_of_transposed_rows() -> Results:
    x = normal(64, 16).T
    return gems().topk(x, 8)[0], wide(x).topk(8)[0]


@repro
def gems_var_mean_of_a_slice() -> Results:
    x = (normal(8, 16) + torch.arange(16, device="cuda"))[:, :4]
    return gems().var_mean(x)[0], wide(x).var()


@repro
def gems_var_mean_at_a_large_mean() -> Results:
    x = 1000 + normal(8, 64) / 8
    return gems().var_mean(x)[0], wide(x).var()


@repro
def gems_std_at_a_large_mean() -> Results:
    x = 1000 + normal(8, 64) / 8
    return gems().std(x), wide(x).std()


@repro
def gems_tril_of_a_long_row() -> Results:
    x = normal(1, 1 << 24)
    return gems().tril(x), wide(x).tril()


@repro
def gems_max_pool_gradient_in_channels_last() -> Results:
    x, grad_out = normal(2, 3, 8, 8).to(memory_format=torch.channels_last), normal(2, 3, 4, 4)
    _, indices = gems().max_pool2d_with_indices(x, 2, 2)
    got = gems().max_pool2d_backward(grad_out, x, indices, 2, 2, 0, 1, False)
    return got, gradient(lambda x: F.max_pool2d(x, 2), wide(x), wide(grad_out))


@repro
def gems_layer_norm_gradient_rounds_mean() -> Results:
    x, grad_out = 100 + normal(4, 64, dtype=torch.bfloat16), 1 + normal(4, 64, dtype=torch.bfloat16)
    _, means, scales = gems().layer_norm(x, [64])
    got = gems().layer_norm_backward(grad_out, x, [64], means, scales, None, None, [True, False, False])[0]
    return got, gradient(lambda x: F.layer_norm(x, [64]), wide(x), wide(grad_out))


@repro
def gems_group_norm_gradient_overflows_scale() -> Results:
    x, weight, grad_out = (
        normal(1, 4, 16, dtype=torch.float16) * 0,
        normal(4).half(),
        normal(1, 4, 16).half() / 256,
    )
    _, means, scales = gems().group_norm(x, weight, weight, 1, 4, 16, 2, 1e-12)
    got = gems().group_norm_backward(grad_out, x, means, scales, weight, 1, 4, 16, 2, [True] * 3)[0]
    return got, gradient(lambda x: F.group_norm(x, 2, wide(weight), eps=1e-12), wide(x), wide(grad_out))


@repro
def gems_attention_gradient_of_few_keys() -> Results:
    # Each tensor is followed by NaNs, which no result should read.
    q, k, v, grad_out = (
        F.pad(normal(32 * 64, dtype=torch.float16), (0, 1 << 16), value=torch.nan)[: 32 * 64].view(
            1, 1, 32, 64
        )
        for _ in range(4)
    )
    got = gradient(lambda q: gems().scaled_dot_product_attention(q, k, v), q, grad_out)
    return got, gradient(
        lambda q: F.scaled_dot_product_attention(q, wide(k), wide(v)), wide(q), wide(grad_out)
    )


@repro
def gems_mm_of_transposed_rows() -> Results:
    a, b = normal(8, 5, dtype=torch.bfloat16).T, normal(8, 8, dtype=torch.bfloat16)
    return gems().mm(a, b), wide(a) @ wide(b)


@repro
def liger_neighborhood_gradient_of_narrow_heads() -> Results:
    liger = importlib.import_module("liger_kernel.transformers.functional")
    q, k, v, grad_out = normal(4, 1, 1, 16, 4, dtype=torch.bfloat16)
    near = (torch.arange(16) - torch.arange(16)[:, None]).abs() <= 3
    got = gradient(lambda q: liger.liger_fused_neighborhood_attention(q, k, v), q, grad_out)
    return got, gradient(
        lambda q: F.scaled_dot_product_attention(q, wide(k), wide(v), near), wide(q), wide(grad_out)
    )


@repro
def fla_hgrn_of_a_large_batch() -> Results:
    x = normal(65536, 1, 1)
    return importlib.import_module("fla.ops.hgrn").chunk_hgrn(x, -x.abs())[0], wide(x)


@repro
def fla_parallel_gla_of_narrow_heads() -> Results:
    q, k, v = normal(3, 1, 1, 4, 8, dtype=torch.bfloat16)
    got = importlib.import_module("fla.ops.simple_gla").parallel_simple_gla(q, k, v, -normal(1, 1, 4).abs())[
        0
    ]
    return got, (wide(q) * wide(k)).sum(3, keepdim=True) * wide(v) * 8**-0.5


def main() -> None:
    for name in sys.argv[1:] or REPROS:
        torch.manual_seed(0)
        try:
            got, truth = REPROS[name]()
        except Exception as error:
            print(f"{name}: {type(error).__name__}: {str(error).splitlines()[-1]}")
        else:
            error_size, size = (wide(got) - truth).norm(), truth.norm()
            print(f"{name}: the error is {error_size / size:.2%} of the result")


if __name__ == "__main__":
    main()
