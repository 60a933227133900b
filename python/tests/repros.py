"""Writing repros and running them as a reader who lacks ulpfuzz would."""

import os
import shutil
import subprocess
import sys

RIGHT, BUG, TROUBLE = 0, 1, 2


class Repro:
    def __init__(self, path):
        self.path = path
        self.text = path.read_text()
        self.out = ""

    def run(self, *edit, **variables):
        """With a pair of texts, the first is replaced by the second, as by one who mends the function."""
        folder = self.path.parent.with_name("moved")
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(self.path.parent, folder)
        script = folder / self.path.name
        if edit:
            files = [each for each in folder.rglob("*.py") if each.name != "ulpfuzz_stand_in.py"]
            files = [each for each in files if edit[0] in each.read_text()]
            assert files, self.text
            # Where the function lies in a copy of the user's file, the check is left as it is.
            for file in [each for each in files if each.parent != folder] or files:
                file.write_text(file.read_text().replace(*edit))
        blocker = self.path.parent.parent / "blocker"
        blocker.mkdir(exist_ok=True)
        (blocker / "ulpfuzz.py").write_text("raise ImportError('ulpfuzz is not installed')")
        ran = subprocess.run(
            [sys.executable, script],
            cwd=blocker,
            env={**os.environ, "PYTHONPATH": str(blocker), "OPENBLAS_NUM_THREADS": "1", **variables},
            capture_output=True,
            text=True,
        )
        self.out = ran.stdout + ran.stderr
        assert ("WRONG" in ran.stdout) == (ran.returncode == BUG), self.text + self.out
        return ran.returncode

    def shows_bug(self, **variables):
        assert self.run(**variables) == BUG, self.text + self.out
        return "got" in self.out and "expected" in self.out

    def is_mended_by(self, old, new, **variables):
        assert self.run(old, new, **variables) == RIGHT, self.text + self.out
        return self.out.endswith("right\n")


def repro_of(ulp, target, *flags, **variables):
    """For one case. The user's files are then removed."""
    ran = ulp("check", target, "--repro", "repro", *flags, **variables)
    assert (ulp.path / "repro/repro.py").exists(), ran.out + ran.err
    for file in ulp.path.glob("*.py"):
        file.unlink()
    return Repro(ulp.path / "repro/repro.py")
