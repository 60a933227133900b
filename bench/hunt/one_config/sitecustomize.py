"""With this folder on PYTHONPATH, Triton's autotuner takes the first config that launches.

Tuning compiles and times every config for each new shape, which leaves a short search only a few cases.
The price is that a bug in any other config goes unseen.
"""

import math
from collections.abc import Callable
from typing import Any

from triton.runtime.autotuner import Autotuner

_bench = Autotuner._bench


def _launch_once(launch: Callable[[], None], quantiles: tuple[float, ...]) -> list[float]:
    # The trial launch stays, since it makes a kernel wrong that works in place and is not restored.
    launch()
    return [1.0] * len(quantiles)


def _bench_until_one_launches(self: Any, *args: Any, **kwargs: Any) -> Any:
    # Each call of the kernel has a new dict of arguments.
    if getattr(self, "settled_call", None) is self.nargs:
        return [math.inf] * 3
    self.do_bench = _launch_once
    times = _bench(self, *args, **kwargs)
    if math.isfinite(times[0]):
        self.settled_call = self.nargs
    return times


Autotuner._bench = _bench_until_one_launches
