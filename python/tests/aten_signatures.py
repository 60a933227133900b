"""What chooses the kernel of an aten call, for comparing a real call with its replay in a worker."""

import json
import os

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ulpfuzz._function_target import FunctionTarget
from ulpfuzz._watch.aten_call import AtenCall
from ulpfuzz._watch.translations import has_translation

LOG_VARIABLE = "LOG_OF_ATEN_CALLS"

# A replay computes one gradient at a time, and a reduction's result is the same memory with keepdim.
UNCOMPARED = {"output_mask", "bias_sizes", "keepdim"}
# A gradient in training reads neither of these.
UNREAD_BY_GRADIENTS = {"running_mean", "running_var"}


def described(value):
    if isinstance(value, torch.Tensor):
        return [
            value.shape,
            value.stride(),
            value.storage_offset() * value.element_size() % 256,
            str(value.dtype),
        ]
    if isinstance(value, list | tuple):
        return list(map(described, value))
    return float(value) if isinstance(value, int | float) else str(value)


def signature(call):
    """The op, and each argument's sizes, strides, alignment and dtype, or its value."""
    left_out = UNCOMPARED | (UNREAD_BY_GRADIENTS if "backward" in call.op else set())
    arguments = {name: each for name, each in call.arguments.items() if name not in left_out}
    if "dim" in arguments or call.op in ("sum", "mean"):
        rank, dims = call.tensors[0].dim(), arguments.get("dim")
        arguments["dim"] = sorted(
            each % rank for each in ([dims] if isinstance(dims, int) else dims or range(rank))
        )
    if arguments.get("correction", 1) is None:
        arguments["correction"] = 1
    if call.op.startswith("div") and len(call.tensors) == 1:  # a recording keeps no divisor
        arguments["other"] = "a number"
    if call.op == "baddbmm":
        arguments["self"] = call["self"].expand(*call["batch1"].shape[:2], call["batch2"].shape[2])
    if "scale" in arguments:
        arguments["scale"] = round(arguments["scale"] or call["query"].shape[-1] ** -0.5, 12)
    if call.op.startswith("div") and len(call.tensors) == 2:  # the kernel gets them broadcast
        arguments["self"], arguments["other"] = torch.broadcast_tensors(*call.tensors)
    return json.dumps([call.op, {name: described(each) for name, each in sorted(arguments.items())}])


class LoggingCalls(TorchDispatchMode):
    def __init__(self, log):
        super().__init__()
        self.log = log

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        call = AtenCall(function, args, kwargs or {})
        if has_translation(call):
            print(signature(call), file=self.log)
        return function(*args, **(kwargs or {}))


def log_calls_of_targets():
    """In a worker, appends the signature of each aten call that a target makes to a file."""
    run = FunctionTarget.run

    def run_and_log(*arguments):
        with open(os.environ[LOG_VARIABLE], "a") as log, LoggingCalls(log):
            run(*arguments)

    FunctionTarget.run = run_and_log
