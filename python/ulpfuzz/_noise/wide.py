"""Runs PyTorch code in float64, while the code itself sees the dtypes that it asked for.

Each floating-point storage gets a wide copy with the same element offsets, so a view needs no work of its
own. Ops run on the wide copies, and their results are rounded back into the tensors that the code holds.
"""

import contextlib
import functools
import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode_stack

from .arithmetic import FRACTION_BITS
from .op_kinds import Kind, OpFacts, facts_of

_PARTS = {torch.complex64: torch.float32, torch.complex128: torch.float64}
_WIDE = {**dict.fromkeys(FRACTION_BITS, torch.float64), **dict.fromkeys(_PARTS, torch.complex128)}


class RandomReference(Exception):
    """Its text is the name of the op that draws random numbers."""


@dataclass
class WideCall:
    """One op on wide tensors. `operands` and `results` pair each with the dtype that the code sees."""

    facts: OpFacts
    args: list[Any]
    kwargs: dict[str, Any]
    operands: list[tuple[torch.Tensor, torch.dtype]]
    results: list[tuple[torch.Tensor, torch.dtype]] = field(default_factory=list)
    discrete_results: list[torch.Tensor] = field(default_factory=list)  # whole numbers, or quantised


class Observer:
    """May change the wide values as they pass. This one leaves them as they are."""

    def take_input(self, values: torch.Tensor, dtype: torch.dtype) -> None:
        """`values` is the new copy of a storage that was there before the code ran."""

    def before(self, call: WideCall) -> None:
        """May replace the arguments, and write only to those that the op will."""

    def after(self, call: WideCall) -> None:
        """May write to the results."""


@dataclass
class _Copy:
    values: torch.Tensor  # the whole storage, flat
    dtype: torch.dtype
    is_from_outside: bool


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """ATen's arguments and results are single values, or flat sequences of them."""
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(change(each) for each in value)
    return change(value)


def _tensors_of(value: Any) -> list[torch.Tensor]:
    if isinstance(value, list | tuple):
        return [tensor for each in value for tensor in _tensors_of(each)]
    return [value] if isinstance(value, torch.Tensor) else []


def _whole_storage(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return torch.empty(0, dtype=dtype, device=tensor.device).set_(tensor.untyped_storage())


def _real(tensor: torch.Tensor) -> torch.Tensor:
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def _promoted(tensors: Sequence[torch.Tensor]) -> torch.dtype:
    """As in PyTorch, a tensor with no axes does not widen those that have some."""
    return functools.reduce(
        torch.promote_types,
        [each.dtype for each in tensors if each.dim() > 0] or [each.dtype for each in tensors],
    )


class WideMode(TorchDispatchMode):
    """The code cannot change a tensor that was there before it ran: its writes go to the copy alone."""

    def __init__(self, observer: Observer) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._observer = observer
        self._copies: weakref.WeakKeyDictionary[Any, _Copy] = weakref.WeakKeyDictionary()
        self._made_here: weakref.WeakSet[Any] = weakref.WeakSet()
        self.written_outside: weakref.WeakSet[Any] = weakref.WeakSet()  # storages

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """PyTorch chooses these libraries by the dtypes that the code sees, and they may lack float64."""
        switches = torch.backends.cudnn.enabled, torch.backends.mkldnn.enabled
        torch._C._set_cudnn_enabled(False)
        torch._C._set_mkldnn_enabled(False)
        try:
            with sdpa_kernel(SDPBackend.MATH), self:
                yield
        finally:
            torch._C._set_cudnn_enabled(switches[0])
            torch._C._set_mkldnn_enabled(bool(switches[1]))

    def wide(self, tensor: torch.Tensor, will_write: bool = False) -> torch.Tensor:
        """The values that `tensor` stands for. Not to be called while the mode is running."""
        storage, part = tensor.untyped_storage(), _PARTS.get(tensor.dtype, tensor.dtype)
        copy = self._copies.get(storage)
        if copy is None or copy.dtype != part:
            is_from_outside = storage not in self._made_here
            if tensor.dtype not in _WIDE and not (will_write and is_from_outside):
                if will_write:
                    self._copies.pop(storage, None)  # its bits are about to change through another dtype
                return tensor
            copy = _Copy(
                _whole_storage(tensor, part).to(_WIDE.get(part, part), copy=True), part, is_from_outside
            )
            self._copies[storage] = copy
            if is_from_outside and part in _WIDE:
                self._observer.take_input(copy.values, part)
        values = _whole_storage(copy.values, torch.complex128) if tensor.is_complex() else copy.values
        view = values.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
        return view.conj() if tensor.is_conj() else view

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        facts, kwargs = facts_of(op), kwargs or {}
        if facts.kind is Kind.COMPOSITE:
            with self:
                return op.decompose(*args, **kwargs)
        if facts.name == "lift_fresh":
            self._made_here.add(args[0].untyped_storage())
        if facts.kind is Kind.VIEW:
            return op(*args, **kwargs)
        if facts.is_random and facts.argument("training", args, kwargs) is not False:
            raise RandomReference(facts.name)
        if facts.allocates:
            return self._allocated(op(*args, **kwargs))
        places = facts.written_in(args, kwargs)
        written = _tensors_of([args[at] if at < len(args) else kwargs.get(name) for at, name in places])
        call, originals, dtype = self._widened(facts, args, kwargs, written)
        if facts.name in ("_softmax", "_log_softmax") and call.args[2]:
            call.args[2], dtype = False, torch.float32  # half_to_float
        if facts.name == "binary_cross_entropy":
            call.args[:2] = [each.nan_to_num(0.5).clamp(0, 1) for each in call.args[:2]]  # or a GPU asserts
        if op._overloadname == "dtype" and facts.kind is Kind.PRODUCT:
            op = op.overloadpacket.default
            call.args.pop()  # out_dtype
        targets = [(each, self.wide(each, will_write=True)) for each in written]
        self._observer.before(call)
        returned = op(*call.args, **call.kwargs)
        return self._narrowed(call, returned, targets, originals, dtype)

    def _allocated(self, tensor: torch.Tensor) -> torch.Tensor:
        """It gets its wide copy on first use, since PyTorch's own code may fill it without an op."""
        self._made_here.add(tensor.untyped_storage())
        return tensor.fill_(math.nan) if tensor.dtype in _WIDE else tensor

    def _widened(
        self, facts: OpFacts, args: Any, kwargs: Any, written: list[torch.Tensor]
    ) -> tuple[WideCall, dict[int, torch.Tensor], torch.dtype | None]:
        """Also gives the code's tensors by the identity of their wide views, and the dtype of the results."""
        originals: dict[int, torch.Tensor] = {}
        operands: list[tuple[torch.Tensor, torch.dtype]] = []
        floats: list[torch.Tensor] = []
        named: list[torch.dtype] = []
        written_ids = set(map(id, written))

        def widen(value: Any) -> Any:
            if isinstance(value, torch.dtype) and value in _WIDE:
                named.append(value)
                return _WIDE[value]
            if not isinstance(value, torch.Tensor):
                return value
            wide = self.wide(value, id(value) in written_ids)
            originals[id(wide)] = value
            if value.dtype in _WIDE:
                floats.append(value)
                operands.append((wide, value.dtype))
            return wide

        wide_args = [mapped(widen, each) for each in args]
        wide_kwargs = {name: mapped(widen, each) for name, each in kwargs.items()}
        dtype = named[0] if named else _promoted(floats) if floats else None
        return WideCall(facts, wide_args, wide_kwargs, operands), originals, dtype

    def _narrowed(
        self,
        call: WideCall,
        returned: Any,
        targets: list[tuple[torch.Tensor, torch.Tensor]],
        originals: dict[int, torch.Tensor],
        dtype: torch.dtype | None,
    ) -> Any:
        new: list[tuple[torch.Tensor, torch.Tensor]] = []

        def narrow(value: Any) -> Any:
            if not isinstance(value, torch.Tensor):
                return value
            if id(value) in originals:
                return originals[id(value)]
            if dtype is None or value.dtype not in (torch.float64, torch.complex128):
                call.discrete_results.append(value)
                self._made_here.add(value.untyped_storage())
                return value
            part = _PARTS.get(dtype, dtype)
            seen = torch.empty_like(
                value, dtype=torch.promote_types(part, torch.complex64) if value.is_complex() else part
            )
            if value.stride() != seen.stride() or value.storage_offset() != 0:
                value = torch.empty_like(seen, dtype=value.dtype).copy_(value)
            self._made_here.add(seen.untyped_storage())
            self._copies[seen.untyped_storage()] = _Copy(_whole_storage(value, torch.float64), part, False)
            new.append((seen, value))
            return seen

        returned = mapped(lambda each: mapped(narrow, each), returned)
        targets = [*new, *targets]
        call.results = [
            (_real(wide), _PARTS.get(seen.dtype, seen.dtype)) for seen, wide in targets if seen.dtype in _WIDE
        ]
        self._observer.after(call)
        for seen, wide in targets:
            if seen.untyped_storage() not in self._made_here:
                self.written_outside.add(seen.untyped_storage())
            elif wide is not seen:
                seen.copy_(wide)
        return returned


def has_been_written(tensor: torch.Tensor) -> bool:
    """Whether the code that is running in a WideMode has written to this tensor from outside."""
    modes = (each for each in _get_current_dispatch_mode_stack() if isinstance(each, WideMode))
    return any(tensor.untyped_storage() in each.written_outside for each in modes)
