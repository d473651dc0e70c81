"""A kernel on a USE_HOST_PTR buffer, through the OpenCL library whose path is given."""

import array
import ctypes
import sys
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p

COUNT = 1500000
DEVICE_TYPE_GPU, MEM_USE_HOST_PTR, MAP_READ_WRITE = 4, 8, 3
SOURCE = b"kernel void triple(global uint *words) { words[get_global_id(0)] *= 3; }"

opencl = ctypes.CDLL(sys.argv[1])


def call(name, *arguments):
    status = getattr(opencl, name)(*arguments)
    if status != 0:
        sys.exit(f"{name} failed with {status}")


def create(name, *arguments):
    function, status = getattr(opencl, name), c_int()
    function.restype = c_void_p
    made = function(*arguments, byref(status))
    if status.value != 0:
        sys.exit(f"{name} failed with {status.value}")
    return c_void_p(made)


platform, device = c_void_p(), c_void_p()
call("clGetPlatformIDs", 1, byref(platform), None)
call("clGetDeviceIDs", platform, c_uint64(DEVICE_TYPE_GPU), 1, byref(device), None)
context = create("clCreateContext", None, 1, byref(device), None, None)
queue = create("clCreateCommandQueue", context, device, c_uint64(0))
program = create("clCreateProgramWithSource", context, 1, byref(c_char_p(SOURCE)), None)
call("clBuildProgram", program, 1, byref(device), None, None, None)
kernel = create("clCreateKernel", program, b"triple")

words = array.array("I", range(COUNT))
host, size = c_void_p(words.buffer_info()[0]), c_size_t(COUNT * words.itemsize)
buffer = create("clCreateBuffer", context, c_uint64(MEM_USE_HOST_PTR), size, host)
call("clSetKernelArg", kernel, 0, c_size_t(ctypes.sizeof(buffer)), byref(buffer))

NO_EVENTS = (0, None, None)
for first in range(3):
    threads = byref(c_size_t(COUNT))
    call("clEnqueueNDRangeKernel", queue, kernel, 1, None, threads, None, *NO_EVENTS)
    whole = (c_uint64(MAP_READ_WRITE), c_size_t(0), size)
    mapped = create("clEnqueueMapBuffer", queue, buffer, 1, *whole, *NO_EVENTS)
    if words != array.array("I", range(3 * first, 3 * (first + COUNT), 3)):
        sys.exit(f"wrong data after kernel {first + 1}")
    words[:] = array.array("I", range(first + 1, first + 1 + COUNT))
    call("clEnqueueUnmapMemObject", queue, buffer, mapped, *NO_EVENTS)

call("clFinish", queue)
call("clReleaseKernel", kernel)
call("clReleaseMemObject", buffer)
