"""The commands under filters and limits. The harness is a shell script, which ~@ipc would kill."""

import json
import unittest

from tooling import BUILD, ToolCase

PINSHIM = BUILD / "scripts/pinshim"


class Confined(ToolCase):
    def succeed(self, *command):
        done = self.execute(*command)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done.stdout

    def test_doctor_tells_whether_buffers_are_aliased(self):
        for profile, aliased in (
            ("docker", True),
            ("service resources ipc ptrace", True),
            ("service resources ipc", False),
            ("service resources ipc errno", False),
        ):
            with self.subTest(profile):
                confined = (BUILD / "tests/filters/under-filter", profile, PINSHIM)
                text = self.succeed(*confined, "doctor", "--json", "--simulate", "--board=nano")
                report = json.loads(text)
                self.assertEqual(set(report["probes"].values()), {"ok"})
                self.assertIs(report["system"]["seccomp_filter"], True)
                self.assertIs(report["threads"]["can_be_paused"], aliased)
                self.assertEqual(report["verdict"]["code"], "needed")
                self.assertEqual(report["verdict"]["large_buffers"] == "aliased", aliased)

    def test_no_file_past_the_limit_on_size_kills_the_program(self):
        # Not on a Nano, whose simulated pinned memory is a file too.
        run = (PINSHIM, "run", "--simulate", "--board=orin", "--log=info")
        for option in ("--log-file", "--report"):
            with self.subTest(option):
                file = self.folder / option
                command = (*run, f"{option}={file}", "--", BUILD / "src/cli/pinshim-demo")
                self.succeed("sh", "-c", 'ulimit -f 0 && exec "$@"', "sh", *command)
                self.succeed(*command)
                self.assertGreater(file.stat().st_size, 0)


if __name__ == "__main__":
    unittest.main()
