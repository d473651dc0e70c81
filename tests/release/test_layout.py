"""A call flows one way through src/, and no include runs against it."""

import os
import re
import unittest

from common import SOURCE, read

GROUND = ["report", "util", "os"]
GPU = ["shim/pinned", "shim/gpu", *GROUND]
ABI = "shim/gpu/abi.h"
# What each folder may include besides its own files: whole folders, or single headers.
EDGES = {
    "shim/interpose": [
        *("shim/api", "shim/registry", "shim/alias/alias.h"),
        *("alloc/for_shim.h", *GPU),
    ],
    "shim/api": ["shim/arguments", "shim/transfer", "shim/order", "shim/registry", *GPU],
    "shim/arguments": ["shim/order/work.h", "shim/registry", *GPU],
    "shim/transfer": ["shim/order", "shim/registry", *GPU],
    "shim/order": ["shim/registry", "shim/mirror", *GPU],
    "shim/registry": ["shim/strategy", "shim/mirror", "shim/alias", *GPU],
    "shim/strategy": ["alloc/for_shim.h", "shim/mirror", "shim/alias", *GPU],
    "shim/mirror": ["shim/alias", *GPU],
    "shim/alias": GPU,
    "shim/pinned": ["shim/gpu", *GROUND],
    "shim/gpu": GROUND,
    "alloc": [ABI, "shim/gpu/driver.h", "util", "os"],
    "cli": [ABI, "board/names.h", *GROUND],
    "board": [ABI],
    "report": ["util", "os"],
    "util": ["os"],
    "os": [],
    "shim": ["alloc/for_shim.h", "shim/order", "shim/mirror", "shim/alias", *GPU],
}


def folder_of(name):
    return next(folder for folder in EDGES if name.startswith(folder + "/"))


def includes_of(path):
    """The project's files that a source includes, named from src/."""
    for name in re.findall(r'^\s*#\s*include\s+["<](.*)[">]', read(path), re.M):
        for base in (path.parent, SOURCE / "src"):
            if (base / name).is_file():
                yield os.path.relpath(str(base / name), str(SOURCE / "src"))
                break


class Layout(unittest.TestCase):
    def test_includes_follow_the_flow(self):
        sources = [p for p in SOURCE.glob("src/*/**/*") if p.suffix in (".c", ".h", ".S", ".def")]
        edges = [(p.relative_to(SOURCE / "src"), name) for p in sources for name in includes_of(p)]
        self.assertTrue(edges)
        against = [
            f"{source} includes {name}"
            for source, name in edges
            if not {name, folder_of(name)}
            & {folder_of(str(source)), *EDGES[folder_of(str(source))]}
        ]
        self.assertEqual(against, [])


if __name__ == "__main__":
    unittest.main()
