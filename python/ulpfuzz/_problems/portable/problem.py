"""A kernel, its reference and a maker of their inputs, at any sizes."""

import contextlib
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

Dims = Mapping[str, int]
Function = Callable[..., Any]


class _Redirecting(TorchFunctionMode):
    def __init__(self, device: str) -> None:
        super().__init__()
        self._device = device

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if function is torch.Tensor.cuda:
            return args[0].to(self._device)
        if function is torch.Tensor.to:
            args = [self._device if isinstance(each, str | torch.device) else each for each in args]
        if kwargs.get("device") is not None:
            kwargs["device"] = self._device
        return function(*args, **kwargs)


@contextlib.contextmanager
def making_tensors(device: str, seed: int = 0) -> Iterator[None]:
    """They all land on `device`, whichever the code names. The user's generator is left as it was."""
    with contextlib.ExitStack() as stack:
        if device != "meta":
            stack.enter_context(torch.random.fork_rng(devices=[]))
            torch.default_generator.manual_seed(seed)
        stack.enter_context(torch.device(device))
        stack.enter_context(_Redirecting(device))
        yield


def any_values(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    """For a maker to return in place of `randn`. It has no data, so a huge input costs nothing to make."""
    with torch._C.DisableTorchFunction():
        return torch.empty(shape, dtype=dtype, device="meta")


class Problem(ABC):
    dims: dict[str, int]  # at the sizes that the kernel was written for
    is_for_one_shape = False
    takes_any_values = False  # even where its maker draws from 0 to 1

    @abstractmethod
    def make(self, dims: Dims, dtype: torch.dtype, device: str) -> Any:
        """The arguments: a tensor, a sequence, or a dict by name. Call it in `making_tensors`."""

    @abstractmethod
    def reference(self, dims: Dims, dtype: torch.dtype, device: str) -> Function: ...

    @abstractmethod
    def kernel(self, dims: Dims, dtype: torch.dtype, device: str) -> Function: ...


def uncompiled(function: Any) -> Any:
    """What was given to torch.compile, or None."""
    return getattr(function, "_orig_mod", None) or getattr(function, "_torchdynamo_orig_callable", None)


class DeclaredProblem(Problem):
    """That of @ulpfuzz.target(reference=..., inputs=...)."""

    def __init__(self, kernel: Function, reference: Function | None, inputs: Function) -> None:
        self._kernel, self._inputs = kernel, inputs
        self._reference = reference if reference is not None else uncompiled(kernel)
        if self._reference is None:
            raise ValueError("it needs reference=, unless it is what torch.compile returned")
        self._parameters = inspect.signature(inputs).parameters
        self.dims = {}
        for name, parameter in self._parameters.items():
            is_open = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            if type(parameter.default) is int and parameter.default > 0:
                self.dims[name] = parameter.default
            elif parameter.default is parameter.empty and not is_open and name not in ("dtype", "device"):
                raise ValueError(
                    f"the parameter {name} of inputs needs a default: the size that your model has"
                )

    def make(self, dims: Dims, dtype: torch.dtype, device: str) -> Any:
        settings = {"dtype": dtype, "device": device}
        return self._inputs(
            **dims, **{name: each for name, each in settings.items() if name in self._parameters}
        )

    def reference(self, dims: Dims, dtype: torch.dtype, device: str) -> Function:
        return self._reference

    def kernel(self, dims: Dims, dtype: torch.dtype, device: str) -> Function:
        return self._kernel
