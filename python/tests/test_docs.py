"""Runs the commands that README.md and docs/ show, page by page and in order.

No GPU is visible, and nothing is submitted to a cluster. A command for a GPU must get as far as needing it.
"""

import fnmatch
import functools
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from doc_commands import commands_in

from ulpfuzz import _native

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests/fixtures/format-1"
PAGES = {page.name: page.read_text() for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}

# What a page's reader already has.
CAMPAIGN, FINDING, RESULTS = STORED / "campaign", STORED / "finding.json", STORED / "bench.json"
GIVEN = {
    "README.md": {"night": CAMPAIGN, "old.json": RESULTS},
    "benchmarks.md": {"night": CAMPAIGN, "my-case.json": STORED / "case.json"},
    "clusters.md": {"known.jsonc": STORED / "known.jsonc"},
    "comparing.md": {"old.json": RESULTS, "new.json": RESULTS, "last-night": CAMPAIGN, "tonight": CAMPAIGN},
    "known-findings.md": {"night/findings/cublaslt.matmul.wrong.a.json": FINDING},
    "minimizing.md": {"ulpfuzz-out": CAMPAIGN, "FINDING.json": FINDING},
    "own-data.md": {"ulpfuzz-out": CAMPAIGN},
    "own-kernels.md": {"FINDING": FINDING},
}

# These flags are added, or replace the value that is shown.
SHORTCUTS = {
    "fuzz": {"--runs": "30", "--seed": "1", "--minimize-share": "0"},
    "scoreboard": {"--runs": "30", "--seed": "1"},
    "minimize": {"--time": "0.1s", "--no-verify": None},
    "bench": {"--repetitions": "1", "--min-time": "1x"},
    "sweep": {"--range": "1:1.001"},
    "report": {"--no-run": None},
}
VERDICTS = {"ulpfuzz": (0, 1), "ulpfuzz-libfuzzer": (0, 77)}  # exit statuses: clean, and defects
NEEDS_MORE = re.compile(r"needs a GPU|targets are not available")
GPU_OR_TORCH = re.compile(r"(cub|cublas|cublaslt|cudnn|(pipeline\.|planted\.)?cuda|torch)[.*]")


def quick_forms(program, arguments):
    if program == "ulpfuzz-libfuzzer":
        return [[*arguments, "-seed=1", "-runs=2000"]]
    flags = dict(SHORTCUTS.get(arguments[0], {}))
    if "--slurm" in arguments:
        flags = {"--no-submit": None}
    if arguments[0] == "bench" and not arguments[1].endswith(".json"):
        takes_every_target = arguments[1].startswith("-")
        flags |= {"--shape": "small", "--filter": "cpu.sum/small" if takes_every_target else "/small/f32"}
    short = list(arguments)
    for flag, value in flags.items():
        if flag not in short:
            short += [flag] if value is None else [flag, value]
        elif value is not None:
            short[short.index(flag) + 1] = value
    # A listing checks the shapes that were left out.
    return (
        [[*arguments, "--list"], short]
        if {"--shape", "--dims"} & set(arguments) and "--shape" in flags
        else [short]
    )


@functools.cache
def listing():
    return subprocess.run([_native.program(), "list", "--json"], capture_output=True, text=True, check=True)


def is_target(glob):
    known = json.loads(listing().stdout)["targets"]
    if glob.startswith("torch."):  # they cannot be listed without PyTorch, but are named after ops
        op = glob.removeprefix("torch.").removeprefix("cpu.").removeprefix("compiled.").split(".")[0]
        return any(fnmatch.fnmatch(each["op"], op) for each in known)
    not_built = re.findall(r"^No (\S+) targets", listing().stderr, re.MULTILINE)
    return glob.startswith(tuple(not_built)) or any(fnmatch.fnmatch(each["name"], glob) for each in known)


class Reader:
    """Types a page's commands in a folder of their own."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "build").symlink_to(_native.program().parent)
        for name in ("docs", "corpus"):
            (folder / name).symlink_to(ROOT / name)
        (folder / "kernels.py").write_text(
            re.search(r"```python\n(.*?)```", PAGES["python.md"], re.DOTALL)[1]
        )
        for name in ("a", "b", "c", "logits"):
            np.save(folder / f"{name}.npy", np.eye(3, dtype=np.float32))

    def receive(self, name, source):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if source.is_dir() else shutil.copy)(source, self.folder / name)

    def run(self, program, arguments, variables):
        variables = {
            "CUDA_VISIBLE_DEVICES": "",
            "OPENBLAS_NUM_THREADS": "1",
            "ULPFUZZ_CACHE": str(self.folder / "cache"),
            "ULPFUZZ_PYTHON": sys.executable,
            **variables,
        }
        return subprocess.run(
            [_native.program().with_name(program), *arguments],
            cwd=self.folder,
            env={**os.environ, **variables},
            capture_output=True,
            text=True,
            timeout=300,
        )

    def stand_in(self, word):
        if word.endswith(".cu"):
            return str(ROOT / "tests/modules/c_module.c")  # it needs no GPU, and compiles at once
        return re.sub(r"=\w+\.h5:\S+", "=a.npy", word)  # nothing here can write HDF5

    def type(self, command):
        arguments = [self.stand_in(word) for word in command.arguments(self.folder)]
        words = itertools.takewhile(lambda word: not word.startswith("-"), arguments[1:])
        targets = [word for word in words if not (self.folder / word.split("::")[0]).exists()]
        needs_more = any(GPU_OR_TORCH.match(name) for name in targets)
        if needs_more:
            for name in targets:
                assert is_target(name), f"unknown target {name}"
        for form in quick_forms(command.program, arguments):
            ran = self.run(command.program, form, command.variables)
            is_excused = needs_more and ran.returncode == 3 and NEEDS_MORE.search(ran.stderr)
            assert ran.returncode in VERDICTS[command.program] or is_excused, f"{command.words}\n{ran.stderr}"
        if "--slurm" in arguments:
            self.finish_shards(arguments[arguments.index("--out") + 1])

    def finish_shards(self, campaign):
        shutil.rmtree(self.folder / campaign)
        self.receive(f"{campaign}/shard-0", CAMPAIGN)


@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if commands_in(text)])
def test_a_page_s_commands_work(page, tmp_path):
    reader = Reader(tmp_path)
    for name, source in GIVEN.get(page, {}).items():
        reader.receive(name, source)
    for command in commands_in(PAGES[page]):
        reader.type(command)


def test_the_commands_are_found():
    assert len(commands_in(PAGES["README.md"])) > 10
    assert all(commands_in(PAGES[page]) for page in GIVEN)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("ulpfuzz fuzz cpu.sum --tim 1s", "unknown flag"),
        ("ulpfuzz fuzz cuda.exp --tim 1s", "unknown flag"),
        ("ulpfuzz fuzz cuda.exp cpu.sum --slurm 2 --sbatc wait", "unknown flag"),
        ("ulpfuzz fuzz cuda.exp \\\n  libm.exq", "unknown target"),
        ("ulpfuzz fuzz torch.softmux", "unknown target"),
        ("ulpfuzz replay nowhere", "nowhere"),
        ("time ulpfuzz list", "cannot be checked"),
    ],
)
def test_a_stale_command_is_caught(line, complaint, tmp_path):
    with pytest.raises((AssertionError, ValueError), match=complaint):
        for command in commands_in(f"```sh\n{line}\n```"):
            Reader(tmp_path).type(command)
