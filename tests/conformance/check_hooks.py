#!/usr/bin/env python3
"""Usage: check_hooks.py signatures|coverage

Compares the table of hooks with the installed headers. `signatures` checks each row's symbol,
versions and argument types. `coverage` looks for calls that move data, start work or wait for it,
and have neither a row nor a reason to go without.
"""

import re
import sys
from collections import defaultdict, namedtuple

from headers import SOURCE, compile_c, conclude, cuda_version, find_toolkit, read_code, whole_api

CONCERNS = re.compile(
    r"Memcpy|Cpy|Copy|Memset|MemOp|Value(32|64)|Decompress|Prefetch|Launch|Synchronize|Query$|Wait"
    r"|Signal|Record|(Map|Unmap)(Resources|BufferObject)|EGLStream.*Frame|EGLSync"
)

NEEDS_NO_HOOK = {
    r"cu(Stream|GraphKernelNode)CopyAttributes": "copies settings, not memory",
    r"cuGraph(Add|Exec)?Event(Record|Wait)Node\w*": "found when the graph is instantiated",
    r"cuGraph(Add|Exec)?ExternalSemaphores(Signal|Wait)Node\w*": "the same",
    r"cuMem(DiscardAnd)?Prefetch(Batch)?Async": "moves managed pages, and changes no contents",
    r"cuLogicalEndpointQuery": "asks about a fabric endpoint, not about work",
    r"cuFabricCpyBatchAsync": "copies over a multi-node fabric, which no Jetson has",
}

PARTS = ("", "EGL", "GL", "VDPAU")

# Forms older than this have 32-bit sizes, where a newer one exists.
FIRST_WIDE_VERSION = 3020

# Where abi.h lacks a type, a row may name a plain one that is passed in the same way.
POINTER = "__builtin_classify_type({0}) == __builtin_classify_type((void *)0)"
STAND_INS = {
    "void *": POINTER,
    "const void *": POINTER,
    "int": "__builtin_classify_type({0}) == __builtin_classify_type(0) && sizeof {0} == 4",
    "int *": "sizeof *{0} == 4",
}

Form = namedtuple("Form", "base version stream")
Row = namedtuple("Row", "suffix types")


def split_list(text):
    items = [" ".join(item.split()) for item in text.split(",")]
    return [item for item in items if item not in ("", "void", "NO_ARGUMENTS")]


def read_hooks():
    pattern = r"HOOK\((\w+),\s*(\w*),\s*(\d+),\s*(\w+)(?:\((\d+)\))?,\s*\w+,\s*\(([^)]*)\)"
    code = read_code(SOURCE / "shim/interpose" / "hooks.def")
    rows = re.findall(pattern, code)
    if not rows or len(rows) != code.count("HOOK("):
        sys.exit("cannot read every row of hooks.def")
    hooks = {}
    for base, suffix, version, stream, stream_version, types in rows:
        hooks[Form(base, int(version), "")] = row = Row(suffix, split_list(types))
        if stream != "NONE":
            hooks[Form(base, int(stream_version), "_" + stream.lower())] = row
    return hooks


def read_headers(toolkit, ending):
    return "".join(read_code(toolkit / "cuda{}{}.h".format(part, ending)) for part in PARTS)


def read_forms(toolkit):
    pattern = r"PFN_(cu[A-Za-z0-9]+)_v(\d+)(_pt..)?\)\s*\(([^)]*)\)"
    return {
        Form(base, int(version), stream): split_list(parameters)
        for base, version, stream, parameters in re.findall(
            pattern, read_headers(toolkit, "Typedefs")
        )
    }


def name(form):
    return "{}_v{}{}".format(*form)


def type_assertions(form, types, parameters):
    lines = ["void check_{}({}) {{".format(name(form), ", ".join(parameters) or "void")]
    for ours, theirs in zip(types, parameters):
        argument = re.search(r"\w+$", theirs).group()
        same = "__builtin_types_compatible_p({1}, __typeof__({0}))"
        condition = STAND_INS.get(ours, same).format(argument, ours)
        lines.append(
            '_Static_assert({}, "{}: {} for {}");'.format(condition, name(form), ours, theirs)
        )
    return "\n".join([*lines, "}"])


def expected_suffix(form, forms):
    """A call's nth form is exported as _vN; a per-thread form shares the suffix of its time."""
    rank = sum(f.base == form.base and not f.stream and f.version <= form.version for f in forms)
    return "_v{}".format(rank) if rank > 1 else ""


def check_signatures(toolkit, hooks, forms):
    version = cuda_version(toolkit)
    known = {form: row for form, row in hooks.items() if form.version <= version}
    faults, source = [], [whole_api(toolkit)]
    for form, row in sorted(known.items()):
        if form not in forms:
            faults.append("{}: the header has no such version".format(name(form)))
        elif row.suffix != expected_suffix(form, forms):
            faults.append("{}: the suffix is not '{}'".format(name(form), row.suffix))
        elif len(row.types) != len(forms[form]):
            faults.append("{}: takes {} arguments".format(name(form), len(forms[form])))
        else:
            source.append(type_assertions(form, row.types, forms[form]))
    built = compile_c("\n".join(source), "-fsyntax-only", "-I", toolkit)
    if built.returncode:
        faults.append(built.stderr)
    conclude(faults, "compared {} of {} forms with CUDA {}".format(len(known), len(hooks), version))


def unhooked_forms(hooks, forms):
    """A lookup of such a form would get the hook of an older one, or none."""
    versions = defaultdict(list)
    for form in hooks:
        versions[form.base].append(form.version)
    return [
        form
        for form in sorted(forms)
        if form.base in versions
        and form not in hooks
        and form.version >= min(FIRST_WIDE_VERSION, *versions[form.base])
    ]


def check_coverage(toolkit, hooks, forms):
    declared = re.findall(r"CUDAAPI\s+(cu[A-Za-z0-9]+)\w*\s*\(", read_headers(toolkit, ""))
    calls = set(filter(CONCERNS.search, declared))
    hooked = {form.base for form in hooks}
    excused = {call for call in calls if any(re.fullmatch(rule, call) for rule in NEEDS_NO_HOOK)}
    faults = ["{}: this form has no row".format(name(f)) for f in unhooked_forms(hooks, forms)]
    faults += [call + ": neither hooked nor in NEEDS_NO_HOOK" for call in calls - hooked - excused]
    faults += [call + ": hooked, and also in NEEDS_NO_HOOK" for call in excused & hooked]
    if "cuMemcpyHtoD" not in calls:
        faults.append("cannot read the declarations in cuda.h")
    conclude(sorted(faults), "{} calls, {} of them without a hook".format(len(calls), len(excused)))


def main():
    checks = {"signatures": check_signatures, "coverage": check_coverage}
    if len(sys.argv) != 2 or sys.argv[1] not in checks:
        sys.exit(__doc__)
    toolkit = find_toolkit("cudaTypedefs.h")
    checks[sys.argv[1]](toolkit, read_hooks(), read_forms(toolkit))


if __name__ == "__main__":
    main()
