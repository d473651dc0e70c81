"""Usage: test_tally.py RUN SAMPLE. No case may drop out of the count, however its program ends."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
RUN, SAMPLE = sys.argv[1:3]

PYTHON_CASES = """
import unittest
class Cases(unittest.TestCase):
    def test_passes(self): pass
    def test_fails(self): self.fail()
    def test_raises(self): raise OSError
    def test_skips(self): self.skipTest("two\\nlines")
    def test_fails_in_part(self):
        for part in (0, 1):
            with self.subTest(part=part): self.assertTrue(part)
unittest.main()
"""


def execute(*command):
    environment = {name: value for name, value in os.environ.items() if name != "PINSHIM_TEST_GPU"}
    return subprocess.run(
        [str(word) for word in command],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )


def entry(output, status):
    return f"=== test program\n{output}\n=== status {status}\n"


class Tally(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name, "asan")
        self.folder.mkdir()

    def write(self, name, text):
        (self.folder / name).write_text(text, encoding="utf-8")
        return self.folder / name

    def expect(self, log, totals, *options, name="log"):
        done = execute(sys.executable, HERE / "tally.py", *options, self.write(name, log))
        lines = done.stdout.splitlines()
        self.assertEqual(lines[-1], "{} passed, {} failed, {} skipped".format(*totals), lines)
        self.assertEqual(done.returncode, int(totals[1] > 0))
        return lines[:-1]

    def expect_of(self, command, totals):
        done = execute(*command)
        return self.expect(entry(done.stdout, done.returncode), totals)

    def expect_of_sample(self, cases, totals):
        return self.expect_of([RUN, "--simulate", "--no-shim", "--", SAMPLE, *cases], totals)

    def test_a_skip_shows_beside_a_pass(self):
        lines = self.expect_of_sample(["passes", "skips"], (1, 0, 1))
        self.assertEqual(lines, ["skipped: a reason", "    skips in program"])

    def test_each_way_to_fail_counts_once(self):
        lines = self.expect_of_sample(["passes", "fails*", "is_killed"], (1, 3, 0))
        self.assertIn("failed: program: is_killed", lines)

    def test_a_program_that_stops_early_fails_with_any_status(self):
        self.expect_of_sample(["exits_early"], (0, 1, 0))
        self.expect(entry("1..4\nok - first", 139), (1, 3, 0))

    def test_an_injected_fault_must_hit(self):
        lines = self.expect_of_sample(["injects_*"], (1, 1, 0))
        self.assertEqual(lines, ["failed: program: injects_a_fault_that_misses"])

    def test_python_cases(self):
        script = self.write("cases.py", PYTHON_CASES)
        lines = self.expect_of([HERE / "python", script], (1, 3, 1))
        self.assertIn("    Cases.test_skips in program", lines)

    def test_python_cases_cannot_pass_uncounted(self):
        script = self.write("cases.py", PYTHON_CASES)
        self.expect_of([sys.executable, script, "Cases.test_passes"], (0, 1, 0))

    def test_a_program_without_cases_is_one(self):
        self.expect(entry("", 0) + entry("", 1) + entry("skipped: why", 77), (1, 1, 1))

    def test_a_skip_needs_a_reason(self):
        self.expect(entry("", 77), (0, 1, 0))

    def test_a_bad_status_fails_after_good_cases(self):
        self.expect(entry("ok - first", 23), (1, 1, 0))

    def test_a_transcript_may_break_off(self):
        self.expect("=== test cut\nok - \u00e9\n" + entry("", 0) + "=== test last", (2, 2, 0))

    def test_an_empty_log_fails(self):
        self.expect("", (0, 1, 0))

    def test_mesons_log(self):
        tests = [
            {"name": "p:s / a", "result": "OK", "returncode": 0, "stdout": "ok 1 - x\nok 2 - x\n"},
            {"name": "p:s / b", "result": "TIMEOUT", "returncode": -15, "stdout": ""},
            {"name": "p:s / c", "result": "SKIP", "returncode": 77, "stderr": "skipped: why\n"},
        ]
        lines = self.expect("\n".join(map(json.dumps, tests)), (2, 1, 1), name="log.json")
        self.assertEqual(lines, ["skipped: why", "    c", "failed: b (timed out)"])

    def test_a_skip_must_be_expected_by_stage_case_and_reason(self):
        for line, totals in [
            ("gcc ?san | program: c* | no *", (0, 0, 1)),
            ("gcc | program: c* | no *", (0, 1, 0)),
            ("asan | program: other | no *", (0, 1, 0)),
            ("asan | program: c* | no driver", (0, 1, 0)),
            ("# nothing", (0, 1, 0)),
        ]:
            with self.subTest(line):
                option = ["--expected-skips", self.write("expected", line)]
                self.expect(entry("ok - case # SKIP no GPU", 77), totals, *option)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1] + sys.argv[3:])
