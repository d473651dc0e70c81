"""Usage: count_tests.py STAGE LOG. Print the outcome of each test in Meson's testlog.json."""

import json
import sys

OUTCOMES = {"OK": "passed", "EXPECTEDFAIL": "passed", "SKIP": "skipped"}


def main(stage: str, log: str) -> None:
    with open(log, encoding="utf-8") as lines:
        tests = [json.loads(line) for line in lines]
    outcomes = [OUTCOMES.get(test["result"], "failed") for test in tests]
    for outcome, test in zip(outcomes, tests):
        print(f"{outcome} {stage}: {test['name']}")
    if "passed" not in outcomes:
        print(f"failed {stage}: no test passed")


if __name__ == "__main__":
    main(*sys.argv[1:])
