"""The script by which the core starts a worker. It loads the package that it lies in, installed or not."""

import importlib
import importlib.util
import os
import sys


def main() -> None:
    if sys.hexversion < 0x030A0000:
        sys.exit("ulpfuzz needs Python 3.10 or later, and this is " + sys.version.split()[0])
    if importlib.util.find_spec("numpy") is None:
        sys.exit(f"ulpfuzz needs NumPy, which {sys.executable} lacks")
    package = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [each for each in sys.path if os.path.realpath(each) != os.path.realpath(package)]
    spec = importlib.util.spec_from_file_location("ulpfuzz", os.path.join(package, "__init__.py"))
    assert spec is not None and spec.loader is not None
    module = sys.modules["ulpfuzz"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    sys.stdout = sys.stderr  # both go to the log, and a buffer would be lost when a worker is killed
    importlib.import_module("ulpfuzz._worker").serve(*sys.argv[1:])


if __name__ == "__main__":
    main()
