"""One call of a PyTorch op: what it reads and writes, and how to rerun it without side effects."""

import functools
from typing import Any

import torch

from .._noise.op_kinds import ALLOCATIONS, facts_of
from .tensors import NonFinite, Tensor, no_dispatch, strided_clone, tensors_in, worst_nonfinite

_BOOKKEEPING = {
    *ALLOCATIONS,
    *("_unsafe_view", "unsafe_split", "unsafe_split_with_sizes", "unsafe_chunk", "_local_scalar_dense"),
    *("resize_", "resize_as_", "set_", "record_stream", "is_pinned", "_pin_memory", "is_same_size"),
}
# Batch norm updates these, though most of its schemas do not say so.
_RUNNING_STATISTICS = ("running_mean", "running_var")
# They never read their destination, which may hold anything.
_OVERWRITERS = {"copy_", "_foreach_copy_", "fill_", "zero_", "_foreach_zero_"}
# Their padding may hold anything.
_PADDED_ARGUMENTS = {"logsumexp", "log_alpha"}


def _short_name(function: Any) -> str:
    return str(function._schema.name).partition("::")[2]


@functools.cache
def computes_nothing(function: Any) -> bool:
    """Views, allocations and the like; and collectives, whose results come later."""
    if not isinstance(function, torch._ops.OpOverload):
        return True
    if function.namespace in ("prim", "profiler") or "c10d" in function.namespace:
        return True
    return bool(
        function.is_view or torch.Tag.inplace_view in function.tags or _short_name(function) in _BOOKKEEPING
    )


def only_allocates(function: Any) -> bool:
    return isinstance(function, torch._ops.OpOverload) and facts_of(function).allocates


class AtenCall:
    def __init__(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.function = function
        self.op = _short_name(function)
        self.name = f"{function.namespace}.{self.op}"
        self._parameters = function._schema.arguments
        defaults = {each.name: each.default_value for each in self._parameters}
        by_position = dict(zip(defaults, args, strict=False))
        self.arguments: dict[str, Any] = {**defaults, **by_position, **kwargs}
        self._by_position = list(by_position)
        self._by_keyword = list(kwargs)
        self.written = [each.name for each in self._parameters if self._is_written(each)]
        self.originals: dict[str, Tensor] = {}  # copies of the written arguments, from before the call
        self.worst_overwritten = NonFinite.NONE
        self.number = 0
        self.returned: Any = None

    @property
    def reads_only_shapes(self) -> bool:
        return self.op.endswith("_like") or self.op.startswith("new_")

    def _is_written(self, parameter: Any) -> bool:
        if self.arguments[parameter.name] is None:
            return False
        if parameter.name in _RUNNING_STATISTICS and "backward" not in self.op:
            return True
        return parameter.alias_info is not None and parameter.alias_info.is_write

    def __getitem__(self, name: str) -> Any:
        """An argument as it was before the call."""
        return self.originals.get(name, self.arguments[name])

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self.arguments else default

    @property
    def tensors(self) -> list[Tensor]:
        return tensors_in(list(self.arguments.values()))

    @property
    def results(self) -> list[Any]:
        """All that it returned, with None for a gradient that was not asked for."""
        results = list(self.returned) if isinstance(self.returned, tuple) else [self.returned]
        mask = self.get("output_mask") or self.get("grad_input_mask") or [True] * len(results)
        return [each if is_wanted else None for each, is_wanted in zip(results, mask, strict=False)]

    @property
    def outputs(self) -> list[Tensor]:
        """The outputs that are safe to compare. A forward op's later results may be scratch space."""
        results = self.results if "backward" in self.op else self.results[:1]
        found = tensors_in([results, [self.arguments[name] for name in self.written]])
        return list({id(each): each for each in found}.values())

    @property
    def is_random(self) -> bool:
        return torch.Tag.nondeterministic_seeded in self.function.tags and self.get("dropout_p") != 0

    @property
    def has_out_argument(self) -> bool:
        return any(each.is_out for each in self._parameters)

    def note_overwritten_inputs(self) -> None:
        if self.op not in _OVERWRITERS and not self.has_out_argument and not self.is_random:
            self.worst_overwritten = worst_nonfinite([self.arguments[name] for name in self.written])

    def worst_input(self) -> NonFinite:
        unread = {*self.written, *_PADDED_ARGUMENTS}
        if self.op.endswith("_like") or self.op.startswith("new_"):
            unread.add("self")
        kept = [value for name, value in self.arguments.items() if name not in unread]
        return max(self.worst_overwritten, worst_nonfinite(kept))

    def writes_over_another_input(self) -> bool:
        storages = [each.untyped_storage()._cdata for each in self.tensors]
        written = tensors_in([self.arguments[name] for name in self.written])
        return any(storages.count(each.untyped_storage()._cdata) > 1 for each in written)

    def keep_originals(self) -> None:
        self.originals = {name: strided_clone(self.arguments[name]) for name in self.written}

    def again(self, **changes: object) -> "AtenCall":
        """Reruns the call on copies of what it writes. Other dispatch modes see it, and may compute it."""
        with no_dispatch():
            copies = {name: strided_clone(self.originals[name]) for name in self.written}
        arguments = {**self.arguments, **copies, **changes}
        args = tuple(arguments[name] for name in self._by_position)
        kwargs = {name: arguments[name] for name in self._by_keyword}
        rerun = AtenCall(self.function, args, kwargs)
        rerun.originals, rerun.number = self.originals, self.number
        rerun.returned = self.function(*args, **kwargs)
        return rerun
