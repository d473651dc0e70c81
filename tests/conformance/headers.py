"""Finds the CUDA toolkit's headers, and reads what they declare."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

SKIPPED = 77
SOURCE = Path(__file__).resolve().parents[2] / "src"


def without_comments(source):
    return re.sub(r"/\*.*?\*/|//[^\n]*", " ", source, flags=re.DOTALL)


def read_code(path):
    return without_comments(path.read_text(encoding="utf-8", errors="replace"))


def find_toolkit(header):
    """The include folder that holds `header`. Skips the test if there is none."""
    roots = [os.environ.get("CUDA_PATH"), "/usr/local/cuda", "/usr/local", "/usr"]
    for root in filter(None, roots):
        if Path(root, "include", header).exists():
            return Path(root, "include", header).resolve().parent
    print("skipped: no {} is installed; CUDA_PATH can name a toolkit".format(header))
    sys.exit(SKIPPED)


def whole_api(toolkit):
    """Source for cuda.h and its graphics calls, which needs no headers of OpenGL, EGL or VDPAU."""
    egl = re.sub(r"#\s*include.*", "", read_code(toolkit / "cudaEGL.h"))
    return "\n".join(
        [
            '#include <stdint.h>\n#include "{}"'.format(toolkit / "cuda.h"),
            "typedef unsigned GLuint, VdpDevice; typedef int EGLint, VdpGetProcAddress(void);",
            "typedef void *EGLImageKHR, *EGLStreamKHR, *EGLSyncKHR;",
            egl,
        ]
    )


def cuda_version(toolkit):
    return int(re.search(r"#define CUDA_VERSION\s+(\d+)", read_code(toolkit / "cuda.h")).group(1))


def compile_c(source, *options):
    """Runs this machine's compiler: the ABI is the same on every 64-bit Linux."""
    compiler = shlex.split(os.environ.get("CC_FOR_BUILD", "cc"))
    return subprocess.run(
        compiler + ["-std=gnu11", "-w", "-xc", "-"] + [str(option) for option in options],
        input=source,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        universal_newlines=True,
        check=False,
    )


def conclude(faults, summary):
    print("\n".join([*faults, summary]))
    sys.exit(1 if faults else 0)
