"""Sizes for a Definition's free axes, which it leaves to its workloads."""

import re

from .integers import BATCH_AXIS, Integers, Role
from .signature import Signature

_USUAL = 64
_MOST_DOUBLINGS = 16

# A reference that loops in Python is slow to judge, so it gets a small batch of short sequences.
_SEQUENCES = 4
_STEPS = 3  # of each sequence, where all are equally long
_TOKENS = 16
_KEYS = 48
_LEAST_PAGES = 10
_HEADS = 8


def _first_guess(signature: Signature, integers: Integers, has_loops: bool) -> dict[str, int]:
    is_serving = has_loops or bool(integers.having(Role.OFFSETS, Role.PAGES, Role.SLOTS))
    sizes = dict.fromkeys(signature.axes, _TOKENS if is_serving else _USUAL)
    sizes |= {each: _HEADS for each in sizes if each.endswith("heads")} | signature.constants
    if is_serving:
        batches = [each for each in sizes if re.search(BATCH_AXIS, each, re.IGNORECASE)]
        steps = [each.axes[1] for each in signature.inputs if each.axes[1:] and each.axes[0] in batches]
        sizes |= {each: _STEPS for each in steps if "seq" in each} | dict.fromkeys(batches, _SEQUENCES)
    pages = max(_KEYS // integers.page_size(sizes), _LEAST_PAGES)
    offsets = integers.having(Role.OFFSETS)
    sizes |= {each.axes[0]: _SEQUENCES + 1 for each in offsets}
    if offsets[1:] or (offsets and integers.having(Role.PAGES)):
        sizes[integers.limits[offsets[-1]]] = pages  # those of the keys come last
    for each in integers.having(Role.SLOTS, Role.PAGES):
        pool = integers.limits[each].split()[0]
        sizes[pool] = 2 * _SEQUENCES if each.is_named("state") else pages + pages // 3
    return {each: sizes[each] for each in signature.free_axes}


def usual_sizes(signature: Signature, integers: Integers, has_loops: bool) -> dict[str, int]:
    """Changes one axis at a time, by as little as meets more of the constraints."""

    def broken(dims: dict[str, int]) -> list[str]:
        return signature.broken_constraints(signature.sizes(dims))

    dims = _first_guess(signature, integers, has_loops)
    while unmet := broken(dims):
        others = [size << times for times in range(_MOST_DOUBLINGS) for size in (1, 3)]
        tries = [{**dims, name: size} for name in dims for size in (*others, *signature.constants.values())]
        better = [each for each in tries if min(each.values()) > 0 and len(broken(each)) < len(unmet)]
        if not better:
            raise ValueError(f"no sizes were found that meet the constraint {unmet[0]}")
        dims = min(
            better,
            key=lambda each: max(max(each[name] / dims[name], dims[name] / each[name]) for name in dims),
        )
    return dims
