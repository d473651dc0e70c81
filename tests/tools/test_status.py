"""What `pinshim status` shows of a running process, and to whom."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
import unittest
from pathlib import Path

from services import MIB, SERVICE, ServiceCase
from tooling import BUILD, WITHOUT_PTRACE

# Not the harness's, whose last step is only for commands that are run.
PINSHIM = BUILD / "scripts/pinshim"
NOBODY, SOMEBODY = 65534, 65533


def files_of_figures(pid):
    return re.findall(r"/dev/shm/pinshim-.*", Path(f"/proc/{pid}/maps").read_text())


def descriptors_of(pid):
    return [os.readlink(str(link)) for link in Path(f"/proc/{pid}/fd").iterdir()]


def seconds_of_shims_threads(pid):
    threads = Path(f"/proc/{pid}/task").iterdir()
    stats = [(thread / "stat").read_text().split() for thread in threads]
    ticks = sum(int(stat[13]) + int(stat[14]) for stat in stats if stat[1].startswith("(pinshim-"))
    return ticks / os.sysconf("SC_CLK_TCK")


class StatusCase(ServiceCase):
    def status(self, *arguments, before=(), status=0):
        done = self.execute(*before, PINSHIM, "status", *arguments)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done.stderr if status else done.stdout

    def look(self, pid, **arguments):
        answer = json.loads(self.status(pid, "--json", **arguments))
        self.assertEqual(answer["version"], 1)
        (process,) = answer["processes"]
        self.assertEqual(process["pid"], pid)
        return process

    def sizes(self, pid, **arguments):
        return [row["bytes"] for row in self.look(pid, **arguments)["ranges"]]

    def listed(self, **arguments):
        return [row["pid"] for row in json.loads(self.status("--json", **arguments))["processes"]]

    def screen(self, pid):
        return " ".join(self.status(pid).split())


class Figures(StatusCase):
    def test_each_range_and_why_it_is_slow(self):
        service = self.service().do("start", f"private {8 * MIB}", f"shared {MIB}", "copied 4096")
        shared, copied, private = self.look(service.pid)["ranges"]
        keys = ("bytes", "strategy", "aliased_bytes", "mirrored_bytes")
        self.assertEqual([private[key] for key in keys], [8 * MIB, "mapped", 8 * MIB, 0])
        self.assertEqual([shared[key] for key in keys], [MIB, "mapped", 0, MIB])
        self.assertEqual([copied[key] for key in keys], [4096, "pageable", 0, 0])
        self.assertIsNone(private["why_slow"])
        self.assertIn("shared", shared["why_slow"])
        maps = Path(f"/proc/{service.pid}/maps").read_text()
        self.assertIn(shared["address"][2:] + "-", maps)
        self.assertIn(f"{shared['address']} 1 MiB mapped 0 B 1 MiB", self.screen(service.pid))

    def test_a_range_changes_and_goes(self):
        service = self.service().do("start", f"copied {MIB}", "kernel")
        self.assertEqual([row["strategy"] for row in self.look(service.pid)["ranges"]], ["mapped"])
        service.do("unregister")
        self.assertEqual(self.sizes(service.pid), [])
        self.assertIn("none is registered now", self.screen(service.pid))

    def test_pinned_bytes_now_and_at_the_peak(self):
        service = self.service(board="orin").do("start", f"private {MIB}", f"private {2 * MIB}")
        pinned = self.look(service.do("unregister").pid)["report"]["pinned"]
        self.assertEqual(pinned, {"bytes": MIB, "peak_bytes": 3 * MIB})
        self.assertIn("Pinned 1 MiB now, 3 MiB at the peak", self.screen(service.pid))

    def test_comparing_and_translating(self):
        service = self.service().do("start", f"shared {MIB}", "kernel", *["host-kernel"] * 3)
        report = self.look(service.pid)["report"]
        self.assertGreater(report["comparing"]["seconds"], 0)
        self.assertGreater(report["comparing"]["core_share"], 0)
        self.assertRegex(self.screen(service.pid), r"Comparing [\d.]+ s .* Translated 3 launches")

    def test_promotions_and_their_causes(self):
        service = self.service().do("start", *[f"copied {MIB}", "kernel"] * 2)
        report = self.look(service.do(f"copied {MIB}", "host-kernel").pid)["report"]
        ((_, by_kernel), (asked, by_pointer)) = sorted(report["promotion_causes"].items())
        self.assertEqual((by_kernel, by_pointer), (1, 2))
        self.assertIn(f"Promoted 3 ranges 2: {asked} 1: a kernel", self.screen(service.pid))

    def test_the_time_spent_registering(self):
        service = self.service().do("start", f"private {32 * MIB}", "kernel", "copied 4096")
        strategies = self.look(service.pid)["report"]["strategies"].values()
        seconds = sum(strategy["seconds"] for strategy in strategies)
        self.assertGreater(seconds, 0)
        self.assertIn(f"Registering {seconds:.3f} s for 2 registrations", self.screen(service.pid))

    def test_memory_that_the_allocator_has_pinned(self):
        service = self.service("--same-address=3M").do("start", f"allocate {3 * MIB}")
        with open(f"/proc/{service.pid}/maps") as maps:
            if "libasan" in maps.read():
                self.skipTest("the sanitizer has replaced malloc")
        pinned = self.look(service.pid)["report"]["counters"]["same_address_bytes"]
        self.assertAlmostEqual(pinned, 3 * MIB, delta=MIB / 4)
        self.assertRegex(self.screen(service.pid), r"Same-address 3[.\d]* MiB")

    def test_lost_writes(self):
        service = self.service("--log=off").do("start", "private 4096")
        self.assertNotIn("Lost", self.screen(service.pid))
        self.assertRegex(self.screen(service.do("protected-kernel").pid), "Lost .* 1 time")

    def test_a_kernels_fault_is_explained(self):
        service = self.service("--log=off").do("start", f"private {MIB}", "kernel")
        self.assertNotIn("kernel_fault", self.look(service.pid))
        self.assertEqual(service.ask("wild-kernel"), 700)
        explanation = self.look(service.pid)["kernel_fault"]
        self.assertIn("700", explanation)
        self.assertIn("Kernel fault " + explanation, self.screen(service.pid))

    def test_more_ranges_than_rows(self):
        service = self.service().do("start", "many 4100")
        process = self.look(service.pid)
        self.assertEqual((len(process["ranges"]), process["unlisted_ranges"]), (4096, 4))
        self.assertIn("and 4067 more", self.screen(service.do("unregister").pid))

    def test_ranges_that_come_and_go_are_never_half_shown(self):
        service = self.service().do("start", f"private {MIB}")
        print("threads 100000000", file=service.stdin, flush=True)
        for _ in range(20):
            rows = {(row["bytes"], row["strategy"]) for row in self.look(service.pid)["ranges"]}
            self.assertEqual(rows - {(1024, "pageable")}, {(MIB, "mapped")})


class Advice(StatusCase):
    def test_none_on_the_fast_path(self):
        service = self.service().do("start", f"private {MIB}", "kernel")
        self.assertEqual(self.look(service.pid)["advice"], [])

    def test_the_limit_that_it_names_accepts_the_range(self):
        service = self.service("--mirror-limit=1M").do("start")
        self.assertEqual(service.ask("shared", 3 * MIB + 4096), 801)
        screen = self.screen(service.pid)
        self.assertRegex(screen, "Declined 1 registration, 3.0 MiB in all 1: .*mirror limit")
        option = re.search(r"Advice .*(--mirror-limit \d+M)", screen).group(1)
        self.service(*option.split()).do("start", f"shared {3 * MIB + 4096}")

    def test_options_that_forbid_the_alias(self):
        for option in ("--strategy=mirror", "--alias-route=none", "--alias-route=mremap"):
            (advice,) = self.look(self.service(option).do("start", f"private {MIB}").pid)["advice"]
            self.assertIn(option.split("=")[0], advice)

    def test_an_option_is_not_blamed_for_a_shared_mapping(self):
        service = self.service("--alias-route=descriptor").do("start", f"shared {MIB}")
        self.assertNotIn("--alias-route", self.screen(service.pid))

    def test_a_service_that_forbids_ptrace(self):
        service = self.service(before=WITHOUT_PTRACE).do("start", f"private {MIB}")
        self.assertRegex(self.screen(service.pid), "Advice 1 MiB .* allow ptrace")

    def test_copies_through_the_shims_buffer(self):
        service = self.service().do("start", f"copied {MIB}", "download")
        self.assertRegex(self.screen(service.pid), "Advice .*--strategy mapped")

    def test_a_strategy_is_not_advised_that_would_decline_a_range(self):
        service = self.service("--mirror-limit=64K").do("start", f"copied {MIB}", "download")
        self.assertEqual(self.look(service.pid)["advice"], [])

    def test_a_range_that_can_only_be_copied(self):
        service = self.service().do("start")
        self.assertEqual(service.ask("read-only", MIB), 1)
        self.assertRegex(self.screen(service.pid), "Advice .*--copy-only")
        self.service("--copy-only").do("start", f"read-only {MIB}")

    def test_an_overlap(self):
        service = self.service().do("start", f"private {MIB}")
        self.assertEqual(service.ask("again"), 712)
        self.assertIn("--drop-stale", self.screen(service.pid))


class Busy(StatusCase):
    def busy_until_it_says_so(self, *options):
        errors = self.folder / "errors"
        with errors.open("w") as file:
            service = self.service(*options, stderr=file).do("start", f"shared {16 * MIB}")
        deadline = time.monotonic() + 120
        while not errors.read_text():
            self.assertLess(time.monotonic(), deadline)
            service.do("kernels-for 200")
        return service, errors

    def test_the_shim_says_once_what_status_advises_until_the_work_ends(self):
        service, errors = self.busy_until_it_says_so()
        service.do("kernels-for 1100")
        threads = seconds_of_shims_threads(service.pid)
        process = self.look(service.pid)
        (line,), (advice,) = errors.read_text().splitlines(), process["advice"]
        self.assertRegex(line, r"using \d+% of a core")
        self.assertTrue(line.endswith(advice), line)
        self.assertRegex(advice, "16 MiB .*--reach arguments .* memory")
        self.assertGreater(process["recent_core_share"], 0.1)
        self.assertGreater(process["report"]["counters"]["cpu_nanoseconds"] / 1e9, threads)

        time.sleep(4.5)
        process = self.look(service.pid)
        self.assertLess(process["recent_core_share"], 0.01)
        self.assertEqual(process["advice"], [])

    def test_an_option_that_was_given_is_not_advised(self):
        _, errors = self.busy_until_it_says_so("--reach=arguments")
        self.assertRegex(errors.read_text(), "16 MiB is mirrored")
        self.assertNotIn("--", errors.read_text())


class Processes(StatusCase):
    def test_with_no_pid_all_that_have_the_shim(self):
        idle, busy = self.service(), self.service().do("start")
        bare = self.service("--no-shim").do("start")
        self.assertEqual({idle.pid, busy.pid, bare.pid} - set(self.listed()), {bare.pid})
        self.assertEqual([self.look(p.pid)["used_cuda"] for p in (idle, busy)], [False, True])
        self.assertIn(f"{idle.pid} (service) has the shim, but has not used CUDA", self.status())
        self.assertIn("does not have the shim", self.status(bare.pid, status=1))

    def test_a_pid_that_is_none(self):
        self.assertIn("no process", self.status(2**31 - 1, status=1))
        for word in ("abc", "0", "12x", "", "9" * 30):
            self.assertIn("not a process ID", self.status(word, status=2))

    def test_a_threads_id_stands_for_its_process(self):
        service = self.service().do("start", f"shared {MIB}", "kernel")
        thread = (set(os.listdir(f"/proc/{service.pid}/task")) - {str(service.pid)}).pop()
        self.assertIn(f"Process {service.pid} (service)", self.screen(thread))

    def test_a_stopped_process_is_read_and_stays_stopped(self):
        service = self.service().do("start", f"private {MIB}")
        service.send_signal(signal.SIGSTOP)
        os.waitpid(service.pid, os.WUNTRACED)
        before = Path(f"/proc/{service.pid}/status").read_text()
        self.assertEqual(self.sizes(service.pid), [MIB])
        after = Path(f"/proc/{service.pid}/status").read_text()
        watched = r"(?:State|Pnd|ctxt_switches):.*"
        self.assertEqual(re.findall(watched, after), re.findall(watched, before))

    def test_nothing_is_left_behind_and_nothing_made_without_cuda(self):
        service = self.service()
        self.assertEqual(files_of_figures(service.pid), [])
        (file,) = files_of_figures(service.do("start").pid)
        self.assertTrue(file.endswith(" (deleted)"))
        self.assertIn(file, descriptors_of(service.pid))
        child = service.ask("fork", 0)
        self.assertNotIn(file, files_of_figures(child) + descriptors_of(child))

    def test_a_program_that_may_write_no_file(self):
        service = self.service(before=("prlimit", "--fsize=0")).do("start", f"copied {MIB}")
        self.assertEqual((files_of_figures(service.pid), self.sizes(service.pid)), ([], [MIB]))

    def test_the_helper_of_a_pause_is_not_listed(self):
        helper = shutil.copy(str(SERVICE), str(self.folder / "pinshim-pause"))
        self.assertNotIn(self.service(program=helper).do("start").pid, self.listed())

    def test_a_program_that_closes_every_descriptor(self):
        service = self.service(board="orin").do("start", "close", f"private {MIB}")
        self.assertEqual(self.sizes(service.pid), [MIB])

    def test_a_program_whose_main_thread_has_ended(self):
        service = self.service().do("start", f"private {MIB}", "end-main-thread")
        while "zombie" not in Path(f"/proc/{service.pid}/status").read_text():
            time.sleep(0.01)
        self.assertEqual(self.sizes(service.pid), [MIB])

    def test_a_forked_child_has_figures_of_its_own(self):
        service = self.service().do("start", f"private {MIB}")
        self.assertFalse(self.look(service.ask("fork", 0))["used_cuda"])
        child, parent = self.look(service.ask("fork", 2)), self.look(service.pid)
        self.assertEqual((child["ranges"], child["report"]["declined"]["registrations"]), ([], 2))
        self.assertEqual(parent["report"]["declined"]["registrations"], 0)
        self.assertEqual(len(parent["ranges"]), 1)

    def test_watching_follows_a_process_to_its_end(self):
        service = self.service().do("start")
        command = [str(PINSHIM), "status", "--watch", str(service.pid), "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as watcher:
            self.addCleanup(watcher.kill)
            looks = (json.loads(line)["processes"][0] for line in watcher.stdout)
            self.assertEqual(next(looks)["ranges"], [])
            service.do(f"private {MIB}")
            self.assertIn("recent_core_share", next(look for look in looks if look["ranges"]))
            service.end()
            watcher.communicate(timeout=60)
        self.assertEqual(watcher.returncode, 0)

    def test_a_name_stays_text(self):
        service = self.service(program=shutil.copy(str(SERVICE), str(self.folder / 'a"\\\x1b[1m')))
        self.assertEqual(self.look(service.pid)["name"], 'a"\\?[1m')
        self.assertNotIn("\x1b", self.status(service.pid))


class Permissions(StatusCase):
    def wrapper(self, *command):
        if self.execute(*command, PINSHIM, "--version").returncode != 0:
            self.skipTest("needs root, and a build folder that other users can read")
        return command

    def user(self, number):
        return self.wrapper("setpriv", f"--reuid={number}", f"--regid={number}", "--clear-groups")

    def test_only_its_user_and_root_see_a_process(self):
        owner, other = self.user(NOBODY), self.user(SOMEBODY)
        service = self.service(before=owner, cwd="/").do("start", f"private {MIB}")
        self.assertEqual([self.sizes(service.pid, before=who) for who in (owner, ())], [[MIB]] * 2)
        self.assertIn("no permission", self.status(service.pid, before=other, status=1))
        self.assertEqual([service.pid in self.listed(before=u) for u in (owner, other)], [1, 0])

    def test_a_process_that_is_not_dumpable_is_for_root_alone(self):
        owner = self.user(NOBODY)
        for steps in (("undumpable", "start"), ("start", "undumpable")):
            service = self.service(before=owner, cwd="/").do(*steps, f"copied {MIB}")
            self.assertIn("no permission", self.status(service.pid, before=owner, status=1))
            self.assertEqual(self.sizes(service.pid), [MIB])

    def test_its_user_needs_no_right_to_its_memory(self):
        service = self.service().do("start", f"private {MIB}")
        self.assertEqual(self.sizes(service.pid, before=self.without_proc_mem(service.pid)), [MIB])

    def without_proc_mem(self, pid):
        hide = 'for task in /proc/"$0"/task/*; do mount --bind /dev/null "$task/mem" || exit; done'
        return self.wrapper("unshare", "--mount", "sh", "-c", hide + '; exec "$@"', pid)

    def test_root_sees_into_a_container(self):
        own_shm = 'mount -t tmpfs none /dev/shm && exec "$@"'
        service = self.service(before=self.wrapper("unshare", "-im", "sh", "-c", own_shm, "sh"))
        self.assertEqual(self.sizes(service.do("start", f"private {MIB}").pid), [MIB])


if __name__ == "__main__":
    unittest.main()
