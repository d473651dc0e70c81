"""The launcher's command line, and what the command inherits."""

import signal
import subprocess
import unittest

from common import BUILD, LauncherCase, read, write_script

SHIM = str(BUILD / "src/libpinshim.so")
ALLOCATOR = str(BUILD / "src/alloc/libpinshim-alloc.so")


class Options(LauncherCase):
    def test_help_and_version(self):
        for arguments in (["--help"], ["-h"], ["run", "--help"], ["doctor", "--help"]):
            self.assertIn("Usage: pinshim run", self.succeed(*arguments))
        name, version = self.succeed("--version").split()
        self.assertEqual(name, "pinshim")
        self.assertIn(f"version: '{version}'", read("meson.build"))

    def test_values_come_in_both_forms_and_any_case(self):
        for options in (["--strategy", "MAPPED"], ["--strategy=Mapped"]):
            self.assertEqual(self.variables(*options)["PINSHIM_STRATEGY"], "mapped")

    def test_an_option_wins_over_a_variable(self):
        seen = self.variables(
            "--log=off", "--copy-only=no", PINSHIM_LOG="info", PINSHIM_COPY_ONLY=1
        )
        self.assertEqual((seen["PINSHIM_LOG"], seen["PINSHIM_COPY_ONLY"]), ("off", "no"))

    def test_good_sizes_suit_the_library_too(self):
        for size in ("64M", "64MiB", "64mb", "67108864", "0", "089K", "1t", "512B"):
            self.assertEqual(self.variables("--mirror-limit", size)["PINSHIM_MIRROR_LIMIT"], size)
        for sizes in ("256M", "1m,16M-1GiB", "4K-4096"):
            self.assertEqual(self.variables("--same-address", sizes)["PINSHIM_SAME_ADDRESS"], sizes)

    def test_bad_sizes(self):
        for size in ("", "M", "-1", "1.5G", "64 M", "64Mi", "0x40", "9" * 20, "99999999T", "$(id)"):
            self.refuse(2, "64MiB", "run", "--mirror-limit", size, "true")
        for sizes in ("", ",", "1M,", "1M,,2M", "2M-1M", "1M-", "-1M", "1-2-3", "*"):
            self.refuse(2, "LOW-HIGH", "run", "--same-address=" + sizes, "true")
        self.variables("--same-address", ",".join(["1G"] * 32))
        self.refuse(2, "at most 32", "run", "--same-address", ",".join(["1G"] * 33), "true")

    def test_mistakes_list_the_right_words(self):
        self.refuse(2, "nano tx2", "run", "--board", "nano tx2", "true")
        self.refuse(2, "nano tx2", "run", "--board", "--", "true")
        self.refuse(2, "auto native", "run", "--strategy")
        self.refuse(2, "yes no", "run", "--copy-only=maybe", "true")
        self.refuse(2, "--mirror-limit", "run", "--mirror", "true")
        self.refuse(2, "--junit", "selftest", "--xml")
        self.refuse(2, "run doctor selftest", "python3")
        self.refuse(2, "Usage")

    def test_misplaced_words(self):
        self.refuse(2, "takes no value", "run", "--simulate=0", "true")
        self.refuse(2, "pinshim doctor", "run", "--json", "true")
        self.refuse(2, "pinshim selftest", "doctor", "--junit", "x")
        self.refuse(2, "takes no argument", "doctor", "now")
        self.refuse(2, "nothing to run", "run", "--log", "info", "--")

    def test_files_become_absolute_and_stay_text(self):
        name = "a 'b' \"c\" $(d) *=e"
        seen = self.variables("--log-file", name, "--report=r" + name)
        self.assertEqual(seen["PINSHIM_LOG_FILE"], str(self.folder / name))
        self.assertEqual(seen["PINSHIM_REPORT"], str(self.folder / ("r" + name)))

    def test_files_that_cannot_be_written(self):
        self.refuse(2, "cannot write", "run", "--log-file", "missing/log", "true")
        self.refuse(2, "is a folder", "run", "--report=home", "true")
        self.refuse(2, "needs a file name", "run", "--report=", "true")

    def test_an_old_report_is_emptied_only_when_the_command_starts(self):
        report = self.folder / "report.json"
        report.write_text("old")
        self.refuse(2, "--log", "run", "--report=report.json", "--log=loud", "true")
        self.refuse(127, "not found", "run", "--report=report.json", "no-such-command")
        self.assertEqual(report.read_text(), "old")
        self.assertEqual(self.succeed("run", "--report=report.json", "cat", report), "")


class Command(LauncherCase):
    def test_arguments_arrive_whole(self):
        words = ["", "a b", "'", '"', "*", "$HOME", "--log", "--", "\\n", "two\nlines"]
        for separator in ([], ["--"]):
            printed = self.succeed("run", *separator, "printf", "%s\\0", *words)
            self.assertEqual(printed.split("\0")[:-1], words)

    def test_status_and_signals_pass_through(self):
        self.assertEqual(self.pinshim("run", "sh", "-c", "exit 42").returncode, 42)
        self.assertEqual(self.pinshim("run", "sh", "-c", "kill $$").returncode, -signal.SIGTERM)

    def test_the_command_keeps_the_process_and_its_input(self):
        command = [str(self.launcher), "run", "--simulate", "sh", "-c", "echo $$; cat"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env=self.environment, **pipes) as child:
            self.assertEqual(child.communicate(b"input")[0], b"%d\ninput" % child.pid)

    def test_commands_that_cannot_run(self):
        (self.folder / "bin/plain").write_text("")
        for name in ("plain", "bin/plain", "./bin"):
            self.refuse(126, "not an executable", "run", name)
        for name in ("no-such-command", "./no-such-command", ""):
            self.refuse(127, "not found", "run", "--", name)

    def test_a_command_with_a_space_in_its_name(self):
        write_script(self.folder / "my tools/a b", "echo ran")
        self.assertEqual(self.succeed("run", "my tools/a b"), "ran\n")

    def test_only_the_preload_is_added_to_the_environment(self):
        mine = dict.fromkeys(("value", "option", "board", "preload", "path", "version"), "mine")
        seen = self.variables(**mine)
        for set_by_any_shell in ("PWD", "SHLVL", "_"):
            seen.pop(set_by_any_shell, None)
        self.assertEqual(seen, {**self.environment, **mine, "LD_PRELOAD": SHIM})


class Preload(LauncherCase):
    def preload(self, *options, **variables):
        return self.variables(*options, **variables).get("LD_PRELOAD")

    def test_the_shim_comes_after_the_callers_libraries(self):
        self.assertEqual(self.preload(LD_PRELOAD="libm.so.6"), "libm.so.6:" + SHIM)

    def test_the_shim_is_added_once(self):
        self.assertEqual(self.preload("--", self.launcher, "run"), SHIM)
        inherited = f"libm.so.6 {SHIM}:libdl.so.2"
        self.assertEqual(self.preload(LD_PRELOAD=inherited), "libm.so.6:libdl.so.2:" + SHIM)

    def test_no_shim_removes_an_inherited_one(self):
        self.assertIsNone(self.preload("--no-shim", LD_PRELOAD=SHIM))
        self.assertEqual(self.preload("--no-shim", LD_PRELOAD="libm.so.6:" + SHIM), "libm.so.6")

    def test_the_allocator_is_added_only_on_request(self):
        both = SHIM + ":" + ALLOCATOR
        self.assertEqual(self.preload("--same-address=1G"), both)
        self.assertEqual(self.preload("--preset", "Legion"), both)
        self.assertEqual(self.preload(PINSHIM_PRESET="legion"), both)
        self.assertIsNone(self.preload("--preset", "legion", "--no-shim"))


class Harness(LauncherCase):
    launcher = BUILD / "tests/harness/pinshim"

    def test_a_run_on_a_gpu_drops_only_the_simulator(self):
        command = ("run", "--simulate", "--log=info", "--", "sh", "-c")
        script = ('echo "$PINSHIM_LOG $1 ${LD_LIBRARY_PATH+simulated}"', "sh", "--simulate")
        self.assertEqual(self.succeed(*command, *script), "info --simulate simulated\n")
        self.assertEqual(self.succeed(*command, *script, PINSHIM_TEST_GPU=1), "info --simulate \n")


if __name__ == "__main__":
    unittest.main()
