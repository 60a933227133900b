"""Convolution, pooling and batch norm."""

import functools
from dataclasses import replace

import torch

from .._call import Call
from .._contract import Contract
from .declaring import PRECISE, builtin, cpu_products, is_16_bit, is_on, on_gpu

CUDNN_SWITCHES = {"tf32": [True, False], "deterministic": [False, True]}

# PyTorch does not tell which algorithm cuDNN took, but the names of the kernels do.
CUDNN_SIGNS = (("9x9_5x5", "winograd_13x13"), ("winograd", "winograd_6x6"), ("fft", "fft"))


def widest_algorithm(call: Call) -> str:
    """The least accurate algorithm that cuDNN may choose. It is assumed if kernel names are not traced."""
    steps = [call.attributes[name] for name in ("stride_h", "stride_w", "dilation_h", "dilation_w")]
    window = call.dims["r"], call.dims["s"]
    if max(steps) > 1 or window == (1, 1):
        return "direct"
    if call.dtype == "f64":
        return "fft" if 1 in window else "direct"
    if window in ((3, 3), (5, 5)):
        return "winograd_6x6" if window == (3, 3) else "winograd_13x13"
    return "direct" if call.dtype == "bf16" else "fft"


def convolution_contract(call: Call) -> Contract:
    if not on_gpu(call):
        return cpu_products(call)
    has_atomics = "grad_out" in call.operands and not is_on(call, "deterministic")
    in_tf32 = call.dtype == "f32" and is_on(call, "tf32")
    return replace(
        PRECISE,
        algorithm=widest_algorithm(call),
        tensor_cores=in_tf32 or is_16_bit(call),
        input_format="tf32" if in_tf32 else None,
        input_rounding="toward_zero" if in_tf32 else None,
        flush_to_zero=in_tf32 or is_16_bit(call) or has_atomics,
        # Atomics may add every term to the output itself.
        partial_format="input" if has_atomics and is_16_bit(call) else None,
        partial_count=2**62,
        deterministic=is_on(call, "deterministic"),
    )


convolution = functools.partial(
    builtin, contract=convolution_contract, cuda_options=CUDNN_SWITCHES, algorithm_signs=CUDNN_SIGNS
)


def takes_batch_norm(call: Call) -> bool:
    """With no f32 operand, the CPU's statistics have x's dtype, and the op's are in f32."""
    has_vector = any(each.is_read and len(each.shape) == 1 for each in call.operands.values())
    return call.attributes["eps"] > 0 and (has_vector or on_gpu(call) or not is_16_bit(call))


@convolution("conv2d")
def conv2d(
    x: torch.Tensor,
    weight: torch.Tensor,
    stride: tuple[int, int],
    padding: tuple[int, int],
    dilation: tuple[int, int],
    groups: int,
    tf32: bool = True,
    deterministic: bool = False,
) -> torch.Tensor:
    """torch.nn.functional.conv2d"""
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=tf32, deterministic=deterministic):
        return torch.nn.functional.conv2d(x, weight, None, stride, padding, dilation, groups)


# These two do without autograd, whose backward pass would run after the switches are put back. PyTorch
# chooses their kernels by the layouts of x and the weight, so the gradient stands in for the unread one.
@convolution("conv2d_backward_data")
def conv2d_backward_data(
    grad_out: torch.Tensor,
    weight: torch.Tensor,
    *,
    grad_x: torch.Tensor,
    stride: tuple[int, int],
    padding: tuple[int, int],
    dilation: tuple[int, int],
    groups: int,
    tf32: bool = True,
    deterministic: bool = False,
) -> torch.Tensor:
    """The data gradient of torch.nn.functional.conv2d"""
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=tf32, deterministic=deterministic):
        result: torch.Tensor = torch.ops.aten.convolution_backward(
            grad_out,
            grad_x,
            weight,
            None,
            stride,
            padding,
            dilation,
            False,
            (0, 0),
            groups,
            (True, False, False),
        )[0]
    return result


@convolution("conv2d_backward_filter")
def conv2d_backward_filter(
    grad_out: torch.Tensor,
    x: torch.Tensor,
    *,
    grad_weight: torch.Tensor,
    stride: tuple[int, int],
    padding: tuple[int, int],
    dilation: tuple[int, int],
    groups: int,
    tf32: bool = True,
    deterministic: bool = False,
) -> torch.Tensor:
    """The weight gradient of torch.nn.functional.conv2d"""
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=tf32, deterministic=deterministic):
        result: torch.Tensor = torch.ops.aten.convolution_backward(
            grad_out,
            x,
            grad_weight,
            None,
            stride,
            padding,
            dilation,
            False,
            (0, 0),
            groups,
            (False, True, False),
        )[1]
    return result


@builtin("max_pool2d", backward=True)
def max_pool2d(
    x: torch.Tensor, kernel_size: tuple[int, int], stride: tuple[int, int], padding: tuple[int, int]
) -> torch.Tensor:
    """torch.nn.functional.max_pool2d"""
    return torch.nn.functional.max_pool2d(x, kernel_size, stride, padding)


@builtin("avg_pool2d", backward=True)
def avg_pool2d(
    x: torch.Tensor,
    kernel_size: tuple[int, int],
    stride: tuple[int, int],
    padding: tuple[int, int],
    count_include_pad: bool,
) -> torch.Tensor:
    """torch.nn.functional.avg_pool2d"""
    return torch.nn.functional.avg_pool2d(
        x, kernel_size, stride, padding, count_include_pad=count_include_pad
    )


@builtin("batch_norm", backward=True, supports=takes_batch_norm, cuda_options={"cudnn": [True, False]})
def batch_norm(
    x: torch.Tensor,
    running_mean: torch.Tensor | None = None,
    running_var: torch.Tensor | None = None,
    weight: torch.Tensor | None = None,
    bias: torch.Tensor | None = None,
    *,
    training: bool,
    momentum: float,
    eps: float,
    cudnn: bool = True,
) -> tuple[torch.Tensor, ...]:
    """What torch.nn.functional.batch_norm calls, which also gives the saved statistics"""
    with torch.backends.cudnn.flags(enabled=cudnn):
        out, mean, invstd, *_ = torch._batch_norm_impl_index(
            x, weight, bias, running_mean, running_var, training, momentum, eps, cudnn
        )
    return (out, mean, invstd) if training else (out,)
