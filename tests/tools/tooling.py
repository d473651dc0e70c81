"""What the tests of the tools and of the benchmark share. They keep to Python 3.6."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

BUILD = Path(os.environ["PINSHIM_BUILD"])
LAUNCHER = BUILD / "tests/harness/pinshim"
WITHOUT_PTRACE = [BUILD / "tests/tools/without-ptrace"]

# Whatever reaches a report from this name must stay text.
AWKWARD_NAME = "private-<a&b>\"c'\\\x01\udcff"


class ToolCase(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def execute(self, *command, **variables):
        environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
        # These tests are about what the tools say of a known driver, so they never use a real one.
        environment.pop("PINSHIM_TEST_GPU", None)
        return subprocess.run(
            [str(word) for word in command],
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            timeout=280,
        )

    def pinshim(self, *arguments, status=0, before=(), **variables):
        done = self.execute(*before, LAUNCHER, *arguments, **variables)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done.stdout

    def unloadable_driver(self):
        """Variables under which libcuda.so.1 does not load, whatever the machine has."""
        folder = self.folder / AWKWARD_NAME
        folder.mkdir()
        (folder / "libcuda.so.1").write_text("not a library")
        return {"LD_LIBRARY_PATH": folder}

    def faulty_driver(self):
        (self.folder / "libcuda.so.1").symlink_to(BUILD / "tests/tools/libfaulty.so")
        (self.folder / "libcuda-real.so.1").symlink_to(BUILD / "src/board/sim/libcuda.so.1")
        return {"LD_LIBRARY_PATH": self.folder}
