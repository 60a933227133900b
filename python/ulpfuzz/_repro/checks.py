"""Writes a repro's `check()` for each kind of finding. It returns a verdict and a line to print."""

import inspect
import math
import re
import textwrap
from typing import Any

from .._errors import Unsupported
from .._function_target import FunctionTarget
from .call_text import CallText, variable_for
from .dialects import DIALECTS, ReproOperand
from .function_source import FunctionSource
from .guard_pages import GuardPage, helpers_for
from .literals import literal, names_in, number

# A first call may compile, or set up a GPU's libraries.
_SECONDS_TO_COMPILE = 30

_EXCEPTION = re.compile(r"the call fails: (?:.*?:\d+: )??(\w+)(?:: (.*))?")
_MALFORMED_RESULT = re.compile(
    r"the call fails: (the function does not fit|its result|it neither returns|it returns)"
)
_LONGEST_QUOTATION = 60

_GARBAGE_IN_NEW_ARRAYS = '''\
@contextlib.contextmanager
def garbage_in_new_arrays(byte):
    """`empty` may give any bytes. Here it gives these."""

    def with_garbage(allocate):
        def allocate_and_fill(*arguments, **named):
            array = allocate(*arguments, **named)
{fill}
            return array

        return allocate_and_fill

    with contextlib.ExitStack() as stack:
        for place in {places}:
            stack.enter_context(mock.patch.object(*place, with_garbage(getattr(*place))))
        yield'''

_GUARDS_AFTER_NEW_ARRAYS = '''\
@contextlib.contextmanager
def guards_after_new_arrays(byte):
    """Puts these bytes after each new tensor. Gives a list, which gets each tensor and the bytes after it."""
    guarded = []

    def with_guard(allocate):
        def allocate_and_guard(*arguments, **named):
            array = allocate(*arguments, **named)
            if not torch.compiler.is_compiling() and type(array) is torch.Tensor and not array.is_meta:
                size = array.untyped_storage().nbytes()
                storage = array.untyped_storage().resize_(size + 4096)
                whole = torch.tensor([], dtype=torch.uint8, device=array.device).set_(storage)
                guarded.append((array, whole[size:].fill_(byte)))
            return array

        return allocate_and_guard

    with contextlib.ExitStack() as stack:
        for place in {places}:
            stack.enter_context(mock.patch.object(*place, with_guard(getattr(*place))))
        yield guarded'''

_FILL_SHARED_MEMORY = '''\
def fill_shared_memory(byte):
    """Shared memory keeps what the last kernel left there."""
    source = """extern "C" __global__ void fill(int byte, int count) {{
      extern __shared__ volatile unsigned char shared[];
      for (int i = threadIdx.x; i < count; i += blockDim.x) shared[i] = byte;
    }}"""
{launch}'''

_FIRST_DIFFERENCE = """\
def first_difference(got, expected):
    same = (got.view({0}.int64) == expected.view({0}.int64)) | ({0}.isnan(got) & {0}.isnan(expected))
    i = (same * 1).argmin().item()
    return same[i].item(), "element %d: got %r, expected %r" % (i, got[i].item(), expected[i].item())"""

_DESCRIBED = """\
def described(value):
    return (tuple(value.shape) or (1,), value.dtype) if hasattr(value, "shape") else type(value).__name__"""

_IN_SAME_MEMORY = '''\
def in_same_memory(name, array, buffers={}):
    """Every call gets an operand at the same address, as in a loop that reuses its buffers."""
    buffer = buffers.setdefault(name, array)
    getattr(buffer, "detach", lambda: buffer)()[...] = array
    return buffer'''


def _block(head: str, *parts: str | list[str]) -> str:
    lines = [line for part in parts for line in ([part] if isinstance(part, str) else part)]
    return head + "\n" + textwrap.indent("\n".join(lines), "    ")


class Checks:
    def __init__(self, target: FunctionTarget, request: dict[str, Any], function: FunctionSource) -> None:
        self._target = target
        self._request = request
        self._function = function
        self._dialect = DIALECTS[target.declaration.arrays](target.declaration.device)
        self._call = CallText(target, function.name, self._dialect, request["call"])
        if "guard_page" in request:
            self._call.guard_page = GuardPage(**request["guard_page"])
        self._operand: str = request["operand"]
        self._attempts: int = request["attempts"]
        self._exits_abruptly = False
        self._definitions: list[str] = []

    def _define(self, signature: str, *body: str | list[str]) -> None:
        self._definitions.append(_block(f"def {signature}:", *body))

    def add_earlier_call(self, target: FunctionTarget, json: dict[str, Any]) -> None:
        """For a function that keeps state: a call that has to come before the one that fails."""
        if target.declaration is not self._target.declaration:
            raise Unsupported(f"it needs an earlier call of {target.name}; `ulpfuzz replay` makes that")
        call = CallText(target, self._function.name, self._dialect, json["call"])
        call.shares_memory = json["shares_memory"] and target.arrays.has_strides
        self._call.shares_memory |= call.shares_memory
        name, body = json["name"], [*call.setup(), *call.call_and_wait()]
        statement = f"{name}()"
        if json["times"] > 1:
            statement = _block(f"for _ in range({json['times']}):", statement)
        elif not json["shares_memory"]:
            statement = f"{name}_arrays = {name}()  # kept alive, so that the next call gets other addresses"
        if not json["shares_memory"]:
            body.append(f"return {', '.join(each.name for each in call.passed.values())}")
        self._call.before.append(statement)
        self._define(f"{name}()", body)

    def program(self) -> str:
        self._define("check()", self._check())
        parts = [*self._definitions, self._main()]
        fill = textwrap.indent(self._dialect.fill_new_array, " " * 12)
        garbage = _GARBAGE_IN_NEW_ARRAYS.format(places=self._allocators("empty"), fill=fill)
        guards = _GUARDS_AFTER_NEW_ARRAYS.format(places=self._allocators(""))
        used = names_in("\n".join(parts))
        first_difference = _FIRST_DIFFERENCE.format("torch" if self._dialect.module == "torch" else "np")
        shared = _FILL_SHARED_MEMORY.format(launch=textwrap.indent(self._dialect.fill_shared_memory, " " * 4))
        helpers = (
            self._dialect.helper,
            first_difference,
            garbage,
            guards,
            shared,
            helpers_for(self._dialect.device, self._dialect.synchronize),
            _DESCRIBED,
            _IN_SAME_MEMORY,
        )
        called = [each for each in helpers if each.partition("def ")[2].partition("(")[0] in used]
        return "\n\n\n".join([*called, *parts]) + "\n"

    def _allocators(self, part: str) -> str:
        """Those of the array library with this in their names, as pairs of an owner and a name."""
        module = self._dialect.module
        return ", ".join(
            f'({module if inspect.ismodule(owner) else f"{module}.Tensor"}, "{name}")'
            for owner, name in self._target.arrays.allocators()
            if part in name
        )

    def _check(self) -> list[str]:
        """The body of `check()`. The functions that it calls are defined on the way."""
        match self._request["kind"], self._request["symptom"]:
            case "nondeterministic", _:
                return self._runs_agree()
            case "batch-dependent", _:
                return self._row_alone()
            case "memory", "guard" | "input":
                return self._stray_write()
            case "memory", "own-array":
                return self._overrun()
            case "memory", "side-stream":
                raise Unsupported(
                    "no result shows reliably that a stream is not waited for; `ulpfuzz replay` does"
                )
            case "memory", _:
                return self._uninitialized_read()
            case "crash", "host-memory":
                raise Unsupported("the call would take most of its reader's memory")
            case "crash", "error":
                return self._error()
            case "crash", _ if "a kernel faults" in self._request["summary"]:
                return self._device_fault()
            case "crash" | "hang", _:
                return self._process_survives()
        return self._element()

    def _in_each_attempt(self, *body: str | list[str]) -> str:
        return _block(f"for _ in range({self._attempts}):  # the failure does not show every time", *body)

    def _main(self) -> str:
        lines = ["right, seen = check()"]
        if self._attempts > 1:
            lines = [self._in_each_attempt(lines, "if not right:", "    break")]
        leave = "os._exit" if self._exits_abruptly else "sys.exit"
        flush = ", flush=True" if self._exits_abruptly else ""
        return _block(
            'if __name__ == "__main__":',
            lines,
            f'print(seen + ":", "right" if right else "WRONG"{flush})',
            f"{leave}(0 if right else 1)",
        )

    def _poisoned(self, lines: list[str], byte: str) -> list[str]:
        poisons = self._target.poisons_new_arrays and self._target.arrays.has_strides
        return [_block(f"with garbage_in_new_arrays({byte}):", lines)] if poisons else lines

    def _call_for_operand(self, call: CallText) -> list[str]:
        lines = call.call_for(self._operand)
        # Without poison, reused memory could still hold an earlier run's right values, and hide a race.
        repeats = self._attempts > 1 or self._call.before or self._request["kind"] == "nondeterministic"
        return self._poisoned(lines, "0xFF") if repeats else lines

    def _element(self) -> list[str]:
        element = self._request["element"]
        expected, allowed = float(element["value"]), float(element["allowed"])
        beyond = map(float, element["out_of_range"])
        ways = ["math.isnan(got)" if math.isnan(each) else f"got == {number(each)}" for each in beyond]
        if math.isfinite(expected):
            ways.append(
                f"abs(got - expected) <= {allowed!r}" if math.isfinite(allowed) else "math.isfinite(got)"
            )
        place, value = self._call.element(self._operand, element["at"])
        return [
            *self._call.setup(),
            *self._call_for_operand(self._call),
            f"got, expected = {value}, {number(expected)}",
            f"right = {' or '.join(ways)}",
            f'return right, "{place}: got %r, expected %r" % (got, expected)',
        ]

    def _may_write(self, placed: ReproOperand) -> bool:
        return placed.operand.is_written or placed.operand.name in self._target.overwritten

    def _doubles(self) -> str:
        if self._call.invocation.operands[self._operand].count == 0:
            raise Unsupported("the output is empty")
        return self._dialect.doubles.format(variable_for(self._operand))

    def _runs_agree(self) -> list[str]:
        run = [*self._call_for_operand(self._call), f"return {self._doubles()}"]
        self._attempts = 1
        setup = self._call.setup()
        if self._target.is_gradient or any(map(self._may_write, self._call.passed.values())):
            setup, run = [], setup + run
        return [
            *([*setup, ""] if setup else []),
            _block("def run_once():", run),
            "",
            "expected = run_once()",
            f"for run in range(2, {self._request['runs'] + 1}):",
            "    right, seen = first_difference(run_once(), expected)",
            "    if not right:",
            "        break",
            f'return right, "run %d, {variable_for(self._operand)}, %s as in run 1" % (run, seen)',
        ]

    def _define_element(self, signature: str, call: CallText, at: list[int]) -> str:
        """Defines a function that makes the call and returns one element. Gives that element's label."""
        place, value = call.element(self._operand, at)
        self._define(signature, call.setup(), self._call_for_operand(call), f"return {value}")
        return place

    def _row_alone(self) -> list[str]:
        alone = CallText(self._target, self._function.name, self._dialect, self._request["call_alone"])
        place = self._define_element("in_the_batch()", self._call, self._request["at"])
        self._define_element("computed_alone()", alone, self._request["at_alone"])
        return [
            "got, expected = in_the_batch(), computed_alone()",
            "right = repr(got) == repr(expected)",
            f'return right, "{place}: got %r, expected %r as alone" % (got, expected)',
        ]

    def _garbage(self) -> list[str]:
        return [f"0x{each['output']:X}, 0x{each['padding']:X}" for each in self._request["garbage"]]

    def _uninitialized_read(self) -> list[str]:
        nan, finite = self._garbage()
        name = variable_for(self._operand)
        fills_shared = self._request["symptom"] == "shared-memory"
        if fills_shared and not self._dialect.fill_shared_memory:
            raise Unsupported("its array library cannot fill shared memory; `ulpfuzz replay` does that")
        self._define(
            "run_once(old_output, padding)",
            '"""The arguments are the bytes in memory that the call should not read."""',
            self._call.setup(guarded=True),
            ["fill_shared_memory(old_output)"] if fills_shared else [],
            self._poisoned(self._call.call_for(self._operand), "old_output"),
            f"return {self._doubles()}",
        )
        return [
            f"right, seen = first_difference(run_once({nan}), run_once({finite}))",
            f'return right, "{name}, %s as with other garbage in unused memory" % seen',
        ]

    def _stray_write(self) -> list[str]:
        dialect, passed = self._dialect, self._call.with_memory()
        watched = [each for each in passed if each.operand.name == self._operand] or passed
        copies, tests = [], []
        for each in watched:
            memory, before, guard = f"{each.name}_memory", f"{each.name}_before", self._call.guard_bytes(each)
            copies.append(f"{before} = {dialect.copy.format(memory)}")
            if self._may_write(each):
                tests += [
                    f"{dialect.view(memory, guard, each, each.operand.shape)}[...] = 0  # these it may write",
                    f"{dialect.view(before, guard, each, each.operand.shape)}[...] = 0",
                ]
            start = guard + each.offset * each.operand.item_size
            tests += [
                f"i = {dialect.first_true.format(f'({memory} != {before})')}",
                f"got, expected = {memory}[i].item(), {before}[i].item()",
                "if got != expected:",
                f'    seen = "%d bytes from the start of {each.name}: got %#x, expected %#x"',
                f'    return False, seen % (i - {start}, got, expected) + " as before the call"',
            ]
        nan, finite = self._garbage()
        loop = _block(
            f"for old_output, padding in ({finite}), ({nan}):  # the bytes around the operands",
            self._call.setup(guarded=True),
            copies,
            self._call.call_and_wait(),
            tests,
        )
        return [loop, 'return True, "memory that the call may not write"']

    def _overrun(self) -> list[str]:
        loop = _block(
            "for byte in 0xFF, 0x7B:",
            self._call.setup(),
            _block("with guards_after_new_arrays(byte) as guarded:", self._call.call_and_wait()),
            "for array, guard in guarded:",
            "    if (guard != byte).any():",
            '        return False, "after a new tensor of %s: got other bytes" % list(array.shape)',
        )
        return [loop, 'return True, "the memory after its new tensors"']

    def _error(self) -> list[str]:
        summary = self._request["summary"]
        if _MALFORMED_RESULT.match(summary):
            return self._results_are_well_formed()
        found = _EXCEPTION.fullmatch(summary)
        if found is None:
            raise Unsupported(f"the fault is in how the target is declared: {summary}")
        # Sizes, addresses and paths differ from run to run.
        words = re.split(r"[\d/]", found[2] or "")[0][:_LONGEST_QUOTATION].strip()
        other = f"type(error).__name__ != {literal(found[1])}"
        other += f' or {literal(words)} not in " ".join(str(error).split())' if words else ""
        return [
            *self._call.setup(),
            _block("try:", self._call.call_and_wait()),
            "except BaseException as error:",
            f"    if {other}:",
            '        raise RuntimeError("the call fails in another way") from error',
            '    return False, "got %r, expected the call to return" % error',
            'return True, "the call returned"',
        ]

    def _results_are_well_formed(self) -> list[str]:
        invocation, is_gradient = self._call.invocation, self._target.is_gradient
        names = ["grad_out"] if is_gradient else invocation.results()
        filled = invocation.arrays() if self._target.arrays.has_strides else []
        needed = max((at + 1 for at, name in enumerate(names) if name not in filled), default=0)
        operands = [invocation.operands[name] for name in names]
        expected = [f"({each.shape or (1,)}, {self._dialect.dtype(each.dtype)})" for each in operands]
        results = "() if returned is None else returned if isinstance(returned, tuple) else (returned,)"
        if isinstance(self._target.returned_structure, dict) and not is_gradient:
            results = f"[returned.get(name) for name in {literal(names[:needed])}]"
        return [
            *self._call.setup(),
            f"returned = {self._call.expression()}",
            f"returned = {results}",
            f"got = list(map(described, returned{'[:1]' if is_gradient else ''}))",
            f"expected = [{', '.join(expected)}][: max(len(got), {needed})]",
            'return got == expected, "shapes and dtypes: got %s, expected %s" % (got, expected)',
        ]

    def _device_fault(self) -> list[str]:
        if self._dialect.device != "cuda":
            raise Unsupported("a kernel faults in a target that is declared for the CPU")
        synchronize = self._dialect.synchronize
        self._exits_abruptly = True  # with the context lost, the libraries may abort as they shut down
        return [
            *self._call.setup(),
            synchronize,
            "trouble = None",
            _block("try:", self._call.call_and_wait()),
            "except Exception as error:",
            "    trouble = error",
            _block("try:  # a kernel's fault, unlike other errors, spoils all later calls", synchronize),
            "except Exception as error:",
            '    return False, "got %r, expected the call to return" % str(error).partition("\\n")[0]',
            "if trouble is not None:",
            "    raise trouble",
            'return True, "the call returned"',
        ]

    def _process_survives(self) -> list[str]:
        """Python cannot handle a fatal signal, nor an alarm while it is in C, so a child makes the call."""
        alarm = []
        if self._request["kind"] == "hang":
            declaration = self._target.declaration
            compiles = (
                declaration.device == "cuda" or declaration.arrays == "jax" or self._function.may_compile
            )
            seconds = self._request["seconds"] + (_SECONDS_TO_COMPILE if compiles else 0)
            alarm = [f"signal.alarm({seconds})"]
            fatal, got = "status == -signal.SIGALRM", f'"got no result in {seconds} s'
        elif "exits with status" in self._request["summary"]:
            fatal, got = "status >= 0", '"got an exit'
        else:
            signals = ", ".join(f"signal.SIG{name}" for name in ("SEGV", "BUS", "ABRT", "FPE", "ILL"))
            fatal, got = f"-status in ({signals})", '"got a fatal signal'
        call = self._call.call_and_wait()
        if self._attempts > 1:
            call = [self._in_each_attempt(alarm, call)]
            alarm, self._attempts = [], 1
        self._define(
            "call()",
            self._call.setup(),
            'print("[calling]", flush=True)',
            alarm,
            _block("try:", call),
            "finally:",
            '    print("[left]", flush=True)',
        )
        return [
            '"""The call is made in a child process, so that this one can say how it ends."""',
            'if "REPRO_CHILD" in os.environ:',
            "    call()",
            "    os._exit(0)",
            'os.environ["REPRO_CHILD"] = "1"',
            "child = subprocess.run([sys.executable, __file__], stdout=subprocess.PIPE)",
            "status = child.returncode",
            'in_call = b"[calling]" in child.stdout and b"[left]" not in child.stdout',
            f"if in_call and {fatal}:",
            f'    return False, {got} (status %d), expected the call to return" % status',
            "child.check_returncode()",
            'return True, "the call returned"',
        ]
