#!/usr/bin/env python3
"""The variables, log and report, and programs with no CUDA. Usage: settings.py RUN WORKLOAD"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest

RUN, WORKLOAD = (os.path.abspath(path) for path in sys.argv[1:3])
MIB = 1 << 20
COPIED = f"{8 * MIB}:0"
MAPPED = f"{8 * MIB}:2"
# Within any limit here, also under an emulator, where nothing can be aliased.
SMALL = "4096:2"
SHARED = f"{2 * MIB}:2:shared"
LINE = r"^pinshim: (\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)\.\d{3}Z workload\[(\d+)\]: "


def launch(options, command, **variables):
    environment = dict(os.environ, **{"PINSHIM_" + k: v for k, v in variables.items()})
    environment.pop("PINSHIM_TEST_GPU", None)
    return subprocess.run(
        [RUN, *options, "--", *command],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        universal_newlines=True,
        errors="replace",
        timeout=120,
        check=False,
    )


class WorkloadCase(unittest.TestCase):
    def setUp(self):
        self.folder = tempfile.mkdtemp()
        self.addCleanup(shutil.rmtree, self.folder)

    def work(self, *ranges, board="nano", codes=None, **variables):
        """Returns the lines on stderr. Variables go straight to the library, unchecked."""
        done = launch(["--simulate", "--board", board], [WORKLOAD, *ranges], **variables)
        self.assertEqual(done.returncode, 0, done.stderr)
        wanted = codes or [0 for item in ranges if item != "fork"]
        self.assertEqual([int(code) for code in done.stdout.split()], wanted, done.stderr)
        return done.stderr.splitlines()

    def report(self, *ranges, **arguments):
        path = os.path.join(tempfile.mkdtemp(dir=self.folder), 'a "report".json')
        self.assertEqual(self.work(*ranges, REPORT=path, **arguments), [])
        with open(path, encoding="utf-8") as file:
            return json.load(file)


class Settings(WorkloadCase):
    def test_silent_unless_asked(self):
        self.assertEqual(self.work(COPIED, SMALL, SHARED, codes=[0, 0, 801], MIRROR_LIMIT="1M"), [])

    def test_a_bad_value_gives_one_warning_and_the_default(self):
        bad = [
            ("STRATEGY", "fastest"),
            ("STRATEGY", "%s%n" * 2000),
            ("LOG", "loud"),
            ("ALIAS_ROUTE", "3"),
            ("COPY_ONLY", "maybe"),
            ("DROP_STALE", "2"),
            ("MIRROR_LIMIT", "-1"),
            ("MIRROR_LIMIT", "1X"),
            ("MIRROR_LIMIT", "99999999999999999999T"),
        ]
        for name, value in bad:
            with self.subTest(name=name, value=value[:30]):
                lines = self.work(COPIED, SHARED, **{name: value})
                self.assertEqual(len(lines), 1, lines)
                self.assertRegex(lines[0], f"^pinshim: .*PINSHIM_{name}.*expected")

    def test_sizes_have_several_spellings(self):
        for limit in ("2M", "2mib", "2048KB", str(2 * MIB)):
            with self.subTest(limit=limit):
                larger = f"{3 * MIB}:2:shared"
                self.assertEqual(self.work(SHARED, larger, codes=[0, 801], MIRROR_LIMIT=limit), [])

    def test_each_board_gets_its_strategy(self):
        choices = [
            ("desktop", MAPPED, "native"),
            ("orin", MAPPED, "native"),
            ("xavier-r32", COPIED, "merged"),
            ("xavier-4mb", COPIED, "chunked"),
            ("xavier-4mb", f"{MIB}:2", "native"),
            ("nano", COPIED, "pageable"),
            ("tx2", MAPPED, "mapped"),
        ]
        for board, item, strategy in choices:
            with self.subTest(board=board, range=item):
                if strategy == "merged" and not splits_vmas():
                    continue
                self.assertEqual(used(self.report(item, board=board)), {strategy: 1})

    def test_a_strategy_can_be_forced_in_any_letter_case(self):
        for strategy in ("native", "MERGED", "Chunked", "pageable", "mapped"):
            with self.subTest(strategy=strategy):
                report = self.report(COPIED, board="orin", STRATEGY=strategy)
                self.assertEqual(used(report), {strategy.lower(): 1})

    def test_a_forced_strategy_has_no_fallback(self):
        for strategy in ("native", "merged", "chunked"):
            with self.subTest(strategy=strategy):
                self.work(COPIED, codes=[801], STRATEGY=strategy)

    def test_aliasing_can_be_turned_off(self):
        for variables in ({"STRATEGY": "mirror"}, {"ALIAS_ROUTE": "NONE"}):
            with self.subTest(**variables):
                counters = self.report(MAPPED, **variables)["counters"]
                self.assertEqual(counters["aliased_bytes"], 0)
                self.assertEqual(counters["mirrored_bytes"], 8 * MIB)


class Log(WorkloadCase):
    def test_one_line_for_each_decision(self):
        lines = self.work(COPIED, SMALL, SHARED, codes=[0, 0, 801], LOG="Info", MIRROR_LIMIT="1M")
        self.assertEqual(len(lines), 4, lines)
        self.assertRegex(lines[0], LINE + "met the CUDA driver")
        self.assertRegex(lines[1], LINE + "8 MiB at 0x[0-9a-f]+: .*801: pageable")
        self.assertRegex(lines[2], LINE + "4 KiB at 0x[0-9a-f]+: private .*801: mapped: ")
        self.assertRegex(lines[3], LINE + "2 MiB at .*: declined: .*--mirror-limit")

    def test_the_error_level_shows_only_what_was_declined(self):
        lines = self.work(SMALL, SHARED, codes=[0, 801], LOG="error", MIRROR_LIMIT="1M")
        self.assertEqual([": declined: " in line for line in lines], [True], lines)

    def test_a_file_is_appended_to(self):
        path = os.path.join(self.folder, "log")
        for _ in range(2):
            self.assertEqual(self.work(COPIED, LOG_FILE=path), [])
        with open(path, encoding="utf-8") as file:
            self.assertEqual([": pageable" in line for line in file], [False, True] * 2)

    def test_a_file_that_cannot_be_opened_gives_way_to_stderr(self):
        lines = self.work(COPIED, LOG_FILE=os.path.join(self.folder, "no", "such"))
        self.assertEqual([": pageable" in line for line in lines], [False, True], lines)


class Report(WorkloadCase):
    def test_json_adds_up(self):
        large = f"{9 * MIB}:2:shared"
        report = self.report(COPIED, MAPPED, MAPPED, large, codes=[0, 0, 0, 801], MIRROR_LIMIT="8M")
        self.assertEqual(report["version"], 1)
        self.assertEqual(used(report), {"pageable": 1, "mapped": 2})
        self.assertEqual(report["strategies"]["mapped"]["bytes"], 16 * MIB)
        self.assertGreater(report["strategies"]["mapped"]["seconds"], 0)
        self.assertEqual(report["declined"]["registrations"], 1)
        self.assertEqual(report["declined"]["bytes"], 9 * MIB)
        self.assertEqual(sum(report["declined"]["reasons"].values()), 1)
        route, way = ("none", "mirrored") if is_emulated() else ("descriptor", "aliased")
        self.assertEqual(report["alias_route"], route)
        self.assertEqual(report["counters"][way + "_bytes"], 16 * MIB)
        self.assertGreaterEqual(report["counters"]["block_reuses"], 1)

    def test_text_goes_to_stderr_once(self):
        lines = self.work(COPIED, "fork", REPORT="1")
        self.assertEqual(len([line for line in lines if "pageable" in line]), 1, lines)

    def test_a_process_with_no_cuda_writes_valid_json(self):
        self.assertEqual(used(self.report()), {})

    def test_an_idle_process_keeps_anothers_report(self):
        path = os.path.join(self.folder, "report")
        self.work(COPIED, "fork", REPORT=path)
        self.work(REPORT=path)
        with open(path, encoding="utf-8") as file:
            self.assertEqual(used(json.load(file)), {"pageable": 1})

    def test_the_process_id_can_be_in_the_name(self):
        self.work(COPIED, REPORT=os.path.join(self.folder, "%p.%s"))
        (name,) = os.listdir(self.folder)
        with open(os.path.join(self.folder, name), encoding="utf-8") as file:
            self.assertEqual(name, "{}.%s".format(json.load(file)["pid"]))

    def test_a_file_that_cannot_be_written_gives_way_to_stderr(self):
        lines = self.work(COPIED, REPORT=os.path.join(self.folder, "no", "such"))
        self.assertRegex(lines[0], "^pinshim: cannot write the report to .*no/such")
        self.assertEqual(len([line for line in lines if "pageable" in line]), 1, lines)


class NoCuda(unittest.TestCase):
    def expect_unchanged(self, *command):
        if not shutil.which(command[0]):
            self.skipTest(command[0] + " is not installed")
        bare, shimmed = launch(["--no-shim"], command), launch([], command)
        if bare.returncode not in (0, 3):
            self.skipTest("this build cannot run " + command[0])
        self.assertEqual(
            (shimmed.returncode, shimmed.stdout, shimmed.stderr),
            (bare.returncode, bare.stdout, bare.stderr),
        )

    def test_python(self):
        script = """
import ctypes, os, ssl
print(ctypes.CDLL(None).abs(-3), hasattr(ctypes.CDLL(None), "cuMemHostRegister_v2"))
print(sorted(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task")))
print([line for line in open("/proc/self/status") if line.startswith(("SigCgt", "SigBlk"))])
"""
        self.expect_unchanged(sys.executable, "-c", script)

    def test_bash(self):
        self.expect_unchanged("bash", "-c", "echo $(echo a b | tr a-z A-Z); echo e >&2; exit 3")

    def test_git(self):
        self.expect_unchanged("git", "hash-object", __file__)


def used(report):
    counts = {name: row["registrations"] for name, row in report["strategies"].items()}
    return {name: count for name, count in counts.items() if count}


def is_emulated():
    return launch(["--no-shim"], ["env"]).returncode == 77


def splits_vmas():
    """Huge-page advice does nothing under an emulator, or on a kernel built without it."""
    return not is_emulated() and os.path.isdir("/sys/kernel/mm/transparent_hugepage")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1] + sys.argv[3:])
