"""A decorated function, or its gradient, as a target: one call of it, and where its results go."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from . import _native
from ._arrays import arrays_for
from ._binding import Array, Binding, Invocation
from ._call import Call, Operand
from ._contract import as_contract, complete_contract, declare
from ._cuda import on_default_stream
from ._declaration import Declaration
from ._errors import InputError, Unsupported, describe_exception, require_among
from ._misuse import Misuse, hint_for
from ._schema import Definitions, OpSchema, dtype_named, gradients_of, long_name_of, op_named

if TYPE_CHECKING:
    from ._repro.function_source import FunctionSource


def _structure_of(returned: object) -> object:
    """What the function returned, with True in place of each array. A repro unpacks the result by it."""
    if isinstance(returned, Mapping):
        return {name: each is not None for name, each in returned.items()}
    return (True,) * len(returned) if isinstance(returned, tuple) else returned is not None


class FunctionTarget:
    is_solution = False  # its file declares nothing, and --reference names its problem

    def __init__(
        self, declaration: Declaration, name: str, binding: Binding, op: OpSchema, is_builtin: bool
    ) -> None:
        self.declaration = declaration
        self.name = name
        self.binding = binding
        self.op = op
        self._function = (declaration.wrapper or (lambda each: each))(declaration.function)
        self.arrays = arrays_for(declaration.arrays, declaration.device)
        self.is_gradient = op is not binding.op
        self.is_builtin = is_builtin
        self.poisons_new_arrays = not is_builtin  # a framework's own ops allocate in C++, not by `empty`
        self.overwritten = self._overwritten()
        self.has_supports = declaration.supports is not None or bool(self.overwritten)
        self.inferred_limits: list[dict[str, Any]] = []  # beside the declared ones
        self.returned_structure: object = None  # by the latest call, for a repro
        self._contract = declaration.backward_contract if self.is_gradient else declaration.contract
        if not callable(self._contract):
            as_contract(self._contract)
        if self.is_gradient:
            self._require_gradients()
        if declaration.in_place and not self.arrays.has_strides:
            raise InputError(
                f"in_place needs arrays that can be written to, which {declaration.arrays} lacks"
            )

    def _overwritten(self) -> list[str]:
        """The inputs of this op that the function may write to."""
        inputs = [name for name, spec in self.binding.op.operands.items() if not spec.is_written]
        inputs += ["grad_out"] if self.declaration.backward else []
        names = [require_among("input to overwrite", each, inputs) for each in self.declaration.overwrites]
        return [name for name in names if name in self.op.operands and self.arrays.has_strides]

    def _require_gradients(self) -> None:
        if not self.arrays.has_gradients:
            raise InputError(
                f"backward=True needs torch or jax arrays; or else write a target for {self.op.name}"
            )
        for spec in self.binding.op.operands.values():
            if "grad_" + spec.name in self.op.operands and spec.is_read != self.binding.takes(spec.name):
                verb = "take" if spec.is_read else "return, and not take,"
                raise InputError(f"with backward=True it must {verb} {spec.name}")

    def extend_repro(self, source: "FunctionSource", folder: str) -> None:
        """Adds what a repro needs, beyond the user's own function, to call it as a worker does."""

    def invocation(self, call: Call) -> Invocation:
        return self.binding.invocation(call, self.op if self.is_gradient else None)

    def check_support(self, call: Call) -> None:
        for each in call.operands.values():
            if each.name in self.overwritten and each.is_broadcast:
                raise Unsupported(f"it overwrites {each.name}, which therefore cannot be broadcast")
        answer = self.declaration.supports(call) if self.declaration.supports else None
        if answer is not None and not answer:
            raise Unsupported("its `supports` refuses the case")

    def prepare(self, call: Call, contract: _native.ContractStruct) -> None:
        declare(
            complete_contract(self._contract, self.op.name, self.declaration.arrays, call), call, contract
        )

    def run(self, call: Call, poison: int | None) -> None:
        """`poison` is the byte that fills the outputs, or None if the call is only timed."""
        invocation, only_timed = self.invocation(call), poison is None
        with (
            on_default_stream(call) as call,
            self.arrays.running(call),
            contextlib.nullcontext() if only_timed else self._restoring_inputs(call),
        ):
            with self.arrays.poisoning_new_arrays(poison if self.poisons_new_arrays else None):
                results = (self._gradients if self.is_gradient else self._results)(invocation, call)
            self.arrays.await_results(list(results.values()))
            for name, result in results.items():
                operand = invocation.operands[name]
                array = self._checked(result, operand, call)
                if not only_timed:
                    # The memory of an updated operand that is read as a broadcast one has room for all of it.
                    self.arrays.store(array, operand.packed() if operand.is_broadcast else operand, call)
            self.arrays.require_guards_intact()

    @contextlib.contextmanager
    def _restoring_inputs(self, call: Call) -> Iterator[None]:
        """Restores the inputs in `overwrites`, but not their padding, so a stray write is still found."""
        names = set(self.overwritten) - {each.memory_of for each in call.operands.values()}
        operands = [each for each in call.operands.values() if each.name in names]
        saved = [self.arrays.copy(self.arrays.view(each, call)) for each in operands]
        yield
        for array, operand in zip(saved, operands, strict=True):
            self.arrays.store(array, operand, call)

    def _arguments(self, invocation: Invocation, call: Call) -> dict[str, Any]:
        passed = [invocation.operands[name] for name in invocation.arrays()]
        return {
            each.name: self.arrays.view(each, call)
            if each.is_read or each.is_written
            else self.arrays.zeros(each)
            for each in passed
        }

    def _call(self, invocation: Invocation, arrays: dict[str, Any]) -> Any:
        def resolved(value: object) -> object:
            return arrays[value.name] if isinstance(value, Array) else value

        named = {name: resolved(value) for name, value in invocation.named.items()}
        try:
            returned = self._function(*map(resolved, invocation.positional), **named)
        except Exception as error:
            if hint := hint_for(error, self.declaration, invocation):
                raise Misuse(f"{hint}: {describe_exception(error, self.declaration.file)}") from error
            raise
        self.returned_structure = _structure_of(returned)
        return returned

    def _results(self, invocation: Invocation, call: Call) -> dict[str, Any]:
        passed = invocation.arrays()
        for operand in invocation.operands.values():
            if operand.is_read and operand.name not in passed:
                raise Misuse(f"this case reads {operand.name}, and the function has no parameter for it")
        results = self._by_name(self._call(invocation, self._arguments(invocation, call)), invocation)
        for operand in invocation.operands.values():
            is_in_place = (operand.name in passed or operand.memory_of in passed) and self.arrays.has_strides
            if operand.is_written and operand.name not in results and not is_in_place:
                raise Misuse(f"it neither returns {operand.name} nor has a parameter to fill with it")
        return results

    def _by_name(self, returned: object, invocation: Invocation) -> dict[str, Any]:
        if isinstance(returned, Mapping):
            written = [name for name, spec in self.op.operands.items() if spec.is_written]
            for name in returned:
                if name not in written:
                    raise Misuse(f"it returns {name!r}, and {self.op.name} has only {', '.join(written)}")
            return {
                name: each
                for name, each in returned.items()
                if name in invocation.operands and each is not None
            }
        values = [] if returned is None else returned if isinstance(returned, tuple) else [returned]
        names = invocation.results()
        if len(values) > len(names):
            raise Misuse(f"it returns {len(values)} values, and {self.op.name} has only {', '.join(names)}")
        return dict(zip(names, values, strict=False))

    def _gradients(self, invocation: Invocation, call: Call) -> dict[str, Any]:
        arrays = self._arguments(invocation, call)
        wanted = [name.removeprefix("grad_") for name in invocation.results()]
        grad_out = invocation.operands["grad_out"]

        def forward(*leaves: Any) -> Any:
            tracked = {
                name: self.arrays.writable(leaf) if name in self.overwritten else leaf
                for name, leaf in zip(wanted, leaves, strict=True)
            }
            returned = self._call(invocation, {**arrays, **tracked})
            output = returned[0] if isinstance(returned, tuple) else returned
            self._checked(output, replace(grad_out, name=self.binding.op.first_output), call)
            return output

        gradients = self.arrays.gradients(
            forward, [arrays[name] for name in wanted], self.arrays.view(grad_out, call)
        )
        return dict(zip(invocation.results(), gradients, strict=True))

    def _checked(self, result: object, operand: Operand, call: Call) -> Any:
        what = f"its result for {operand.name}"
        array = self.arrays.as_array(result)
        if array is None:
            raise Misuse(f"{what} is of type {type(result).__name__}, not a {self.declaration.arrays} array")
        shape = tuple(array.shape)
        if shape != operand.shape and (shape, operand.shape) != ((), (1,)):
            raise Misuse(f"{what} has the shape {shape}, where {self.op.name} gives {operand.shape}")
        if array.dtype != self.arrays.dtype(operand.dtype):
            got, wanted = long_name_of(array.dtype), dtype_named(operand.dtype).long_name
            declared = operand.name.removeprefix("grad_") if self.is_gradient else operand.name
            raise Misuse(
                f"{what} has the dtype {got}, where the case needs {wanted}; "
                f'if that is meant, declare it, as in dtypes=["{call.dtype},{declared}={got}"]'
            )
        return array


def targets_of(
    declaration: Declaration, name: str, is_builtin: bool = False, custom_ops: Definitions | None = None
) -> list[FunctionTarget]:
    op = op_named(declaration.op, custom_ops or {})
    binding = Binding(declaration, op)
    gradients = gradients_of(op, custom_ops or {}) if declaration.backward else []
    if declaration.backward and not gradients:
        raise InputError(f"backward=True needs an op for the gradient, and {op.name} has none")

    def name_for(each: OpSchema) -> str:
        if is_builtin:  # family.op[.variant]
            return name.replace(f".{op.name}", f".{each.name}", 1)
        return name + each.name.removeprefix(op.name).replace("_", ".", 1)

    return [
        FunctionTarget(declaration, name_for(each), binding, each, is_builtin) for each in (op, *gradients)
    ]
