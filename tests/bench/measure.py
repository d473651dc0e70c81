"""Runs the sides of a group in turn, and turns their samples into results."""

import contextlib
import statistics
import subprocess
import time
from typing import Any, Callable, Dict, List, Optional

from cases import GIB, PORTS, Group, Row, Side
from workers import START_TIMEOUTS, BenchError, Machine, Worker, check_strategy

Result = Dict[str, Any]
Samples = Dict[Side, List[Dict[str, float]]]
FEWEST_ROUNDS = 3
# A worker that does one of these cannot say at its start that the driver refuses it.
REGISTER_LATER = ("register", "range-memory", "registered-frame", "pause", "dense", "halo")


class Contest:
    """The sides of one group. A side that fails drops out, and the others go on."""

    def __init__(self, machine: Machine, group: Group, cleanup: contextlib.ExitStack) -> None:
        self.machine, self.group, self.cleanup = machine, group, cleanup
        self.running = [side for side in group.sides if self.driver_allows(side)]
        self.workers: Dict[Side, Worker] = {}
        self.repetitions: Dict[Side, int] = {}
        self.reports: Dict[Side, Dict[str, Any]] = {}
        self.pinned_read: Dict[Side, float] = {}
        self.samples: Samples = {}
        self.failures: Dict[Side, str] = {}

    def driver_allows(self, side: Side) -> bool:
        must_register = side.label == "native" and side.operation in REGISTER_LATER
        return not must_register or self.machine.gpu.registers

    def each(self, step: Callable[[Side], None]) -> None:
        for side in list(self.running):
            try:
                step(side)
            except (BenchError, OSError, subprocess.SubprocessError) as error:
                self.failures[side] = str(error)
                self.running.remove(side)
                self.samples.pop(side, None)
                if side in self.workers:
                    self.workers[side].close()

    def start(self, side: Side) -> None:
        self.workers[side] = self.cleanup.enter_context(
            contextlib.closing(self.machine.start(side))
        )
        if side.size:
            self.workers[side].send(f"open {side.access} {side.shape} {side.size} {side.ranges}")

    def await_start(self, side: Side) -> None:
        reply = self.workers[side].receive(START_TIMEOUTS) if side.size else "ok"
        if reply.startswith("refused") and side.role == "native":
            self.running.remove(side)
        elif reply != "ok":
            raise self.workers[side].failure(f"answered '{reply}' at its start")

    def warm_up(self, side: Side) -> None:
        """It also finds how many repetitions fill a turn."""
        worker, count = self.workers[side], self.group.repetitions
        worker.take_turn(side.operation, count)
        for _ in range(2 if self.group.turn_seconds else 0):
            seconds = worker.take_turn(side.operation, count)["main"]
            count = max(1, int(self.group.turn_seconds / max(seconds, 1e-9)))
        worker.keep_to_our_cores()
        self.repetitions[side], self.samples[side] = count, []
        self.reports[side] = self.machine.report_of(worker)

    def take_turn(self, side: Side) -> None:
        turn = self.workers[side].take_turn(side.operation, self.repetitions[side])
        self.samples[side].append(turn)

    def read_report(self, side: Side) -> None:
        before, after = self.reports[side], self.machine.report_of(self.workers[side])
        self.reports[side] = after
        self.workers[side].process.stdin.close()
        if before and after:
            check_strategy(side.role, after)
            first, last = (report["counters"]["pinned_bytes_read"] for report in (before, after))
            # The other programs begin each turn with a step that they do not time.
            steps = (self.repetitions[side] + (side.program != "c")) * len(self.samples[side])
            self.pinned_read[side] = (last - first) / steps

    def run(self) -> None:
        for step in (self.start, self.await_start, self.warm_up):
            self.each(step)
        deadline = time.monotonic() + self.group.patience_seconds
        for done in range(self.group.rounds):
            if done >= FEWEST_ROUNDS and time.monotonic() > deadline:
                break
            self.each(self.take_turn)
            # Neither side is always the one that follows the other.
            self.running.reverse()
        self.each(self.read_report)
        self.each(lambda side: self.workers[side].finish())

    def result_of(self, row: Row) -> Result:
        reasons = [self.failures[side] for side in row.sides if side in self.failures]
        if reasons:
            return unmeasured(row.name, "failed", reasons[0])
        # The count is of whole repetitions, so it belongs to the row that has their time.
        is_time = row.quantity == "main" and row.unit == "s"
        return {
            **summarise(row, self.samples),
            "pinned_bytes_read": self.pinned_read.get(row.shim) if is_time else None,
            "report": self.reports[row.shim],
        }


def spread(values: List[float]) -> Dict[str, float]:
    ordered = sorted(values)
    quarter = len(ordered) // 4
    return {
        "min": ordered[0],
        "q1": ordered[quarter],
        "median": statistics.median(ordered),
        "q3": ordered[-1 - quarter],
        "max": ordered[-1],
    }


def judge(target: Optional[float], figure: Dict[str, float]) -> str:
    if target is None:
        return "no target"
    good = [figure[key] <= target for key in ("q1", "median", "q3")]
    return ("met" if good[1] else "missed") + ("" if good[0] == good[2] else ", within noise")


def unmeasured(name: str, verdict: str, reason: str) -> Result:
    return {"name": name, "verdict": verdict, "reason": reason}


def summarise(row: Row, samples: Samples) -> Result:
    """Where the driver cannot run the baseline, the better hand port stands in, with no target."""
    values = {
        side: [turn[row.quantity] for turn in samples[side]]
        for side in row.sides
        if side in samples
    }
    if row.metric == "total":
        values = {side: [sum(turns)] for side, turns in values.items()}
    baseline, target, figures = row.baseline, row.target, values[row.shim]
    if baseline not in values:
        ports = [side for side in values if side.label in PORTS]
        baseline = min(ports, key=lambda side: statistics.median(values[side]), default=None)
    if row.metric in ("ratio", "extra"):
        pairs = zip(values[row.shim], values.get(baseline, []))
        figures = [shim / other if row.metric == "ratio" else shim - other for shim, other in pairs]
        target = target if baseline == row.baseline else None
    figure = spread(figures) if figures else None
    return {
        "name": row.name,
        "unit": row.unit,
        "metric": row.metric,
        "target": target,
        "baseline": baseline.label if baseline else None,
        "sides": {
            side.label: {**spread(turns), "samples": turns} for side, turns in values.items()
        },
        "figure": figure,
        "verdict": judge(target, figure),
    }


def fits_in_memory(group: Group) -> bool:
    """A range may take host, pinned and device memory, which are all one on a Jetson."""
    with open("/proc/meminfo") as meminfo:
        available = int(dict(line.split(":") for line in meminfo)["MemAvailable"].split()[0]) * 1024
    needs = (3 * side.size * side.ranges + GIB * (side.program == "torch") for side in group.sides)
    return sum(needs) <= available


def measure(machine: Machine, group: Group) -> List[Result]:
    reasons = {row.name: machine.obstacle(row.shim) for row in group.rows}
    results = {name: unmeasured(name, "skipped", reason) for name, reason in reasons.items()}
    group = group._replace(rows=[row for row in group.rows if not reasons[row.name]])
    if not fits_in_memory(group):
        lacking = [unmeasured(row.name, "skipped", "too little memory") for row in group.rows]
        results.update({result["name"]: result for result in lacking})
    else:
        with contextlib.ExitStack() as cleanup:
            contest = Contest(machine, group, cleanup)
            contest.run()
        results.update({row.name: contest.result_of(row) for row in group.rows})
    return list(results.values())
