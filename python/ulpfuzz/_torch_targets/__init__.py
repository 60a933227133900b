"""PyTorch's own ops as targets. docs/pytorch.md gives the source of each contract.

A repro holds a target's function and the top-level names that it uses, so those use only `torch`.
"""

from . import attention, elementwise, images, matmul, optimizers, rows

__all__ = ["attention", "elementwise", "images", "matmul", "optimizers", "rows"]
