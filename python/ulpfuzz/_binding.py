"""Binds an op's operands, attributes and options to the parameters of the user's function."""

import inspect
from dataclasses import dataclass, field, replace
from inspect import Parameter

from . import _settings
from ._call import Call, Operand
from ._declaration import Declaration
from ._errors import InputError, require_among
from ._schema import OperandSpec, OpSchema

DIM_OPTION = "dim"
DIM_CHOICES = ("last", "first")


@dataclass(frozen=True)
class Array:
    """A placeholder, among an invocation's arguments, for the array of this operand."""

    name: str


@dataclass
class Invocation:
    """The arguments of one call. A worker passes them to the function, and a repro prints them."""

    operands: dict[str, Operand]  # as the function sees them
    positional: list[object] = field(default_factory=list)
    named: dict[str, object] = field(default_factory=dict)

    def arrays(self) -> list[str]:
        """The names of the operands that are passed."""
        values = [*self.positional, *self.named.values()]
        return [value.name for value in values if isinstance(value, Array)]

    def results(self) -> list[str]:
        """What the function's return value stands for: the outputs, or else what is updated in place."""
        written = [operand for operand in self.operands.values() if operand.is_written]
        return [each.name for each in written if not each.is_read] or [each.name for each in written]


class Binding:
    def __init__(self, declaration: Declaration, op: OpSchema) -> None:
        self.op = op
        self._declaration = declaration
        self._operands: dict[str, str] = {}  # by parameter, like the next two
        self._settings: dict[str, tuple[str, ...]] = {}
        self._options: dict[str, str] = {}
        for dim in declaration.squeeze:
            require_among("dim", dim, op.dims)
        try:
            self.parameters = inspect.signature(declaration.function).parameters
        except (TypeError, ValueError):
            raise InputError("its parameters cannot be read; call it from a function of your own") from None
        self._bind_by_position([each for each in self.parameters.values() if not self._bind_by_name(each)])
        for name in declaration.options:
            require_among("parameter for the option", name, self.parameters)

    def _bind_by_name(self, parameter: Parameter) -> bool:
        name, op = parameter.name, self.op
        if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            return True
        if name in self._declaration.options:
            self._options[name] = name
        elif sources := _settings.sources_of(name, op):
            self._settings[name] = sources
        elif name in (DIM_OPTION, "axis") and op.is_on_rows:
            self._options[name] = DIM_OPTION
        elif name in op.operands and (op.operands[name].optional or not op.operands[name].is_read):
            self._operands[name] = name
        elif name == "out":
            self._operands[name] = op.first_output
        elif name in op.dims and parameter.kind == Parameter.KEYWORD_ONLY:
            self._settings[name] = (name,)
        else:
            return False
        return True

    def _bind_by_position(self, parameters: list[Parameter]) -> None:
        inputs = [spec for spec in self.op.operands.values() if spec.is_read]
        waiting = [spec for spec in inputs if spec.name not in self._operands.values()]
        for parameter in parameters:
            keeps_its_default = parameter.default is not Parameter.empty and parameter.default is not None
            if waiting and not keeps_its_default and parameter.kind != Parameter.KEYWORD_ONLY:
                self._operands[parameter.name] = waiting.pop(0).name
            elif parameter.default is Parameter.empty:
                raise InputError(f"there is nothing to pass as {parameter.name!r}; {self._offer(inputs)}")
        for spec in waiting:
            if not spec.optional and not spec.is_written:
                raise InputError(f"it has no parameter for the operand {spec.name}; {self._offer(inputs)}")

    def _offer(self, inputs: list[OperandSpec]) -> str:
        text = f"{self.op.name} gives {', '.join(spec.name for spec in inputs)} by position"
        return f"{text}, and by name {', '.join([*self.op.attributes, 'out'])}"

    def options(self) -> dict[str, list[str]]:
        own = {name: [str(value) for value in values] for name, values in self._declaration.options.items()}
        return {DIM_OPTION: list(DIM_CHOICES), **own} if DIM_OPTION in self._options.values() else own

    def named_attributes(self) -> set[str]:
        return {name for sources in self._settings.values() for name in sources}

    def takes(self, operand: str) -> bool:
        return operand in self._operands.values()

    def needs(self, operand: str) -> bool:
        takers = [self.parameters[name] for name, taken in self._operands.items() if taken == operand]
        return any(parameter.default is Parameter.empty for parameter in takers)

    def as_seen(self, operand: Operand, axes: list[str], call: Call) -> Operand:
        """The operand as the function gets it: without squeezed axes, and transposed for dim=0."""
        kept = [number for number, dim in enumerate(axes) if dim not in self._declaration.squeeze]
        if DIM_OPTION not in self._declaration.options and call.options.get(DIM_OPTION) == "first":
            return operand.with_axes(kept[::-1])
        return operand.with_axes(kept) if len(kept) < len(axes) else operand

    def _option(self, name: str, call: Call) -> object:
        if name not in self._declaration.options:
            return 0 if call.options[name] == "first" else -1
        return next(value for value in self._declaration.options[name] if str(value) == call.options[name])

    def invocation(self, call: Call, op: OpSchema | None = None) -> Invocation:
        """If `op` is given, `call` is of that gradient op, and this gives the forward call for autograd."""
        specs = (op or self.op).operands
        result = Invocation(
            {name: self.as_seen(each, specs[name].axes, call) for name, each in call.operands.items()}
        )
        if op is not None:
            result.operands = {**result.operands, **self._zero_inputs(result.operands)}
        by_position = True
        for name, parameter in self.parameters.items():
            value: object
            if name in self._operands:
                value = Array(self._operands[name]) if self._operands[name] in result.operands else None
            elif name in self._settings:
                value = _settings.value_of(self._settings[name], self.op, call)
            elif name in self._options:
                value = self._option(self._options[name], call)
            else:
                by_position = False
                continue
            is_input = name in self._operands and self.op.operands[self._operands[name]].is_read
            by_position &= parameter.kind != Parameter.KEYWORD_ONLY and is_input and name != "out"
            if by_position or parameter.kind == Parameter.POSITIONAL_ONLY:
                result.positional.append(value)
            else:
                result.named[name] = value
        return result

    def _zero_inputs(self, operands: dict[str, Operand]) -> dict[str, Operand]:
        """Forward inputs that the gradient op lacks, such as a bias. The function gets zeros for them."""
        wanted = [name for name in self.op.operands if name not in operands and "grad_" + name in operands]
        return {
            name: replace(operands["grad_" + name], name=name, is_read=False, is_written=False, address=0)
            for name in wanted
        }
