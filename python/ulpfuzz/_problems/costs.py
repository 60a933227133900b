"""A model of the time and the memory that judging takes, as sums of products of powers of the dims."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from .probe import Seen, Step, merged_by_name
from .sizes import Sizes

# Nanoseconds, over the runs that a right result usually needs: for an op, an element and a product.
_COSTS = {"cpu": (300e3, 40, 0.4), "cuda": (500e3, 0.5, 0.0005)}
BYTES_FOR_AN_ELEMENT = 60


def nanoseconds_on_cpu(seen: Seen) -> float:
    """To judge one call."""
    for_op, for_element, for_product = _COSTS["cpu"]
    read = sum(math.prod(each) for each in seen.shapes.values())
    return for_element * read + sum(
        for_op + for_element * each.elements + for_product * each.products for each in seen.steps
    )


def _parts(steps: tuple[Step, ...], has_loops: bool) -> dict[object, tuple[int, int, int]]:
    if has_loops:
        return {name: sums for name, sums in merged_by_name(steps).items()}
    return {number: (1, each.elements, each.products) for number, each in enumerate(steps)}


def cost_terms(sizes: Sizes, names: Mapping[str, str], device: str, passes: int) -> dict[str, Any]:
    """Each term has a "factor" and the "powers" of dims. The nanoseconds add up, and the most bytes count."""
    usual = sizes.at_small()
    others = []
    for variable in sizes.variables:
        small = sizes.size_of(variable)
        for size in (4 * small, 2 * small, small // 2):
            if seen := sizes.seen((variable, size)):
                others.append((names[variable.dims[0]], small, size, seen.steps))
                break
    has_loops = any(len(steps) != len(usual.steps) for *_, steps in others)
    changed = [(name, small, size, _parts(steps, has_loops)) for name, small, size, steps in others]
    nanoseconds: dict[tuple[tuple[str, int], ...], float] = defaultdict(float)
    memory: dict[tuple[tuple[str, int], ...], float] = defaultdict(float)
    for key, counts in _parts(usual.steps, has_loops).items():
        monomials = []
        for which, count in enumerate(counts):
            powers, factor = {}, float(count)
            for name, small, size, parts in changed if count else ():
                other = max(parts.get(key, counts)[which], 1)
                powers[name] = round(math.log(other / count) / math.log(size / small))
                factor *= (other / count / size ** powers[name]) if size > small else small ** -powers[name]
            monomials.append((factor, powers))
        for which, (factor, powers) in enumerate(monomials):
            varying = tuple((name, power) for name, power in powers.items() if power)
            if which > 0 or varying:  # every case has a few calls, so those do not tell cases apart
                nanoseconds[varying] += factor * _COSTS[device][which] * passes
        (calls, call_powers), (elements, element_powers) = monomials[:2]
        of_one_call = tuple(
            (name, power - call_powers[name])
            for name, power in element_powers.items()
            if power != call_powers[name]
        )
        if device == "cpu":
            memory[of_one_call] = max(memory[of_one_call], elements / calls * BYTES_FOR_AN_ELEMENT * passes)
    return {
        "has_loops": has_loops,
        **{
            what: [
                {"factor": factor, "powers": dict(powers)} for powers, factor in terms.items() if factor > 0
            ]
            for what, terms in (("nanoseconds", nanoseconds), ("bytes", memory))
        },
    }
