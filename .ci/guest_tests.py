"""Usage: meson introspect --tests BUILD | guest_tests.py BUILD

Print the tests of the suite `kernel` as lines for guest-init.
"""

import json
import shlex
import sys


def main(build: str) -> None:
    tests = [test for test in json.load(sys.stdin) if "pinshim:kernel" in test["suite"]]
    if not tests:
        sys.exit("no test is in the suite `kernel`")
    print(shlex.join(["cd", build]))
    for test in tests:
        command = test["cmd"]
        # The guest runs arm64 programs itself, so it needs no harness.
        if command[0].endswith("/harness/run"):
            command[:1] = [f"{build}/scripts/pinshim", "run"]
        variables = [f"{name}={value}" for name, value in test["env"].items()]
        print(shlex.join(["try", test["name"], "env", *variables, *command]))


if __name__ == "__main__":
    main(sys.argv[1])
