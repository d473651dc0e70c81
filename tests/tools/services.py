"""Starts service.c under the shim, on a simulated board, and talks to it."""

import os
import subprocess

from tooling import BUILD, LAUNCHER, ToolCase

MIB = 1 << 20
SERVICE = BUILD / "tests/tools/service"


class Service(subprocess.Popen):
    def ask(self, *words):
        print(*words, file=self.stdin, flush=True)
        return int(self.stdout.readline())

    def do(self, *lines):
        for line in lines:
            answer = self.ask(line)
            if answer != 0:
                raise AssertionError(f"'{line}' gave {answer}")
        return self

    def end(self):
        """Returns what it printed that has not been read yet."""
        output = self.communicate(timeout=60)[0]
        if self.returncode != 0:
            raise AssertionError(f"the service ended with {self.returncode}")
        return output


class ServiceCase(ToolCase):
    def service(self, *options, board="nano", before=(), variables=None, **arguments):
        program = arguments.pop("program", SERVICE)
        environment = {**os.environ, **(variables or {})}
        environment.pop("PINSHIM_TEST_GPU", None)
        command = [
            *before,
            LAUNCHER,
            "run",
            "--simulate",
            "--board",
            board,
            *options,
            "--",
            program,
        ]
        service = Service(
            [str(word) for word in command],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            **{"cwd": str(self.folder), **arguments},
        )
        self.addCleanup(service.__exit__, None, None, None)
        self.addCleanup(service.kill)
        return service.do("nothing")
