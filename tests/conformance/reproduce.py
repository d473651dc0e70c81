#!/usr/bin/env python3
"""Runs the conformance program under the launcher and compares its answers with transcript.txt.

To record the transcript again, run the program on a real GPU with no launcher, and keep its output.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from differences import ALLOWED

SKIPPED = 77
SAME_ADDRESS = " [same address]"
STRATEGY = re.compile(r": (native|merged|chunked|pageable|mapped)\b")


def parse(transcript):
    answers = {}
    for line in transcript.splitlines():
        if not line.startswith("#"):
            call, _, answer = line.partition(" -> ")
            if call in answers:
                sys.exit("two calls have the name '{}'".format(call))
            answers[call] = answer
    return answers


def run(command, options):
    """Returns the answers, and the strategies that the shim's log names."""
    with tempfile.NamedTemporaryFile("r") as log:
        done = subprocess.run(
            [options.run, "--log-file", log.name, *options.launcher_options, "--", *command],
            stdout=subprocess.PIPE,
            universal_newlines=True,
            check=False,
        )
        if done.returncode == SKIPPED:
            sys.exit(SKIPPED)
        answers = parse(done.stdout)
        if done.returncode:
            answers["exit status"] = str(done.returncode)
        return answers, set(STRATEGY.findall(log.read()))


def addresses_differ(answers):
    question = "device pointer is the host pointer" + SAME_ADDRESS
    return any(call.endswith(question) and answer == "no" for call, answer in answers.items())


def compare(recorded, answers, strategies):
    """Prints each difference that is not allowed, and returns their number."""
    skip_marked = addresses_differ(answers)
    faults = allowed = 0
    for call in list(recorded) + [call for call in answers if call not in recorded]:
        expected, seen = recorded.get(call), answers.get(call)
        if expected == seen or (seen and skip_marked and call.endswith(SAME_ADDRESS)):
            continue
        if seen and any(rule.covers(call, seen, strategies) for rule in ALLOWED):
            allowed += 1
        else:
            faults += 1
            print("{}\n    recorded: {}\n    seen:     {}".format(call, expected, seen))
    print("{} calls: {} differ, {} more as allowed".format(len(recorded), faults, allowed))
    return faults


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--uses", help="fail unless the shim used this strategy")
    parser.add_argument("run", help="`pinshim run` as one program; other options go to it")
    parser.add_argument("program")
    options, launcher_options = parser.parse_known_args()
    options.launcher_options = launcher_options

    recorded = parse(Path(__file__).with_name("transcript.txt").read_text())
    answers, strategies = run([os.path.abspath(options.program)], options)
    faults = compare(recorded, answers, strategies)
    print("strategies:", ", ".join(sorted(strategies)) or "none")
    if options.uses and options.uses not in strategies:
        sys.exit("the shim never used '{}'".format(options.uses))
    sys.exit(1 if faults else 0)


if __name__ == "__main__":
    main()
