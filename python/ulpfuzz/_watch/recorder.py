"""Lists the distinct calls of a step, as cases for `ulpfuzz fuzz --from` and `ulpfuzz bench --from`."""

import json
import os
from collections import Counter
from pathlib import Path

from .. import _native
from .._errors import EnvironmentFailure, InputError
from . import core
from .aten_call import AtenCall
from .forward_calls import ForwardCalls
from .translations import Untranslatable, has_translation, parts_of


class Recorder:
    def __init__(self, file: Path) -> None:
        self.file = file
        self.counts: Counter[str] = Counter()  # by the JSON of a case
        self.forward_calls = ForwardCalls(keeps_values=False)
        self._cases: dict[str, str] = {}  # by the description of a call; empty if no target takes it

    def _case_of(self, description: str) -> str:
        if description not in self._cases:
            try:
                self._cases[description] = json.dumps(_native.ask("case_of_call", **json.loads(description)))
            except InputError:
                self._cases[description] = ""
        return self._cases[description]

    def note(self, call: AtenCall) -> list[str]:
        """Counts the cases that the call is made of, and returns them."""
        if call.function.namespace != "aten" or not has_translation(call) or call.has_out_argument:
            return []
        try:
            parts = parts_of(call, self.forward_calls)
            described = [json.dumps(core.describe(part)) for part in parts]
        except Untranslatable:
            return []
        for part in parts:
            if part.saved is not None:
                self.forward_calls.remember(part.saved, part.context)
        cases = list(filter(None, map(self._case_of, described)))
        self.counts.update(cases)
        return cases

    def write(self) -> None:
        calls = [f'  {{"count": {count}, "case": {case}}}' for case, count in self.counts.most_common()]
        unfinished = self.file.with_name(f".{self.file.name}.{os.getpid()}.tmp")
        try:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            try:
                unfinished.write_text('{"format": 1, "calls": [\n' + ",\n".join(calls) + "\n]}\n")
                unfinished.replace(self.file)
            finally:
                unfinished.unlink(missing_ok=True)
        except OSError as error:
            raise EnvironmentFailure(f"cannot write the recorded calls to {self.file}: {error}") from None
