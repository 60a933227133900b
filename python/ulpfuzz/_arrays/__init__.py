"""The array libraries. Each is imported only when a target asks for it."""

import functools
import importlib

from .._errors import EnvironmentFailure, InputError
from .._names import require_among
from .base import Arrays

_DEVICES = {"numpy": ("cpu",), "torch": ("cpu", "cuda"), "jax": ("cpu", "cuda"), "cupy": ("cuda",)}


@functools.cache
def arrays_for(library: str, device: str) -> Arrays:
    require_among("array library", library, _DEVICES)
    require_among("device", device, ("cpu", "cuda"))
    if device not in _DEVICES[library]:
        raise InputError(f"{library} has no arrays on the device {device!r}")
    try:
        module = importlib.import_module(f"{__name__}.of_{library}")
    except ImportError as error:
        raise EnvironmentFailure(f"its arrays need {library}, which cannot be imported: {error}") from None
    arrays: Arrays = module.make(device)
    return arrays
