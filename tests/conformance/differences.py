#!/usr/bin/env python3
"""The answers in which the shim may differ from the real driver.

Run as a program, this checks that docs/limits.md gives each one's reason.
"""

import re
import sys
from collections import namedtuple
from pathlib import Path


class Difference(namedtuple("Difference", "strategy call answer reason")):
    """In a run that used `strategy`, calls that match `call` may give `answer` (both patterns)."""

    def covers(self, call, answer, strategies):
        return (
            self.strategy in strategies
            and re.fullmatch(self.call, call)
            and re.fullmatch(self.answer, answer)
        )


NO_POINTER_YET = "`cuPointerGetAttributes` gives the host address"
HOST_ADDRESS = "0 8 bytes: the host address"
SEVERAL_NODES = "a captured copy or memset that crosses a seam becomes several nodes"
SPLIT_CAPTURE = (
    r"capture, large by \w+: (HtoDAsync|cuMemcpyAsync down|2DAsync down|3DAsync up|memset)"
)

ALLOWED = [
    Difference(
        "pageable",
        r"query, (small|large) by host: plural DEVICE_POINTER",
        HOST_ADDRESS,
        NO_POINTER_YET,
    ),
    Difference(
        "chunked", r"query, large by host: plural DEVICE_POINTER", HOST_ADDRESS, NO_POINTER_YET
    ),
    Difference("chunked", SPLIT_CAPTURE + ", nodes", r"[1-9]\d?", SEVERAL_NODES),
    Difference(
        "chunked", SPLIT_CAPTURE + ", first node", r"0 (copy|memset) .* range\+.*", SEVERAL_NODES
    ),
]


def main():
    page = Path(__file__).resolve().parents[2] / "docs" / "limits.md"
    limits = " ".join(page.read_text(encoding="utf-8").split())
    missing = sorted({rule.reason for rule in ALLOWED if rule.reason.lower() not in limits.lower()})
    if missing:
        sys.exit("docs/limits.md does not say:\n  " + "\n  ".join(missing))


if __name__ == "__main__":
    main()
