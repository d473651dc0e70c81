"""Measure the shim against the bare driver and against two ports by hand, in one run.

The sides of a comparison run in processes of their own and take turns. A figure is the median of
the rounds' ratios. The copy port copies unregistered memory to the device and back; the memcpy
port moves it through a pinned block. A row fails if a call does, if data is wrong, or at the
timeout. The other rows then go on, and the status is 1. A missed target does not change the status.
"""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import time
from typing import Any, Dict, List

import cases
import chart
import page
import table
from measure import measure
from workers import CPU_ROLES, BenchError, Machine


def pattern(text: str) -> Any:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"not a regular expression: {error}") from None


def output_file(path: str) -> str:
    existing = path if os.path.exists(path) else os.path.dirname(path) or "."
    if not path or os.path.isdir(path) or not os.access(existing, os.W_OK):
        raise argparse.ArgumentTypeError(f"cannot write to '{path}'")
    return path


def positive(text: str) -> int:
    if not text.isdigit() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    add = parser.add_argument
    add("--only", type=pattern, default="", metavar="REGEX", help="run the rows that match")
    add("--workloads", action="store_true", help="leave out the rows that time single calls")
    add("--list", action="store_true", help="print the rows' names")
    add("--json", type=output_file, metavar="FILE", help="save results and samples as they come")
    add("--chart", type=output_file, metavar="FILE", help="draw an SVG chart")
    add("--page", type=output_file, metavar="FILE", help="renew the figures in a page's tables")
    add("--results", metavar="FILE", help="measure nothing: use what --json wrote")
    add("--verbose", action="store_true", help="print each row to stderr once it is measured")
    add("--quick", action="store_true", help="small sizes and two rounds: a check, not a measure")
    add("--cores", type=positive, default=4, metavar="N", help="use so many; 4, as on a Nano")
    add("--timeout", type=positive, default=20, metavar="SECONDS", help="of one turn; 20")
    add("--simulate", action="store_true", help="use the simulated driver")
    add("--board", metavar="NAME", help="run as on that board, against the hand ports")
    add("--build", default="build", metavar="FOLDER", help="use this finished build as it is")
    add("--launcher", help=argparse.SUPPRESS)
    return parser


def select(options: argparse.Namespace) -> List[cases.Group]:
    listed = cases.workloads(options.quick)
    groups = []
    for group in listed if options.workloads else listed + cases.single_calls(options.quick):
        group = group._replace(rows=[row for row in group.rows if options.only.search(row.name)])
        if options.quick:
            group = group._replace(
                rounds=min(group.rounds, 2),
                turn_seconds=group.turn_seconds / 10,
                repetitions=min(group.repetitions, 5),
            )
        if group.rows:
            groups.append(group)
    return groups


def describe(machine: Machine, options: argparse.Namespace) -> Dict[str, Any]:
    gpu = machine.gpu
    return {
        "architecture": platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "kernel": platform.release(),
        "gpu": gpu._asdict() if gpu else None,
        "no_gpu_reason": None if gpu else machine.no_gpu_reason or "none needed",
        "simulated": bool(gpu and machine.simulated),
        "board_models": bool(gpu and (options.board or machine.uses_models)),
    }


def run(options: argparse.Namespace, groups: List[cases.Group]) -> Dict[str, Any]:
    start = time.monotonic()
    build = os.path.abspath(options.build)
    launcher = options.launcher or os.path.join(build, "scripts", "pinshim")
    driver = ["--simulate"] * options.simulate + ["--board", options.board] * bool(options.board)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.cores])
    machine = Machine(build, launcher, driver, options.timeout)
    with machine.scratch:
        if any(side.role not in CPU_ROLES for group in groups for side in group.sides):
            machine.find_gpu()
        results = {"version": 1, "quick": options.quick, "machine": describe(machine, options)}
        results["rows"] = []
        for group in groups:
            measured = measure(machine, group)
            results["rows"] += measured
            results["seconds"] = time.monotonic() - start
            save(options.json, results)
            for row in measured if options.verbose or sys.stderr.isatty() else []:
                cells = filter(None, [*table.cells(row), row.get("reason")])
                print(f"{results['seconds']:3.0f} s", *cells, sep="  ", file=sys.stderr, flush=True)
    return results


def save(path: str, results: Dict[str, Any]) -> None:
    if path:
        write(path, json.dumps(results, indent=1) + "\n")


def read(path: str) -> str:
    with open(path, encoding="utf-8") as file:
        return file.read()


def load(path: str) -> Dict[str, Any]:
    results = json.loads(read(path))
    if not isinstance(results, dict) or not {"machine", "rows", "seconds"} <= set(results):
        raise BenchError(f"{path} was not written by --json")
    return results


def write(path: str, content: str) -> None:
    with open(path, "w", encoding="utf-8") as file:
        file.write(content)


def main() -> None:
    parser = make_parser()
    options = parser.parse_args()
    groups = select(options)
    names = [row.name for group in groups for row in group.rows]
    if not names:
        parser.error(f"no row matches '{options.only.pattern}'. See --list")
    if options.list:
        print("\n".join(names))
        return
    try:
        results = load(options.results) if options.results else run(options, groups)
        print(table.render(results))
        if options.results:
            save(options.json, results)
        if options.chart:
            write(options.chart, chart.render(results))
        if options.page:
            write(options.page, page.renew(read(options.page), results))
    except KeyError as error:
        sys.exit(f"bench: the results lack {error}. Measure them again with this version")
    except (BenchError, OSError, ValueError, subprocess.TimeoutExpired) as error:
        sys.exit(f"bench: {error}")
    if any(row["verdict"] == "failed" for row in results["rows"]):
        sys.exit(1)


if __name__ == "__main__":
    main()
