"""What an operation costs by count, which unlike its time is the same on a busy machine."""

import json
import os
import platform
import re
import subprocess
import unittest
from pathlib import Path

from harness import BUILD, Case

SOURCE = Path(__file__).parents[3]
IS_BY_GCC = b"clang version" not in (BUILD / "pippin").read_bytes()
# The difference of two runs leaves out the load phase. That phase varies by several million
# instructions with the store's random hash seed, so the runs must differ by many operations. The
# driver sorts a sample of the keys, which is as large for both.
FEW, MANY = 100_000, 600_000

# The most instructions and verbs of one operation, the driver's included. The hash seed moves each
# count by up to 2%, so the limits are about 5% above the means.
LIMITS = {
    "read": (["-p", "readproportion=1", "-p", "updateproportion=0"], 1040, 2.3),
    "update": (["-p", "readproportion=0", "-p", "updateproportion=1"], 1680, 4.4),
    "read on the tree": (["-p", "readproportion=1", "-p", "updateproportion=0", "--index", "tree"],
                         1940, 2.65),
    "half updates of 1 KB": (["-P", "workloads/a.properties", "-p", "recordcount=20000"],
                             1370, 3.35),
}


class Counts(Case):
    def measure(self, flags, operations):
        """The instructions of the whole process, and its report."""
        done = subprocess.run(
            ["valgrind", "--tool=callgrind", f"--callgrind-out-file={os.devnull}", BUILD / "pippin",
             "ycsb", "-P", "workloads/small.properties", "-p", "recordcount=50000", *flags,
             "-p", "requestdistribution=uniform", "-p", f"operationcount={operations}",
             "--cores", "1", "-threads", "32", "--seed", "1", "--json"],
            cwd=SOURCE, capture_output=True, text=True, timeout=200)
        self.assertEqual(done.returncode, 0, done.stderr)
        return int(re.search(r"Collected : (\d+)", done.stderr)[1]), json.loads(done.stdout)

    @unittest.skipUnless(platform.machine() == "x86_64" and IS_BY_GCC,
                         "the limits are those of GCC's code for x86-64")
    def test_operations_stay_within_their_instructions_and_verbs(self):
        for name, (flags, most_instructions, most_verbs) in LIMITS.items():
            with self.subTest(name):
                (few, _), (many, report) = (self.measure(flags, count) for count in (FEW, MANY))
                instructions = (many - few) / (MANY - FEW)
                print(f"{name}: {instructions:.0f} instructions, {report['verbs_per_op']} verbs")
                self.assertLessEqual(instructions, most_instructions)
                self.assertLessEqual(report["verbs_per_op"], most_verbs)
