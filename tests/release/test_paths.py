"""How the launcher finds a driver, and where it keeps its links."""

import os
import shutil
import struct
import subprocess
import unittest
from pathlib import Path

from common import BUILD, LauncherCase, compile_c, output_of

SIMULATED = BUILD / "src/board/sim"
MODEL = BUILD / "src/board/model"


class DriverCase(LauncherCase):
    def make_driver(self, folder):
        """The launcher never loads a driver, so any native ELF file can play one."""
        driver = self.folder / folder / "libcuda.so.1"
        driver.parent.mkdir(parents=True)
        shutil.copy(shutil.which("env"), str(driver))
        return driver

    def write_cache(self, *drivers):
        """The loader's cache as glibc 2.27 writes it, with a table in an older format first."""
        entries, strings = b"", b"libcuda.so.1\0"
        start = 48 + 24 * len(drivers)
        for driver in drivers:
            entries += struct.pack("=IIIIQ", 0x303, start, start + len(strings), 0, 0)
            strings += bytes(driver) + b"\0"
        header = struct.pack("=20sII20x", b"glibc-ld.so.cache1.1", len(drivers), len(strings))
        old_table = struct.pack("=12sI", b"ld.so-1.7.0", 0)
        (self.folder / "ld.so.cache").write_bytes(old_table + header + entries + strings)

    def search_path(self, *options, **variables):
        seen = self.variables("--board", "nano", *options, **variables)
        return [Path(folder) for folder in seen["LD_LIBRARY_PATH"].split(":")]

    def assert_modelled(self, driver, folders):
        self.assertEqual(folders[0].resolve(), MODEL)
        self.assertEqual((folders[1] / "libcuda-real.so.1").resolve(), driver)


class Drivers(DriverCase):
    def test_no_board_leaves_the_search_path_alone(self):
        self.assertEqual(self.variables(LD_LIBRARY_PATH="/a:/b")["LD_LIBRARY_PATH"], "/a:/b")

    def test_without_a_driver_the_board_is_simulated(self):
        self.assertEqual([folder.resolve() for folder in self.search_path()], [SIMULATED])

    def test_the_old_interface_is_a_library_of_its_own(self):
        self.assertEqual(self.search_path(PINSHIM_BOARD_API=10020)[0].resolve().name, "sim-10020")

    def test_the_old_interface_over_a_real_driver(self):
        real = self.make_driver("real").parent
        folders = self.search_path(PINSHIM_BOARD_API=10020, LD_LIBRARY_PATH=real)
        self.assertEqual(folders[0].resolve().name, "model-10020")

    def test_simulate_alone_is_a_desktop(self):
        self.assertEqual(self.variables("--simulate")["PINSHIM_BOARD"], "desktop")

    def test_simulate_ignores_a_real_driver(self):
        real = self.make_driver("real").parent
        folders = self.search_path("--simulate", LD_LIBRARY_PATH=real)
        self.assertEqual([folder.resolve() for folder in folders], [SIMULATED, real])

    def test_the_search_path_comes_before_the_cache(self):
        cached, listed = self.make_driver("in cache"), self.make_driver("in path")
        self.write_cache(self.make_driver("stubs"), cached, self.make_driver("later"))
        self.assert_modelled(cached, self.search_path())
        self.assert_modelled(listed, self.search_path(LD_LIBRARY_PATH="/none:in path"))

    def test_a_cache_of_this_machines_ldconfig(self):
        driver = self.folder / "real/libcuda.so.1"
        driver.parent.mkdir()
        compile_c(driver, "int cuInit;", "-shared", "-Wl,-soname,libcuda.so.1")
        root = self.folder / "root"
        shutil.copytree(str(driver.parent), f"{root}{driver.parent}")
        ldconfig = shutil.which("ldconfig", path="/sbin:/usr/sbin")
        output_of(ldconfig, "-r", root, "-C", "/cache", driver.parent)
        (root / "cache").rename(self.folder / "ld.so.cache")
        self.assert_modelled(driver, self.search_path())

    def test_a_cache_that_was_cut_short_does_no_harm(self):
        self.write_cache(self.make_driver("real"))
        whole = (self.folder / "ld.so.cache").read_bytes()
        for length in (0, 30, 50, 70, len(whole) - 1):
            (self.folder / "ld.so.cache").write_bytes(whole[:length])
            self.assertEqual(self.search_path(), [SIMULATED])

    def test_look_alikes_are_passed_over(self):
        stub, foreign, real = map(self.make_driver, ("cuda/stubs", "foreign", "real"))
        (self.folder / "linked").mkdir()
        (self.folder / "linked/libcuda.so.1").symlink_to(stub)
        with foreign.open("r+b") as elf:
            elf.seek(18)
            elf.write(b"\x03\x00")  # e_machine: i386
        shutil.copy(str(SIMULATED / "libcuda.so.1"), str(self.make_driver("simulated")))
        shutil.copy(str(MODEL / "libcuda.so.1"), str(self.make_driver("model")))
        path = "cuda/stubs:linked:foreign:simulated:model:real"
        self.assert_modelled(real, self.search_path(LD_LIBRARY_PATH=path))

    def test_the_bare_name_reaches_the_models_too(self):
        # Numba tries libcuda.so first, and would otherwise get the real driver.
        for folder in (SIMULATED, MODEL):
            self.assertTrue((folder / "libcuda.so").samefile(folder / "libcuda.so.1"))


class Links(DriverCase):
    def setUp(self):
        super().setUp()
        self.driver = self.make_driver("real")
        self.environment["LD_LIBRARY_PATH"] = str(self.driver.parent)

    def link_folder(self, **variables):
        folders = self.search_path(**variables)
        self.assert_modelled(self.driver, folders)
        for folder in (folders[1], folders[1].parent):
            self.assertEqual(folder.stat().st_mode & 0o077, 0)
        return folders[1].parent

    def test_links_are_private_and_reused(self):
        for _ in range(2):
            self.assertEqual(self.link_folder(), self.home / ".cache/pinshim")

    def test_a_folder_that_others_can_write_to_is_not_used(self):
        shared = self.folder / "shared"
        shared.mkdir()
        shared.chmod(0o1777)
        self.assertEqual(self.link_folder(XDG_CACHE_HOME=shared), self.home / ".cache/pinshim")
        self.assertEqual(os.listdir(str(shared)), [])

    def test_without_a_home_the_name_cannot_be_predicted(self):
        self.assertNotEqual(self.link_folder(HOME=""), self.link_folder(HOME=""))

    def test_a_home_that_the_loader_cannot_name(self):
        odd = self.folder / "a:b"
        odd.mkdir(mode=0o700)
        self.assertEqual(
            self.link_folder(HOME=odd, XDG_RUNTIME_DIR=self.home), self.home / "pinshim"
        )

    def test_launchers_that_start_together_agree(self):
        command = [str(self.launcher), "run", "--board=nano", "true"]
        children = [subprocess.Popen(command, env=self.environment) for _ in range(8)]
        self.assertEqual([child.wait() for child in children], [0] * 8)
        self.assertEqual(len(list(self.home.glob(".cache/pinshim/*/libcuda-real.so.1"))), 1)


if __name__ == "__main__":
    unittest.main()
