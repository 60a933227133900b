"""Keeps what judging a backward call needs from its forward call, while autograd's saved tensor lives."""

from typing import Any

from torch.multiprocessing.reductions import StorageWeakRef

from .tensors import Tensor, bytes_of, tensors_in

_MOST_BYTES = 2**30


def _view_of(tensor: Tensor) -> object:
    return tensor.dtype, tensor.shape, tensor.stride(), tensor.storage_offset()


class ForwardCalls:
    def __init__(self, keeps_values: bool = True) -> None:
        self._keeps_values = keeps_values  # or else only shapes, strides and dtypes
        self._kept: dict[Any, tuple[object, dict[str, Any], int]] = {}  # by storage, weakly

    def _copy(self, tensor: Tensor) -> Tensor:
        return tensor.to("cpu" if self._keeps_values else "meta", copy=True)

    def remember(self, saved: Tensor, context: dict[str, Any]) -> None:
        """Tensors in `context` are copied to the host, so that the user's are freed as usual."""
        self._kept = {storage: entry for storage, entry in self._kept.items() if not storage.expired()}
        size = bytes_of(tensors_in(list(context.values()))) if self._keeps_values else 0
        if size + sum(entry[2] for entry in self._kept.values()) > _MOST_BYTES:
            return
        copies = {name: self._copy(each) if tensors_in(each) else each for name, each in context.items()}
        self._kept[StorageWeakRef(saved.untyped_storage())] = (_view_of(saved), copies, size)

    def recall(self, saved: Tensor) -> dict[str, Any] | None:
        entry = self._kept.get(StorageWeakRef(saved.untyped_storage()))
        return entry[1] if entry is not None and entry[0] == _view_of(saved) else None

    def forget(self, overwritten: Tensor) -> None:
        self._kept.pop(StorageWeakRef(overwritten.untyped_storage()), None)

    def clear(self) -> None:
        self._kept.clear()
