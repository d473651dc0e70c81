"""Numba's cuda.pinned and cuda.mapped on 16 MiB arrays; with --kernel, a compiled kernel too."""

import sys

import numpy as np
from numba import cuda
from numpy.testing import assert_array_equal

RAMP = np.arange(4 << 20, dtype=np.int32)


def pinned():
    array = np.zeros_like(RAMP)
    stream = cuda.stream()
    with cuda.pinned(array):
        array[:] = RAMP
        device = cuda.to_device(array, stream=stream)
        stream.synchronize()
        assert_array_equal(device.copy_to_host(), RAMP)

        device.copy_to_device(-RAMP)
        device.copy_to_host(array, stream=stream)
        stream.synchronize()
        assert_array_equal(array, -RAMP)
    assert_array_equal(array, -RAMP)


def mapped(triple):
    array = np.zeros_like(RAMP)
    with cuda.mapped(array) as view:
        for offset in (1, 2):
            array[:] = RAMP + offset
            triple(view)
            cuda.synchronize()
            assert_array_equal(array, 3 * (RAMP + offset))
    assert_array_equal(array, 3 * (RAMP + 2))


def triple_by_copies(view):
    device = cuda.device_array_like(RAMP)
    device.copy_to_device(view)
    view.copy_to_device(cuda.to_device(3 * device.copy_to_host()))


def triple_by_kernel(view):
    @cuda.jit
    def kernel(values):
        i = cuda.grid(1)
        if i < values.size:
            values[i] *= 3

    kernel.forall(view.size)(view)


pinned()
mapped(triple_by_kernel if sys.argv[1:] == ["--kernel"] else triple_by_copies)
