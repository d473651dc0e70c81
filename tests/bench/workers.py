"""The worker processes, each of which is one side of a comparison."""

import contextlib
import importlib.util
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Dict, List, NamedTuple, Optional

from cases import Side

HERE = Path(__file__).resolve().parent
CLIENTS = Path(os.getenv("PINSHIM_CLIENTS") or Path.home() / ".cache/pinshim/clients")
REALM = CLIENTS / "realm/legate"
PYTHON_MODULES = {"torch": ("torch", "torchvision"), "numba": ("numba",)}
CPU_ROLES = ("empty-preload", "shim-preload")
# Starting PyTorch or compiling against Realm may take this many times a turn's timeout.
START_TIMEOUTS = 5


class Role(NamedTuple):
    """How a side is started. The board's model is left out on a real board."""

    board: str = ""
    options: str = ""
    # The strategy that its rows are about. Where the board does not lead to it, it is forced.
    strategy: str = ""
    variables: Dict[str, str] = {}  # noqa: RUF012 (it is never changed)


ROLES = {
    "native": Role(options="--no-shim"),
    "empty-preload": Role(options="--no-shim"),
    "shim-preload": Role(),
    "idle": Role(),
    "default": Role("nano"),
    "reach-arguments": Role("nano", "--reach arguments"),
    "host-pointers-never": Role("nano", "--host-pointers never"),
    "mapped": Role("nano", "--strategy mapped", "mapped"),
    "mapped-10.2": Role("nano", "--strategy mapped", "mapped", {"PINSHIM_BOARD_API": "10020"}),
    "pageable": Role("nano", "", "pageable"),
    "merged": Role("xavier-r32", "", "merged"),
    "chunked": Role("xavier-4mb", "", "chunked"),
}


class BenchError(Exception):
    """A worker failed, or did not measure what it was meant to."""


class Gpu(NamedTuple):
    name: str
    driver_version: int
    integrated: bool
    registers: bool


class Worker:
    """A process that obeys the lines of worker.c."""

    def __init__(self, role: str, command: List[str], variables: Dict[str, str], timeout: float):
        self.role = role
        self.timeout = timeout
        self.errors = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the process)
        self.process = subprocess.Popen(
            command,
            env={**os.environ, **variables},
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.errors,
            start_new_session=True,
        )

    def failure(self, what: str) -> BenchError:
        self.errors.seek(0)
        said = self.errors.read().decode("ascii", "backslashreplace").strip()[-1000:]
        return BenchError(f"the {self.role} worker {what}: {said or 'it gave no reason'}")

    def send(self, line: str) -> None:
        """If the worker has ended, receive() says why."""
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(line.encode() + b"\n")

    def receive(self, timeouts: int = 1) -> str:
        if not select.select([self.process.stdout], [], [], self.timeout * timeouts)[0]:
            raise self.failure(f"did not answer in {self.timeout * timeouts:g} s")
        reply = self.process.stdout.readline().decode("ascii", "backslashreplace")
        if not reply:
            self.finish()
            raise self.failure("ended")
        return reply.strip()

    def take_turn(self, operation: str, count: int) -> Dict[str, float]:
        self.send(f"run {operation} {count}")
        reply = self.receive()
        pairs = (word.rpartition("=") for word in reply.split())
        try:
            return {quantity or "main": float(number) for quantity, _, number in pairs}
        except ValueError:
            raise self.failure(f"answered '{reply}'") from None

    def keep_to_our_cores(self) -> None:
        """A thread may have chosen others, and would have more cores than a board does."""
        for thread in Path(f"/proc/{self.process.pid}/task").glob("*"):
            with contextlib.suppress(OSError):
                if not os.sched_getaffinity(int(thread.name)) <= os.sched_getaffinity(0):
                    os.sched_setaffinity(int(thread.name), os.sched_getaffinity(0))

    def finish(self) -> None:
        """At the end of its input, a worker checks its data once more."""
        self.process.stdin.close()
        try:
            status = self.process.wait(self.timeout)
        except subprocess.TimeoutExpired:
            raise self.failure(f"did not end in {self.timeout:g} s") from None
        if status != 0:
            raise self.failure(f"ended with status {status}")

    def close(self) -> None:
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(self.timeout)
        for file in (self.process.stdin, self.process.stdout, self.errors):
            file.close()


def check_strategy(role: str, report: Dict[str, Any]) -> None:
    """A figure is worthless if the shim took another way than the one that its row names."""
    used = {name for name, totals in report["strategies"].items() if totals["registrations"]}
    if ROLES[role].strategy and used != {ROLES[role].strategy}:
        raise BenchError(f"the {role} worker's ranges became {', '.join(sorted(used))}")


class Machine:
    """Starts workers in the way that suits the GPU."""

    def __init__(self, build: str, launcher: str, driver_options: List[str], timeout: float):
        self.build = Path(build)
        self.launcher = launcher
        self.driver_options = driver_options
        self.timeout = timeout
        self.gpu: Optional[Gpu] = None
        self.no_gpu_reason = ""
        self.uses_models = False
        self.scratch = tempfile.TemporaryDirectory()

    def find_gpu(self) -> None:
        with contextlib.closing(self.start(Side("", "native", ""))) as worker:
            worker.send("describe")
            kind, _, rest = worker.receive(START_TIMEOUTS).partition(" ")
        if kind == "none":
            self.no_gpu_reason = rest
            return
        integrated, registers, version, name = rest.split(" ", 3)
        self.gpu = Gpu(name, int(version), integrated == "1", registers == "1")
        # A board is measured as it is; any other GPU stands in for one, under a model.
        is_board = self.gpu.integrated or not self.gpu.registers or "--board" in self.driver_options
        self.uses_models = not is_board

    @property
    def simulated(self) -> bool:
        return "--simulate" in self.driver_options or "simulated" in self.gpu.name.lower()

    def obstacle(self, side: Side) -> str:
        """Why the side cannot run here, if it cannot."""
        if side.role in CPU_ROLES:
            return ""
        if not self.gpu:
            return "no GPU"
        if side.role in ("merged", "chunked") and not self.gpu.registers:
            return "this driver registers nothing"
        if side.program != "c" and self.simulated:
            return "it needs a real GPU"
        if side.program == "legion" and not (REALM / "include").is_dir():
            return f"Realm is not in {REALM}"
        modules = PYTHON_MODULES.get(side.program, ())
        missing = [name for name in modules if not importlib.util.find_spec(name)]
        return "Python lacks " + ", ".join(missing) if missing else ""

    def compile_legion(self) -> str:
        program = Path(self.scratch.name) / "legion"
        libraries = [self.build / "src/cli/libclient.a", REALM / "lib/librealm.so"]
        command = ["c++", "-std=c++17", "-O1", "-pthread", "-o", program, HERE / "legion.cpp"]
        command += [f"-I{HERE.parents[1]}/src", f"-I{REALM}/include", *libraries, "-ldl"]
        command += [f"-Wl,-rpath,{REALM}/lib", "-Wl,--allow-shlib-undefined"]
        if not program.exists():
            subprocess.run(
                list(map(str, command)), check=True, timeout=self.timeout * START_TIMEOUTS
            )
        return str(program)

    def command_of(self, program: str) -> List[str]:
        if program == "legion":
            return [self.compile_legion(), "-ll:gpu", "1", "-ll:csize", "256", "-logfile", "stderr"]
        if program in PYTHON_MODULES:
            return [sys.executable, "-B", str(HERE / f"{program}_worker.py")]
        return [str(self.build / "tests/bench/pinshim-bench")]

    def start(self, side: Side) -> Worker:
        role = ROLES[side.role]
        options, variables = role.options.split(), dict(role.variables)
        if side.role not in CPU_ROLES:
            options += self.driver_options
        if role.board and self.uses_models:
            options += ["--board", role.board]
        elif role.strategy:
            options += ["--strategy", role.strategy]
        if side.role == "empty-preload":
            # By way of a link, because LD_PRELOAD cannot hold a path with a space.
            link = Path(tempfile.mkdtemp(dir=self.scratch.name)) / "libempty.so"
            link.symlink_to(self.build / "tests/bench/libempty.so")
            variables["LD_PRELOAD"] = " ".join([*os.getenv("LD_PRELOAD", "").split(), str(link)])
        command = [self.launcher, "run", *options, "--", *self.command_of(side.program)]
        return Worker(side.role, command, variables, self.timeout)

    def report_of(self, worker: Worker) -> Dict[str, Any]:
        """What the shim has counted so far, if the worker has one that rescues its ranges."""
        if not ROLES[worker.role].board:
            return {}
        command = [str(self.build / "scripts/pinshim"), "status", "--json", str(worker.process.pid)]
        answer = subprocess.run(command, stdout=subprocess.PIPE, timeout=self.timeout).stdout
        return json.loads(answer)["processes"][0].get("report", {}) if answer else {}
