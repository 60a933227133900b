"""One step of an optimiser, in each of its three implementations."""

import torch
from torch.optim.adam import adam as adam_step
from torch.optim.sgd import sgd as sgd_step

from .._call import Call, Operand
from .._contract import Contract
from .declaring import PRECISE, builtin, on_gpu, op_by_op

IMPLEMENTATIONS = {"implementation": ["foreach", "for_loop", "fused"]}


def step_contract(call: Call) -> Contract:
    return PRECISE if call.options["implementation"] == "fused" else op_by_op(call)


def is_dense(operand: Operand) -> bool:
    return operand.span == operand.count and 0 not in operand.strides


def takes_layouts(call: Call) -> bool:
    """CUDA's fused kernels refuse tensors with gaps, or of different strides."""
    if call.options["implementation"] != "fused" or not on_gpu(call):
        return True
    operands = call.operands.values()
    return all(map(is_dense, operands)) and len({each.strides for each in operands}) == 1


@builtin("sgd", contract=step_contract, options=IMPLEMENTATIONS, supports=takes_layouts)
def sgd(
    param: torch.Tensor,
    grad: torch.Tensor,
    momentum_buffer: torch.Tensor | None = None,
    *,
    lr: float,
    momentum: float,
    dampening: float,
    weight_decay: float,
    nesterov: bool,
    implementation: str,
) -> None:
    """The step of torch.optim.SGD"""
    sgd_step(
        [param],
        [grad],
        [momentum_buffer],
        foreach=implementation == "foreach",
        fused=implementation == "fused",
        lr=lr,
        momentum=momentum,
        dampening=dampening,
        weight_decay=weight_decay,
        nesterov=nesterov,
        maximize=False,
    )


@builtin("adam", contract=step_contract, options=IMPLEMENTATIONS, supports=takes_layouts)
def adam(
    param: torch.Tensor,
    grad: torch.Tensor,
    exp_avg: torch.Tensor,
    exp_avg_sq: torch.Tensor,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
    decoupled_weight_decay: bool,
    step: int,
    implementation: str,
) -> None:
    """The step of torch.optim.Adam and AdamW"""
    steps_so_far = torch.tensor(step - 1.0, device=param.device if implementation == "fused" else "cpu")
    adam_step(
        [param],
        [grad],
        [exp_avg],
        [exp_avg_sq],
        [],
        [steps_so_far],
        foreach=implementation == "foreach",
        fused=implementation == "fused",
        lr=lr,
        beta1=beta1,
        beta2=beta2,
        eps=eps,
        weight_decay=weight_decay,
        decoupled_weight_decay=decoupled_weight_decay,
        amsgrad=False,
        maximize=False,
    )
