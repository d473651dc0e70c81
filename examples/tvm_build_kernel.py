"""Compiles the kernel of tvm_zero_copy.py: tvm_build_kernel.py LIBRARY.so [ARCH]

ARCH is the GPU's architecture, such as sm_87. The default is that of this machine's GPU.
"""

import sys

import tvm
from tvm import te

if len(sys.argv) not in (2, 3):
    sys.exit(__doc__)
target = {"kind": "cuda", "arch": sys.argv[2]} if len(sys.argv) == 3 else "cuda"

source = te.placeholder((te.var("count"),), "int32")
result = te.compute(source.shape, lambda i: source[i] + 1, name="result")
function = te.create_prim_func([source, result]).with_attr("global_symbol", "add_one")

schedule = tvm.s_tir.Schedule(tvm.IRModule({"add_one": function}))
(loop,) = schedule.get_loops(schedule.get_sblock("result", func_name="add_one"))
blocks, threads = schedule.split(loop, [None, 256])
schedule.bind(blocks, "blockIdx.x")
schedule.bind(threads, "threadIdx.x")
with tvm.target.Target(target):
    tvm.compile(schedule.mod).export_library(sys.argv[1])
