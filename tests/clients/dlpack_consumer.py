"""Hands the DLPack example's tensor to the from_dlpack of the module named: torch, cupy or tvm."""

import ctypes
import importlib
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "examples"))
example = importlib.import_module("mapped_array")
library = importlib.import_module(sys.argv[1])

COUNT = 4 << 20


def triple_by_kernel(mapped, array):
    tensor = library.from_dlpack(mapped)
    assert "cuda" in str(tensor.device).lower()
    for offset in (1, 2):
        array[:] = np.arange(COUNT) + offset
        tensor *= 3
        mapped.synchronize()
        assert_array_equal(array, 3 * (np.arange(COUNT) + offset))


def fill_through_tvm_tensor(mapped, array):
    """Needs no kernel, so it runs on the simulated driver too."""
    tensor = library.runtime.from_dlpack(mapped)
    assert (str(tensor.device), tensor.shape) == ("cuda:0", array.shape)
    example.call("cuMemsetD32_v2", ctypes.c_void_p(tensor.data_ptr()), 7, ctypes.c_size_t(COUNT))
    mapped.synchronize()
    assert_array_equal(array, 7)


array = example.aligned_zeros(COUNT, np.int32)
with example.MappedArray(array) as mapped:
    (fill_through_tvm_tensor if sys.argv[1] == "tvm" else triple_by_kernel)(mapped, array)
    last_seen = array.copy()
assert_array_equal(array, last_seen)
