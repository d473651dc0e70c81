"""Renews the figures in a Markdown page.

A table's line that opens with a row's name in backquotes keeps that cell and the next, which says
what the row measures. The cells after those are written anew, as is the line on the machine.
"""

import re
from typing import Any, Dict, List

import table
from measure import Result

MACHINE = "The machine: "


def timed_cells(result: Result) -> List[str]:
    _, shim, baseline, median, quartiles, target, verdict, _ = table.cells(result)
    figure = f"{median} ({quartiles})" if median else ""
    return [shim, baseline, f"**{figure}**" if verdict.startswith("missed") else figure, target]


def counted_cells(count: Result) -> List[str]:
    _, size, read, written, _, _, target, verdict = table.count_cells(count)
    return [size, f"**{read}**" if verdict == "missed" else read, written, target]


def typeset(cell: str) -> str:
    for plain, sign in (("<=", "≤"), (">=", "≥"), (" us", " µs"), ("x to", " to")):
        cell = cell.replace(plain, sign)
    return re.sub(r"(?<=\d)x", "\N{MULTIPLICATION SIGN}", cell)


def row_named(line: str) -> str:
    found = re.match(r"\| `([^`]+)` \|.*\|", line)
    return found.group(1) if found else ""


def renew(page: str, run: Dict[str, Any]) -> str:
    figures = {row["name"]: timed_cells(row) for row in run["rows"] if row["verdict"] != "skipped"}
    figures.update({count["name"]: counted_cells(count) for count in run["pinned_reads"]})

    kernel = run["machine"]["kernel"].partition("-")[0]

    def renew_line(line: str) -> str:
        if line.startswith(MACHINE):
            return f"{MACHINE}{table.provenance(run['machine'])}. Linux {kernel}."
        if row_named(line) not in figures:
            return line
        kept = [cell.strip() for cell in line.split("|")[1:3]]
        return "| " + " | ".join([*kept, *map(typeset, figures[row_named(line)])]) + " |"

    return "\n".join(map(renew_line, page.split("\n")))
