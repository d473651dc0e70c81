"""What the release tests share. They keep to Python 3.6, which JetPack 4 has."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PINSHIM_BUILD", SOURCE / "build")).resolve()
LAUNCHER = BUILD / "scripts/pinshim"


def execute(*command, **options):
    options.setdefault("timeout", 120)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.run([str(word) for word in command], encoding="utf-8", **pipes, **options)


def output_of(*command, **options):
    done = execute(*command, **options)
    if done.returncode != 0:
        raise AssertionError(f"{command} gave {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def read(path):
    return (SOURCE / path).read_text(encoding="utf-8")


def without_comments(c_text):
    return re.sub(r"/\*.*?\*/", "", c_text, flags=re.S)


def build_option(name):
    options = json.loads(output_of("meson", "introspect", "--buildoptions", BUILD))
    return next(option["value"] for option in options if option["name"] == name)


def compile_c(path, source, *flags):
    output_of(os.environ.get("CC", "cc"), "-x", "c", "-", "-o", path, *flags, input=source)
    return path


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("#!/bin/sh\n" + body + "\n")
    path.chmod(0o755)


class LauncherCase(unittest.TestCase):
    """Gives each test a folder, a home and an environment of its own."""

    launcher = LAUNCHER

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name).resolve()
        self.home = self.folder / "home"
        self.home.mkdir(mode=0o700)
        (self.folder / "bin").mkdir()
        self.environment = {
            # Hides any real driver, so that the results are the same on a machine that has one.
            "PINSHIM_TEST_LOADER_CACHE": str(self.folder / "ld.so.cache"),
            "PATH": f"{self.folder}/bin:{os.environ['PATH']}",
            "HOME": str(self.home),
            "TMPDIR": str(self.folder),
        }

    def pinshim(self, *arguments, **variables):
        environment = {**self.environment, **{k: str(v) for k, v in variables.items()}}
        return execute(self.launcher, *arguments, env=environment, cwd=str(self.folder))

    def succeed(self, *arguments, **variables):
        done = self.pinshim(*arguments, **variables)
        self.assertEqual((done.returncode, done.stderr), (0, ""), done.stdout)
        return done.stdout

    def refuse(self, status, message, *arguments, **variables):
        done = self.pinshim(*arguments, **variables)
        self.assertEqual((done.returncode, done.stdout), (status, ""), arguments)
        self.assertIn(message, done.stderr)

    def variables(self, *options, **variables):
        """The environment that a command gets."""
        listing = self.succeed("run", *options, "--", shutil.which("env"), "-0", **variables)
        return dict(entry.split("=", 1) for entry in listing.split("\0") if entry)
