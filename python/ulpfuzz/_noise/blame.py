"""Keeps a fault of the reference from being taken for one of the kernel."""

import contextlib
from collections.abc import Iterator

import torch

from .._errors import InputError, describe_exception
from .wide import RandomReference


@contextlib.contextmanager
def blaming(file: str) -> Iterator[None]:
    """Turns what the reference raises into an InputError, with the line of `file` that it passed last."""
    try:
        yield
    except RandomReference as error:
        raise InputError(
            f"the reference is random, as it calls {error}; "
            "pass the random numbers in as an input, or turn a dropout off"
        ) from None
    except (InputError, MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        raise InputError(f"the reference fails: {describe_exception(error, file)}") from error
