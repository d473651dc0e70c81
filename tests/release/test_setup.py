"""The checkout's scripts install what the build lacks, and ask for nothing if it lacks nothing."""

import shutil
import unittest

from common import SOURCE, LauncherCase, execute, write_script

TOOLS = {"cc": "gcc", "readelf": "binutils", "meson": "meson", "ninja": "ninja-build"}


class MissingTools(LauncherCase):
    """The scripts see only stand-ins for the tools and for apt, so nothing is really installed."""

    def setUp(self):
        super().setUp()
        self.bin = self.folder / "bin"
        for name in ("dirname", "readlink", "nproc", "id", "env", "grep"):
            (self.bin / name).symlink_to(shutil.which(name))
        for name in (*TOOLS, "pkg-config", "python3"):
            write_script(self.bin / name, "")
        write_script(self.bin / "dpkg-query", "exit 1")
        write_script(self.bin / "sudo", '"$@"')
        write_script(self.bin / "apt-get", f'echo "$@" >>"{self.folder}/apt"')

    def demo(self):
        variables = {"PATH": str(self.bin), "PINSHIM_BUILD": str(self.folder / "build")}
        write_script(self.folder / "build/scripts/pinshim", 'echo "$1 ran"')
        return execute(SOURCE / "scripts/demo", env=variables)

    def test_with_every_tool_there_apt_is_left_alone(self):
        self.assertEqual(self.demo().stdout, "demo ran\n")
        self.assertFalse((self.folder / "apt").exists())

    def test_only_what_is_missing_is_installed_and_then_the_job_is_done(self):
        (self.bin / "ninja").rename(self.folder / "ninja")
        with (self.bin / "apt-get").open("a") as apt:
            apt.write(f'{shutil.which("cp")} "{self.folder}/ninja" "{self.bin}"\n')
        self.assertEqual(self.demo().stdout, "demo ran\n")
        self.assertRegex((self.folder / "apt").read_text(), r"install( -\S+)* ninja-build\n$")

    def test_the_demo_needs_and_builds_nothing_of_the_tests(self):
        write_script(self.bin / "pkg-config", "exit 1")
        write_script(self.bin / "meson", f'echo "$@" >"{self.folder}/meson"')
        self.assertEqual(self.demo().stdout, "demo ran\n")
        self.assertIn("-Dtests=false", (self.folder / "meson").read_text())
        self.assertFalse((self.folder / "apt").exists())

    def test_the_wrapper_builds_pinshim_if_there_is_none(self):
        built = self.folder / "build/scripts/pinshim"
        write_script(self.folder / "new/scripts/pinshim", 'echo "$@"')
        write_script(self.bin / "ninja", f"echo building; {shutil.which('cp')} -r new build")
        variables = {"PATH": str(self.bin), "PINSHIM_BUILD": str(built.parents[1])}
        for errors in ("building\n", ""):
            done = execute(
                SOURCE / "scripts/pinshim", "a", "b", env=variables, cwd=str(self.folder)
            )
            self.assertEqual((done.stdout, done.stderr), ("a b\n", errors))

    def test_without_apt_the_missing_packages_are_named(self):
        for name in (*TOOLS, "apt-get"):
            (self.bin / name).unlink()
        done = self.demo()
        self.assertEqual(done.returncode, 1)
        for package in TOOLS.values():
            self.assertIn(package, done.stderr)


if __name__ == "__main__":
    unittest.main()
