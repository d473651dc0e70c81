"""The launcher, the libraries, the manual, the man pages and the completion agree."""

import re
import unittest

from common import BUILD, SOURCE, LauncherCase, output_of, read

COMMANDS = ("run", "status", "doctor", "selftest", "demo")
WITH_CHOICES = (
    *("--strategy", "--host-pointers", "--reach", "--log"),
    *("--alias-route", "--preset", "--board"),
)
WITH_LISTS = (
    "completion/pinshim",
    "docs/options.md",
    "docs/man/pinshim.1",
    "docs/man/libpinshim.7",
)
LIBRARIES = (BUILD / "src/libpinshim.so", BUILD / "src/alloc/libpinshim-alloc.so")


def variable_of(option):
    return "PINSHIM_" + option[2:].upper().replace("-", "_")


def manual_entries():
    return dict(re.findall(r"^\| `(--[a-z-]+)(.*)", read("docs/options.md"), re.M))


def man_entries(page, name):
    text = read("docs/man/" + page).replace("\\-", "-")
    return dict(re.findall(rf"^\.TP\n\.B[IR]? ({name})(.*?)(?=^\.(?:TP|S[HS]))", text, re.M | re.S))


def complete(*words):
    script = """source "$1"; COMP_WORDS=(pinshim "${@:2}"); COMP_CWORD=$(($# - 1))
                _pinshim; echo "${COMPREPLY[@]}" """
    return output_of("bash", "-c", script, "bash", SOURCE / "completion/pinshim", *words).split()


class Agreement(LauncherCase):
    def setUp(self):
        super().setUp()
        rows = re.findall(
            r'^(SETTING|OPTION)\(\w+, "([a-z-]+)"', read("src/util/options.def"), re.M
        )
        self.options = {"--" + name for _, name in rows}
        self.shim_options = {"--" + name for kind, name in rows if kind == "SETTING"}

    def choices(self, option):
        return self.pinshim("run", option + "=?").stderr.split("Choose from:")[1].split()

    def test_every_option_is_documented_and_completed(self):
        self.assertEqual(set(re.findall(r"--[a-z][a-z-]*", self.succeed("--help"))), self.options)
        self.assertEqual(set(manual_entries()), self.options)
        self.assertEqual(set(man_entries("pinshim.1", "--[a-z-]+")), self.options)
        self.assertEqual({name for word in COMMANDS for name in complete(word, "-")}, self.options)

    def test_the_lists_are_those_of_the_table(self):
        for page in WITH_LISTS:
            self.assertIn("BEGIN LIST", read(page))
            made = output_of(BUILD / "src/cli/pinshim-lists", input=read(page))
            self.assertEqual(read(page), made, "run scripts/update-lists")

    def test_each_commands_help_has_its_own_options(self):
        for command in COMMANDS:
            text = self.succeed(command, "--help")
            self.assertRegex(text, f"^Usage: pinshim {command}")
            self.assertEqual(re.findall(r"^  (--[a-z-]+)", text, re.M), complete(command, "-"))
            self.assertEqual(self.succeed("help", command), text)
            self.assertLessEqual(max(map(len, text.splitlines())), 80)

    def test_every_counter_is_documented(self):
        table = re.search(r"define COUNTERS.*?[^\\]\n", read("src/report/totals.h"), re.S).group()
        counters = re.findall(r" X\((\w+)\)", table)
        self.assertIn("promotions", counters)
        self.assertEqual([n for n in counters if f"`{n}`" not in read("docs/status.md")], [])

    def test_the_libraries_read_exactly_the_launchers_variables(self):
        variables = set(map(variable_of, self.shim_options))
        code = b"".join(library.read_bytes() for library in LIBRARIES).decode("latin-1")
        self.assertEqual(set(re.findall(r"(PINSHIM_[A-Z_]+)\0", code)), variables)
        self.assertEqual(set(man_entries("libpinshim.7", r"PINSHIM_\w+")), variables)

    def test_each_option_sets_its_variable(self):
        samples = {option: "=" + self.choices(option)[0] for option in WITH_CHOICES}
        samples.update({"--log-file": "=log", "--report": "=report"})
        samples.update({"--mirror-limit": "=1G", "--same-address": "=1G"})
        for option in self.shim_options:
            seen = self.variables(option + samples.get(option, ""))
            self.assertEqual(seen.keys() - self.environment, {"LD_PRELOAD", variable_of(option)})
            self.assertIn(f"`{variable_of(option)}`", manual_entries()[option])

    def test_every_value_is_documented_and_completed(self):
        for option in WITH_CHOICES:
            self.assertEqual(complete("run", option, ""), self.choices(option))
            for value in self.choices(option):
                self.assertIn(f"`{value}`", manual_entries()[option])
                self.assertIn(value, man_entries("pinshim.1", "--[a-z-]+")[option])

    def warnings(self, *options, **variables):
        """What the libraries say about their settings, in a program that makes them read those."""
        demo = BUILD / "src/cli/pinshim-demo"
        done = self.pinshim("run", "--simulate", *options, demo, **variables)
        self.assertIn("registering", done.stdout)
        return [line for line in done.stderr.splitlines() if "PINSHIM_" in line]

    def test_the_libraries_know_every_value(self):
        for option in WITH_CHOICES:
            for value in self.choices(option):
                self.assertEqual(self.warnings(option, value), [])
        for size in ("64M", "64MiB", "64mb", "67108864", "089K", "1t", "512B", "1.5G", "64Mi"):
            self.assertEqual(self.warnings("--mirror-limit", size, "--same-address", size), [])

    def test_the_libraries_warn_once_of_a_wrong_value(self):
        for variable in map(variable_of, self.shim_options - {"--log-file", "--report"}):
            settings = {"PINSHIM_SAME_ADDRESS": "1G", variable: "?"}
            self.assertEqual(len(self.warnings(**settings)), 1, variable)


class Completion(unittest.TestCase):
    def test_commands(self):
        self.assertEqual(complete("d"), ["doctor", "demo"])

    def test_values_after_an_equals_sign(self):
        self.assertEqual(complete("run", "--board", "=", "xavier-r"), ["xavier-r32"])
        self.assertEqual(complete("run", "--log", "="), ["off", "error", "warn", "info", "debug"])

    def test_options_resume_after_a_value_or_a_switch(self):
        for before in (["--log", "info"], ["--log", "=", "info"], ["--report"], ["--copy-only"]):
            self.assertEqual(complete("run", *before, "--sim"), ["--simulate"])

    def test_the_command_to_run(self):
        self.assertIn("printenv", complete("run", "--no-shim", "--", "printen"))
        self.assertIn("printenv", complete("run", "printen"))
        self.assertEqual(complete("run", "env", "--sim"), [])

    def test_run_may_be_left_out(self):
        self.assertIn("printenv", complete("printen"))
        self.assertEqual(complete("--log", "w"), ["warn"])
        self.assertEqual(complete("--log", "warn", "--sim"), ["--simulate"])
        self.assertEqual(complete("env", "--sim"), [])

    def test_options_after_a_process_id(self):
        self.assertEqual(complete("status", "12", "--w"), ["--watch"])


class Links(unittest.TestCase):
    def test_links_between_pages_lead_somewhere(self):
        for page in [*SOURCE.glob("*.md"), *SOURCE.glob("docs/*.md")]:
            for target in re.findall(r"\]\((?!\w+:)([^)#]+)", read(page)):
                self.assertTrue((page.parent / target).exists(), f"{page.name}: {target}")


if __name__ == "__main__":
    unittest.main()
