"""The scripts that install packages and count tests. Usage: test_scripts.py PLANTED_TESTS"""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PLANTED = Path(sys.argv.pop(1)).resolve()


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.environment = {**os.environ, "GTEST_BRIEF": "1"}

    def run_command(self, *command):
        return subprocess.run(command, cwd=ROOT, env=self.environment, text=True, timeout=60,
                              capture_output=True)


class Counting(Case):
    def count(self, *commands):
        for command in commands:
            self.run_command("tests/record", self.folder, *command)
        return self.run_command("tests/count", *self.folder.iterdir()).stdout

    def test_each_case_of_googletest_counts(self):
        self.assertEqual(self.count([PLANTED, "--gtest_filter=Planted.*"]),
                         "skipped: for a reason\n1 passed, 2 failed, 1 skipped\n")

    def test_each_case_of_unittest_counts(self):
        program = """if True:
            import unittest
            class Planted(unittest.TestCase):
                def test_passes(self): self.assertEqual(1, 1)
                def test_fails(self): self.assertEqual(1, 2)
                def test_raises(self): raise OSError
                def test_skips(self): self.skipTest("")
            unittest.main()"""
        self.assertEqual(self.count([sys.executable, "-c", program]),
                         "1 passed, 2 failed, 1 skipped\n")

    def test_programs_that_fail_without_a_report_count_one_each(self):
        fails_at_exit = ["sh", "-c", '"$0" --gtest_filter=*.Passes; exit 1', PLANTED]
        self.assertEqual(self.count([PLANTED, "--gtest_filter=Crash.*"], ["false"], ["true"],
                                    ["no-such-tool"], ["sh", "-c", "kill -9 $PPID"], fails_at_exit),
                         "2 passed, 5 failed, 0 skipped\n")


class Packages(Case):
    """The real apt and dpkg, on lists of their own."""

    def make_system(self, installed, offered):
        def entries(packages, more):
            return "".join(f"Package: {name}\nVersion: 1\nArchitecture: all\nMaintainer: none\n"
                           f"Description: none\n{more}{relations}\n"
                           for name, relations in packages.items())

        for part in ("lists/partial", "cache", "parts", "updates"):
            (self.folder / part).mkdir(parents=True)
        (self.folder / "status").write_text(entries(installed, "Status: install ok installed\n"))
        (self.folder / "Packages").write_text(entries(offered, "Filename: none.deb\nSize: 1\n"))
        (self.folder / "sources").write_text(f"deb [trusted=yes] copy:{self.folder} ./\n")
        places = {"Etc::SourceList": "sources", "Etc::SourceParts": "parts", "Etc::Parts": "parts",
                  "State": "", "State::status": "status", "Cache": "cache", "Log": "cache"}
        (self.folder / "apt.conf").write_text(
            "".join(f'Dir::{key} "{self.folder / place}";\n' for key, place in places.items()))
        self.environment |= {"APT_CONFIG": str(self.folder / "apt.conf"),
                             "DPKG_ADMINDIR": str(self.folder)}
        self.assertEqual(self.run_command("apt-get", "update").returncode, 0)

    def call(self, *words):
        return self.run_command("bash", "-c", 'source tools/lib.sh; "$@"', "-", *words).stdout

    def test_boost_is_the_version_that_is_installed(self):
        self.make_system({"libboost1.81-dev": "", "libboost-regex1.74.0": ""}, {})
        self.assertEqual(self.call("boost_package", "context"), "libboost-context1.81-dev\n")

    def test_boost_is_otherwise_the_usual_one(self):
        self.make_system({}, {})
        self.assertEqual(self.call("boost_package", "context"), "libboost-context-dev\n")

    def test_an_alternative_that_is_installed_will_do(self):
        self.make_system({"second": ""}, {"first": ""})
        self.assertEqual(self.call("missing_packages", "first|second", "third"), "third\n")

    def test_otherwise_the_first_that_harms_nothing_is_chosen(self):
        self.make_system({"mine": ""}, {"rival": "Conflicts: mine\n", "broken": "Depends: gone\n",
                                        "good": "", "last": ""})
        self.assertEqual(self.call("choose_package", "unknown|rival|broken|good|last"), "good\n")

    def test_a_failed_installation_stops_the_scripts_at_once(self):
        self.make_system({}, {})
        # As root in name only, and with no way to change this system's policy for daemons.
        isolated = ["unshare", "--map-root-user", "--mount", "sh", "-ec",
                    'mount -t tmpfs none /usr/sbin; exec "$@"', "-"]
        for script, last_line in (("test", "0 passed, 1 failed, 0 skipped\n"), ("lint", ""),
                                  ("run", "")):
            outcome = self.run_command(*isolated, f"tools/{script}")
            self.assertEqual((outcome.returncode, outcome.stdout), (1, last_line))
            self.assertTrue(outcome.stderr.endswith("could not be installed\n"), outcome.stderr)


class Stages(Case):
    def test_an_unknown_stage_is_refused_before_any_runs(self):
        outcome = self.run_command("tools/test", "optimized", "optimised")
        self.assertEqual(outcome.returncode, 2)
        self.assertIn("no stage 'optimised'", outcome.stderr)

    def test_the_list_has_every_stage(self):
        listed = [line.split()[0] for line in
                  self.run_command("tools/test", "--list").stdout.splitlines()]
        defined = [line[len("stage_"):line.index("(")] for line in
                   (ROOT / "tools/test").read_text().splitlines() if line.startswith("stage_")]
        self.assertEqual(listed, defined)


if __name__ == "__main__":
    unittest.main()
