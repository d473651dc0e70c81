"""What the workers in Python share: they obey the lines of worker.c."""

import os
import sys
from typing import Callable


class RefusedError(Exception):
    """The driver's code for a registration that it did not accept."""


# Takes ACCESS, SHAPE, BYTES and RANGES. What it returns times one repetition.
Opener = Callable[[str, str, int, int], Callable[[], float]]


def move_to_common_core() -> None:
    """As in worker.c: cores differ in speed, and these workloads' time is mostly the CPU's."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(allowed)})
    os.sched_setaffinity(0, allowed)


def serve(open_subject: Opener) -> None:
    # Whatever a library prints must not be taken for a reply.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    _, access, shape, size, ranges = sys.stdin.readline().split()
    try:
        time_once = open_subject(access, shape, int(size), int(ranges))
    except RefusedError as refusal:
        print("refused", refusal, file=replies, flush=True)
        return
    print("ok", file=replies, flush=True)
    for line in sys.stdin:
        _, _, count = line.split()
        move_to_common_core()
        # The first one of a turn pays for the caches and the GPU, which another side had.
        time_once()
        seconds = sum(time_once() for _ in range(int(count)))
        print(seconds / int(count), file=replies, flush=True)
