"""Check the exports, dependencies, hardening and glibc versions of an installed tree."""

import argparse
import os
import re
import sys
from pathlib import Path

from common import output_of, read, without_comments

GLIBC_LIBRARIES = re.compile(r"(libc|libdl|libpthread|librt|libm|ld-linux.*)\.so\.\d+")
# Older linkers export these from every library.
LINKER_SYMBOLS = {"_init", "_fini", "_end", "_edata", "__bss_start"}
ALLOCATOR_EXPORTS = {
    *("malloc", "calloc", "realloc", "reallocarray", "free", "malloc_usable_size"),
    *("posix_memalign", "aligned_alloc", "memalign", "valloc", "pvalloc"),
    *("pinshim_born_pinned", "pinshim_alloc_fork", "pinshim_alloc_count_in"),
}


def hook_table():
    return without_comments(read("src/shim/interpose/hooks.def"))


def shim_exports():
    own = {"dlsym", "dlopen", "dlclose", "fork", "__register_atfork", "__asan_default_options"}
    own |= {"madvise", "posix_madvise", "sigaction", "__sigaction", "sigignore", "sigset"}
    own |= {"signal", "bsd_signal", "ssignal", "sysv_signal", "__sysv_signal"}
    own |= {"pthread_sigmask", "sigprocmask", "sigblock", "sigsetmask", "sighold", "sigsuspend"}
    own |= {"siglongjmp", "__longjmp_chk", "setcontext", "swapcontext", "vmsplice"}
    return {*own, *driver_hooks(), *re.findall(r"^RUNTIME\((\w+)", hook_table(), re.M)}


def driver_hooks():
    table, names = hook_table(), set()
    for base, suffix, form in re.findall(r"^HOOK\((\w+), (\w*), \d+, (\w+)", table, re.M):
        names.add(base + suffix)
        if form != "NONE":
            names.add(f"{base}{suffix}_{form.lower()}")
    return names


def is_elf(path):
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def readelf(path, *options):
    return output_of("readelf", "--wide", *options, path, env={**os.environ, "LC_ALL": "C"})


def exports_of(path):
    symbol = r"^ *\d+:.* (?:GLOBAL|WEAK) +\w+ +(?:\[.*\] +)?\d+ ([^@\s]+)"
    return set(re.findall(symbol, readelf(path, "--dyn-syms"), re.M)) - LINKER_SYMBOLS


def export_faults(path):
    expected = {"libpinshim.so": shim_exports(), "libpinshim-alloc.so": ALLOCATOR_EXPORTS}
    if path.name in expected:
        found = exports_of(path)
        yield from ("exports " + name for name in sorted(found - expected[path.name]))
        yield from ("does not export " + name for name in sorted(expected[path.name] - found))


def dependency_faults(path):
    for library in re.findall(r"\(NEEDED\).*\[(.*)\]", readelf(path, "--dynamic")):
        is_modelled_driver = path.parent.name.startswith("model") and library == "libcuda-real.so.1"
        if not (GLIBC_LIBRARIES.fullmatch(library) or is_modelled_driver):
            yield "depends on " + library


def hardening_faults(path):
    headers = readelf(path, "--program-headers", "--dynamic")
    if "GNU_RELRO" not in headers:
        yield "has no RELRO"
    if not re.search(r"BIND_NOW|\(FLAGS_1\).* NOW", headers):
        yield "binds lazily"
    if not re.search(r"GNU_STACK.* RW  ", headers):
        yield "has an executable stack"
    if "TEXTREL" in headers:
        yield "has text relocations"


def portability_faults(path, glibc):
    def numbers(version):
        return [int(part) for part in version.split(".")]

    for version in re.findall(r"Name: GLIBC_(\S+)", readelf(path, "--version-info")):
        if not version[0].isdigit() or numbers(version) > numbers(glibc):
            yield f"needs glibc {version}"
    if re.search(r"\((RPATH|RUNPATH)\)", readelf(path, "--dynamic")):
        yield "has a library search path"


def faults_in_tree(root, glibc=None):
    files = [p for p in sorted(root.rglob("*")) if p.is_file() and not p.is_symlink() and is_elf(p)]
    faults = [] if any(p.name == "libpinshim.so" for p in files) else ["no libpinshim.so"]
    for path in files:
        found = [*export_faults(path), *dependency_faults(path), *hardening_faults(path)]
        if glibc:
            found += portability_faults(path, glibc)
        faults += [f"{path.relative_to(root)} {fault}" for fault in found]
    return faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--glibc", help="the oldest glibc that must load the files")
    parser.add_argument("tree", type=Path)
    arguments = parser.parse_args()
    return "\n".join(faults_in_tree(arguments.tree, arguments.glibc)) or None


if __name__ == "__main__":
    sys.exit(main())
