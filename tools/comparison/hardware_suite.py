"""Verbs on real RDMA devices beside perftest, and the store on them."""

import os
import re
import secrets
import shlex
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Callable, Iterator

from comparison.measure import Report, Side, interleave, report_of
from comparison.programs import ROOT, Command, MeasurementError, read_until, run, stop
from comparison.target import Target

PIPPIN = os.environ.get("PIPPIN_PROGRAM", str(ROOT / "build/pippin"))
PERFTEST = {"read": ["ib_read_bw"], "write": ["ib_write_bw"],
            "cas": ["ib_atomic_bw", "--atomic_type=CMP_AND_SWAP"]}
DEPTH, BATCH, SECONDS = 128, 32, 4

# The secret comes on standard input, which is then closed to end the server. So does a lost ssh.
SUPERVISOR = """read -r PIPPIN_SECRET; export PIPPIN_SECRET; exec 3<&0
"$@" 2>&1 & server=$!
{ read -r _ <&3; kill $server; } >/dev/null 2>&1 &
wait $server"""


@dataclass(frozen=True)
class FarHost:
    """Where the servers run. Without `ssh` that is this host."""

    address: str
    ssh: str
    pippin: str
    records: int

    @contextmanager
    def serving(self, command: Command, ready: str) -> Iterator[str]:
        """Gives the line in which the server has said `ready`."""
        command = ["sh", "-c", SUPERVISOR, "sh", "stdbuf", "-oL", *command]
        if self.ssh:
            command = ["ssh", "-T", "-o", "BatchMode=yes", "--", self.ssh, shlex.join(command)]
        with subprocess.Popen(command, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT) as process:
            assert process.stdin
            try:
                secret = os.environ.setdefault("PIPPIN_SECRET", secrets.token_hex(32))
                os.write(process.stdin.fileno(), f"{secret}\n".encode())
                yield read_until(process, f".*{ready}.*\n", seconds=120)[0]
            finally:
                try:
                    process.communicate(timeout=30)
                except subprocess.TimeoutExpired:
                    stop(process)

    @contextmanager
    def memory_node(self) -> Iterator[str]:
        host = f"[{self.address}]" if ":" in self.address else self.address
        memory = (192 << 20) + 200 * self.records
        with self.serving([self.pippin, "memnode", "--listen", f"verbs://{host}:0",
                           "--memory", str(memory)], "serving ") as line:
            yield line.split()[-1]

    def perftest(self, command: Command) -> list[float]:
        """The numbers in its row of results."""
        command = [*command, "--rdma_cm", "--CPU-freq", f"--duration={SECONDS}"]
        with self.serving(command, "Waiting for client"):
            time.sleep(1)  # It says so before it listens.
            out = run([*command, self.address], 120)[0]
        rows = re.findall(r"#bytes.*\n([\d.\s]+)", out)
        if not rows or len(rows[0].split()) < 3:
            raise MeasurementError(f"{command[0]} printed no results: {out}")
        numbers = [float(word) for word in rows[0].split()]
        if numbers[1] == 0:
            raise MeasurementError(f"{command[0]} completed no verb in {SECONDS} seconds; "
                                   "is another program busy on either host?")
        return numbers


def bench_verbs(url: str, verb: str, size: int, depth: int) -> Report:
    return report_of([PIPPIN, "bench", "verbs", "--json", "--fabric", url, "--verb", verb,
                      "--size", str(size), "--depth", str(depth), "--batch", str(BATCH),
                      "--window", str(SECONDS / 2)])


def rates(far: FarHost, repeats: int) -> Iterator[Target]:
    with far.memory_node() as url:
        for verb, size in (("read", 64), ("write", 64), ("cas", 8), ("read", 4096)):
            what = f"{verb} of {size} bytes"
            ours, theirs = Side(f"{what}, Pippin", []), Side(f"{what}, perftest", [])
            flags = [f"--tx-depth={DEPTH}", f"--post_list={BATCH}", f"--cq-mod={BATCH}",
                     *[f"--size={size}"] * (verb != "cas")]
            for _ in range(repeats):
                ours.reports.append(bench_verbs(url, verb, size, DEPTH))
                millions = far.perftest([*PERFTEST[verb], *flags])[-1]
                theirs.reports.append({"ops_per_second": millions * 1e6})
            print(f"    {ours}\n    {theirs}", flush=True)
            yield Target(f"{what}, times perftest", ours.rate / theirs.rate, "at least", 0.8)


def latency(far: FarHost, repeats: int) -> Iterator[Target]:
    ours, theirs = Side("Pippin", []), Side("ib_read_lat", [])
    with far.memory_node() as url:
        for _ in range(repeats):
            ours.reports.append(bench_verbs(url, "read", 64, 1))
            mean_us = far.perftest(["ib_read_lat", "--size=64"])[2]
            theirs.reports.append({"ops_per_second": 1e6 / mean_us})
    print(f"    {1e6 / ours.rate:.3g} us against {1e6 / theirs.rate:.3g}", flush=True)
    yield Target("mean latency, times perftest's", theirs.rate / ours.rate, "at most", 1.25)


def store(far: FarHost, repeats: int) -> Iterator[Target]:
    with far.memory_node() as url:
        ycsb = [PIPPIN, "ycsb", "-P", "workloads/small.properties", "--json", "--fabric", url,
                "-p", f"recordcount={far.records}", "-threads", "512"]
        report_of([*ycsb, "--phase", "load"])
        ycsb += ["--phase", "run", "-p", "operationcount=0", "-p", f"maxexecutiontime={SECONDS}",
                 "-p", "requestdistribution=exactzipfian"]
        half = ["-p", "readproportion=0.5", "-p", "updateproportion=0.5", "--sync"]
        others = ("optimistic+combine+backoff", "cider+combine")
        sides = interleave({
            "reads only": [*ycsb, "-p", "readproportion=1", "-p", "updateproportion=0"],
            **{sync: [*ycsb, *half, sync] for sync in ("auto", *others)}}, repeats)
    for sync in others:
        yield Target(f"half updates: auto, times {sync}", sides["auto"].rate / sides[sync].rate,
                     "at least", 0.97)


def groups_on(far: FarHost) -> dict[str, Callable[[int], Iterator[Target]]]:
    return {f"Verbs on one core and one queue pair, {DEPTH} in flight": partial(rates, far),
            "A READ of 64 bytes that is alone": partial(latency, far),
            "YCSB on every core: 512 clients, 32 bytes, Zipf 0.99": partial(store, far)}
