"""Registers, maps and copies through the CUDA runtime library whose path is given."""

import ctypes
import os
import sys
from ctypes import byref, c_size_t, c_void_p

SIZE = 8 << 20
HOST_REGISTER_MAPPED = 2
HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE = 1, 2, 3

runtime = ctypes.CDLL(sys.argv[1])


def call(name, *arguments):
    status = getattr(runtime, name)(*arguments)
    if status != 0:
        sys.exit(f"{name} failed with {status}")
    pending = runtime.cudaPeekAtLastError()
    if pending != 0:
        sys.exit(f"a call that succeeded left error {pending} pending")


def expect(buffer, contents, step):
    if buffer.raw != contents:
        sys.exit(f"wrong data after {step}")


def exercise(flags):
    first, second, size = os.urandom(SIZE), os.urandom(SIZE), c_size_t(SIZE)
    host = ctypes.create_string_buffer(SIZE)
    device, mapped = c_void_p(), c_void_p()
    call("cudaMalloc", byref(device), size)

    call("cudaHostRegister", host, size, flags)
    host.raw = first
    call("cudaMemcpyAsync", device, host, size, HOST_TO_DEVICE, None)
    call("cudaStreamSynchronize", None)

    call("cudaHostGetDevicePointer", byref(mapped), host, 0)
    host.raw = second
    call("cudaMemcpy", mapped, device, size, DEVICE_TO_DEVICE)
    call("cudaDeviceSynchronize")
    expect(host, first, "a copy to the device pointer")

    host.raw = second
    call("cudaMemcpy", device, mapped, size, DEVICE_TO_DEVICE)
    call("cudaMemset", mapped, 0x5A, size)
    call("cudaDeviceSynchronize")
    expect(host, b"\x5a" * SIZE, "a memset")

    call("cudaMemcpy", host, device, size, DEVICE_TO_HOST)
    expect(host, second, "a download")
    call("cudaHostUnregister", host)
    expect(host, second, "unregistering")
    call("cudaFree", device)


exercise(0)
exercise(HOST_REGISTER_MAPPED)
