"""Runs the commands that README.md and docs/ show, page by page and in order, and checks their links.

No GPU is visible, and nothing is submitted to a cluster. A command for a GPU must get as far as needing it.
"""

import dataclasses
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

from ulpfuzz import Contract, _native

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests/fixtures/format-1"
PAGES = {
    str(page.relative_to(ROOT)): page.read_text()
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
GUIDES = [name for name in PAGES if name.startswith("docs/guides/")]
MOST_WORDS_IN_GUIDES = 8000

# What a page's reader already has.
CAMPAIGN, FINDING, RESULTS = STORED / "campaign", STORED / "finding.json", STORED / "bench.json"
GIVEN = {
    "docs/guides/comparing-gpus.md": dict.fromkeys(
        ["old.json", "new.json", "h100.json", "h200.json"], RESULTS
    ),
    "docs/reference/benchmarks.md": {"night": CAMPAIGN, "my-case.json": STORED / "case.json"},
    "docs/reference/clusters.md": {"known.jsonc": STORED / "known.jsonc"},
    "docs/reference/comparing.md": {
        "old.json": RESULTS,
        "new.json": RESULTS,
        "last-night": CAMPAIGN,
        "tonight": CAMPAIGN,
    },
    "docs/reference/minimizing.md": {"FINDING.json": FINDING},
    "docs/reference/own-data.md": {"ulpfuzz-out": CAMPAIGN},
}
# A guide that goes on from the commands of another.
SEQUELS = {"docs/guides/reading-a-finding.md": "docs/guides/python-kernel.md"}
# The files that a guide tells its reader to save.
SAVED_FILES = {"kernels.py": "docs/guides/python-kernel.md", "gated.py": "docs/guides/pytorch-reference.md"}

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
    names = [*not_built, *(each["name"] for each in known)]
    return glob.startswith(tuple(not_built)) or any(fnmatch.fnmatch(name, glob) for name in names)


class Reader:
    """Types a page's commands in a folder of their own."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "build").symlink_to(_native.program().parent)
        for name in ("docs", "corpus", "examples"):
            (folder / name).symlink_to(ROOT / name)
        for name, page in SAVED_FILES.items():
            saved = re.search(rf"Save this as `{name}`.*?```python\n(.*?)```", PAGES[page], re.DOTALL)
            (folder / name).write_text(saved[1])
        for name in ("a", "b", "c", "logits"):
            np.save(folder / f"{name}.npy", np.eye(3, dtype=np.float32))

    def receive(self, name, source):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if source.is_dir() else shutil.copy)(source, self.folder / name)

    def run(self, program, arguments, variables):
        variables = {
            "CUDA_VISIBLE_DEVICES": "",
            "OPENBLAS_NUM_THREADS": "1",
            "TRITON_INTERPRET": "1",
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
        shutil.rmtree(self.folder / campaign, ignore_errors=True)  # a build without CUDA has made none
        self.receive(f"{campaign}/shard-0", CAMPAIGN)


@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if commands_in(text)])
def test_a_page_s_commands_work(page, tmp_path):
    reader = Reader(tmp_path)
    for name, source in GIVEN.get(page, {}).items():
        reader.receive(name, source)
    earlier = PAGES[SEQUELS[page]] if page in SEQUELS else ""
    for command in commands_in(earlier + PAGES[page]):
        reader.type(command)


def test_the_commands_are_found():
    assert sum(len(commands_in(PAGES[page])) for page in GUIDES) > 20
    assert all(commands_in(PAGES[page]) for page in ["README.md", *GIVEN, *SEQUELS])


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


def without_code_blocks(text):
    return re.sub(r"^```.*?^```", "", text, flags=re.MULTILINE | re.DOTALL)


def anchors_in(text):
    """Those that GitHub makes of the headings, and those that the page sets itself."""
    headings = re.findall(r"^#+ (.*)", without_code_blocks(text), re.MULTILINE)
    made = {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}
    return made | set(re.findall(r'<a id="([^"]+)"', text))


def broken_links(page, text):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", without_code_blocks(text)):
        path, _, anchor = link.partition("#")
        file = (ROOT / page).parent / path if path else ROOT / page
        if not file.exists() or (anchor and anchor not in anchors_in(file.read_text())):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", PAGES)
def test_a_page_s_links_resolve(page):
    assert broken_links(page, PAGES[page]) == []


def test_a_broken_link_is_caught():
    text = "[a](docs/nowhere.md) [b](#nowhere) [c](README.md#nowhere) [d](#limits) [e](docs)"
    assert broken_links("README.md", text) == ["docs/nowhere.md", "#nowhere", "README.md#nowhere"]


def test_the_readme_and_the_guides_are_short():
    assert GUIDES
    assert sum(len(PAGES[page].split()) for page in ["README.md", *GUIDES]) < MOST_WORDS_IN_GUIDES


def help_of(*command):
    return subprocess.run(
        [_native.program(), *command, "--help"], capture_output=True, text=True, check=True
    ).stdout


def flags_in(text):
    return set(re.findall(r"--[a-z][\w-]+", text))


def test_the_reference_has_every_flag():
    sections = dict(
        re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", PAGES["docs/reference/commands.md"], re.MULTILINE)
    )
    commands = re.findall(r"^  ([a-z]+)", help_of().split("Subcommands:")[1], re.MULTILINE)
    assert "fuzz" in commands
    for command in commands:
        flags = flags_in(" ".join(re.findall(r"^  (-\S+)", help_of(command), re.MULTILINE)))
        assert flags <= flags_in(sections["Shared flags"] + sections[command]), command


def test_the_reference_has_every_contract_field():
    page = PAGES["docs/reference/contracts.md"]
    assert [each.name for each in dataclasses.fields(Contract) if f"`{each.name}`" not in page] == []
