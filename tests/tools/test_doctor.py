"""What `pinshim doctor` says of each simulated board, and of drivers that do not work."""

import json
import os
import unittest

from tooling import AWKWARD_NAME, BUILD, WITHOUT_PTRACE, ToolCase

# For each board: the verdict, the driver's limit, and the strategies for a NumPy array.
EXPECTED = {
    "nano": ("needed", "everything", "pageable", "mapped"),
    "tx2": ("needed", "everything", "pageable", "mapped"),
    "xavier-4mb": ("needed", "size", "chunked", "mapped"),
    "xavier-r32": ("needed", "vmas", "merged", "merged"),
    "orin": ("not-needed", "none", "native", "native"),
    "desktop": ("not-needed", "none", "native", "native"),
}


class Doctor(ToolCase):
    def report(self, *options, **variables):
        return json.loads(self.pinshim("doctor", "--json", *options, **variables))

    def screen(self, *options, **variables):
        text = self.pinshim("doctor", *options, **variables)
        self.assertLessEqual(len(text.splitlines()), 24, text)
        self.assertNotRegex(text, r"VMA|[Aa]ttribute|mremap|\((18|88|91|99)\)")
        return " ".join(text.split())

    def test_each_boards_verdict(self):
        for board, expected in EXPECTED.items():
            with self.subTest(board):
                report = self.report("--simulate", "--board", board)
                verdict, shim = report["verdict"], report["shim"]
                for_kernels = shim["numpy_kernel"].split()[-1]
                found = (verdict["code"], verdict["limit"], shim["numpy_copies"], for_kernels)
                self.assertEqual(found, expected)
                self.assertEqual(set(report["probes"].values()), {"ok"})
                self.assertNotIn("VMA", verdict["text"])
                self.assertEqual(verdict["large_buffers"], "aliased")
                translates = report["attributes"]["can_use_host_pointer"] == 0
                self.assertEqual(shim["host_addresses"], "translated" if translates else "same")
                self.assertEqual(report["driver"]["origin"], "simulator")
                self.assertEqual(report["driver"]["modelled_board"], board)

    def test_the_verdict_follows_the_driver_and_not_its_name(self):
        report = self.report(
            "--simulate", "--board=xavier-r32", "--no-shim", PINSHIM_BOARD_MAX_RANGE="4M"
        )
        self.assertEqual(report["verdict"]["limit"], "size-and-vmas")
        self.assertEqual(report["verdict"]["code"], "needed-untried")
        self.assertEqual(report["registration"]["under_4_mib"], 0)
        self.assertNotEqual(report["registration"]["exactly_4_mib"], 0)
        self.assertNotIn("shim", report)

    def test_one_advice_makes_a_numpy_array_acceptable_under_the_vma_rule(self):
        codes = self.report("--simulate", "--board=xavier-r32", "--no-shim")["registration"]
        self.assertNotEqual(codes["numpy"], 0)
        self.assertEqual(codes["numpy_in_one_vma"], 0)

    def test_alias_routes_and_pinned_memory(self):
        for route in ("mremap", "descriptor", "none"):
            with self.subTest(route):
                report = self.report("--simulate", "--board=nano", PINSHIM_BOARD_ALIAS=route)
                working = [name for name, state in report["alias"].items() if state == "works"]
                self.assertEqual(working, [] if route == "none" else [route])
                self.assertEqual(report["pinned"]["mremap_errno"] == 0, route == "mremap")
                self.assertEqual(report["pinned"]["open_descriptors"] > 0, route == "descriptor")
                self.assertGreater(report["pinned"]["read_mb_per_s"], 0)
                self.assertEqual(report["verdict"]["code"], "needed")

    def test_the_screen_says_where_its_answers_come_from(self):
        text = self.screen("--simulate", "--board=nano")
        self.assertIn("from the simulated driver as 'nano', not from any GPU", text)
        self.assertIn("8 MiB refuses (801) pageable mapped", text)
        self.assertIn("pinshim is needed here, and it works", text)
        self.assertIn("Host addresses work in kernels: the shim translates them", text)
        self.assertIn("not needed here", self.screen("--simulate", "--no-shim"))

    def assert_says_nothing_is_aliased(self, text, cause):
        self.assertRegex(text, f"Nothing can be aliased.*{cause}.* takes [0-9.]+ ms for 8 MiB")
        self.assertRegex(text, "Verdict .* but slowly")
        self.assertNotIn("it works", text)

    def test_when_nothing_can_be_aliased_it_says_why_and_what_that_costs(self):
        text = self.screen("--simulate", "--board=nano", PINSHIM_BOARD_ALIAS="none")
        self.assert_says_nothing_is_aliased(text, "cannot be mapped twice")
        text = self.screen("--simulate", "--board=nano", "--alias-route=none", "--mirror-limit=1G")
        self.assert_says_nothing_is_aliased(text, "--alias-route")
        self.assertIn("over 1 GiB is refused", text)

    def test_a_route_that_is_proved_but_never_swapped_does_not_work(self):
        text = self.screen("--simulate", "--board=nano", before=WITHOUT_PTRACE)
        self.assertIn("Threads cannot be paused: ptrace is refused", text)
        self.assertIn("add 'SystemCallFilter=ptrace'", text)
        self.assert_says_nothing_is_aliased(text, "threads cannot be paused")
        report = self.report("--simulate", "--board=nano", before=WITHOUT_PTRACE)
        self.assertEqual(report["alias"]["descriptor"], "fails")
        self.assertIs(report["threads"]["can_be_paused"], False)

    def test_an_orin_is_told_that_only_host_addresses_need_the_shim(self):
        text = self.screen("--simulate", "--board=orin")
        self.assertIn("Host addresses work in kernels: the shim translates them", text)
        self.assertIn("Only a program that gives kernels host addresses needs it", text)

    def test_a_model_is_not_taken_for_the_board(self):
        (self.folder / "libcuda-real.so.1").symlink_to(BUILD / "src/board/sim/libcuda.so.1")
        search = f"{BUILD}/src/board/model:{self.folder}"
        text = self.screen("--no-shim", LD_LIBRARY_PATH=search, PINSHIM_BOARD="orin")
        self.assertIn("from the model 'orin'", text)

    def test_a_shim_that_cannot_help_is_no_success(self):
        report = self.report("--simulate", "--board=nano", "--strategy=native", status=1)
        self.assertEqual(report["verdict"]["code"], "shim-fails")

    def test_a_jetsons_own_files(self):
        model = 'NVIDIA Jetson "Nano" \\ Developer Kit'
        release = "# R32 (release), REVISION: 7.1, GCID: 1, BOARD: t210ref, EABI: aarch64\n"
        for name, text in (
            ("proc/device-tree/model", model + "\0"),
            ("etc/nv_tegra_release", release),
        ):
            (self.folder / name).parent.mkdir(parents=True)
            (self.folder / name).write_text(text)
        system = self.report("--simulate", "--no-shim", PINSHIM_HOST_ROOT=self.folder)["system"]
        self.assertEqual((system["board"], system["l4t"]), (model, "R32.7.1"))

    def test_no_driver(self):
        variables = self.unloadable_driver()
        self.assertIn("install JetPack", self.screen(status=1, **variables))
        report = self.report(status=1, **variables)
        self.assertEqual(report["verdict"]["code"], "no-driver")
        self.assertNotIn(AWKWARD_NAME[:7], json.dumps(report))

    def test_a_gpu_that_does_not_start(self):
        report = self.report("--simulate", status=1, PINSHIM_BOARD_FAIL="cuInit:1:100")
        self.assertEqual(report["verdict"]["code"], "no-gpu")
        self.assertEqual(report["driver"]["start_result"], 100)

    def test_a_crash_costs_only_its_own_answer(self):
        report = self.report("--no-shim", **self.faulty_driver())
        self.assertEqual(report["probes"]["pinned_mapping"], "crashed")
        self.assertEqual(report["registration"]["numpy"], 0)

    def test_the_report_is_versioned_and_not_personal(self):
        scratch = self.folder / "someone"
        scratch.mkdir()
        report = self.report("--simulate", "--board=nano", USER="someone", TMPDIR=scratch)
        self.assertEqual(report["version"], 1)
        sections = [section for section in report.values() if isinstance(section, dict)]
        values = [str(value) for section in sections for value in section.values()]
        self.assertNotIn(os.uname().nodename, values)
        self.assertEqual([text for text in values if "/" in text or "someone" in text], [])
        self.assertEqual(list(scratch.iterdir()), [])


if __name__ == "__main__":
    unittest.main()
