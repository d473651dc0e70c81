"""cuda-bindings, which finds every driver call through cuGetProcAddress."""

import numpy as np
from cuda.bindings import driver
from numpy.testing import assert_array_equal


def call(name, *arguments):
    status, *values = getattr(driver, name)(*arguments)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"{name} failed: {status.name}")
    return values[0] if values else None


def exercise(flags):
    ramp = np.arange(2 << 20, dtype=np.uint32)
    array = np.zeros_like(ramp)
    host, size = array.ctypes.data, array.nbytes
    device = call("cuMemAlloc", size)
    stream = call("cuStreamCreate", 0)

    call("cuMemHostRegister", host, size, flags)
    array[:] = ramp
    call("cuMemcpyHtoDAsync", device, host, size, stream)
    call("cuStreamSynchronize", stream)

    mapped = call("cuMemHostGetDevicePointer", host, 0)
    assert int(call("cuMemHostGetDevicePointer", host + 100, 0)) == int(mapped) + 100
    call("cuMemsetD32Async", mapped, 9, array.size, stream)
    call("cuStreamSynchronize", stream)
    assert_array_equal(array, 9)

    call("cuMemcpyDtoH", host, device, size)
    assert_array_equal(array, ramp)
    call("cuMemHostUnregister", host)
    assert_array_equal(array, ramp)
    assert driver.cuMemHostGetDevicePointer(host, 0)[0] == driver.CUresult.CUDA_ERROR_INVALID_VALUE

    call("cuStreamDestroy", stream)
    call("cuMemFree", device)


call("cuInit", 0)
call("cuCtxSetCurrent", call("cuDevicePrimaryCtxRetain", call("cuDeviceGet", 0)))
exercise(0)
exercise(driver.CU_MEMHOSTREGISTER_DEVICEMAP)
