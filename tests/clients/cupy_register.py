"""CuPy's hostRegister with the flags given, and a kernel on the device pointer or host address."""

import sys

import cupy
import numpy as np
from cupy.cuda import runtime
from numpy.testing import assert_array_equal

ramp = np.arange(4 << 20, dtype=np.int32)
array = np.zeros_like(ramp)
runtime.hostRegister(array.ctypes.data, array.nbytes, int(sys.argv[1]))

address = array.ctypes.data
if sys.argv[2:] != ["--host-address"]:
    address = runtime.pointerGetAttributes(address).devicePointer
assert address != 0
memory = cupy.cuda.UnownedMemory(address, array.nbytes, array, device_id=0)
view = cupy.ndarray(array.shape, array.dtype, cupy.cuda.MemoryPointer(memory, 0))
for offset in (1, 2):
    array[:] = ramp + offset
    view *= 3
    runtime.deviceSynchronize()
    assert_array_equal(array, 3 * (ramp + offset))
assert_array_equal(cupy.asarray(array).get(), 3 * (ramp + 2))

runtime.hostUnregister(array.ctypes.data)
assert_array_equal(array, 3 * (ramp + 2))
