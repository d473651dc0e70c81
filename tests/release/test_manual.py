"""The launcher, the libraries, the manual, the man pages and the completion agree."""

import re
import unittest

from common import BUILD, SOURCE, LauncherCase, output_of, read

LAUNCHER_ONLY = {"--board", "--simulate", "--no-shim", "--json", "--junit", "--help", "--version"}
WITH_CHOICES = ("--strategy", "--log", "--alias-route", "--preset", "--board")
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
        cases = re.search(r"^apply_option\(\).*?^}", read("scripts/pinshim"), re.M | re.S).group()
        self.options = set(re.findall(r"(--[a-z-]+)\)", cases))
        self.shim_options = self.options - LAUNCHER_ONLY

    def choices(self, option):
        return self.pinshim("run", option + "=?").stderr.split("Choose from:")[1].split()

    def test_every_option_is_documented_and_completed(self):
        self.assertEqual(set(re.findall(r"--[a-z][a-z-]*", self.succeed("--help"))), self.options)
        self.assertEqual(set(manual_entries()), self.options)
        self.assertEqual(set(man_entries("pinshim.1", "--[a-z-]+")), self.options)
        self.assertEqual({*complete("doctor", "-"), *complete("selftest", "-")}, self.options)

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
            self.assertEqual([name for name in seen if "PINSHIM" in name], [variable_of(option)])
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
        for size in ("64M", "64MiB", "64mb", "67108864", "089K", "1t", "512B"):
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
        self.assertEqual(complete("run", "--log", "="), ["off", "error", "info", "debug"])

    def test_options_resume_after_a_value_or_a_switch(self):
        for before in (["--log", "info"], ["--log", "=", "info"], ["--report"], ["--copy-only"]):
            self.assertEqual(complete("run", *before, "--sim"), ["--simulate"])

    def test_the_command_to_run(self):
        self.assertIn("printenv", complete("run", "--no-shim", "--", "printen"))
        self.assertIn("printenv", complete("run", "printen"))
        self.assertEqual(complete("run", "env", "--sim"), [])


class Links(unittest.TestCase):
    def test_links_between_pages_lead_somewhere(self):
        for page in [SOURCE / "README.md", *SOURCE.glob("docs/*.md")]:
            for target in re.findall(r"\]\((?!\w+:)([^)#]+)", read(page)):
                self.assertTrue((page.parent / target).exists(), f"{page.name}: {target}")


if __name__ == "__main__":
    unittest.main()
