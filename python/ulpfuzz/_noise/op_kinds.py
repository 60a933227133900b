"""What each ATen op does to the errors in its operands, and which errors it adds."""

import enum
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch


class Kind(enum.Enum):
    VIEW = enum.auto()
    COMPOSITE = enum.auto()  # these arrive whole only under inference_mode
    EXACT = enum.auto()  # it moves, selects or fills
    POINTWISE = enum.auto()
    PRODUCT = enum.auto()
    SUM = enum.auto()  # and any op that is not known


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_VIEWS = _names("_unsafe_view lift_fresh set resize resize_as record_stream is_same_size is_pinned")
_EXACT = _names("""
    _local_scalar_dense _to_copy abs all amax amin aminmax any argmax argmin cat ceil clamp clamp_max
    clamp_min clone constant_pad_nd copy diag_embed embedding eq equal eye fill flip floor fmax fmin full
    full_like gather ge gt hardtanh index index_copy index_fill index_select isinf isnan kthvalue le lt
    masked_fill masked_scatter masked_select max max_pool2d_with_indices max_pool3d_with_indices maximum
    median min minimum nan_to_num ne neg new_full new_ones new_zeros nonzero ones ones_like
    reflection_pad1d reflection_pad2d relu repeat replication_pad1d replication_pad2d roll round
    scalar_tensor scatter select_backward sgn sign slice_backward sort stack threshold threshold_backward
    topk tril triu trunc where zero zeros zeros_like
""")
ALLOCATIONS = _names("empty empty_like empty_strided empty_permuted new_empty new_empty_strided")
_POINTWISE = _names(
    "arange linspace elu gelu hardsigmoid hardswish leaky_relu log_sigmoid_forward mish polar"
)
_PRODUCTS = _names("mm bmm mv dot addmm baddbmm addmv addbmm convolution convolution_backward")
_WHOLE_ON_WHOLE_NUMBERS = _names("add sub rsub mul sum cumsum addcmul avg_pool2d_backward index_add")
_STEPS = _names("ceil floor round trunc sign sgn fmod remainder floor_divide frac heaviside threshold")

# A usual way to write these subtracts numbers near 1, as tanh does when it is made from an exponential.
_CANCELLING = _names("""
    celu cos elu erf erfc expm1 gelu log log10 log1p log2 log_sigmoid_forward mish sigmoid silu sin sinh
    softplus tanh
""")

# The gradient of any other op may jump, as ReLU's does.
_SMOOTH = _CANCELLING | _names("""
    _adaptive_avg_pool2d _log_softmax_backward_data _softmax_backward_data avg_pool2d avg_pool3d convolution
    embedding_dense native_batch_norm native_group_norm native_layer_norm nll_loss select slice
""")

# These subtract the largest element first, so a long sum adds no error in proportion to the elements.
_SHIFT_INVARIANT = _names("_softmax _log_softmax _safe_softmax logsumexp logcumsumexp")

# A mask of -Inf, or of a huge negative number, passes through these on its way to an exponential.
_TAKING_MASKS = _SHIFT_INVARIANT | _names("""
    _log_softmax_backward_data add exp exp2 logaddexp nll_loss2d_backward nll_loss2d_forward nll_loss_backward
    nll_loss_forward rsub sub
""")


@dataclass(frozen=True)
class OpFacts:
    name: str  # without the overload, or the underscore of an in-place form
    kind: Kind
    arguments: tuple[str, ...]
    written: tuple[tuple[int, str], ...]  # the position and the name of each argument that it writes to
    dim_position: int | None
    is_random: bool
    allocates: bool
    keeps_whole_numbers: bool
    may_jump: bool
    may_cancel: bool
    is_shift_invariant: bool
    exponentiates: bool
    takes_masks: bool

    def argument(self, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """None if the op has no such argument. One that is left out is taken as False."""
        if name not in self.arguments:
            return None
        at = self.arguments.index(name)
        return args[at] if at < len(args) else kwargs.get(name, False)

    def written_in(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[tuple[int, str], ...]:
        """Batch norm updates its running statistics, though its schema does not say so."""
        if self.name == "native_batch_norm" and self.argument("training", args, kwargs):
            return (*self.written, (3, "running_mean"), (4, "running_var"))
        return self.written


def _kind(op: Any, name: str) -> Kind:
    if torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), "CompositeImplicitAutograd"):
        return Kind.COMPOSITE
    if op.is_view or name in _VIEWS or torch.Tag.inplace_view in op.tags:
        return Kind.VIEW
    if name in _EXACT or name in ALLOCATIONS:
        return Kind.EXACT
    if name in _PRODUCTS:
        return Kind.PRODUCT
    is_known_pointwise = name.removesuffix("_backward") in _POINTWISE | _CANCELLING
    if (
        torch.Tag.pointwise in op.tags
        or is_known_pointwise
        or op.name().startswith(("aten::_foreach", "aten::_fused_adam", "aten::_fused_sgd"))
    ):
        return Kind.POINTWISE
    return Kind.SUM


@functools.cache
def facts_of(op: Any) -> OpFacts:
    name = op.overloadpacket.__name__.removeprefix("_foreach_").removesuffix("_")
    arguments = list(enumerate(op._schema.arguments))
    kind = Kind.VIEW if op.namespace in ("prim", "profiler") else _kind(op, name)
    return OpFacts(
        name,
        kind,
        tuple(each.name for _, each in arguments),
        tuple((at, each.name) for at, each in arguments if each.alias_info and each.alias_info.is_write),
        next((at for at, each in arguments if each.name == "dim"), None),
        is_random=torch.Tag.nondeterministic_seeded in op.tags,
        allocates=name in ALLOCATIONS,
        keeps_whole_numbers=kind in (Kind.EXACT, Kind.PRODUCT) or name in _WHOLE_ON_WHOLE_NUMBERS,
        may_jump=name in _STEPS
        or "upsample_nearest" in name
        or ("backward" in name and name.removesuffix("_backward") not in _SMOOTH),
        may_cancel=name.removesuffix("_backward") in _CANCELLING,
        is_shift_invariant=name in _SHIFT_INVARIANT,
        exponentiates=name in _SHIFT_INVARIANT or name in ("exp", "exp2"),
        takes_masks=kind is Kind.EXACT or name in _TAKING_MASKS,
    )


def _product_terms(name: str, args: Sequence[Any]) -> int:
    if name == "convolution":
        weight, is_transposed = args[1], args[6]
        return int(weight.numel() // max(weight.shape[1 if is_transposed else 0], 1))
    if name == "convolution_backward":
        return int(
            max(args[0].numel() // max(args[0].shape[1], 1), args[2].numel() // max(args[2].shape[1], 1))
        )
    left = args[1] if "add" in name else args[0]
    return int(left.shape[-1] * (len(left) if name == "addbmm" else 1))


def terms_of(facts: OpFacts, args: Sequence[Any], kwargs: dict[str, Any]) -> int:
    """The length of the op's sums. For an op that names no axis, the most that it is likely to be."""
    if facts.kind is Kind.PRODUCT:
        return _product_terms(facts.name, args)
    tensors = [each for each in args if isinstance(each, torch.Tensor)]
    if facts.kind is not Kind.SUM or not tensors:
        return 1
    shape = max(tensors, key=torch.Tensor.numel).shape
    if len(shape) == 0 or 0 in shape:
        return 1
    if facts.dim_position is not None:
        dims = args[facts.dim_position] if facts.dim_position < len(args) else kwargs.get("dim")
        dims = [dims] if isinstance(dims, int) else dims or range(len(shape))
        return math.prod(shape[dim] for dim in dims)
    if facts.name.startswith("nll_loss"):
        return shape.numel() // shape[min(len(shape) - 1, 1)]
    if "pool" in facts.name:
        return math.prod(shape[2:]) if "adaptive" in facts.name else max(shape[2:], default=1)
    if facts.name in ("native_layer_norm", "_fused_rms_norm"):
        return math.prod(args[1])
    is_normalisation = "norm" in facts.name and len(shape) > 1
    return shape.numel() // (min(shape[0], shape[1], shape[-1]) if is_normalisation else 1)
