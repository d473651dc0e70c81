"""A smoke test for pytest: cuda-bindings registers a buffer, and the GPU fills it in place."""

import array
from typing import Any

from cuda.bindings import driver


def call(name: str, *arguments: Any) -> Any:
    status, *values = getattr(driver, name)(*arguments)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"{name} gave {status.name}")
    return values[0] if values else None


def test_the_gpu_fills_a_registered_buffer() -> None:
    words = array.array("I", bytes(8 << 20))
    host, count = words.buffer_info()

    call("cuInit", 0)
    call("cuCtxSetCurrent", call("cuDevicePrimaryCtxRetain", call("cuDeviceGet", 0)))
    call("cuMemHostRegister", host, count * words.itemsize, driver.CU_MEMHOSTREGISTER_DEVICEMAP)
    call("cuMemsetD32", call("cuMemHostGetDevicePointer", host, 0), 7, count)
    call("cuCtxSynchronize")
    assert words.count(7) == count
    call("cuMemHostUnregister", host)
