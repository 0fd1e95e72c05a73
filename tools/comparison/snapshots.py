"""What dumps and checkpoints cost a store of 10 million keys that is busy."""

import os
import statistics
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Iterator

from comparison.measure import PIPPIN, Report, report_of
from comparison.programs import (Command, MeasurementError, free_port, on_first_cpu, on_last_cpu,
                                 read_until, running)
from comparison.target import Target

SECONDS = 8
LONGEST_SNAPSHOT_SECONDS = 120
FILES = {"dumps": "dump", "checkpoints": "checkpoint"}


def load_on(url: str, threads: int) -> Command:
    """Uniform keys are the worst case: nearly every update replaces a record of the moment."""
    return on_last_cpu([
        PIPPIN, "ycsb", "-P", "workloads/small.properties", "--json", "--cores", "1",
        "--fabric", url, "-threads", str(threads), "-p", "requestdistribution=uniform",
        "-p", "operationcount=1000000000", "-p", f"maxexecutiontime={SECONDS}"])


def run_beside(name: str, load: Command, folder: str) -> list[Report]:
    """Runs the load until a snapshot is finished, since one that stalls would cost nothing."""
    began = time.time()
    reports = [report_of(load)]
    if name not in FILES:
        return reports
    file = Path(folder) / FILES[name]
    while not file.exists() or file.stat().st_mtime < began:
        if time.time() - began > LONGEST_SNAPSHOT_SECONDS:
            raise MeasurementError(f"no {file.name} was finished under load")
        reports.append(report_of(load))
    print(f"    a {file.name} was finished after {file.stat().st_mtime - began:.0f} s")
    return reports


def measure(url: str, threads: int, repeats: int) -> Iterator[Target]:
    """The node and the snapshots, one after another, share a processor; the client has one."""
    runs: dict[str, list[Report]] = {"nothing": [], "dumps": [], "checkpoints": []}
    load = load_on(url, threads)
    with tempfile.TemporaryDirectory() as folder:
        node = on_first_cpu([PIPPIN, "memnode", "--listen", url, "--memory", "2GiB", "--cores", "1",
                             "--data-dir", folder, "--checkpoint-every"])
        dump = on_first_cpu([PIPPIN, "kv", "dump", f"{folder}/dump", "--every", "1ms",
                             "--fabric", url])
        for repeat in range(repeats):
            for period, names in ("1h", ["nothing", "dumps"]), ("1ms", ["checkpoints"]):
                with running([*node, period]) as process:
                    read_until(process, "serving")
                    if repeat == 0 and "nothing" in names:
                        report_of([*load, "--phase", "load", "-p", "maxexecutiontime=600"])
                    for name in names:
                        with ExitStack() as stack:
                            if name == "dumps":
                                stack.enter_context(running(dump))
                            runs[name] += run_beside(name, [*load, "--phase", "run"], folder)
                    process.terminate()
                    read_until(process, "saved the memory")
    rates = {name: statistics.mean(each["ops_per_second"] for each in reports)
             for name, reports in runs.items()}
    for name, reports in runs.items():
        longest = max(each["max_us"] for each in reports) / 1000
        print(f"    beside {name:12}{rates[name] / 1e6:6.2f} M/s; longest call {longest:.1f} ms")
        if name != "nothing":
            yield Target(f"the rate beside {name}", rates[name] / rates["nothing"], "at least", 0.8)
            yield Target(f"the longest call beside {name}, in ms", longest, "at most", 100)


def on_tcp(repeats: int) -> Iterator[Target]:
    return measure(f"tcp://127.0.0.1:{free_port()}", 1024, repeats)


on_shm = partial(measure, f"shm://snapshots-{os.getpid()}", 64)
