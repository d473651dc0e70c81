"""Shows a NumPy array to any DLPack consumer as a CUDA tensor, with no copy.

    with MappedArray(array) as mapped:
        tensor = tvm.runtime.from_dlpack(mapped)    # or torch.from_dlpack, cupy.from_dlpack

This is plain CUDA. On a board that refuses the registration, run it under `pinshim run`.
"""

import ctypes
from typing import Any, Tuple

import numpy as np

ALIGNMENT = 64
DL_CUDA = 2
REGISTER_DEVICEMAP = 2

driver = ctypes.CDLL("libcuda.so.1")
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class TensorHead(ctypes.Structure):
    """The first fields of a DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
    )


def call(name: str, *arguments: Any) -> None:
    status = getattr(driver, name)(*arguments)
    if status != 0:
        raise RuntimeError(f"{name} failed with CUDA error {status}")


def aligned_zeros(count: int, dtype: Any) -> Any:
    """TVM wants 64-byte alignment, and NumPy gives 16. A device pointer keeps its host's."""
    size = count * np.dtype(dtype).itemsize
    storage = np.zeros(size + ALIGNMENT, dtype=np.uint8)
    return storage[-storage.ctypes.data % ALIGNMENT :][:size].view(dtype)


class MappedArray:
    """Keeps a contiguous array mapped on device 0. Use its tensors only inside the `with`."""

    def __init__(self, array: Any) -> None:
        if not array.flags.c_contiguous:
            raise ValueError("the array must be contiguous")
        self.array = array
        self.host = ctypes.c_void_p(array.ctypes.data)
        self.device = ctypes.c_void_p()

    def __enter__(self) -> "MappedArray":
        context = ctypes.c_void_p()
        size = ctypes.c_size_t(self.array.nbytes)
        call("cuInit", 0)
        call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        call("cuCtxSetCurrent", context)
        call("cuMemHostRegister_v2", self.host, size, REGISTER_DEVICEMAP)
        call("cuMemHostGetDevicePointer_v2", ctypes.byref(self.device), self.host, 0)
        return self

    def __exit__(self, *exception: object) -> None:
        call("cuMemHostUnregister", self.host)

    def synchronize(self) -> None:
        """Wait for the GPU. Call this before the CPU reads what a kernel wrote."""
        call("cuCtxSynchronize")

    def __dlpack_device__(self) -> Tuple[int, int]:
        return DL_CUDA, 0

    def __dlpack__(self, **options: Any) -> Any:
        # NumPy describes the shape and keeps the array alive; only the address and device change.
        capsule = self.array.__dlpack__()
        tensor = TensorHead.from_address(capsule_pointer(capsule, b"dltensor"))
        tensor.data = self.device.value
        tensor.device_type = DL_CUDA
        return capsule
