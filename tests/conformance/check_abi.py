#!/usr/bin/env python3
"""Compares every value, size and offset in gpu/abi.h with the installed cuda.h."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from headers import SOURCE, compile_c, conclude, cuda_version, find_toolkit, read_code, whole_api

# An older header may lack declarations; from this version on, it must have them all.
COMPLETE_VERSION = 13000

# abi.h gives the plain and the peer descriptor one type, which has the members of both.
PEER_MEMBERS = ("srcContext", "dstContext")
PLAIN_MEMBERS = ("reserved0", "reserved1")

# Later toolkits append members to these. They sit in a union of fixed size, copied whole.
GROWING = ("host", "memcpy", "memset", "graph", "memOp")


def read_members(tokens):
    """Consumes a struct's body up to its closing brace; returns paths such as `op.ptr.ptr`."""
    paths, inner, last = [], [], None
    for token in tokens:
        if token == "}":
            break
        if token == "{":
            inner, last = read_members(tokens), None
        elif token in ",;":
            paths += [last] + [last + "." + path for path in inner] if last else inner
            inner = inner if token == "," else []
        else:
            last = token
    return paths


def read_structs(code):
    tokens = iter(re.findall(r"[A-Za-z_]\w*|[{},;]", code))
    structs, before = {}, []
    for token in tokens:
        if token == "{" and before[-2:] in (["typedef", "struct"], ["typedef", "union"]):
            members = read_members(tokens)
            structs[next(tokens)] = members
        before.append(token)
    copy = structs["CUDA_MEMCPY3D"]
    structs["CUDA_MEMCPY3D"] = [path for path in copy if path not in PEER_MEMBERS]
    structs["CUDA_MEMCPY3D_PEER"] = [path for path in copy if path not in PLAIN_MEMBERS]
    return structs


def list_facts():
    code = read_code(SOURCE / "shim/gpu" / "abi.h")
    facts = re.findall(r"\b(CU\w+) =", code) + re.findall(r"#define (CU_\w+)", code)
    facts += ["sizeof({})".format(name) for name in re.findall(r"typedef [\w *]+?(CU\w+);", code)]
    for name, paths in sorted(read_structs(code).items()):
        facts += ["sizeof({})".format(name), "_Alignof({})".format(name)]
        for path in paths:
            facts.append("offsetof({}, {})".format(name, path))
            if not (name == "CUgraphNodeParams" and path in GROWING):
                facts.append("sizeof((({} *)0)->{})".format(name, path))
    return sorted(set(facts))


def program(prelude, facts):
    """One function for each fact, on the line of that number, so that errors name the fact."""
    lines = ["#include <stddef.h>", "#include <stdio.h>", prelude, "#line 1"]
    lines += [
        "long f{}(void) {{ return (long)({}); }}".format(
            n, fact.replace("offsetof", "__builtin_offsetof")
        )
        for n, fact in enumerate(facts)
    ]
    prints = "".join('printf("%ld\\n", f{}());'.format(n) for n in range(len(facts)))
    return "\n".join([*lines, "int main(void) {" + prints + "}"])


def evaluate(prelude, facts):
    """The value of each fact that the prelude declares."""
    with tempfile.TemporaryDirectory() as folder:
        binary = Path(folder, "facts")
        while True:
            built = compile_c(program(prelude, facts), "-o", binary)
            if built.returncode == 0:
                return dict(zip(facts, subprocess.check_output([str(binary)]).decode().split()))
            lines = {int(n) for n in re.findall(r"<stdin>:(\d+):\d+: error", built.stderr)}
            declared = [fact for line, fact in enumerate(facts, 1) if line not in lines]
            if declared == facts:
                sys.exit(built.stderr)
            facts = declared


def main():
    toolkit = find_toolkit("cuda.h")
    version = cuda_version(toolkit)
    facts = list_facts()
    ours = evaluate('#include "{}"'.format(SOURCE / "shim/gpu" / "abi.h"), facts)
    theirs = evaluate(whole_api(toolkit), facts)
    faults = [
        "{}: {} in abi.h, {} in cuda.h".format(fact, ours.get(fact), theirs.get(fact))
        for fact in facts
        if fact not in ours
        or ours[fact] != theirs.get(fact, ours[fact] if version < COMPLETE_VERSION else None)
    ]
    conclude(
        faults, "compared {} of {} facts with CUDA {}".format(len(theirs), len(facts), version)
    )


if __name__ == "__main__":
    main()
