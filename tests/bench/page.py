"""Renews the figures in a Markdown page.

A table's line that opens with a row's name in backquotes keeps that cell and the next, which says
what the row measures. The cells after those are written anew, as is the line on the machine.
"""

import re
from typing import Any, Dict, List

import table
from measure import Result

MACHINE = "The machine: "


def figure_cells(result: Result) -> List[str]:
    _, shim, baseline, median, _, target, verdict, read, _ = table.cells(result)
    figure = f"**{median}**" if verdict.startswith("missed") else median
    return [shim or "not measured", baseline, figure, target, read]


def typeset(cell: str) -> str:
    for plain, sign in (("<=", "≤"), (" us", " µs")):
        cell = cell.replace(plain, sign)
    return re.sub(r"(?<=\d)x", "\N{MULTIPLICATION SIGN}", cell)


def row_named(line: str) -> str:
    found = re.match(r"\| `([^`]+)` \|.*\|", line)
    return found.group(1) if found else ""


def renew(page: str, run: Dict[str, Any]) -> str:
    figures = {row["name"]: figure_cells(row) for row in run["rows"]}
    kernel = run["machine"]["kernel"].partition("-")[0]

    def renew_line(line: str) -> str:
        if line.startswith(MACHINE):
            return f"{MACHINE}{table.provenance(run['machine'])}. Linux {kernel}."
        if row_named(line) not in figures:
            return line
        kept = [cell.strip() for cell in line.split("|")[1:3]]
        return "| " + " | ".join([*kept, *map(typeset, figures[row_named(line)])]) + " |"

    return "\n".join(map(renew_line, page.split("\n")))
