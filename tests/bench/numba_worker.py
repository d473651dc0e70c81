"""Numba's cuda.mapped round one kernel, on two fresh arrays whose size varies by an eighth.

With ACCESS "none", the arrays are copied to the device and back instead.
"""

import random
import sys
import time
from typing import Callable

import numpy as np

# numba-cuda's compiler names this function, which NumPy 2.5 removed.
vars(np).setdefault("row_stack", np.vstack)

from numba import cuda  # noqa: E402
from numba.cuda.cudadrv.driver import CudaAPIError  # noqa: E402
from serve import RefusedError, serve  # noqa: E402

THREADS = 256


@cuda.jit
def triple(source: np.ndarray, result: np.ndarray) -> None:
    i = cuda.grid(1)
    if i < source.size:
        result[i] = 3 * source[i]


def in_place(source: np.ndarray, result: np.ndarray) -> None:
    with cuda.mapped(source, result) as views:
        triple[source.size // THREADS + 1, THREADS](*views)
        cuda.synchronize()


def by_copies(source: np.ndarray, result: np.ndarray) -> None:
    device = cuda.device_array_like(result)
    triple[source.size // THREADS + 1, THREADS](cuda.to_device(source), device)
    device.copy_to_host(result)


def open_subject(access: str, _shape: str, size: int, _ranges: int) -> Callable[[], float]:
    # Every side meets the same sizes.
    chance = random.Random(0)
    compute = by_copies if access == "none" else in_place

    def time_once() -> float:
        count = int(size // 4 * chance.uniform(0.875, 1.125))
        first = chance.randrange(1, 1 << 20)
        source = np.arange(first, first + count, dtype=np.int32)
        result = np.full_like(source, -1)

        start = time.perf_counter()
        compute(source, result)
        seconds = time.perf_counter() - start

        if source[0] != first or not np.array_equal(result, 3 * source):
            sys.exit("wrong data in a temporary array")
        return seconds

    try:
        time_once()
    except CudaAPIError as error:
        raise RefusedError(error.code) from error
    return time_once


serve(open_subject)
