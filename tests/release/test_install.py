"""An installed tree is complete, hardened, and works wherever it is moved."""

import json
import os
import shutil
import tempfile
import unittest
from pathlib import Path

import check_elf
from common import BUILD, SOURCE, LauncherCase, build_option, output_of

INSTALL_LOG = BUILD / "meson-logs/install-log.txt"


def install_into(stage):
    """A real installation's log may belong to root, and `ninja uninstall` needs it afterwards."""
    kept = INSTALL_LOG.with_suffix(".kept")
    if INSTALL_LOG.exists():
        INSTALL_LOG.replace(kept)
    try:
        output_of("ninja", "-C", BUILD, "install", env={**os.environ, "DESTDIR": str(stage)})
    finally:
        if kept.exists():
            kept.replace(INSTALL_LOG)
        elif INSTALL_LOG.exists():
            INSTALL_LOG.unlink()


class Installed(LauncherCase):
    @classmethod
    def setUpClass(cls):
        cls.stage = Path(tempfile.mkdtemp()).resolve()
        install_into(cls.stage)
        cls.bindir = Path(build_option("prefix"), build_option("bindir")).relative_to("/")

    @classmethod
    def tearDownClass(cls):
        shutil.rmtree(str(cls.stage))

    def move_to(self, name):
        root = self.folder / name
        shutil.copytree(str(self.stage), str(root), symlinks=True)
        self.launcher = root / self.bindir / "pinshim"
        return root

    def assert_works_from(self, root):
        self.assertIn("failed without the shim and passed with it", self.succeed("demo"))
        maps = self.succeed("run", "--simulate", "--same-address=1G", "cat", "/proc/self/maps")
        ours = {line.split(None, 5)[5] for line in maps.splitlines() if "libpinshim" in line}
        self.assertEqual(ours, {str(path) for path in root.rglob("libpinshim*.so")})
        self.assertEqual(len(ours), 2)

    def test_any_prefix_works(self):
        for name in ("plain", 'it\'s a "b"', "a:b;c", "$LIB *"):
            with self.subTest(name):
                self.assert_works_from(self.move_to(name))

    def test_a_link_to_the_launcher_works(self):
        root = self.move_to("opt")
        (self.folder / "bin/pinshim").symlink_to(self.launcher)
        self.launcher = "pinshim"
        self.assert_works_from(root)

    def test_the_tools_find_the_shim(self):
        self.move_to("a b:c")
        self.assertIn("version", json.loads(self.succeed("doctor", "--board=nano", "--json")))
        self.assertRegex(self.succeed("selftest", "--board=nano", "--junit", "a b.xml"), r"\nok 1 ")
        self.assertIn("<testsuite", (self.folder / "a b.xml").read_text())

    def test_a_missing_library_is_named(self):
        next(self.move_to("broken").rglob("libpinshim.so")).unlink()
        self.refuse(125, "libpinshim.so is missing", "run", "true")

    def test_nothing_leads_back_to_the_checkout(self):
        for path in filter(Path.is_file, self.stage.rglob("*")):
            with self.subTest(path.name):
                self.assertIn(self.stage, path.resolve().parents)
                text = check_elf.readelf(path, "--dynamic") if check_elf.is_elf(path) else ""
                text = text or path.read_text(encoding="utf-8")
                self.assertNotIn(f"{SOURCE}/", text)
                self.assertNotIn(f"{BUILD}/", text)

    def test_the_manual_is_installed(self):
        for name in ("man1/pinshim.1", "man7/libpinshim.7", "completions/pinshim"):
            self.assertEqual(len(list(self.stage.rglob(name))), 1, name)

    def test_exports_dependencies_and_hardening(self):
        self.assertEqual(check_elf.faults_in_tree(self.stage), [])

    def test_the_glibc_check_can_fail(self):
        self.assertIn("needs glibc", " ".join(check_elf.faults_in_tree(self.stage, glibc="2.1")))


if __name__ == "__main__":
    unittest.main()
