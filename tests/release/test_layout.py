"""A call flows one way through src/, and no include runs against it."""

import os
import re
import unittest

from common import SOURCE, read

# Each stage may include itself and those after it.
FLOW = [["interpose"], ["api"], ["registry"], ["backing"], ["driver", "os"], ["util"]]
# What the programs beside the shim may take from it: whole folders, or single headers.
OUTSIDERS = {
    "board": ["driver/abi.h"],
    "tools": ["driver/abi.h"],
    "alloc": ["driver/abi.h", "util"],
}


def allowed_for(folder):
    for index, stage in enumerate(FLOW):
        if folder in stage:
            return [later for stage in FLOW[index:] for later in stage]
    return [folder, *OUTSIDERS[folder]]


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
            if not {name, name.split("/")[0]} & set(allowed_for(source.parts[0]))
        ]
        self.assertEqual(against, [])


if __name__ == "__main__":
    unittest.main()
