"""Runs a TVM kernel on the memory of two NumPy arrays, with no copy.

    python examples/tvm_build_kernel.py add_one.so
    pinshim run -- python examples/tvm_zero_copy.py add_one.so

If the first step found a CUDA driver, the second needs only TVM's runtime, built with CUDA.
"""

import ctypes
import sys
from pathlib import Path

import numpy as np
import tvm
from mapped_array import MappedArray, aligned_zeros

COUNT = 4 << 20

if len(sys.argv) != 2:
    sys.exit(__doc__)
if not tvm.runtime.enabled("cuda"):
    # Without its compiler, TVM does not load its CUDA runtime unasked.
    ctypes.CDLL(str(Path(tvm.__file__).parent / "lib" / "libtvm_runtime_cuda.so"))
source, result = aligned_zeros(COUNT, np.int32), aligned_zeros(COUNT, np.int32)

with MappedArray(source) as mapped_source, MappedArray(result) as mapped_result:
    tensors = tvm.runtime.from_dlpack(mapped_source), tvm.runtime.from_dlpack(mapped_result)
    add_one = tvm.runtime.load_module(sys.argv[1])["add_one"]
    for frame in range(3):
        source[:] = np.arange(COUNT) * frame
        add_one(*tensors)
        mapped_result.synchronize()
        np.testing.assert_array_equal(result, np.arange(COUNT) * frame + 1)
    print(f"TVM read and wrote NumPy's memory on {tensors[0].device}, with no copy")
