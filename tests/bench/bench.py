"""Measure the shim against the bare driver and against two ports by hand, in one run.

The sides of a comparison run in processes of their own and take turns. A figure is the median of
the rounds' ratios. The copy port copies unregistered memory to the device and back; the memcpy
port moves it through a pinned block. The status is 1 if a call fails or data is wrong, but not if
a target is missed.
"""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import time
from typing import Any, Dict, List, Tuple

import cases
import chart
import page
import table
from measure import count_reads, measure
from workers import CPU_ROLES, BenchError, Pool


def pattern(text: str) -> Any:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"not a regular expression: {error}") from None


def output_file(path: str) -> str:
    """Checked before the run, and written only after it, so that a failure loses nothing."""
    existing = path if os.path.exists(path) else os.path.dirname(path) or "."
    if not path or os.path.isdir(path) or not os.access(existing, os.W_OK):
        raise argparse.ArgumentTypeError(f"cannot write to '{path}'")
    return path


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    add = parser.add_argument
    add("--only", type=pattern, default="", metavar="REGEX", help="run the rows that match")
    add("--list", action="store_true", help="print the rows' names")
    add("--json", type=output_file, metavar="FILE", help="write all results and samples")
    add("--chart", type=output_file, metavar="FILE", help="draw an SVG chart")
    add("--page", type=output_file, metavar="FILE", help="renew the figures in a page's tables")
    add("--results", metavar="FILE", help="measure nothing: use what --json wrote")
    add("--verbose", action="store_true", help="print each row to stderr once it is measured")
    add("--quick", action="store_true", help="small sizes and two rounds: a check, not a measure")
    add("--simulate", action="store_true", help="use the simulated driver")
    add("--board", metavar="NAME", help="run as on that board, against the hand ports")
    add("--build", default="build", metavar="FOLDER", help="use this finished build as it is")
    add("--launcher", help=argparse.SUPPRESS)
    return parser


def select(options: argparse.Namespace) -> Tuple[List[cases.Group], List[cases.Count]]:
    scale = cases.QUICK if options.quick else cases.FULL
    groups = []
    for group in cases.groups(scale):
        group = group._replace(rows=[row for row in group.rows if options.only.search(row.name)])
        if options.quick:
            group = group._replace(
                rounds=min(group.rounds, 2), turn_seconds=group.turn_seconds / 10
            )
        if group.rows:
            groups.append(group)
    return groups, [count for count in cases.counts(scale) if options.only.search(count.name)]


def describe_machine(pool: Pool, options: argparse.Namespace) -> Dict[str, Any]:
    gpu = pool.gpu
    return {
        "architecture": platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "kernel": platform.release(),
        "gpu": gpu._asdict() if gpu else None,
        "no_gpu_reason": None if gpu else pool.no_gpu_reason or "none needed",
        "simulated": bool(gpu and pool.simulated),
        "board_models": bool(gpu and (options.board or pool.uses_models)),
    }


def run(
    options: argparse.Namespace, groups: List[cases.Group], counts: List[cases.Count]
) -> Dict[str, Any]:
    start = time.monotonic()
    build = os.path.abspath(options.build)
    launcher = options.launcher or os.path.join(build, "scripts", "pinshim")
    driver = ["--simulate"] * options.simulate + ["--board", options.board] * bool(options.board)
    rows = []
    with Pool(build, launcher, driver) as pool:
        roles = {subject.role for group in groups for subject in group.subjects}
        if counts or roles - set(CPU_ROLES):
            pool.find_gpu()
        if pool.uses_models:
            sharing = [group for group in groups if not (group.fresh or group.pipeline)]
            pool.share([subject.role for group in sharing for subject in group.subjects])
        for group in groups:
            measured = measure(pool, group)
            rows += measured
            for row in measured if options.verbose or sys.stderr.isatty() else []:
                seconds = f"{time.monotonic() - start:3.0f} s"
                print(seconds, *filter(None, table.cells(row)), sep="  ", file=sys.stderr)
        pool.finish(list(pool.shared.values()))
        reads = count_reads(pool, counts)
        return {
            "version": 1,
            "quick": options.quick,
            "machine": describe_machine(pool, options),
            "alias_route": pool.alias_route,
            "rows": rows,
            "pinned_reads": reads,
            "seconds": time.monotonic() - start,
        }


def read(path: str) -> str:
    with open(path, encoding="utf-8") as file:
        return file.read()


def load(path: str) -> Dict[str, Any]:
    results = json.loads(read(path))
    if not isinstance(results, dict) or not {"machine", "rows", "pinned_reads"} <= set(results):
        raise BenchError(f"{path} was not written by --json")
    return results


def write(path: str, content: str) -> None:
    with open(path, "w", encoding="utf-8") as file:
        file.write(content)


def main() -> None:
    parser = make_parser()
    options = parser.parse_args()
    groups, counts = select(options)
    names = [row.name for group in groups for row in group.rows] + [count.name for count in counts]
    if not names:
        parser.error(f"no row matches '{options.only.pattern}'. See --list")
    if options.list:
        print("\n".join(names))
        return
    try:
        results = load(options.results) if options.results else run(options, groups, counts)
        print(table.render(results))
        if options.json:
            write(options.json, json.dumps(results, indent=1) + "\n")
        if options.chart:
            write(options.chart, chart.render(results))
        if options.page:
            write(options.page, page.renew(read(options.page), results))
    except (BenchError, OSError, ValueError, subprocess.TimeoutExpired) as error:
        sys.exit(f"bench: {error}")


if __name__ == "__main__":
    main()
