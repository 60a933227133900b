"""A hash of the code that a file of targets runs, so that a search does not resume on changed code."""

import contextlib
import glob
import hashlib
import os
import re
import sys
import sysconfig
from pathlib import Path

from ._modules import UserModules, file_of, text_of

# Not hashed: each has thousands of files, and findings record library versions anyway.
_LIBRARIES = ("ulpfuzz", "numpy", "scipy", "sympy", "torch", "triton", "jax", "jaxlib", "cupy", "nvidia")
_SYSTEM_FOLDERS = ("/lib", "/usr/lib", "/usr/local/cuda", sysconfig.get_path("stdlib"))

_KERNEL_FILE = re.compile(r"""([\w.+-]+\.(?:cu|cuh|c|cc|cpp|h|hpp|ptx|cubin|so))["']""")

# Every worker reads the files, so a larger one is known by its size alone.
_LARGEST_HASHED = 32 << 20


def _is_of_a_library(file: str) -> bool:
    if installed := re.search(r"/(?:site|dist)-packages/([^/.]+)", file):
        return installed[1] in _LIBRARIES
    return file.startswith((*_SYSTEM_FOLDERS, os.path.dirname(__file__)))


def _shared_libraries() -> set[str]:
    """The .so files in this process, except ulpfuzz's and the interpreter's."""
    mapped = re.findall(r"(?m) (/.*\.so[.\d]*)$", os.fsdecode(Path("/proc/self/maps").read_bytes()))
    return {
        each
        for each in mapped
        if "/lib/ulpfuzz/" not in each and not each.startswith(f"{sys.base_prefix}/lib")
    }


def _user_files(file: Path) -> set[str]:
    """The user's modules, including those imported inside a function, and the kernel sources they name."""
    modules = [each for each in UserModules(file).files() if each.suffix == ".py"]
    found = set(modules)
    for module in modules:
        for name in set(_KERNEL_FILE.findall(text_of(module))):
            for folders in ("", "*/", "*/*/"):
                found.update(module.parent.glob(folders + glob.escape(name)))
    return set(map(str, found))


def fingerprint(file: Path) -> str:
    """Call it after importing the file, as it hashes the modules and libraries that are loaded."""
    loaded = {*map(file_of, list(sys.modules.values())), *_shared_libraries()}
    names = {str(file), *(each for each in loaded if os.path.isabs(each) and not _is_of_a_library(each))}
    with contextlib.suppress(SyntaxError, ValueError, OSError):  # in a module that may never be imported
        names |= _user_files(file)
    hashes = []
    for each in map(Path, names):
        with contextlib.suppress(OSError):
            size = each.stat().st_size
            content = each.read_bytes() if size <= _LARGEST_HASHED else str(size).encode()
            hashes.append(hashlib.sha256(content).digest())
    return hashlib.sha256(b"".join(sorted(hashes))).hexdigest()[:12]
