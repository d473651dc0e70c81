#!/usr/bin/env python3
"""Count the cases of test programs, list those that failed or were skipped, and give the totals.

A program prints a line for each case, and may first say how many there will be. This is TAP:

    1..3
    ok - NAME
    not ok - NAME
    ok - NAME # SKIP REASON

One that prints no such line is a single case, judged by its exit status. To be skipped, it prints
`skipped: REASON` and exits with 77.

A log is Meson's testlog.json, or a transcript in which each program's output stands between the
lines `=== test NAME` and `=== status NUMBER`.
"""

import argparse
import itertools
import json
import re
import sys
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Dict, Iterator, List, NamedTuple, Tuple

PASSED, FAILED, SKIPPED = "passed", "failed", "skipped"
SKIP_STATUS = 77
CASE_LINE = re.compile(r"^(not )?ok (\d+ )?- (.+?)(?: # (SKIP ?)?(.*))?$", re.MULTILINE)
PLAN_LINE = re.compile(r"^1\.\.(\d+)$", re.MULTILINE)
SKIP_LINE = re.compile(r"^skipped: (.+)$", re.MULTILINE)
UNITTEST_LINE = re.compile(r"^Ran \d+ tests? in ", re.MULTILINE)
TRANSCRIPT_ENTRY = re.compile(
    r"^=== test ([^\n]+)(.*?)(?:^=== status (\d+)|(?=^=== test )|\Z)", re.MULTILINE | re.DOTALL
)


class Run(NamedTuple):
    program: str
    stdout: str
    stderr: str
    outcome: str
    ending: str


class Case(NamedTuple):
    outcome: str
    program: str
    name: str
    reason: str = ""

    def title(self) -> str:
        return f"{self.program}: {self.name}" if self.name else self.program


class ExpectedSkip(NamedTuple):
    stages: str
    title: str
    reason: str

    def covers(self, stage: str, case: Case) -> bool:
        return (
            any(fnmatchcase(stage, pattern) for pattern in self.stages.split())
            and fnmatchcase(case.title(), self.title)
            and fnmatchcase(case.reason, self.reason)
        )


def read_meson_log(text: str) -> Iterator[Run]:
    for line in text.splitlines():
        test = json.loads(line)
        outcome = {"OK": PASSED, "SKIP": SKIPPED}.get(test["result"], FAILED)
        ending = "timed out" if test["result"] == "TIMEOUT" else f"status {test['returncode']}"
        program = test["name"].split(" / ", 1)[-1]
        yield Run(program, test.get("stdout") or "", test.get("stderr") or "", outcome, ending)


def read_transcript(text: str) -> Iterator[Run]:
    for program, output, status in TRANSCRIPT_ENTRY.findall(text):
        outcome = {"0": PASSED, str(SKIP_STATUS): SKIPPED}.get(status, FAILED)
        yield Run(program, output, "", outcome, f"status {status}" if status else "did not end")


def printed_cases(run: Run) -> List[Case]:
    """A case that is reported twice counts once, and a failure stands."""
    cases: Dict[Tuple[str, str], Case] = {}
    for failed, number, name, skipped, reason in CASE_LINE.findall(run.stdout):
        outcome = FAILED if failed else SKIPPED if skipped else PASSED
        earlier = cases.get((number, name))
        if not earlier or earlier.outcome != FAILED:
            cases[number, name] = Case(outcome, run.program, name, reason)
    return list(cases.values())


def cases_of(run: Run) -> List[Case]:
    cases = printed_cases(run)
    plan = PLAN_LINE.search(run.stdout)
    missing = int(plan.group(1)) - len(cases) if plan else 0
    if missing > 0:
        return cases + [Case(FAILED, run.program, "", f"not reported: {run.ending}")] * missing
    if run.outcome == FAILED and not any(case.outcome == FAILED for case in cases):
        return [*cases, Case(FAILED, run.program, "", run.ending)]
    if cases:
        return cases

    output = run.stdout + "\n" + run.stderr
    if UNITTEST_LINE.search(output):
        return [Case(FAILED, run.program, "", "no case was printed; use tests/harness/python")]
    if run.outcome == PASSED:
        return [Case(PASSED, run.program, "")]
    reason = SKIP_LINE.search(output)
    if reason:
        return [Case(SKIPPED, run.program, "", reason.group(1))]
    return [Case(FAILED, run.program, "", "it was skipped, and did not say why")]


def read_log(path: Path) -> List[Case]:
    text = path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""
    runs = read_meson_log(text) if path.suffix == ".json" else read_transcript(text)
    cases = [case for run in runs for case in cases_of(run)]
    return cases or [Case(FAILED, path.name, "", "no test ran")]


def read_expected_skips(path: Path) -> List[ExpectedSkip]:
    expected = []
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        fields = [field.strip() for field in line.split("|")]
        if not line or line.startswith("#"):
            continue
        if len(fields) != len(ExpectedSkip._fields):
            sys.exit(f"{path}:{number}: expected STAGES | PROGRAM: CASE | REASON")
        expected.append(ExpectedSkip(*fields))
    return expected


def judge(case: Case, stage: str, expected: List[ExpectedSkip]) -> Case:
    if case.outcome == SKIPPED and not any(skip.covers(stage, case) for skip in expected):
        case = case._replace(outcome=FAILED, reason=f"unexpected skip: {case.reason}")
    return case._replace(program=f"{stage}/{case.program}")


def print_skips(cases: List[Case]) -> None:
    skips = sorted((c.reason, c.name, c.program) for c in cases if c.outcome == SKIPPED)
    for reason, with_reason in itertools.groupby(skips, lambda skip: skip[0]):
        print(f"skipped: {reason}")
        for name, with_name in itertools.groupby(with_reason, lambda skip: skip[1]):
            programs = "; ".join(skip[2] for skip in with_name)
            print(f"    {name} in {programs}" if name else f"    {programs}")


def print_failures(cases: List[Case]) -> None:
    for case, repeats in itertools.groupby(case for case in cases if case.outcome == FAILED):
        count = len(list(repeats))
        reason = f"{count} cases {case.reason}" if count > 1 else case.reason
        print(f"failed: {case.title()}" + (f" ({reason})" if reason else ""))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("logs", nargs="+", type=Path, metavar="LOG")
    parser.add_argument(
        "--expected-skips",
        type=Path,
        metavar="FILE",
        help="any other skip is a failure; a log's folder names its stage",
    )
    args = parser.parse_args()
    expected = args.expected_skips and read_expected_skips(args.expected_skips)

    cases = []
    for log in args.logs:
        for case in read_log(log):
            cases.append(case if expected is None else judge(case, log.parent.name, expected))
    print_skips(cases)
    print_failures(cases)
    outcomes = [case.outcome for case in cases]
    print(", ".join(f"{outcomes.count(word)} {word}" for word in (PASSED, FAILED, SKIPPED)))
    return int(FAILED in outcomes)


if __name__ == "__main__":
    # Python 3.6 writes ASCII alone in the C locale, and a name may hold anything.
    with open(1, "w", encoding="utf-8", errors="replace", closefd=False) as sys.stdout:
        sys.exit(main())
