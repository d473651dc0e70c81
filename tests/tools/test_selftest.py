"""What `pinshim selftest` and the demo client do on simulated boards and on broken drivers."""

import re
import unittest
from xml.etree import ElementTree

from tooling import BUILD, LAUNCHER, WITHOUT_PTRACE, ToolCase

ALWAYS = {"machine", "auto", "pageable", "mapped", "mirror"}
NEED_REGISTRATION = {"native", "merged", "chunked"}


class Selftest(ToolCase):
    def selftest(self, *options, **variables):
        """Checks that TAP and JUnit are well formed and agree. Returns the tests by verdict."""
        junit = self.folder / "results <&>.xml"
        self.tap = self.pinshim("selftest", "--junit", junit, *options, **variables)
        lines = [line for line in self.tap.splitlines() if not line.startswith("# ")]
        self.assertEqual((lines[0], lines[-1]), ("TAP version 13", f"1..{len(lines) - 2}"))
        self.suite = ElementTree.parse(str(junit)).find("testsuite")
        cases = self.suite.findall("testcase")
        self.assertEqual(len(cases), len(lines) - 2)
        verdicts = {"passed": [], "failure": [], "skipped": []}
        for number, (line, case) in enumerate(zip(lines[1:], cases), 1):
            verdict = case[0].tag if len(case) else "passed"
            name = f"{case.get('classname').split('.')[1]}: {case.get('name')}"
            start = "not ok" if verdict == "failure" else "ok"
            end = " # SKIP .+" if verdict == "skipped" else ""
            self.assertRegex(line, f"^{start} {number} - {re.escape(name)}{end}$")
            verdicts[verdict].append(name)
        totals = [int(self.suite.get(key)) for key in ("tests", "failures", "skipped")]
        self.assertEqual(totals, [len(cases), len(verdicts["failure"]), len(verdicts["skipped"])])
        return verdicts

    def assert_groups(self, names, expected):
        self.assertEqual({name.split(":")[0] for name in names}, expected)

    def test_a_nano_runs_the_strategies_that_need_no_registration(self):
        verdicts = self.selftest("--simulate", "--board=nano")
        self.assert_groups(verdicts["passed"], ALWAYS)
        self.assert_groups(verdicts["skipped"], NEED_REGISTRATION)
        self.assertIn("mapped: fork", verdicts["passed"])
        self.assertIn("pageable: kernels given host addresses\n# 4 launches were", self.tap)
        self.assertIn("alias route: descriptor", self.tap)
        for text in (self.tap, self.suite.findtext("system-out")):
            self.assertIn("from the simulated driver as 'nano'", text)

    def test_other_boards_run_every_strategy(self):
        for board in ("xavier-4mb", "xavier-r32", "desktop"):
            with self.subTest(board):
                verdicts = self.selftest("--simulate", "--board", board)
                self.assert_groups(verdicts["passed"], ALWAYS | NEED_REGISTRATION)
                self.assertEqual(verdicts["skipped"], [])

    def test_one_strategy_on_cuda_10_2(self):
        options = ("--simulate", "--board=tx2", "--strategy=mapped")
        verdicts = self.selftest(*options, PINSHIM_BOARD_API=10020)
        self.assert_groups(verdicts["passed"], {"machine", "mapped"})

    def test_a_route_that_is_proved_but_never_swapped_fails(self):
        options = ("--simulate", "--board=nano", "--strategy=mapped")
        verdicts = self.selftest(*options, status=1, before=WITHOUT_PTRACE)
        self.assertEqual(verdicts["failure"], ["mapped: the shim took this strategy"])
        self.assertIn("route was proved, but", self.tap)
        self.selftest(*options, before=WITHOUT_PTRACE, PINSHIM_BOARD_ALIAS="none")

    def test_a_dash_puts_the_xml_alone_on_standard_output(self):
        done = self.execute(LAUNCHER, "selftest", "--simulate", "--no-shim", "--junit", "-")
        self.assertEqual(ElementTree.fromstring(done.stdout).tag, "testsuites")
        self.assertIn("TAP version 13", done.stderr)

    def test_without_the_shim_a_nano_fails_and_an_orin_passes(self):
        verdicts = self.selftest("--simulate", "--board=nano", "--no-shim", status=1)
        self.assertEqual(verdicts["passed"], ["machine: a GPU starts"])
        self.assertIn("failed with 801", self.suite.find("*/failure").get("message"))
        on_orin = self.selftest("--simulate", "--board=orin", "--no-shim")
        self.assertEqual(on_orin["passed"][1:], verdicts["failure"])

    def test_wrong_data_fails_and_the_later_checks_still_run(self):
        verdicts = self.selftest("--no-shim", status=1, **self.faulty_driver())
        self.assertIn("auto: copies", verdicts["failure"])
        self.assertIn("# wrong data after copying up and down", self.tap)
        self.assertIn("auto: fork", verdicts["passed"])

    def test_a_shim_that_does_not_load_fails(self):
        tool = BUILD / "src/cli/pinshim-selftest"
        options = ("--simulate", "--no-shim", "--strategy=native")
        missing = self.folder / "libpinshim.so"
        tap = self.pinshim("run", *options, tool, status=1, PINSHIM_LIBRARY=missing)
        self.assertIn("native: the shim took this strategy\n# the shim did not load", tap)

    def test_no_driver_fails_and_its_message_stays_text(self):
        verdicts = self.selftest(status=1, **self.unloadable_driver())
        self.assertEqual(verdicts["failure"], ["machine: a GPU starts"])
        self.assertIn("private-<a&b>\"c'\\??/", self.suite.find("*/failure").get("message"))

    def test_results_that_cannot_be_written_fail(self):
        self.pinshim("selftest", "--simulate", "--no-shim", "--junit=/dev/full", status=1)


class Demo(ToolCase):
    def test_on_a_nano_it_passes_only_with_the_shim(self):
        command = ("--simulate", "--board=nano", BUILD / "src/cli/pinshim-demo")
        self.assertIn("passed: all 2097152 words", self.pinshim("run", *command))
        self.assertNotIn("passed", self.pinshim("run", "--no-shim", *command, status=1))


if __name__ == "__main__":
    unittest.main()
