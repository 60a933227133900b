"""Valid values for a Definition's integer tensors, told by its constraints, its shapes and the usual names.

Every choice is a `rand` or a `randint`, so that a case's recipes vary and shrink it. A tensor takes the same
number of draws at all sizes, as a draw finds its recipe by its number.
"""

import enum
import math
import re
from collections.abc import Collection

import torch

from .problem import Dims
from .signature import Signature, Spec, evaluated


class Role(enum.Enum):
    """In the order in which they are drawn. Each value is a pattern for the names that have the role."""

    OFFSETS = r"indptr|cu_?seq|cu_\w*len|offsets$|start_loc"
    LAST_PAGE_LENGTHS = r"last_(page|block)_len"
    LENGTHS = r"(seq|context|kv|cache)_?(seq)?len(gth)?s?(_|$)|^len(gth)?s$"
    POSITIONS = r"position|^pos(_|$)"
    EXPERTS = r"expert|top_?k_(ids|idx|indices)"
    TOKENS = r"(input|token)_ids|^labels?$|^targets?$"
    SLOTS = r"slot|state\w*_(indices|idx|ids)|cache_loc"  # of a pool that the kernel writes to
    PAGES = r"indices|(page|block)_(tables?|ids)"
    COUNTS = r"^top_?k$"
    BYTES = r"^$"  # told by the dtype


_OF_KEYS = r"(^|_)(k|kv|keys?)(_|$)"
_OF_QUERIES = r"(^|_)(q|qo|query)(_|$)"
BATCH_AXIS = r"^(batch(_size)?|bs|b|num_(seqs|sequences|requests))$"
_SHARE_OF_EMPTY = 0.15  # of the sequences, and of the slots that may be padding
_USUAL_CONTEXT = 4096


def _role_of(spec: Spec, signature: Signature) -> Role | None:
    if spec.name in signature.last_elements:
        return Role.OFFSETS
    if spec.dtype in (torch.int8, torch.uint8):
        return Role.BYTES
    return next((each for each in Role if spec.is_named(each.value)), None)


def _split(total: int, count: int) -> torch.Tensor:
    """Ragged lengths that add up to `total`. Equal draws give even lengths, or all to the last if small."""
    draws = torch.rand(count).double()
    shares = draws.masked_fill(draws < _SHARE_OF_EMPTY, 0).cumsum(0)
    ends = (shares / shares[-1].clamp(min=_SHARE_OF_EMPTY) * total).round().long()
    ends[-1] = total
    return ends.diff(prepend=ends.new_zeros(1))


def _shuffled(shape: tuple[int, ...], limit: int) -> torch.Tensor:
    """All distinct if there is room, and otherwise distinct within a row as far as there is room."""
    order = torch.rand(limit).argsort(stable=True)
    rows, columns = math.prod(shape[:-1]), math.prod(shape[-1:])
    starts = torch.randint(limit, (rows, 1))
    if rows * columns <= limit:
        return order[: rows * columns].reshape(shape)
    return order[(starts + torch.arange(columns)) % limit].reshape(shape)


def _padded(indices: torch.Tensor, limit: int) -> torch.Tensor:
    """With -1 for some elements of a list, or for the end of each row of a table."""
    if indices.dim() < 2:
        return indices.masked_fill(torch.rand(indices.shape) < _SHARE_OF_EMPTY, -1)
    counts = torch.randint(min(indices.shape[-1], limit) + 1, (*indices.shape[:-1], 1))
    return indices.masked_fill(torch.arange(indices.shape[-1]) >= counts, -1)


def _experts(spec: Spec, shape: tuple[int, ...], limit: int) -> torch.Tensor:
    """A token goes to each expert at most once."""
    if len(shape) < 2 or shape[-1] > limit:
        return torch.randint(limit, shape)
    ids = torch.rand(*shape[:-1], limit).argsort(stable=True)[..., : shape[-1]]
    if re.search(r"(high|upper) 16 bits", spec.description):  # the routing weight is in the others, as bf16
        return ids << 16 | torch.rand(shape).bfloat16().view(torch.int16)
    return ids


def _bytes(spec: Spec, shape: tuple[int, ...]) -> torch.Tensor:
    if not spec.is_named("fp8"):
        return torch.randint(torch.iinfo(spec.dtype).min, torch.iinfo(spec.dtype).max + 1, shape)
    # Such caches hold f32 scales among their values. These bytes give numbers near 1 in either format.
    return torch.randint(0x38, 0x42, shape) | torch.randint(2, shape) << 7


class Integers:
    def __init__(self, signature: Signature, given: Collection[str], is_causal: bool) -> None:
        """For the inputs that are not `given`. Adds the constraints that they imply to `signature`."""
        self._signature, self._is_causal = signature, is_causal
        self._page_axis = signature.axis_named(r"^(page|block)_size$")
        specs = [each for each in signature.inputs if each.holds_integers and each.name not in given]
        roles = {each: _role_of(each, signature) for each in specs}
        self._data = [
            each
            for each in signature.inputs
            if each.axes and (not each.holds_integers or roles.get(each) is Role.BYTES)
        ]
        self.roles = {
            each: role
            for role in Role
            for each in sorted(specs, key=lambda each: not each.is_named(_OF_QUERIES))
            if roles[each] is role
        }
        # As expressions: where offsets end, the most that a length is, or the number of things to index.
        self.limits = {each: limit for each in self.roles if (limit := self._limit(each))}
        for each in specs:
            if each not in self.limits:
                raise ValueError(
                    f"the Definition does not say which integers {each.name} may hold; give it a "
                    "custom_inputs_entrypoint, or declare a target with inputs= that makes them"
                )
        self._add_constraints()

    def having(self, *roles: Role) -> list[Spec]:
        return [each for each, role in self.roles.items() if role in roles]

    def _first_axis(self, pattern: str) -> str | None:
        return next((each.axes[0] for each in self._data if each.is_named(pattern)), None)

    def _end_of(self, offsets: Spec) -> str | None:
        if offsets.name in self._signature.last_elements:
            return self._signature.last_elements[offsets.name]
        lists = [each.axes[0] for each in self.having(Role.PAGES) if len(each.axes) == 1]
        if lists and not offsets.is_named(_OF_QUERIES):
            return lists[0]
        return (self._first_axis(_OF_KEYS) if offsets.is_named(_OF_KEYS) else None) or self._first_axis("")

    def _pool_of(self, indices: Spec) -> str | None:
        if indices.is_named("state"):
            return self._first_axis("(?<!hidden_)state")
        pages = self._signature.axis_named(r"^(num|total)_(pages|blocks)$") or self._first_axis("cache|pool")
        is_of_tokens = indices.is_named("slot|cache_loc|sparse|token")
        return f"{pages} * {self._page_axis}" if pages and is_of_tokens and self._page_axis else pages

    def _longest_sequence(self) -> str | None:
        tables = [each.axes[1] for each in self.having(Role.PAGES) if len(each.axes) == 2]
        if tables and self._page_axis:
            return f"{tables[0]} * {self._page_axis}"
        return self._signature.axis_named(r"^(max_)?(kv|context)_(seq_?)?len") or self._signature.axis_named(
            r"^(max_)?seq_?len"
        )

    def _limit(self, spec: Spec) -> str | None:
        axis_named = self._signature.axis_named
        match self.roles[spec]:
            case Role.OFFSETS:
                return self._end_of(spec) if len(spec.axes) == 1 else None
            case Role.LAST_PAGE_LENGTHS:
                return self._page_axis if len(spec.axes) == 1 else None
            case Role.LENGTHS:
                return self._longest_sequence()
            case Role.POSITIONS:
                return self._first_axis("cos|sin|freq") or axis_named("^max_(seq|pos)") or str(_USUAL_CONTEXT)
            case Role.EXPERTS:
                return axis_named("^(num|n)_experts$") or axis_named("experts$")
            case Role.TOKENS | Role.COUNTS:
                return axis_named("vocab|classes")
            case Role.SLOTS | Role.PAGES:
                return self._pool_of(spec)
        return "256"

    def _add_constraints(self) -> None:
        signature, batch = self._signature, self._signature.axis_named(BATCH_AXIS)
        for each in self.having(Role.OFFSETS):
            if batch and each.axes[0] in signature.free_axes and each.axes[0] != batch:
                signature.constrain(f"{each.axes[0]} == {batch} + 1")
            signature.constrain(f"{each.axes[0]} >= 2")
        for each in self.having(Role.SLOTS):  # or two writes would race
            signature.constrain(f"{' * '.join(each.axes) or 1} <= {self.limits[each]}")

    def page_size(self, sizes: Dims) -> int:
        return sizes[self._page_axis] if self._page_axis else 1

    def drawn(self, sizes: Dims) -> dict[str, torch.Tensor]:
        made: dict[str, torch.Tensor] = {}
        page_size = self.page_size(sizes) if self.having(Role.PAGES) else 1
        queries = keys = None  # of each sequence; the keys are counted in pages
        for spec, role in self.roles.items():
            shape, limit = spec.shape(sizes), evaluated(self.limits[spec], sizes)
            if role is Role.OFFSETS and spec.is_named(_OF_QUERIES):
                queries = _split(limit, shape[0] - 1)
                values = torch.cat([queries.new_zeros(1), queries.cumsum(0)])
            elif role is Role.OFFSETS:
                least = self._least_keys(queries, shape[0] - 1).add(page_size - 1) // page_size
                least *= least.sum() <= limit
                keys = least + _split(limit - int(least.sum()), shape[0] - 1)
                values = torch.cat([keys.new_zeros(1), keys.cumsum(0)])
            elif role is Role.LAST_PAGE_LENGTHS:
                values = torch.randint(1, limit + 1, shape)
                if keys is not None and len(keys) <= len(values):
                    least = (self._least_keys(queries, len(keys)) - (keys - 1) * limit).clamp(max=limit)
                    values[: len(keys)] = values[: len(keys)].maximum(least) * (keys > 0)
            elif role is Role.LENGTHS:
                values = torch.randint(limit + 1, shape)
                values = values.maximum(self._least_keys(queries, values.numel()).view(shape)).clamp(
                    max=limit
                )
            elif role in (Role.SLOTS, Role.PAGES):
                values = _shuffled(shape, limit)
                is_padded = "-1" in spec.description and "pad" in spec.description.lower()
                if is_padded and not spec.is_named("table"):  # there the lengths say what is padding
                    values = _padded(values, limit)
            elif role is Role.EXPERTS:
                values = _experts(spec, shape, limit)
            elif role is Role.BYTES:
                values = _bytes(spec, shape)
            else:
                values = torch.randint(limit, shape) + (role is Role.COUNTS)
            made[spec.name] = values.to(spec.dtype)
        return made

    def _least_keys(self, queries: torch.Tensor | None, count: int) -> torch.Tensor:
        """Under a causal mask, a query with no key has no defined result."""
        if self._is_causal and queries is not None and len(queries) == count:
            return queries
        return torch.zeros(count, dtype=torch.int64)
