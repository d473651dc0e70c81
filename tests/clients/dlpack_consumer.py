"""Hands the DLPack example's tensor to the from_dlpack of the module named: torch or cupy."""

import importlib
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "examples"))
example = importlib.import_module("mapped_array")
library = importlib.import_module(sys.argv[1])

ramp = np.arange(4 << 20, dtype=np.int32)
array = np.zeros_like(ramp)
with example.MappedArray(array) as mapped:
    tensor = library.from_dlpack(mapped)
    assert "cuda" in str(tensor.device).lower()
    for offset in (1, 2):
        array[:] = ramp + offset
        tensor *= 3
        mapped.synchronize()
        assert_array_equal(array, 3 * (ramp + offset))
assert_array_equal(array, 3 * (ramp + 2))
