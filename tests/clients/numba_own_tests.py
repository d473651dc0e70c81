"""Runs Numba's own tests of pinned and mapped memory, and prints which of them pass.

scripts/clients compares that list with the bare driver's, so a test that cannot pass there (one
with a kernel, on the simulated driver) does no harm. Tracebacks go to stderr.
"""

import contextlib
import sys
import unittest

PACKAGE = "numba.cuda.tests."
TESTS = [
    "cudadrv.test_pinned",
    "cudadrv.test_host_alloc",
    "cudadrv.test_cuda_memory",
    "cudadrv.test_deallocations",
    "cudapy.test_warning.TestWarnings.test_pinned_warn_on_host_array",
    "cudapy.test_warning.TestWarnings.test_nowarn_on_mapped_array",
]
# If even these fail, an equal list would prove nothing.
ESSENTIAL = {"test_pinned", "test_pinned_memory"}


class Passes(unittest.TextTestResult):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.passes = []

    def addSuccess(self, test):
        self.passes.append(test.id())


with contextlib.redirect_stdout(sys.stderr):
    suite = unittest.defaultTestLoader.loadTestsFromNames(PACKAGE + name for name in TESTS)
    result = unittest.TextTestRunner(resultclass=Passes, verbosity=0).run(suite)
print("\n".join(result.passes))
print(f"{len(result.passes)} of {result.testsRun} passed")
sys.exit(not ESSENTIAL.issubset(name.rpartition(".")[2] for name in result.passes))
