"""The ulpfuzz commands that a page of the manual shows."""

import re
import subprocess
from dataclasses import dataclass

_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
_COMMAND = re.compile(
    r"(?P<variables>(?:\w+=\S+ )*)(?:scripts/run|(?:build/)?(?P<program>ulpfuzz[\w-]*)) (?P<words>.*)"
)
_ASSIGNMENT = re.compile(r"\w+=[\w-]*(\$\(date [^)]*\))?")
_NEW_FOLDER = re.compile(r"mkdir -p ([\w-]+)")


@dataclass
class Command:
    program: str
    words: str  # as typed
    variables: dict
    preamble: str  # the lines before it that set a variable or make a folder

    def arguments(self, folder):
        """As a shell in that folder expands them."""
        script = f"{self.preamble}printf '%s\\0' {self.words}"
        ran = subprocess.run(["bash", "-euc", script], cwd=folder, capture_output=True, text=True, check=True)
        return ran.stdout.split("\0")[:-1]


def _typed_lines(text):
    """All of an sh block, and of a transcript the lines after a prompt."""
    for language, block in _BLOCK.findall(text):
        for line in block.replace("\\\n", " ").splitlines():
            if language == "sh" or line.startswith("$ "):
                yield line.removeprefix("$ ").strip()


def commands_in(text):
    commands = []
    preamble = ""
    for line in _typed_lines(text):
        if found := _COMMAND.fullmatch(line):
            variables = dict(each.split("=", 1) for each in found["variables"].split())
            commands.append(Command(found["program"] or "ulpfuzz", found["words"], variables, preamble))
        elif _ASSIGNMENT.fullmatch(line) or _NEW_FOLDER.fullmatch(line):
            preamble += line + "\n"
        elif re.search(r"(^|[\s/])ulpfuzz ", line.split("#")[0]):
            raise ValueError(f"this command is in a form that cannot be checked: {line}")
    return commands
