"""The targets of the tcp fabric and of clusters, beside UCX, Redis and Valkey."""

import json
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Callable, Iterator

from comparison import snapshots
from comparison.measure import PIPPIN, bench, medians, report_of
from comparison.programs import (Command, MeasurementError, free_port, on_first_cpu, on_last_cpu,
                                 read_until, run, running)
from comparison.target import Target
from comparison.testbed import LEASE_SECONDS

RECORDS = 1_000_000


@contextmanager
def memory_node() -> Iterator[tuple[str, int]]:
    """Yields its URL and its process's id."""
    url = f"tcp://127.0.0.1:{free_port()}"
    command = [PIPPIN, "memnode", "--listen", url, "--memory", "1GiB", "--cores", "1"]
    with running(on_first_cpu(command)) as process:
        read_until(process, "serving")
        yield url, process.pid


def ucx_rate(depth: int) -> float:
    port = free_port()
    tool = ["env", "UCX_TLS=tcp", "UCX_NET_DEVICES=lo", "ucx_perftest", "-p", port]
    with running(on_first_cpu(tool)):
        time.sleep(0.5)
        out, _ = run(on_last_cpu([*tool, "127.0.0.1", "-t", "ucp_get", "-s", "64", "-O", str(depth),
                                  "-n", "100000", "-f", "-v"]), 120)
    return float(out.split(",")[-1])


def bare_reads(repeats: int) -> Iterator[Target]:
    with memory_node() as (url, _):
        ours = on_last_cpu(bench("verbs", "--fabric", url, "--depth", 2048, "--window", "1s"))
        rate, *theirs = medians({
            "Pippin, 2048 in flight": lambda: report_of(ours)["ops_per_second"],
            **{f"UCX, {depth} in flight": partial(ucx_rate, depth) for depth in (8, 32, 128, 512)},
        }, repeats)
    yield Target("64-byte READs, times ucp_get at its best", rate / max(theirs), "at least", 10)


def workload_b(repeats: int) -> Iterator[Target]:
    """Both sides have 1,600 requests in flight, and the same Zipf distribution."""
    with ExitStack() as stack:
        ycsb = on_last_cpu([PIPPIN, "ycsb", "-P", "workloads/b.properties", "--json",
                            "--cores", "1", "--fabric", stack.enter_context(memory_node())[0],
                            "-threads", "1600"])
        for setting in (f"recordcount={RECORDS}", "operationcount=4000000", "fieldcount=1",
                        "fieldlength=32", "requestdistribution=exactzipfian"):
            ycsb += ["-p", setting]
        report_of([*ycsb, "--phase", "load"])
        commands = {"Pippin": [*ycsb, "--phase", "run"]}
        for server in filter(shutil.which, ["redis-server", "valkey-server"]):
            port = free_port()
            process = stack.enter_context(running(on_first_cpu(
                [server, "--bind", "127.0.0.1", "--save", "", "--port", port])))
            read_until(process, "Ready to accept")
            load = bench("serve", "--connect", port, "--keys", RECORDS, "--pipeline", 32, "--work")
            report_of([*load, "load"])
            commands[server] = [*load, "ycsb-b"]

        def rate_of(command: Command) -> float:
            return report_of(command)["ops_per_second"]

        ours, *theirs = medians({name: partial(rate_of, each) for name, each in commands.items()},
                                repeats)
    if not theirs:
        raise MeasurementError("there is neither redis-server nor valkey-server in PATH")
    yield Target("YCSB B, times the faster peer", ours / max(theirs), "at least", 1)


def scaling(_repeats: int) -> Iterator[Target]:
    points = json.loads(run(bench("cluster", "--nodes", "1,4,16"))[0])["points"]
    for point in points:
        print(f"    {point['nodes']:3} nodes{point['ops_per_second'] / 1e6:8.1f} M/s, simulated")
    yield Target("16 memory nodes over one",
                 points[-1]["ops_per_second"] / points[0]["ops_per_second"], "at least", 14)


def faults(_repeats: int) -> Iterator[Target]:
    """Two clusters at once, one with two copies and one with three."""
    def play(seed: int) -> dict[str, float]:
        out, log = run([sys.executable, "-m", "comparison.fault_rounds", PIPPIN, "--rounds", "100",
                        "--seed", str(seed)], 3600)
        slowest = sorted((line for line in log.splitlines() if line.startswith("round")),
                         key=lambda line: float(line.split()[-2]))[-3:]
        print("    " + "\n    ".join([out.strip(), *slowest]), flush=True)
        return dict(json.loads(out))

    with ThreadPoolExecutor(2) as pool:
        reports = list(pool.map(play, range(2)))
    yield Target("acknowledged writes lost", sum(each["lost"] for each in reports), "at most", 0)
    yield Target("histories and sums that are wrong", sum(each["wrong"] for each in reports),
                 "at most", 0)
    yield Target(f"seconds without service, with a lease of {LEASE_SECONDS}",
                 max(each["longest_gap"] for each in reports), "at most", LEASE_SECONDS + 1)


GROUPS: dict[str, Callable[[int], Iterator[Target]]] = {
    "Bare verbs over tcp on loopback, a core each side": bare_reads,
    "YCSB B over tcp, 32-byte values, a core each side": workload_b,
    "Snapshots of 10 million keys under half updates, on shm": snapshots.on_shm,
    "Snapshots of 10 million keys under half updates, on tcp": snapshots.on_tcp,
    "Scaling on the simulated network": scaling,
    "200 rounds of faults on real processes": faults,
}
