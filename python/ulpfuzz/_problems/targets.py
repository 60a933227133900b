"""The targets of a problem: its kernel, and perhaps that kernel's backward pass."""

import inspect
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from .. import _native
from .._binding import Binding
from .._call import Call, Operand
from .._declaration import Declaration, declarations, target
from .._errors import InputError, Unsupported, describe_exception, require_among
from .._function_target import FunctionTarget
from .._misuse import Misuse
from .._noise.blame import blaming
from .._repro.function_source import FunctionSource
from .._schema import OperandSpec, OpSchema, dtype_named, long_name_of
from . import portable
from .analysis import Analysis, ProblemOp
from .operands import plain_name
from .portable.definition import DefinitionProblem
from .portable.flat import FlatFunction, Misfit
from .portable.kernelbench import KernelBenchProblem
from .portable.problem import DeclaredProblem, Problem, uncompiled
from .probe import Probe, Seen
from .solution_contract import contract_of
from .stated import StatedAnalysis

_MOST_RECOMPILATIONS = 1 << 20
_PORTABLE = "ulpfuzz_problems"  # the name of that package in a repro


def _schema_of(definition: dict[str, Any]) -> OpSchema:
    operands = {
        each["name"]: OperandSpec(
            each["name"],
            each["is_read"],
            each["is_written"],
            each["axes"],
            optional=False,
            is_mask=False,
            opt_in=False,
        )
        for each in definition["operands"]
    }
    return OpSchema(
        definition["name"], [each["name"] for each in definition["dims"]], {}, operands, definition
    )


def _reference_name(declared: Declaration, op: ProblemOp) -> str:
    """Targets that share it are ranked together. A lambda, a method or a module has no name to share."""
    reference = declared.reference
    if not inspect.isfunction(reference) or not reference.__qualname__.isidentifier():
        return str(op.definition["name"])
    suffix = "_backward" if op.plan.differentiated else ""
    return plain_name(f"{Path(reference.__code__.co_filename).stem}_{reference.__name__}{suffix}", ())


class ProblemTarget(FunctionTarget):
    def __init__(
        self, declared: Declaration, name: str, op: ProblemOp, file: Path | None, is_for_one_shape: bool
    ) -> None:
        """`file` is the one that --reference named."""
        self.problem_op, self.reference_file, self._is_for_one_shape = op, file, is_for_one_shape
        # A row alone would double the compiling of each shape, for a hazard that nothing was promised about.
        compiles_each_shape = uncompiled(declared.function) is not None and declared.contract is None
        runs_rows_alone = not is_for_one_shape and not compiles_each_shape
        schema = _schema_of(
            {
                **op.definition,
                "is_for_one_shape": is_for_one_shape,
                "runs_rows_alone": runs_rows_alone,
                "reference_name": _reference_name(declared, op),
            }
        )
        function = FlatFunction(op.problem, op.plan, declared.device)
        inputs = [each.name for each in schema.operands.values() if each.is_read]
        function.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
            [inspect.Parameter(each, inspect.Parameter.POSITIONAL_ONLY) for each in inputs]
            + [
                inspect.Parameter(each, inspect.Parameter.KEYWORD_ONLY)
                for each in (*schema.dims, *declared.options)
            ]
        )
        is_backward = bool(op.plan.differentiated)
        overwrites = dict.fromkeys([*declared.overwrites, *op.plan.overwritten])
        if "grad_out" in overwrites:  # it stands for the gradients of all the outputs
            overwrites |= dict.fromkeys(inputs[len(op.plan.slots) :])
        declaration = replace(
            declared,
            function=function,
            dtypes=[",".join(each) for each in op.definition["signatures"]],
            contract=declared.backward_contract if is_backward else declared.contract,
            backward=False,
            overwrites=[
                each for each in overwrites if each in inputs and not schema.operands[each].is_written
            ],
            summary=("the backward pass, " if is_backward else "") + "against its PyTorch reference",
        )
        super().__init__(declaration, name, Binding(declaration, schema), schema, is_builtin=False)
        self.inferred_limits = op.limits
        self.is_solution = file is not None
        self.reference = FlatFunction(op.problem, op.plan, declared.device, is_reference=True)
        # A probe with no data takes some sizes that the reference refuses, so this one is asked
        # before a kernel is blamed for an exception.
        probe = op.sizes.probe
        has_no_data = probe.device == "meta" or op.stated is not None
        self._real_probe = Probe(op.problem, probe.dtype, declared.device) if has_no_data else None
        # A probe that computes nothing and has no loops is quick enough for the generator.
        self._has_quick_probe = op.stated is not None or (has_no_data and not op.definition["has_loops"])
        self.has_supports |= self._has_quick_probe

    def _is_at_own_shape(self, call: Call) -> bool:
        return all(call.dims[each["name"]] == each["size"] for each in self.problem_op.definition["dims"])

    def _require_shapes(self, call: Call, probe: Probe | None = None) -> None:
        """The kernel is not blamed for sizes that the reference does not take, or that its op has wrong."""
        op = self.problem_op
        probe = probe or op.stated or op.sizes.probe
        seen = probe.attempt({own: call.dims[name] for name, own in op.plan.dims.items()})
        if not isinstance(seen, Seen):
            raise Unsupported(
                f"the reference does not take these sizes: {describe_exception(seen, self.declaration.file)}"
            )
        for name, axes in op.axes.items():
            if seen.shapes.get(name) != tuple(
                eval(each.replace("/", "//"), {}, dict(call.dims)) for each in axes
            ):
                raise Unsupported("at these sizes the shapes do not follow the rule that others do")

    def check_support(self, call: Call) -> None:
        super().check_support(call)
        if self._has_quick_probe:
            self._require_shapes(call)

    def prepare(self, call: Call, contract: _native.ContractStruct) -> None:
        self._require_shapes(call)
        super().prepare(call, contract)

    def run(self, call: Call, poison: int | None) -> None:
        if dynamo := sys.modules.get("torch._dynamo"):
            # Past its limits, torch.compile runs the function eagerly, which would always pass.
            dynamo.config.recompile_limit = dynamo.config.accumulated_recompile_limit = _MOST_RECOMPILATIONS
            # Each shape gets the kernels that it would as a program's first, whichever cases came before.
            dynamo.config.automatic_dynamic_shapes = False
        try:
            super().run(call, poison)
        except Misfit as error:
            if self._is_for_one_shape and not self._is_at_own_shape(call):
                raise
            raise Misuse(str(error)) from None
        except (RuntimeError, ValueError, IndexError, AssertionError) as error:
            if self._real_probe and "CUDA error" not in str(error):
                self._require_shapes(call, self._real_probe)
            raise

    def extend_repro(self, source: FunctionSource, folder: str) -> None:
        for each in Path(portable.__path__[0]).glob("*.py"):
            source.copies[f"{folder}/{_PORTABLE}/{each.name}"] = str(each)
        kind, arguments = type(self.problem_op.problem), "*function"
        if self.reference_file is not None:
            copy = f"{folder}/{_PORTABLE}/reference{self.reference_file.suffix}"
            source.copies[copy] = str(self.reference_file)
            arguments = f"os.path.join(os.path.dirname(os.path.abspath(__file__)), {copy!r}), solution"
        source.imports += [
            "import torch",
            f"from {_PORTABLE}.flat import FlatFunction, Plan, Slot",
            f"from {_PORTABLE}.{kind.__module__.rpartition('.')[2]} import {kind.__name__}",
            "# From here on the function takes the operands and the sizes, and returns a tuple.",
            f"problem = {kind.__name__}({arguments})",
            f"function = FlatFunction(problem, {self.problem_op.plan!r}, {self.declaration.device!r})",
        ]
        source.may_compile = True

    def _checked(self, result: object, operand: Operand, call: Call) -> Any:
        array = self.arrays.as_array(result)
        assert array is not None
        got, wanted = (
            (long_name_of(array.dtype), list(array.shape)),
            (dtype_named(operand.dtype).long_name, list(operand.shape)),
        )
        if got != wanted:
            raise Misfit(
                f"its {operand.name} is {got[0]}{got[1]}, and the reference's is {wanted[0]}{wanted[1]}"
            )
        return array


def _targets(
    declared: Declaration, problem: Problem, name: str, op_name: str, file: Path | None, any_shape: bool
) -> list[FunctionTarget]:
    dtypes = [getattr(torch, dtype_named(each).long_name) for each in declared.dtypes]
    if not dtypes:
        raise InputError("it needs a dtype")
    with blaming(str(file or declared.file)):
        settings = dtypes, declared.device, plain_name(op_name, ())
        analysis = (
            StatedAnalysis(problem, *settings)
            if isinstance(problem, DefinitionProblem)
            else Analysis(problem, *settings)
        )
        ops = {name: analysis.forward()}
        for each in declared.overwrites:
            require_among("input to overwrite", each, [*ops[name].plan.slots, "grad_out"])
        if declared.backward:
            ops[f"{name}.backward"] = analysis.backward(ops[name], declared.function, declared.overwrites)
    return [
        ProblemTarget(declared, *each, file, problem.is_for_one_shape and not any_shape)
        for each in ops.items()
    ]


def declared_targets(declared: Declaration, name: str) -> list[FunctionTarget]:
    assert declared.inputs is not None
    try:
        problem = DeclaredProblem(declared.function, declared.reference, declared.inputs)
    except (TypeError, ValueError) as error:
        raise InputError(str(error)) from None
    return _targets(declared, problem, name, declared.name, None, False)


def solution_targets(
    solution: Path, its_globals: Mapping[str, Any], file: Path, any_shape: bool
) -> list[FunctionTarget]:
    """For a file that --reference holds against a problem of KernelBench or a Definition."""
    kind = DefinitionProblem if file.suffix.lower() == ".json" else KernelBenchProblem
    try:
        problem = kind(str(file), its_globals)
    except Exception as error:
        cause = str(error) if type(error) is ValueError else describe_exception(error, str(file))
        raise InputError(f"--reference {file}: {cause}") from None
    # Neither kind promises other layouts.
    device = "cuda" if torch.cuda.is_available() else "cpu"
    contract = contract_of(solution)
    target(inputs=problem.make, device=device, layouts="contiguous", contract=contract)(problem.kernel)
    declared = replace(declarations.pop(), file=str(solution))
    return _targets(
        declared, problem, f"{solution.stem}.{plain_name(file.stem, ())}", file.stem, file, any_shape
    )
