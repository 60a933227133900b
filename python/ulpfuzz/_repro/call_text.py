"""The source text of one call in a repro, and of the statements that make its operands."""

import builtins
import keyword
import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from .._binding import Array
from .._call import BASE_ALIGNMENT, Call, Operand
from .._function_target import FunctionTarget
from .._schema import DTYPE_BY_CODE
from .dialects import Dialect, ReproOperand, Values, element_literal
from .guard_pages import GuardPage
from .literals import filled, index, literal

STANDARD_MODULES = ("contextlib", "ctypes", "importlib", "math", "os", "runpy", "signal", "subprocess", "sys")
LIBRARIES = {name: f"import {name}" for name in ("torch", "jax", "cupy", "ml_dtypes")}
LIBRARIES |= {"np": "import numpy as np", "mock": "from unittest import mock"}

_GUARD_BYTES = 1024
_LARGEST_GUARD_BYTES = 1 << 20

# Names that a repro uses itself. An operand that has one of them gets a trailing underscore.
_TAKEN = {
    *keyword.kwlist,
    *dir(builtins),
    *LIBRARIES,
    *STANDARD_MODULES,
    *("aligned", "read", "got", "expected", "right", "seen", "returned", "output", "forward", "pull_back"),
    *("before", "i", "run", "old_output", "padding", "error", "trouble", "in_same_memory", "earlier_call"),
    *("guards_after_new_arrays", "guarded", "guard", "array", "byte", "between_guard_pages", "bytes_at"),
    *("function", "options", "described", "first_difference", "garbage_in_new_arrays", "run_once"),
} - {"input"}


def variable_for(name: str) -> str:
    plain = re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII)
    return f"{plain}_" if plain in _TAKEN else plain


def _operand(json: dict[str, Any]) -> Operand:
    dtype = DTYPE_BY_CODE[json["dtype"]].name
    shape, strides = tuple(json["shape"]), tuple(json["strides"])
    access = json["is_read"], json["is_written"]
    return Operand(json["name"], dtype, shape, strides, *access, memory_of=json["memory_of"])


class CallText:
    def __init__(self, target: FunctionTarget, function: str, dialect: Dialect, json: dict[str, Any]) -> None:
        self._target = target
        self._function = function
        self._dialect = dialect
        self._json = {each["name"]: each for each in json["operands"]}
        attributes = {name: float(text) for name, text in json["attributes"].items()}
        operands = {name: _operand(each) for name, each in self._json.items()}
        self._call = Call(operands, json["dims"], attributes, json["options"], axes=tuple(json["axes"]))
        self.invocation = target.invocation(self._call)
        names = [*self.invocation.arrays(), *(["grad_out"] if target.is_gradient else [])]
        self._in_place = {name: each.memory_of for name, each in operands.items() if each.memory_of}
        self.passed = {name: self._placed(name) for name in names if name not in self._in_place}
        self.before: list[str] = []  # the statements that make earlier calls
        self.shares_memory = False  # whether it uses the same buffers as the repro's other calls
        self.guard_page: GuardPage | None = None  # beside which each operand lies

    def _axes_seen(self, name: str) -> tuple[int, ...]:
        """For each axis that the function sees, its number in the op."""
        operand = self._call.operands[name]
        numbered = replace(operand, shape=tuple(range(len(operand.shape))))
        return self._target.binding.as_seen(numbered, self._target.op.operands[name].axes, self._call).shape

    def _placed(self, name: str) -> ReproOperand:
        json = self._json.get(name, {})
        operand = self.invocation.operands[name]
        if name in self._in_place.values():
            operand = replace(operand, is_written=True)
        placed = ReproOperand(variable_for(name), operand, json.get("offset", 0), None)
        return replace(placed, values=self._values(name, json["values"])) if "values" in json else placed

    def _values(self, name: str, json: dict[str, Any]) -> Values:
        dtype, axes = self._call.operands[name].dtype, self._axes_seen(name)
        if "common" in json:
            exceptions = [
                (tuple(each["at"][axis] for axis in axes), element_literal(dtype, each["value"]))
                for each in json["exceptions"]
            ]
            return Values(element_literal(dtype, json["common"]), tuple(exceptions))
        listed = tuple(element_literal(dtype, each) for each in json.get("listed", ()))
        return Values(listed=listed, file=json.get("file", ""), is_transposed=list(axes) != sorted(axes))

    @staticmethod
    def _has_memory(placed: ReproOperand) -> bool:
        return (placed.operand.is_read or placed.operand.is_written) and placed.operand.count > 0

    def with_memory(self) -> list[ReproOperand]:
        return [each for each in self.passed.values() if self._has_memory(each)]

    @staticmethod
    def guard_bytes(placed: ReproOperand) -> int:
        sixteenth = placed.bytes // 16 // BASE_ALIGNMENT * BASE_ALIGNMENT
        return min(max(sixteenth, _GUARD_BYTES), _LARGEST_GUARD_BYTES)

    def setup(self, guarded: bool = False) -> list[str]:
        """Makes the operands. If `guarded`, each lies between guard bands in a buffer called NAME_memory."""
        lines = [*self.before, *self._dialect.settings(list(self._call.operands.values()))]
        for each in self.passed.values():
            # Other libraries give an empty array no address.
            is_placed = self.guard_page and self._dialect.module == "np" and each.operand.is_read
            if not self._has_memory(each) and not is_placed:
                lines.append(f"{each.name} = {self._dialect.zeros(each.operand)}")
            elif self.guard_page:
                array = self._dialect.array_of_bytes[self._dialect.device]
                lines += [
                    f"{each.name}_memory = {array.format(self.guard_page.bytes_for(each.bytes))}",
                    f"{each.name} = {self._dialect.view(f'{each.name}_memory', 0, each, each.stored_shape)}",
                    *(self._dialect.fill(each) if self._has_memory(each) else ()),
                ]
            elif not guarded:
                lines += self._dialect.make(each)
                if self.shares_memory and each.stored_shape == each.operand.shape:  # not a broadcast one
                    lines.append(f"{each.name} = in_same_memory({literal(each.name)}, {each.name})")
            else:
                guard, byte = self.guard_bytes(each), "old_output" if each.operand.is_written else "padding"
                view = self._dialect.view(f"{each.name}_memory", guard, each, each.stored_shape)
                lines += [
                    f"{each.name}_memory = {self._dialect.memory(each.bytes + 2 * guard, byte)}",
                    f"{each.name} = {view}",
                    *self._dialect.fill(each),
                ]
        for output, source in self._in_place.items():
            lines.append(f"{variable_for(output)} = {variable_for(source)}  # in place")
        return lines

    def expression(self, writable: Collection[str] = ()) -> str:
        """`writable` names the inputs that are leaves for autograd, and that the function overwrites."""

        def text(value: object, parameter: str = "") -> str:
            if isinstance(value, Array):
                variable = variable_for(value.name)
                return self._dialect.writable.format(variable) if value.name in writable else variable
            choices = self._target.declaration.options.get(parameter)
            if choices is None or type(value) in (type(None), bool, int, float, str):
                return literal(value)
            # Any other value of an option, such as a dtype or a function, comes from the user's own file.
            return f"options[{literal(parameter)}][{list(map(str, choices)).index(str(value))}]"

        positional = zip(self.invocation.positional, self._target.binding.parameters, strict=False)
        arguments = [text(value, name) for value, name in positional]
        arguments += [f"{name}={text(value, name)}" for name, value in self.invocation.named.items()]
        return f"{self._function}({filled(arguments)})"

    def _gradients(self, knows_structure: bool) -> list[str]:
        results = self.invocation.results()
        writable = [name for name in self._target.overwritten if "grad_" + name in results]
        call = f"output = {self.expression(writable)}"
        if not knows_structure:
            call += "\noutput = output[0] if isinstance(output, tuple) else output"
        elif isinstance(self._target.returned_structure, tuple):
            call += "[0]"
        leaves = [variable_for(name.removeprefix("grad_")) for name in results]
        # A worker reshapes too, which may change the stride of an axis of size 1, and so the kernel.
        grad_out = "grad_out.reshape(output.shape)"
        return self._dialect.gradients(call, leaves, grad_out, list(map(variable_for, results)))

    def call_and_wait(self) -> list[str]:
        """For a check that does not look at the results."""
        if self._target.is_gradient:
            results = ", ".join(map(variable_for, self.invocation.results()))
            return [*self._gradients(knows_structure=False), *self._dialect.wait(f"[{results}]")]
        wait = self._dialect.wait("returned")
        return [("returned = " if "returned" in "".join(wait) else "") + self.expression(), *wait]

    def call_for(self, name: str) -> list[str]:
        """Statements that call the function, after which the output `name` is in its variable."""
        if self._target.is_gradient:
            return self._gradients(knows_structure=True)
        form, results = self._target.returned_structure, self.invocation.results()
        if isinstance(form, dict):
            part = f"[{literal(name)}]" if form.get(name) else None
        elif isinstance(form, tuple):
            part = f"[{results.index(name)}]" if name in results[: len(form)] else None
        else:
            part = "" if form and name == results[0] else None
        return [self.expression() if part is None else f"{variable_for(name)} = {self.expression()}{part}"]

    def element(self, name: str, at: list[int]) -> tuple[str, str]:
        """An element's label, indexed as the function sees it, and an expression for its value."""
        place = variable_for(name) + index(at[axis] for axis in self._axes_seen(name))
        # A function may give a scalar for an output of one element.
        is_single = self.invocation.operands[name].shape in ((), (1,))
        return place, f"{variable_for(name) if is_single else place}.item()"
