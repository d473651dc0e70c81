"""Usage: meson introspect --tests BUILD | guest_tests.py BUILD BOOT [PATTERN [ARGUMENT...]]

Print lines for guest-init that run pinshim's own commands and the suite `kernel`. BOOT counts the
guests from 0, and only the first runs the tests that are also in `once`. With a PATTERN, the lines
run the tests of any suite whose names match it, with the ARGUMENTs added.
"""

import fnmatch
import json
import shlex
import sys
from typing import Any, Dict, List

COMMANDS = {
    "demo": ["demo"],
    "doctor": ["doctor", "--board", "nano"],
    "selftest": ["selftest", "--board", "nano"],
}


def command_of(test: Dict[str, Any], launcher: str) -> List[str]:
    command = test["cmd"]
    # The guest runs arm64 programs itself, so it needs no harness.
    if command[0].endswith("/harness/run"):
        command[:1] = [launcher, "run"]
    return ["env", *(f"{name}={value}" for name, value in test["env"].items()), *command]


def main(build: str, boot: str, pattern: str = "", *arguments: str) -> None:
    launcher = f"{build}/scripts/pinshim"
    commands = {name: [launcher, *words] for name, words in COMMANDS.items()}
    for test in json.load(sys.stdin):
        repeats = int(boot) > 0 and "pinshim:once" in test["suite"]
        if pattern or ("pinshim:kernel" in test["suite"] and not repeats):
            commands[test["name"]] = command_of(test, launcher)
    names = fnmatch.filter(commands, pattern or "*")
    if not names or (not pattern and len(names) == len(COMMANDS)):
        sys.exit(f"no test matches '{pattern}'" if pattern else "the suite `kernel` is empty")
    print(shlex.join(["cd", build]))
    if pattern:
        print("verbose=1")
    for name in names:
        print(shlex.join(["try", name, shlex.join([*commands[name], *arguments])]))


if __name__ == "__main__":
    main(*sys.argv[1:])
