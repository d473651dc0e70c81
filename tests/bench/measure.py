"""Runs the sides of a group in turn, and turns their samples into results."""

import importlib.util
import os
import statistics
import time
from typing import Any, Dict, List, Optional, Tuple

from cases import GIB, PORTS, Count, Group, Row, Side, Subject
from workers import CPU_ROLES, RESCUES, BenchError, Pool, Worker

Result = Dict[str, Any]
Place = Tuple[Worker, int]
COUNTERS = ("pinned_bytes_read", "pinned_bytes_written", "sweeps", "block_reuses")
FEWEST_ROUNDS = 5
PIPELINE_MODULES = ("torch", "torchvision", "pandas", "zmq")
NATIVE_MUST_REGISTER = ("register", "range-memory", "registered-frame", "pause")


def available_memory() -> int:
    with open("/proc/meminfo") as meminfo:
        fields = dict(line.split(":") for line in meminfo)
    return int(fields["MemAvailable"].split()[0]) * 1024


def open_command(slot: int, subject: Subject) -> str:
    return f"open {slot} {subject.access} {subject.shape} {subject.size} {subject.ranges}"


def ask_all(requests: List[Tuple[Worker, str]]) -> List[str]:
    """Work that is not timed goes on in all workers at once."""
    for worker, line in requests:
        worker.send(line)
    return [worker.receive() for worker, _ in requests]


def open_subjects(workers: Dict[Subject, Worker]) -> Dict[Subject, Place]:
    """The subjects that opened. Only the bare driver may refuse one."""
    places: Dict[Subject, Place] = {}
    for subject, worker in workers.items():
        places[subject] = (worker, sum(other is worker for other, _ in places.values()))
    sized = [subject for subject in places if subject.size]
    replies = ask_all([(places[s][0], open_command(places[s][1], s)) for s in sized])
    for subject, reply in zip(sized, replies):
        if reply != "ok" and subject.role != "native":
            raise BenchError(f"the {subject.role} worker's registration was {reply}")
        if reply != "ok":
            del places[subject]
    return places


def take_turn(place: Place, side: Side, count: int) -> float:
    worker, slot = place
    return float(worker.ask(f"run {slot} {side.operation} {count}"))


def calibrate(place: Place, side: Side, group: Group) -> int:
    """Warm a side up, and find how many repetitions fill its turn."""
    if not group.warm_up:
        return 1
    seconds = take_turn(place, side, 1)
    if not group.turn_seconds or seconds > 4 * group.turn_seconds:
        return group.repetitions
    seconds = take_turn(place, side, max(1, int(group.turn_seconds / max(seconds, 1e-6))))
    return max(1, int(group.turn_seconds / max(seconds, 1e-9)))


def take_samples(
    places: Dict[Subject, Place], sides: List[Side], group: Group
) -> Dict[Side, List[float]]:
    counts = {side: calibrate(places[side.subject], side, group) for side in sides}
    samples: Dict[Side, List[float]] = {side: [] for side in sides}
    deadline = time.monotonic() + group.patience_seconds
    for done in range(group.rounds):
        if done >= FEWEST_ROUNDS and time.monotonic() > deadline:
            break
        for side in sides:
            samples[side].append(take_turn(places[side.subject], side, counts[side]))
        # Neither side is always the one that follows the other.
        sides.reverse()
    return samples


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


def compare(row: Row, shim: float, baseline: float) -> float:
    if row.metric == "extra":
        return shim - baseline
    if row.metric == "size":
        return shim / row.shim.subject.size
    return baseline / shim if row.metric == "rate" else shim / baseline


def judge(metric: str, target: Optional[float], figure: Dict[str, float]) -> str:
    if target is None:
        return "no target"
    good = [
        figure[key] >= target if metric == "rate" else figure[key] <= target
        for key in ("q1", "median", "q3")
    ]
    return ("met" if good[1] else "missed") + ("" if good[0] == good[2] else ", within noise")


def skipped(name: str, reason: str) -> Result:
    return {"name": name, "verdict": "skipped", "reason": reason}


def summarise(row: Row, samples: Dict[Side, List[float]]) -> Result:
    """Where the driver cannot run the baseline, the better hand port stands in, with no target."""
    sides = [side for side in row.sides if side in samples]
    baseline, target = row.baseline, row.target
    if baseline not in samples:
        others = [side for side in sides if side.label in PORTS] or sides[1:]
        baseline = min(others, key=lambda side: statistics.median(samples[side]), default=None)
        target = row.target if row.metric == "size" else None
    result = {
        "name": row.name,
        "unit": row.unit,
        "bytes": row.shim.subject.size,
        "metric": row.metric,
        "target": target,
        "baseline": baseline.label if baseline else None,
        "sides": {
            side.label: {**spread(samples[side]), "samples": samples[side]} for side in sides
        },
        "figure": None,
    }
    if baseline or row.metric == "size":
        pairs = zip(samples[row.shim], samples[baseline or row.shim])
        result["figure"] = spread([compare(row, *pair) for pair in pairs])
    result["verdict"] = judge(row.metric, target, result["figure"])
    return result


def obstacle(pool: Pool, group: Group, subject: Subject) -> str:
    if subject.role in CPU_ROLES:
        return ""
    if not pool.gpu:
        return "no GPU"
    if subject.role in ("merged", "chunked") and not pool.gpu.registers:
        return "this driver registers nothing"
    if group.pipeline and pool.simulated:
        return "PyTorch needs a real GPU"
    missing = [name for name in PIPELINE_MODULES if not importlib.util.find_spec(name)]
    return "Python lacks " + ", ".join(missing) if group.pipeline and missing else ""


def can_run(pool: Pool, side: Side) -> bool:
    registers = side.operation in NATIVE_MUST_REGISTER
    return not (registers and side.subject.role == "native" and not pool.gpu.registers)


def memory_needed(group: Group) -> int:
    """A subject may take host, pinned and device memory, which are all one on a Jetson."""
    pytorch = GIB if group.pipeline else 0
    return sum(3 * subject.size * subject.ranges + pytorch for subject in group.subjects)


def assign_workers(pool: Pool, group: Group) -> Tuple[Dict[Subject, Worker], List[Worker]]:
    """Each subject's worker, and the workers that end with the group."""
    if group.pipeline:
        own = pool.start([subject.role for subject in group.subjects], pipeline=True)
        return dict(zip(group.subjects, own)), own
    roles = {subject: pool.resolve(subject.role) for subject in group.subjects}
    own_roles = sorted({role for role in roles.values() if group.fresh and role in RESCUES})
    own = pool.start(own_roles)
    pool.share([role for role in roles.values() if role not in own_roles])
    by_role = {**pool.shared, **dict(zip(own_roles, own))}
    return {subject: by_role[role] for subject, role in roles.items()}, own


def sample_group(pool: Pool, group: Group) -> Dict[Side, List[float]]:
    workers, own = assign_workers(pool, group)
    places = open_subjects(workers)
    sides = [side for side in group.sides if side.subject in places and can_run(pool, side)]
    samples = take_samples(places, sides, group)
    opened = [place for subject, place in places.items() if subject.size]
    if group.check:
        ask_all([(worker, f"run {slot} {group.check} 1") for worker, slot in opened])
    ask_all([(worker, f"close {slot}") for worker, slot in opened])
    pool.finish(own)
    return samples


def measure(pool: Pool, group: Group) -> List[Result]:
    reasons = {row.name: obstacle(pool, group, row.shim.subject) for row in group.rows}
    rows = [row for row in group.rows if not reasons[row.name]]
    results = {name: skipped(name, reason) for name, reason in reasons.items()}
    group = group._replace(rows=rows)
    if memory_needed(group) > available_memory():
        results.update({row.name: skipped(row.name, "too little memory") for row in rows})
    elif rows:
        start = time.monotonic()
        samples = sample_group(pool, group)
        seconds = {"group_seconds": round(time.monotonic() - start, 2)}
        results.update({row.name: {**summarise(row, samples), **seconds} for row in rows})
    return list(results.values())


def count_batch(pool: Pool, counts: List[Count]) -> List[Result]:
    """The shim reports totals at exit, so two workers differ only in how often they repeat."""
    runs = [(count, times) for count in counts for times in (1, 1 + count.repetitions)]
    workers = pool.start([count.subject.role for count, _ in runs])
    replies = ask_all([(w, open_command(0, count.subject)) for w, (count, _) in zip(workers, runs)])
    if set(replies) != {"ok"}:
        raise BenchError(f"the shim did not register every counted range: {replies}")
    # One at a time, because the sweep reads for as long as a kernel waits for the GPU.
    for worker, (count, times) in zip(workers, runs):
        worker.ask(f"run 0 {count.operation} {times}")
    ask_all([(worker, "close 0") for worker in workers])
    totals = [report["counters"] for report in pool.finish(workers)]
    return [
        {
            "name": count.name,
            "bytes": count.subject.size * count.subject.ranges,
            "target": count.target,
            **{key: (more[key] - once[key]) / count.repetitions for key in COUNTERS},
        }
        for count, once, more in zip(counts, totals[::2], totals[1::2])
    ]


def count_reads(pool: Pool, counts: List[Count]) -> List[Result]:
    if not pool.gpu:
        return []
    step = max(1, min(available_memory() >> 32, len(os.sched_getaffinity(0)) // 2))
    batches = [counts[first : first + step] for first in range(0, len(counts), step)]
    return [result for batch in batches for result in count_batch(pool, batch)]
