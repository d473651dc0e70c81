"""The benchmark's structure, arithmetic and data checks. No test here looks at a time."""

import json
import signal
import unittest
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import cases
import page
from measure import summarise
from tooling import BUILD, LAUNCHER, ToolCase
from workers import BenchError, Worker, check_strategy

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/bench"


class QuickRun(ToolCase):
    def bench(self, *options, **variables):
        command = (SCRIPT, "--build", BUILD, "--launcher", LAUNCHER, "--quick", "--timeout=120")
        return self.execute(*command, *options, **variables)

    def results(self, *options, status=0, **variables):
        done = self.bench("--json", self.folder / "run.json", *options, **variables)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        self.table = done.stdout
        return {
            row["name"]: row for row in json.loads((self.folder / "run.json").read_text())["rows"]
        }

    def test_every_row_is_measured_printed_and_drawn(self):
        rows = self.results("--simulate", "--chart", self.folder / "chart.svg")
        self.assertEqual(list(rows), self.bench("--list").stdout.split())
        self.assertIn("the simulated driver", self.table)
        skipped = {name.split("/")[0] for name, row in rows.items() if row["verdict"] == "skipped"}
        self.assertEqual(skipped, {"legion", "temporaries", "amax", "resnet"})
        for name in rows:
            self.assertIn(f"\n{name} ", self.table)
        kernel = rows["kernel/heap"]
        self.assertEqual((kernel["baseline"], kernel["target"]), ("native", 1.05))
        for label in ("shim", "native", cases.MEMCPY_PORT):
            self.assertEqual(len(kernel["sides"][label]["samples"]), 2)
        captions = set(ElementTree.parse(str(self.folder / "chart.svg")).getroot().itertext())
        self.assertLessEqual({"shim", "native", "The same with --reach arguments"}, captions)

        # Bytes, unlike times, mean the same on the simulated driver.
        self.assertGreaterEqual(rows["kernel/shared"]["pinned_bytes_read"], 8 * cases.MIB)
        self.assertEqual(rows["copy/mapped/up"]["report"]["strategies"]["mapped"]["bytes"], 8 << 20)

    def test_kept_results_renew_a_page(self):
        self.results("--simulate", "--only=^(kernel/heap|amax)")
        text = self.folder / "page.md"
        text.write_text("| `kernel/heap` | what | old |\n| `amax` | | old |\n| `other` | so | |\n")
        done = self.bench("--results", self.folder / "run.json", "--page", text)
        self.assertEqual(done.stdout, self.table, done.stderr)
        timed, skipped, other = text.read_text(encoding="utf-8").splitlines()
        self.assertRegex(timed, r"^\| `kernel/heap` \| what \| [\d.]+ .s \|.* native .*1.05")
        self.assertIn("| `amax` |  | not measured |", skipped)
        self.assertEqual(other, "| `other` | so | |")

    def test_the_page_and_the_cases_name_the_same_rows(self):
        text = (SCRIPT.parents[1] / "docs/performance.md").read_text(encoding="utf-8")
        names = self.execute(SCRIPT, "--list").stdout.split()
        self.assertCountEqual(filter(None, map(page.row_named, text.splitlines())), names)

    def test_on_a_nano_the_hand_ports_are_the_baseline(self):
        rows = self.results("--simulate", "--board=nano", "--only=^(kernel/heap|copy/.*/up|regi)")
        self.assertIn(rows["kernel/heap"]["baseline"], cases.PORTS)
        self.assertIsNone(rows["kernel/heap"]["target"])
        self.assertNotIn("native", rows["copy/mapped/up"]["sides"])
        self.assertEqual(rows["copy/chunked/up"]["verdict"], "skipped")
        self.assertEqual(rows["register/each-frame"]["baseline"], cases.COPY_PORT)

    def test_two_rows_need_no_gpu(self):
        rows = self.results(**self.unloadable_driver())
        measured = [name for name, row in rows.items() if row["verdict"] != "skipped"]
        self.assertEqual(measured, ["memory/idle", "dlsym/foreign"])

    def test_wrong_data_ends_a_worker(self):
        worker = BUILD / "tests/bench/pinshim-bench"
        script = 'printf "open none malloc 4096 1\\nrun round-trip 1\\n" | "$@"'
        command = ("sh", "-c", script, "sh", LAUNCHER, "run", "--no-shim", worker)
        done = self.execute(*command, **self.faulty_driver())
        self.assertEqual((done.returncode, done.stdout), (1, "ok\n"))
        self.assertIn("wrong data", done.stderr)

    def test_a_failure_stops_no_other_row(self):
        options = ("--simulate", "--only=^(weights/up|notices)")
        rows = self.results(*options, status=1, PINSHIM_BOARD_FAIL="cuMemAlloc:2:2")
        self.assertEqual(rows["weights/up"]["verdict"], "failed")
        self.assertIn("cuMemAlloc failed with 2", self.table)
        self.assertEqual(len(rows["notices"]["sides"]["shim"]["samples"]), 2)

    def test_a_worker_that_hangs_is_given_up(self):
        with closing(Worker("slow", ["sleep", "600"], {}, 0.1)) as worker:
            self.assertRaisesRegex(BenchError, "did not answer", worker.take_turn, "launch", 1)
        self.assertEqual(worker.process.wait(60), -signal.SIGKILL)

    def test_bad_options(self):
        for option, message in (
            ("--only=(", "not a regular expression"),
            ("--cores=0", "not a whole number"),
            ("--only=no-such-row", "no row matches"),
            (f"--json={self.folder}/missing/run.json", "cannot write"),
        ):
            done = self.bench(option)
            self.assertEqual(done.returncode, 2)
            self.assertIn(message, done.stderr)


class Arithmetic(unittest.TestCase):
    def figure(self, metric, target, shim, baseline):
        sides = cases.Side("shim", "default", ""), cases.Side("native", "native", "")
        turns = ([{"main": value} for value in values] for values in (shim, baseline))
        result = summarise(cases.Row("", *sides, metric, target), dict(zip(sides, turns)))
        return result["figure"]["median"], result["verdict"]

    def test_each_metric(self):
        self.assertEqual(self.figure("ratio", 1.05, [4], [2]), (2, "missed"))
        self.assertEqual(self.figure("extra", 3, [4], [2]), (2, "met"))
        self.assertEqual(self.figure("own", 3, [4], [2]), (4, "missed"))
        self.assertEqual(self.figure("total", 0, [0, 0, 1], [0, 0, 0]), (1, "missed"))

    def test_ratios_are_taken_round_by_round(self):
        self.assertEqual(self.figure("ratio", 2, [1, 20, 30], [1, 10, 60]), (1, "met"))
        self.assertEqual(
            self.figure("ratio", 1, [1, 20, 30], [1, 10, 60]), (1, "met, within noise")
        )

    def test_another_strategy_than_the_rows_is_an_error(self):
        report = {"strategies": {"native": {"registrations": 1}, "merged": {"registrations": 2}}}
        self.assertRaises(BenchError, check_strategy, "merged", report)


if __name__ == "__main__":
    unittest.main()
