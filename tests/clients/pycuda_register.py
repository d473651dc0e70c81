"""PyCUDA's register_host_memory on 8 MiB arrays: copies both ways, then a mapped array."""

import numpy as np
import pycuda.driver as cuda
from numpy.testing import assert_array_equal

COUNT = 2 << 20


def copies():
    ramp = np.arange(COUNT, dtype=np.uint32)
    array = cuda.register_host_memory(np.zeros_like(ramp))
    device = cuda.mem_alloc(array.nbytes)
    stream = cuda.Stream()
    for factor in (3, 5):
        array[:] = ramp * factor
        cuda.memcpy_htod_async(device, array, stream)
        stream.synchronize()
        assert_array_equal(cuda.from_device_like(device, ramp), ramp * factor)

        cuda.memcpy_htod(device, ramp + factor)
        cuda.memcpy_dtoh_async(array, device, stream)
        stream.synchronize()
        assert_array_equal(array, ramp + factor)
    array.base.unregister()
    assert_array_equal(array, ramp + 5)


def mapped():
    array = np.arange(COUNT, dtype=np.uint32)
    expected = array.copy()
    registered = cuda.register_host_memory(array, cuda.mem_host_register_flags.DEVICEMAP)
    cuda.memset_d32(registered.base.get_device_pointer() + 4, 7, COUNT - 2)
    cuda.Context.synchronize()
    expected[1:-1] = 7
    assert_array_equal(array, expected)
    registered.base.unregister()
    assert_array_equal(array, expected)


cuda.init()
context = cuda.Device(0).make_context(cuda.ctx_flags.MAP_HOST)
try:
    copies()
    mapped()
finally:
    context.pop()
