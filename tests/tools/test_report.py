"""The report and the log of a service: stopped, shared, and pointed at other logs."""

import calendar
import fcntl
import json
import os
import re
import resource
import shutil
import signal
import socket
import subprocess
import time
import unittest
from pathlib import Path

from services import MIB, ServiceCase

MAPPED = f"private {MIB}"


def no_core():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def count_in(report, strategy="mapped"):
    return report["strategies"][strategy]["registrations"]


class ReportCase(ServiceCase):
    def setUp(self):
        super().setUp()
        self.path = self.folder / "report.json"

    def report(self):
        with self.path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            return json.load(file)

    def joiner(self, *options):
        """A service that names the report as a child would, with nobody to empty it."""
        return self.service(*options, variables={"PINSHIM_REPORT": str(self.path)})


class Stopped(ReportCase):
    def test_it_is_there_however_the_process_ends(self):
        for ending in (signal.SIGTERM, signal.SIGKILL, signal.SIGABRT, "_exit"):
            with self.subTest(ending):
                service = self.service("--report=report.json", preexec_fn=no_core)
                service.do("start", MAPPED, MAPPED)
                if ending == "_exit":
                    print(ending, file=service.stdin, flush=True)
                else:
                    service.send_signal(ending)
                self.assertEqual(service.wait(), 0 if ending == "_exit" else -ending)
                report = self.report()
                self.assertEqual((report["pid"], count_in(report)), (service.pid, 2))
                self.assertGreaterEqual(report["pinned"]["bytes"], 2 * MIB)

    def test_it_needs_no_signal_handler(self):
        def caught(*options):
            pid = self.service(*options).do("start", MAPPED).pid
            with open(f"/proc/{pid}/status") as status:
                return [line for line in status if line.startswith("SigCgt")]

        self.assertEqual(caught("--report=report.json"), caught())

    def test_it_goes_on_after_the_program_has_closed_every_descriptor(self):
        self.service("--report=report.json", board="orin").do("start", "close", MAPPED).kill()
        self.assertEqual(count_in(self.report(), "native"), 1)

    def test_it_goes_on_after_a_service_has_dropped_its_privileges(self):
        if os.geteuid() != 0:
            self.skipTest("needs root")
        with (self.folder / "errors").open("w+") as errors:
            service = self.service("--report=report.json", stderr=errors)
        service.do("start", "many 1", "become 65534", "many 1")
        self.assertEqual(count_in(self.report(), "pageable"), 2)
        # Once the kept descriptor's number is the program's, nothing may be written there.
        service.do("errors-to 512", "many 1")
        self.assertEqual((self.folder / "errors").read_text(), "")

    def test_a_kill_in_the_middle_of_saving_leaves_a_whole_report(self):
        for pause in range(10):
            service = self.service("--report=report.json").do("start", MAPPED)
            print("threads 1000000", file=service.stdin, flush=True)
            time.sleep(pause / 200)
            service.kill()
            service.wait()
            self.assertEqual(count_in(self.report()), 1)

    def test_meeting_the_driver_is_enough_for_a_report(self):
        self.service("--report=report.json").do("start").kill()
        self.assertEqual((self.report()["processes"], count_in(self.report())), (1, 0))

    def test_it_follows_the_comparing_with_no_further_registration(self):
        service = self.service("--report=report.json").do("start", f"shared {MIB}")
        deadline = time.monotonic() + 30
        while not self.report()["counters"]["pulls"]:
            self.assertLess(time.monotonic(), deadline)
            service.do("kernel")
        self.assertGreater(self.report()["comparing"]["seconds"], 0)

    def test_it_has_the_costs(self):
        service = self.service("--report=report.json")
        service.do("start", f"shared {MIB}", "host-kernel", "unregister").end()
        report = self.report()
        self.assertGreaterEqual(report["pinned"]["peak_bytes"], MIB)
        self.assertEqual(report["counters"]["translated_launches"], 1)
        comparing = report["comparing"]
        self.assertGreater(comparing["seconds"], 0)
        self.assertAlmostEqual(comparing["core_share"], comparing["seconds"] / report["seconds"], 5)
        self.assertLess(abs(time.time() - report["since"]), 600)


class Shared(ReportCase):
    def test_processes_and_their_threads_add_up(self):
        services = [self.joiner("--mirror-limit=1K").do("start") for _ in range(3)]
        for service in services:
            self.assertEqual(service.ask("shared", MIB), 801)
            print("threads 50", file=service.stdin, flush=True)
        self.assertEqual([service.stdout.readline() for service in services], ["0\n"] * 3)
        services[0].kill()
        services[1].end()
        report = self.report()
        self.assertEqual((report["processes"], count_in(report, "pageable")), (3, 3 * 4 * 50))
        self.assertEqual(report["declined"]["bytes"], 3 * MIB)
        self.assertEqual(list(report["declined"]["reasons"].values()), [3])

    def test_a_report_of_release_0_1_is_added_to(self):
        shutil.copy(str(Path(__file__).with_name("report-0.1.json")), str(self.path))
        old = self.report()
        self.assertNotIn("cpu_nanoseconds", old["counters"])
        self.joiner().do("start", f"shared {MIB}", "kernel", "copied 4096", "kernel").end()
        new = self.report()
        self.assertEqual((new["version"], new["processes"], new["since"]), (1, 2, old["since"]))
        self.assertEqual(new["declined"], old["declined"])
        self.assertEqual(count_in(new, "pageable"), count_in(old, "pageable") + 1)
        self.assertEqual(new["counters"]["promotions"], old["counters"]["promotions"] + 1)
        self.assertEqual(list(new["promotion_causes"].values()), [1])
        self.assertGreater(new["counters"]["cpu_nanoseconds"], 0)
        self.assertLessEqual(set(old), set(new))
        for name, count in old["counters"].items():
            self.assertGreaterEqual(new["counters"][name], count)

    def test_a_forked_child_adds_only_its_own(self):
        service = self.joiner().do("start", MAPPED)
        service.ask("fork", 2)
        service.end()
        report = self.report()
        found = (report["processes"], count_in(report), report["declined"]["registrations"])
        self.assertEqual(found, (2, 1, 2))

    def test_a_process_whose_share_was_emptied_adds_all_of_it_again(self):
        first = self.joiner().do("start", MAPPED, MAPPED)
        self.service("--report=report.json").do("start", MAPPED).end()
        self.assertEqual(count_in(self.report()), 1)
        first.do(MAPPED)
        self.assertEqual((self.report()["processes"], count_in(self.report())), (2, 4))

    def test_a_lock_that_is_never_released_costs_one_wait_and_loses_nothing(self):
        service = self.joiner().do("start")
        with self.path.open() as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            # A second for each would run into the test's time limit.
            service.do("many 1000")
            self.assertEqual(count_in(json.load(held), "pageable"), 0)
        service.do(MAPPED)
        self.assertEqual(count_in(self.report(), "pageable"), 1000)

    def test_only_processes_that_used_cuda_leave_a_file_of_their_own(self):
        self.service("--report=%p-%p.json").end()
        user = self.service("--report=%p-%p.json").do("start")
        user.end()
        self.assertEqual(os.listdir(str(self.folder)), [f"{user.pid}-{user.pid}.json"])

    def test_a_variables_relative_name_stays_where_cuda_was_first_used(self):
        (self.folder / "work").mkdir()
        self.path = self.folder / "work/report.json"
        names = {"PINSHIM_REPORT": "report.json", "PINSHIM_LOG_FILE": "log"}
        service = self.service(variables=names, cwd=str(self.path.parent))
        service.do("start", "leave-folder", MAPPED).end()
        self.assertEqual((os.listdir(str(self.folder)), count_in(self.report())), (["work"], 1))

    def test_a_percent_sign_in_a_folders_name_is_a_character(self):
        folder = self.folder / "100%pure"
        folder.mkdir()
        self.path = folder / "report.json"
        for _ in range(2):
            service = self.service("--report=report.json", "--log-file=%p.log", cwd=str(folder))
            service.do("start", MAPPED).end()
            self.assertEqual(count_in(self.report()), 1)
            self.assertIn("mapped", (folder / f"{service.pid}.log").read_text())


class Logs(ReportCase):
    def assert_added(self, text, before):
        self.assertTrue(text.startswith(before), text)
        (line,) = [line for line in text.splitlines() if line.startswith("{")]
        self.assertEqual(count_in(json.loads(line)), 2)

    def work(self, *options, **arguments):
        return self.service(*options, **arguments).do("start", MAPPED, MAPPED).end()

    def test_standard_error_in_a_file_is_added_to(self):
        (self.folder / "link").symlink_to("/dev/stderr")
        for name in ("/dev/stderr", "/proc/self/fd/2", "link", "report.json"):
            with self.subTest(name), self.path.open("w") as log:
                print("before", file=log, flush=True)
                self.work("--report=" + name, stderr=log)
                print("after", file=log, flush=True)
                self.assert_added(self.path.read_text(), "before\n")
                self.assertTrue(self.path.read_text().endswith("}\nafter\n"))

    def test_standard_error_may_be_a_journals_socket(self):
        ours, theirs = socket.socketpair()
        with ours, ours.makefile() as journal:
            with theirs:
                self.work("--report=/dev/stderr", stderr=theirs)
            self.assert_added(journal.read(), "")

    def test_the_logs_own_file_is_added_to(self):
        self.path.write_text("before\n")
        self.work("--report=report.json", "--log-file=report.json")
        self.assert_added(self.path.read_text(), "before\n")

    def test_a_file_with_something_else_in_it_loses_nothing(self):
        self.path.write_text("before\n")
        self.work(variables={"PINSHIM_REPORT": str(self.path)})
        self.assert_added(self.path.read_text(), "before\n")

    def test_a_fifo_gets_one_report(self):
        os.mkfifo(str(self.path))
        with subprocess.Popen(["cat", str(self.path)], stdout=subprocess.PIPE) as reader:
            self.work("--report=report.json")
            self.assert_added(reader.communicate(timeout=60)[0].decode(), "")

    def test_a_fifo_that_nobody_reads_holds_nobody_up(self):
        os.mkfifo(str(self.folder / "fifo"))
        with self.path.open("w") as errors:
            self.work("--report=fifo", "--log-file=fifo", stderr=errors)
        self.assertRegex(self.path.read_text(), r"(?s)met the CUDA.*cannot write.*mapped +2 reg")

    def test_a_pipe_that_has_lost_its_reader_ends_nobody(self):
        reading, writing = os.pipe()
        os.close(reading)
        self.work("--report", "--log=info", stderr=writing)
        os.close(writing)

    def test_a_dash_is_standard_output_for_the_report_and_error_for_the_log(self):
        with self.path.open("w") as errors:
            self.assert_added(self.work("--report=-", "--log-file=-", stderr=errors), "{")
        self.assertIn("mapped", self.path.read_text())
        self.assertEqual(os.listdir(str(self.folder)), ["report.json"])

    def test_a_line_has_the_time_the_name_and_the_process(self):
        service = self.service("--log-file=report.json", variables={"TZ": "Asia/Tokyo"})
        self.assertFalse(self.path.exists())
        service.do("start").end()
        line = r"pinshim: (\S+)\.\d{3}Z service\[(\d+)\]: met the CUDA driver.*\n"
        when, pid = re.fullmatch(line, self.path.read_text()).groups()
        self.assertEqual(int(pid), service.pid)
        seconds = calendar.timegm(time.strptime(when, "%Y-%m-%dT%H:%M:%S"))
        self.assertLess(abs(time.time() - seconds), 600)


if __name__ == "__main__":
    unittest.main()
