"""Binds an op's operands, attributes and options to the parameters of the user's function."""

import inspect
from dataclasses import dataclass, field, replace
from inspect import Parameter

from . import _native, _settings
from ._call import Call, Operand
from ._declaration import Declaration
from ._errors import InputError, require_among
from ._schema import OperandSpec, OpSchema

DIM_OPTION = "dim"
DIM_CHOICES = ("last", "first")

# Parameters that say which of a case's axes the op works along. The second and third take several.
_ONE_AXIS = (DIM_OPTION, "axis")
_AXES = ("dims", "axes")
_LAST_AXES = "normalized_ndim"
_IN_PLACE = "inplace"

# An operand that a case leaves out, and the one that then stands for it.
_STAND_INS = {"cu_seqlens_k": "cu_seqlens_q"}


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
        self._operands: dict[str, str] = {}  # by parameter, like the next
        self._settings: dict[str, tuple[str, ...]] = {}
        self._options: set[str] = set()
        self._forms: set[str] = set()  # the parameters that are told of axes, or of working in place
        for dim in declaration.squeeze:
            require_among("dim", dim, op.dims)
        self.ranks = self._checked_ranks()
        try:
            self.parameters = inspect.signature(declaration.function).parameters
        except (TypeError, ValueError):
            raise InputError("its parameters cannot be read; call it from a function of your own") from None
        self._bind_by_position([each for each in self.parameters.values() if not self._bind_by_name(each)])
        for name in declaration.options:
            require_among("parameter for the option", name, self.parameters)
        # An input needs a parameter, and so cannot be declared.
        features = [name for name, spec in op.attributes.items() if spec.opt_in]
        features += [name for name, spec in op.operands.items() if spec.opt_in and not spec.is_read]
        for name in declaration.features:
            if not features:
                raise InputError(f"{op.name} has no features to declare")
            require_among("feature", name, features)
        for name, other in _STAND_INS.items():
            if self.takes(name) and other in op.operands and not self.takes(other):
                raise InputError(f"it has a parameter {name}, and so needs one named {other}")
        self.in_place = [self._checked_in_place(each) for each in declaration.in_place]

    def _checked_ranks(self) -> list[int]:
        given = self._declaration.ranks
        ranks = [each for each in given if type(each) is int and 1 <= each <= _native.MAX_RANK]
        if len(ranks) < len(given):
            raise InputError(f'ranks is "any", or whole numbers from 1 to {_native.MAX_RANK}, not {given!r}')
        if ranks and not self.op.is_on_rows:
            raise InputError(
                f"ranks is for an op on rows, and the operands of {self.op.name} have fixed axes"
            )
        if ranks and self._declaration.squeeze:
            raise InputError("give ranks or squeeze, and not both")
        if set(ranks) == {1}:
            raise InputError('for a function of one axis alone, declare squeeze="rows" in place of ranks')
        return sorted(set(ranks))

    def _checked_in_place(self, entry: object) -> str:
        """As in plugin.h: OUTPUT=INPUT."""
        if not isinstance(entry, str):
            raise InputError(f'in_place names inputs, as "x" or "out=x", not {entry!r}')
        output, _, source = entry.rpartition("=")
        output = require_among("operand", output.strip() or self.op.first_output, self.op.operands)
        if not self.takes(output) and _IN_PLACE not in self._forms:
            raise InputError(f"with in_place it needs a parameter for {output}, or one called {_IN_PLACE}")
        return f"{output}={require_among('operand', source.strip(), self.op.operands)}"

    def _bind_by_name(self, parameter: Parameter) -> bool:
        name, op = parameter.name, self.op
        if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            return True
        if name in self._declaration.options:
            self._options.add(name)
        elif sources := _settings.sources_of(name, op):
            self._settings[name] = sources
        elif (
            (name in _ONE_AXIS and op.is_on_rows)
            or (name in (*_AXES, _LAST_AXES) and self.ranks)
            or (name == _IN_PLACE and self._declaration.in_place)
        ):
            self._forms.add(name)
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
        inputs = [spec for spec in self.op.operands.values() if spec.is_read and not spec.opt_in]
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
        return {DIM_OPTION: list(DIM_CHOICES), **own} if self.has_dim_option else own

    @property
    def takes_any_place(self) -> bool:
        return not self._forms.isdisjoint((*_ONE_AXIS, *_AXES))

    @property
    def takes_several_axes(self) -> bool:
        return not self._forms.isdisjoint((*_AXES, _LAST_AXES))

    @property
    def has_dim_option(self) -> bool:
        takes_two_axes = not self.ranks or 2 in self.ranks
        return self.takes_any_place and takes_two_axes and DIM_OPTION not in self._declaration.options

    def named_attributes(self) -> set[str]:
        declared = self.op.attributes.keys() & self._declaration.features
        return declared.union(*self._settings.values())

    def takes(self, operand: str) -> bool:
        return operand in self._operands.values() or operand in self._declaration.features

    def needs(self, operand: str) -> bool:
        takers = [self.parameters[name] for name, taken in self._operands.items() if taken == operand]
        return operand in self._declaration.features or any(
            each.default is Parameter.empty for each in takers
        )

    def as_seen(self, operand: Operand, axes: list[str], call: Call) -> Operand:
        """The operand as the function gets it: without squeezed axes, and transposed for dim=0."""
        if call.axes:
            return operand
        kept = [number for number, dim in enumerate(axes) if dim not in self._declaration.squeeze]
        if self._is_transposed(call):
            return operand.with_axes(kept[::-1])
        return operand.with_axes(kept) if len(kept) < len(axes) else operand

    def _is_transposed(self, call: Call) -> bool:
        return self.has_dim_option and call.options[DIM_OPTION] == "first"

    def _form(self, parameter: str, call: Call) -> object:
        if parameter == _IN_PLACE:
            return any(each.memory_of for each in call.operands.values())
        axes = call.axes or (self.op.dims[::-1] if self._is_transposed(call) else self.op.dims)
        along = [-1 if at == len(axes) - 1 else at for at, dim in enumerate(axes) if dim == "cols"]
        return len(along) if parameter == _LAST_AXES else tuple(along) if parameter in _AXES else along[0]

    def _option(self, name: str, call: Call) -> object:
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
                own = self._operands[name]
                given = own if own in result.operands or self.op.definition else _STAND_INS.get(own, own)
                value = Array(given) if given in result.operands else None
            elif name in self._settings:
                value = _settings.value_of(self._settings[name], self.op, call)
            elif name in self._options:
                value = self._option(name, call)
            elif name in self._forms:
                value = self._form(name, call)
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
