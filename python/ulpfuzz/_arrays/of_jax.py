"""JAX's arrays have neither strides nor foreign memory, so operands are copied, by way of the host."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy

from .. import _cuda
from .._call import Call, Operand
from .._errors import EnvironmentFailure
from .base import Arrays
from .of_numpy import host_view, numpy_dtype

_RUNS_BETWEEN_CLEARINGS = 1000  # every new shape leaves a compiled program behind


class JaxArrays(Arrays):
    has_strides = False
    has_gradients = True
    _runs = 0

    def dtype(self, name: str) -> Any:
        return numpy_dtype(name)

    def _device(self) -> Any:
        try:
            return jax.devices(self.device)[0]
        except RuntimeError as error:
            raise EnvironmentFailure(f"JAX has no {self.device} device: {error}") from None

    @contextlib.contextmanager
    def running(self, call: Call) -> Iterator[None]:
        self._runs += 1
        if self._runs % _RUNS_BETWEEN_CLEARINGS == 0:
            jax.clear_caches()
        jax.config.update("jax_enable_x64", any(each.dtype == "f64" for each in call.operands.values()))
        with jax.default_device(self._device()):
            yield

    @staticmethod
    def _on_host(operand: Operand, call: Call) -> tuple[Any, Any]:
        raw = numpy.zeros(operand.span * operand.item_size, numpy.uint8)
        _cuda.copy(raw.ctypes.data, operand.address, raw.nbytes, call.stream)
        return raw, host_view(operand, raw.ctypes.data)

    def view(self, operand: Operand, call: Call) -> Any:
        _raw, elements = self._on_host(operand, call)
        return jax.device_put(elements.copy(), self._device())

    def zeros(self, operand: Operand) -> Any:
        return jax.device_put(numpy.zeros(operand.shape, self.dtype(operand.dtype)), self._device())

    def as_array(self, result: object) -> Any | None:
        return result if isinstance(result, jax.Array) else None

    def store(self, result: Any, operand: Operand, call: Call) -> None:
        raw, elements = self._on_host(operand, call)
        elements[...] = numpy.asarray(result)
        _cuda.copy(operand.address, raw.ctypes.data, raw.nbytes, call.stream)

    def await_results(self, results: Sequence[Any]) -> None:
        jax.block_until_ready(results)
        if self.device == "cuda":
            _cuda.synchronize()  # JAX waits for its streams on other threads, which the core does not follow

    def gradients(self, function: Callable[..., Any], inputs: list[Any], grad_out: Any) -> Sequence[Any]:
        output, pull_back = jax.vjp(function, *inputs)
        gradients: Sequence[Any] = pull_back(grad_out.reshape(output.shape))
        return gradients
