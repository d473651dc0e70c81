"""The launcher's command line, and what the command inherits."""

import os
import re
import signal
import subprocess
import unittest

import check_elf
from common import BUILD, SOURCE, LauncherCase, compile_c, output_of, read, write_script

SHIM = str(BUILD / "src/libpinshim.so")
ALLOCATOR = str(BUILD / "src/alloc/libpinshim-alloc.so")
THIS_FILE = os.path.basename(__file__)
# A shell drops or changes each of these.
ODD_VARIABLES = {
    **dict.fromkeys(("a.b", "a-b", "root", "IFS", "PWD", "OPTIND", "_"), "mine"),
    "BASH_FUNC_f%%": "() { echo 'a  b'\n}",
}


class Options(LauncherCase):
    def test_help_and_version(self):
        for arguments in (["--help"], ["-h"], ["help"], ["run", "--help"], ["run", "-h"]):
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
        for size in ("64M", "64MiB", "64mb", "67108864", "0", "089K", "1t", "512B", "1.5G", "64Mi"):
            self.assertEqual(self.variables("--mirror-limit", size)["PINSHIM_MIRROR_LIMIT"], size)
        for sizes in ("256M", "1m,16M-1GiB", "4K-4096"):
            self.assertEqual(self.variables("--same-address", sizes)["PINSHIM_SAME_ADDRESS"], sizes)

    def test_bad_sizes(self):
        for size in ("", "M", "-1", "1.5", "1,5G", "64 M", "0x40", "9" * 20, "99999999T", "$(id)"):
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
        for word in ("-", "-x", "-hx", "---log", "--=x", "--sim"):
            self.refuse(2, "unknown option", "run", word, "true")
        self.refuse(127, "run status doctor selftest", "docter")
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
        seen = self.variables(**ODD_VARIABLES)
        self.assertEqual(seen, {**self.environment, **ODD_VARIABLES, "LD_PRELOAD": SHIM})

    def test_the_checkouts_wrapper_adds_only_what_bash_must(self):
        self.launcher = SOURCE / "scripts/pinshim"
        self.environment.update(PINSHIM_BUILD=str(BUILD), PATH="/nowhere")
        mine = {name: ODD_VARIABLES[name] for name in ("a.b", "a-b", "root", "BASH_FUNC_f%%")}
        seen = self.variables(**mine)
        self.assertEqual(seen.keys() - self.environment - {"PWD", "SHLVL"}, {*mine, "LD_PRELOAD"})
        self.assertEqual({name: seen[name] for name in mine}, mine)

    def test_no_other_program_is_needed(self):
        for path in ("", "/nowhere"):
            self.assertEqual(self.variables("--board=nano", PATH=path)["PATH"], path)
            self.assertIn("passed with it", self.succeed("demo", PATH=path))
        self.assertEqual(output_of(self.launcher, "run", "env", env={}), f"LD_PRELOAD={SHIM}\n")

    def test_run_may_be_left_out(self):
        self.assertEqual(self.succeed("echo", "--log", "run"), "--log run\n")
        self.assertEqual(self.succeed("--log=warn", "printenv", "PINSHIM_LOG"), "warn\n")
        write_script(self.folder / "bin/doctor", "echo mine")
        for start in (["--"], ["run"]):
            self.assertEqual(self.succeed(*start, "doctor"), "mine\n")
        self.assertIn("Verdict", self.succeed("--simulate", "--no-shim", "doctor"))

    def test_a_script_needs_no_first_line(self):
        write_script(self.folder / "bin/old", "")
        (self.folder / "bin/old").write_text('echo "$1"')
        self.assertEqual(self.succeed("old", "a b"), "a b\n")

    def test_a_missing_interpreter_is_named_as_the_cause(self):
        write_script(self.folder / "bin/orphan", "")
        (self.folder / "bin/orphan").write_text("#!/no/such/shell\n")
        self.refuse(127, "interpreter", "orphan")


class Slips(LauncherCase):
    def test_an_optional_value_without_its_equals_sign(self):
        for rest in (["true"], ["--", "true"], []):
            self.refuse(2, "--report=out.json", "run", "--report", "out.json", *rest)
            self.refuse(2, "--copy-only=no", "run", "--copy-only", "no", *rest)
        self.refuse(2, "--drop-stale=yes", "--drop-stale", "yes", "env")
        self.refuse(2, "--report=-", "run", "--report", "-", "true")
        self.refuse(2, "--copy-only=1", "doctor", "--copy-only", "1")

    def test_a_program_after_a_switch_is_still_run(self):
        self.succeed("run", "--copy-only", "true")
        self.succeed("run", "--copy-only", "--", "true", "x")
        self.assertEqual(self.succeed("run", "--report", "echo", "a.json"), "a.json\n")
        self.refuse(127, "not found", "run", "--report", "no-such-command", "its-argument")

    def test_an_unknown_variable_is_named_and_the_command_runs(self):
        for name, hint in (
            ("PINSHIM_LOGFILE", "mean PINSHIM_LOG_FILE?"),
            ("PINSHIM_BOARD_MAXRANGE", "mean PINSHIM_BOARD_MAX_RANGE?"),
            ("PINSHIM_log", "mean PINSHIM_LOG?"),
            ("PINSHIM_" + "X" * 300, "--help"),
        ):
            done = self.pinshim("echo", "ran", **{name: "1"})
            self.assertEqual((done.returncode, done.stdout), (0, "ran\n"))
            self.assertRegex(done.stderr, f"^pinshim: .*unknown variable {name}.*\n$")
            self.assertIn(hint, done.stderr)

    def test_no_variable_that_the_project_uses_is_unknown(self):
        folders = (SOURCE / name for name in ("src", "scripts", "tests", "docs", ".ci"))
        files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
        text = "".join(path.read_text("latin-1") for path in files if path.name != THIS_FILE)
        names = set(re.findall(r"""(?:["'`]|\$\{?)(PINSHIM_\w*[A-Z])\b""", text))
        self.assertIn("PINSHIM_BOARD_MAX_RANGE", names)
        self.succeed("true", **dict.fromkeys(names, ""))

    def test_a_dash_is_no_file(self):
        seen = self.variables("--report=-", "--log-file", "-")
        self.assertEqual((seen["PINSHIM_REPORT"], seen["PINSHIM_LOG_FILE"]), ("-", "-"))

    def test_sizes_for_one_address_add_up(self):
        seen = self.variables("--same-address=1M", "--same-address", "2M-unlimited")
        self.assertEqual(seen["PINSHIM_SAME_ADDRESS"], "1M,2M-unlimited")
        self.refuse(2, "at most 32", "run", *["--same-address=1G"] * 33, "true")

    def test_boards_as_people_say_them(self):
        for spoken, model in (
            ("tx1", "nano"),
            ("Xavier", "xavier-r32"),
            ("orin-nano", "orin"),
            ("Jetson Orin Nano", "orin"),
            ("agx_thor", "thor"),
        ):
            self.assertEqual(self.variables("--board", spoken)["PINSHIM_BOARD"], model)


class BeyondTheShim(LauncherCase):
    PROGRAM = '#include <stdio.h>\nint main(void) { return puts("ran") < 0; }'

    def warning(self, *command):
        done = self.pinshim(*command)
        self.assertEqual((done.returncode, done.stdout), (0, "ran\n"), done.stderr)
        return done.stderr

    def test_a_static_program_and_its_scripts(self):
        static = compile_c(self.folder / "bin/static", self.PROGRAM, "-static")
        write_script(self.folder / "bin/script", "")
        (self.folder / "bin/script").write_text(f"#! {static} -x\n")
        for command in ("static", "script"):
            self.assertRegex(self.warning(command), "cannot take effect.*bin/static.*statically")
        self.assertEqual(self.warning("--no-shim", "static"), "")

    def test_the_loader_is_not_taken_for_static(self):
        program = compile_c(self.folder / "dynamic", self.PROGRAM)
        loader = re.search(r"interpreter: (.*)\]", check_elf.readelf(program, "-l")).group(1)
        self.assertEqual(self.warning(loader, program), "")

    def test_a_program_that_gains_privileges(self):
        if os.geteuid() != 0 or os.statvfs(str(self.folder)).f_flag & os.ST_NOSUID:
            self.skipTest("needs root, and a folder where setuid works")
        program = compile_c(self.folder / "program", self.PROGRAM)
        program.chmod(0o6755)
        self.assertEqual(self.warning(program), "")
        os.chown(str(program), 65534, 65534)
        for mode, cause in ((0o4755, "is setuid"), (0o2755, "is setgid")):
            program.chmod(mode)
            self.assertRegex(self.warning(program), "cannot take effect.*" + cause)

    def test_a_program_of_another_architecture(self):
        program = compile_c(self.folder / "program", self.PROGRAM)
        with program.open("r+b") as elf:
            elf.seek(18)
            elf.write(b"\x29\x00")  # e_machine: Alpha, which nothing here emulates
        self.refuse(126, "libpinshim.so is for another architecture", program)

    def test_a_program_built_with_asan_starts_from_a_script(self):
        program = compile_c(self.folder / "program", self.PROGRAM, "-fsanitize=address")
        self.assertEqual(self.warning("sh", "-c", program), "")

    def test_a_program_built_with_tsan_starts(self):
        """It sets fork handlers before it can serve the calls that it intercepts."""
        program = compile_c(self.folder / "program", self.PROGRAM, "-fsanitize=thread")
        self.assertEqual(self.warning(program), "")

    def test_a_program_with_its_own_asan_options_starts(self):
        defaults = 'const char *__asan_default_options(void) { return "detect_leaks=0"; }'
        source = self.PROGRAM + defaults
        program = compile_c(self.folder / "program", source, "-fsanitize=address")
        for options in ([], ["--same-address=1G"]):
            self.assertEqual(self.warning(*options, program), "")
        self.assertIn("Available flags", self.pinshim(program, ASAN_OPTIONS="help=1").stderr)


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
