"""From PyTorch's aten ops to ours. Each module registers a family."""

from . import attention, norms, products, rows, windows  # noqa: F401
from .part import Part, Untranslatable, has_translation, parts_of
from .windows import without_bias

__all__ = ["Part", "Untranslatable", "has_translation", "parts_of", "without_bias"]
