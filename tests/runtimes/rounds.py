"""Usage: rounds.py LIBRARY ROUNDS

Register a NumPy array beside the threads of pandas, ZeroMQ and GLib, which block every signal,
while other threads update it, receive messages into it and run GLib's main loop.
"""

import ctypes
import itertools
import re
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import numpy
import pandas
import zmq

SIZE, STRIDE, COUNTER, MESSAGE = 8 << 20, 1024, 1, 2
table = numpy.zeros((SIZE // STRIDE, STRIDE // 8), numpy.uint64)
done = Event()


def turns():
    return itertools.takewhile(lambda _: not done.is_set(), itertools.count(1))


def count():
    frame = pandas.DataFrame(table, copy=False)
    for turn in turns():
        table[:, COUNTER] += 1
        assert (frame[COUNTER] == turn).all(), "lost a write"
    return turn


def receive(source, sink):
    """ZeroMQ's own thread reads the array too: a frame that is not copied is sent from there."""
    for turn in turns():
        row = table[turn * 37 % len(table)]
        row[MESSAGE + 1] = turn
        sink.send(row[MESSAGE + 1 : MESSAGE + 9], copy=False)
        source.recv_into(row[MESSAGE + 9 : MESSAGE + 17])
        assert row[MESSAGE + 9] == turn, "lost a message"
    return turn


def iterate(glib):
    ticks = []
    tick = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(lambda _: ticks.append(1) or 1)
    glib.g_timeout_add(1, tick, None)
    for _ in turns():
        glib.g_main_context_iteration(None, True)
    return len(ticks)


def threads_that_block(number):
    statuses = [path.read_text() for path in Path("/proc/self/task").glob("*/status")]
    return " ".join(
        text.split()[1]
        for text in statuses
        if int(re.search(r"SigBlk:\s*(\w+)", text).group(1), 16) >> (number - 1) & 1
    )


def main(library, rounds):
    gpu_round = ctypes.CDLL(library).gpu_round
    gpu_round.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
    glib = ctypes.CDLL(sys.prefix + "/lib/libglib-2.0.so.0")
    # Watching for a signal starts GLib's worker.
    glib.g_unix_signal_source_new(signal.SIGUSR1)
    context = zmq.Context()
    source, sink = context.socket(zmq.PULL), context.socket(zmq.PUSH)
    source.rcvtimeo, sink.copy_threshold = 20000, 0
    source.bind("ipc://@pinshim-rounds-%x" % table.ctypes.data)
    sink.connect(source.last_endpoint.decode())
    # ZeroMQ's threads block their signals once they run.
    sink.send(b"")
    source.recv()
    deaf = threads_that_block(signal.SIGSEGV)
    assert all(name in deaf for name in ("jemalloc", "ZMQ", "gmain")), "only these block: " + deaf

    with ThreadPoolExecutor() as pool:
        tasks = [pool.submit(count), pool.submit(receive, source, sink), pool.submit(iterate, glib)]
        try:
            for _ in range(rounds):
                assert gpu_round(table.ctypes.data, SIZE) == 0, "a CUDA call failed"
        finally:
            done.set()
    assert all(task.result() for task in tasks), "a thread never ran"
    assert (table[:, 0] == rounds % 256).all(), "lost a kernel's write"


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
