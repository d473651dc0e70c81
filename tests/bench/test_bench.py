"""The benchmark's structure, arithmetic and data checks. No test here looks at a time."""

import json
import unittest
from pathlib import Path
from xml.etree import ElementTree

import cases
import page
from measure import summarise
from tooling import BUILD, LAUNCHER, ToolCase
from workers import BenchError, check_strategy

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/bench"


class QuickRun(ToolCase):
    def bench(self, *options, **variables):
        command = (SCRIPT, "--build", BUILD, "--launcher", LAUNCHER, "--quick", *options)
        return self.execute(*command, **variables)

    def results(self, *options, **variables):
        done = self.bench("--json", self.folder / "run.json", *options, **variables)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.table = done.stdout
        run = json.loads((self.folder / "run.json").read_text())
        return {row["name"]: row for row in run["rows"] + run["pinned_reads"]}

    def test_every_row_is_measured_printed_and_drawn(self):
        rows = self.results("--simulate", "--chart", self.folder / "chart.svg")
        self.assertEqual(list(rows), self.bench("--list").stdout.split())
        self.assertIn("the simulated driver", self.table)
        skipped = [name for name, row in rows.items() if row.get("verdict") == "skipped"]
        self.assertEqual(skipped, [row.name for row in cases.pipelines().rows])
        for name in rows:
            self.assertIn(f"\n{name} ", self.table)
        kernel = rows["kernel/mapped/8M"]
        self.assertEqual((kernel["baseline"], kernel["target"]), ("native", 1.05))
        for label in ("shim", "native", *cases.PORTS):
            self.assertEqual(len(kernel["sides"][label]["samples"]), 2)
        captions = set(ElementTree.parse(str(self.folder / "chart.svg")).getroot().itertext())
        self.assertLessEqual({"shim", "native", *cases.PORTS}, captions)
        self.assertIn("A kernel updates 8 MiB of heap in place", captions)

        # Bytes, unlike times, mean the same on the simulated driver.
        self.assertGreaterEqual(
            rows["reads/frame/mirror/8M"]["pinned_bytes_written"], 8 * cases.MIB
        )
        self.assertLess(rows["reads/kernel/mapped/8M"]["pinned_bytes_read"], 8 * cases.MIB)
        self.assertEqual(rows["reads/wait-with-no-work/mirror/8M"]["pinned_bytes_read"], 0)
        again = rows["reads/register/mapped-again/8M"]
        self.assertEqual(again["block_reuses"], 1)
        self.assertEqual(again["pinned_bytes_written"], 8 * cases.MIB)
        self.assertAlmostEqual(again["pinned_bytes_read"], 8 * cases.MIB, delta=64 * cases.KIB)

    def test_kept_results_renew_a_page(self):
        self.results("--simulate", "--only=^(kernel|reads/wait)")
        text = self.folder / "page.md"
        lines = ["| `kernel/mapped/8M` | what | old |", "| `reads/wait-with-no-work/mirror/8M` | |"]
        text.write_text("\n".join([*lines, "| `other` | stays | so |", ""]))
        done = self.bench("--results", self.folder / "run.json", "--page", text)
        self.assertEqual(done.stdout, self.table, done.stderr)
        timed, counted, other = text.read_text(encoding="utf-8").splitlines()
        self.assertRegex(timed, r"^\| `kernel/mapped/8M` \| what \| [\d.]+ .s \|.* native .*1.05")
        self.assertIn("| 8.00 MiB | 0 B |", counted)
        self.assertEqual(other, "| `other` | stays | so |")

    def test_the_page_and_the_cases_name_the_same_rows(self):
        text = (SCRIPT.parents[1] / "docs/performance.md").read_text(encoding="utf-8")
        names = self.execute(SCRIPT, "--list").stdout.split()
        self.assertCountEqual(filter(None, map(page.row_named, text.splitlines())), names)

    def test_on_a_nano_the_hand_ports_are_the_baseline(self):
        rows = self.results("--simulate", "--board=nano", "--only=^(kernel|upload|regi|memory/al)")
        self.assertIn(rows["kernel/mapped/8M"]["baseline"], cases.PORTS)
        self.assertIsNone(rows["kernel/mapped/8M"]["target"])
        self.assertNotIn("native", rows["upload/mapped/8M"]["sides"])
        self.assertEqual(rows["upload/pageable/8M"]["target"], 0.98)
        self.assertEqual(rows["upload/chunked/8M"]["verdict"], "skipped")
        self.assertEqual(rows["register/mapped-again/8M"]["baseline"], "block")

    def test_three_rows_need_no_gpu(self):
        rows = self.results(**self.unloadable_driver())
        measured = [name for name, row in rows.items() if row["verdict"] != "skipped"]
        self.assertEqual(measured, ["memory/idle", "start/true", "dlsym/foreign"])

    def test_wrong_data_ends_a_worker(self):
        worker = BUILD / "tests/bench/pinshim-bench"
        script = 'printf "open 0 none malloc 4096 1\\nrun 0 round-trip 1\\n" | "$@"'
        command = ("sh", "-c", script, "sh", LAUNCHER, "run", "--no-shim", worker)
        done = self.execute(*command, **self.faulty_driver())
        self.assertEqual((done.returncode, done.stdout), (1, "ok\n"))
        self.assertIn("wrong data", done.stderr)

    def test_a_failure_ends_the_run_and_keeps_older_results(self):
        older = self.folder / "run.json"
        older.write_text("older")
        options = ("--simulate", "--only=^upload/mapped", "--json", older)
        done = self.bench(*options, PINSHIM_BOARD_FAIL="cuMemAlloc:2:2")
        self.assertEqual((done.returncode, older.read_text()), (1, "older"))
        self.assertIn("cuMemAlloc failed with 2", done.stderr)

    def test_bad_options(self):
        for option, message in (
            ("--only=(", "not a regular expression"),
            ("--only=no-such-row", "no row matches"),
            (f"--json={self.folder}/missing/run.json", "cannot write"),
        ):
            done = self.bench(option)
            self.assertEqual(done.returncode, 2)
            self.assertIn(message, done.stderr)


class Arithmetic(unittest.TestCase):
    def figure(self, metric, target, shim, baseline):
        subject = cases.Subject("mapped", size=100)
        sides = cases.Side("shim", subject, ""), cases.Side("native", subject, "")
        result = summarise(
            cases.Row("", *sides, metric, target), dict(zip(sides, (shim, baseline)))
        )
        return result["figure"]["median"], result["verdict"]

    def test_each_metric_has_its_direction(self):
        self.assertEqual(self.figure("time", 1.05, [4], [2]), (2, "missed"))
        self.assertEqual(self.figure("rate", 0.98, [4], [2]), (0.5, "missed"))
        self.assertEqual(self.figure("rate", 0.98, [2], [4]), (2, "met"))
        self.assertEqual(self.figure("extra", 3, [4], [2]), (2, "met"))
        self.assertEqual(self.figure("size", 1.01, [200], [100]), (2, "missed"))

    def test_ratios_are_taken_round_by_round(self):
        self.assertEqual(self.figure("time", 2, [1, 20, 30], [1, 10, 60]), (1, "met"))
        self.assertEqual(self.figure("time", 1, [1, 20, 30], [1, 10, 60]), (1, "met, within noise"))

    def test_another_strategy_than_the_rows_is_an_error(self):
        report = {"strategies": {"native": {"registrations": 1}, "merged": {"registrations": 2}}}
        self.assertRaises(BenchError, check_strategy, "merged", report)


if __name__ == "__main__":
    unittest.main()
