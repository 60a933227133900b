"""The array libraries. Each is imported only when a target asks for it."""

import functools
import importlib
import sys

from .._errors import EnvironmentFailure, InputError, require_among
from .base import Arrays

# For each library, its class in the module of_LIBRARY, and its devices.
_LIBRARIES = {
    "numpy": ("NumPyArrays", ("cpu",)),
    "torch": ("TorchArrays", ("cpu", "cuda")),
    "jax": ("JaxArrays", ("cpu", "cuda")),
    "cupy": ("CuPyArrays", ("cuda",)),
}


@functools.cache
def arrays_for(library: str, device: str) -> Arrays:
    class_name, devices = _LIBRARIES[require_among("array library", library, _LIBRARIES)]
    if require_among("device", device, ("cpu", "cuda")) not in devices:
        raise InputError(f"{library} has no arrays on the device {device!r}")
    try:
        module = importlib.import_module(f"{__name__}.of_{library}")
    except ImportError as error:
        raise EnvironmentFailure(f"its arrays need {library}, which cannot be imported: {error}") from None
    arrays: Arrays = getattr(module, class_name)(sys.modules[library], device)
    return arrays
