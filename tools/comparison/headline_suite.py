"""The headline targets: the main job against a local hash table, and what should cost nothing."""

import http.client
import json
import os
import re
import threading
import urllib.request
from contextlib import contextmanager
from functools import partial
from typing import Callable, Iterator

from comparison.main_suite import FLAT_MAP, workload, ycsb
from comparison.measure import PEERS, Side, bench, best_rate, interleave, medians, report_of
from comparison.programs import Command, MeasurementError, free_port, run
from comparison.runtime_suite import sched
from comparison.target import Target

CROWD = 16_384
CLIENTS_PER_CORE = (32, CROWD)


def against_flat_map(work: Command, bound: float, repeats: int) -> Iterator[Target]:
    for cores, label in ((1, "1 core"), (2, "2 cores")):
        commands = {f"Boost, {label}": [FLAT_MAP, *work, "--cores", str(cores)]}
        for clients in CLIENTS_PER_CORE:
            name = f"Pippin, {label}, {clients} clients each"
            commands[name] = [*ycsb(work, cores, cores * clients), "--prefault"]
        sides = interleave(commands, repeats)
        best = best_rate(sides, "Pippin")
        yield Target(f"{label}, times Boost", best / best_rate(sides, "Boost"),
                     "at least", bound)
        yield Target(f"{label}, {CROWD:,} clients each, times the best count",
                     best_rate(sides, f"Pippin, {label}, {CROWD}") / best, "at least", 0.7)


def plain_loops(flags: Command, repeats: int) -> Iterator[Target]:
    """YCSB's driver reads the clock after each call, which would halve Boost's rate."""
    def rate_of(command: Command) -> Callable[[], float]:
        return lambda: report_of(command)["ops_per_second"]

    for call, bounds in ("get", {64: 2, 1: 0.75}), ("get_put", {64: 1.5}), ("multi_get", {1: 1.5}):
        ways = {f"{call}, Boost": rate_of([str(PEERS / "flat_map_calls"), "--only", call, *flags])}
        for fibers in bounds:
            ways[f"{call}, Pippin, fibers: {fibers}"] = rate_of(bench(
                "calls", "--only", call, "--keys", 10**7, "--fibers", fibers, "--window", "1s",
                *flags))
        theirs, *ours = medians(ways, repeats)
        for rate, (fibers, bound) in zip(ours, bounds.items()):
            yield Target(f"{call}, fibers: {fibers}, times Boost", rate / theirs, "at least", bound)


def tail(repeats: int) -> Iterator[Target]:
    sides = interleave({f"{clients} clients": [*ycsb(workload(1, "uniform"), 1, clients),
                                               "--prefault"] for clients in (32, 4096)}, repeats)
    many = sides["4096 clients"]
    yield Target("P99 over the mean", many.median("p99_us") / many.median("mean_us"), "at most", 5)
    yield Target("rate over the best", many.rate / best_rate(sides, ""), "at least", 0.7)


def deadlines(_repeats: int) -> Iterator[Target]:
    def instructions(*flags: str) -> float:
        out, log = run(["valgrind", "--tool=callgrind", f"--callgrind-out-file={os.devnull}",
                        *bench("calls", "--keys", 5000, "--fibers", 64, "--window", "2s", *flags)])
        operations: int = json.loads(out)["points"][0]["operations"]
        return int(re.findall(r"Collected : (\d+)", log)[0]) / operations

    for call in "get", "put":
        yield Target(f"a {call} on shm inside with_timeout, over one outside",
                     instructions("--only", call, "--deadline") / instructions("--only", call),
                     "at most", 1.15)


def one_nic(_repeats: int) -> Iterator[Target]:
    command = bench("cider", "--only", "targets", "--sync", "auto", "--clients", 512)
    rates = {(point["skew"], point["write_percent"]): point["ops_per_second"] / 1e6
             for point in json.loads(run(command)[0])["points"][::-1]}
    yield Target("uniform reads, M/s", rates[0, 0], "at least", 35)
    yield Target("uniform half updates, M/s", rates[0, 50], "at least", 26)
    yield Target("half updates, Zipf 0.99, M/s", rates[0.99, 50], "at least", 32)


def replication(_repeats: int) -> Iterator[Target]:
    for copies in 2, 3:
        lone = report_of(bench("cluster", "--nodes", 4, "--copies", copies, "--updates", 100,
                               "--cores-per-node", 1, "--clients-per-core", 1))
        yield Target(f"mean microseconds of a lone write with {copies} copies",
                     1e6 * lone["clients"] / lone["ops_per_second"], "at most", 13)
    busy = report_of(bench("cluster", "--nodes", 4, "--copies", 2, "--updates", 50))
    yield Target("half updates on 4 nodes with 2 copies, M/s", busy["ops_per_second"] / 1e6,
                 "at least", 50)


def published(letter: str) -> Command:
    return ["-P", f"workloads/{letter}.properties", "-p", "operationcount=4000000", "--json"]


def skew(_repeats: int) -> Iterator[Target]:
    """A seed fixes the simulation, so nothing is repeated."""
    counts = (512, 2048, CROWD)
    command = bench("cider", "--only", "skew", "--sync", "auto",
                    "--clients", ",".join(map(str, counts)))
    rates = {(point["clients"], point["skew"]): point["ops_per_second"]
             for point in json.loads(run(command)[0])["points"]}
    for clients in counts:
        skewed, uniform = rates[clients, 0.99], rates[clients, 0]
        print(f"    {skewed / 1e6:.3g} M/s against {uniform / 1e6:.3g}", flush=True)
        yield Target(f"{clients:,} clients, times uniform keys", skewed / uniform, "at least", 0.9)


def switch(repeats: int) -> Iterator[Target]:
    ours, bare = interleave({"yield among 1,000": sched("yield", 1000),
                             "jump_fcontext": [str(PEERS / "bare_switch")]}, repeats).values()
    yield Target("a yield, in bare switches", bare.rate / ours.rate, "at most", 2)


@contextmanager
def scraped_port() -> Iterator[str]:
    """Of a program that is to run meanwhile, for several seconds."""
    port = free_port()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    done, pages = threading.Event(), []

    def scrape() -> None:
        while not done.wait(1):
            try:
                with opener.open(f"http://127.0.0.1:{port}/metrics", timeout=5) as page:
                    pages.append(page.read())
            except (OSError, http.client.HTTPException):
                continue  # The program is starting, or has ended.

    scraper = threading.Thread(target=scrape)
    scraper.start()
    try:
        yield port
    finally:
        done.set()
        scraper.join()
    if sum(b"pippin_store_operations_total" in page for page in pages) < 2:
        raise MeasurementError("the metrics could not be scraped")


def metrics(repeats: int) -> Iterator[Target]:
    """The effect is far below the noise of one run, so there are three times the repeats."""
    command = ycsb([*workload(0.5, "zipfian", 10**6, 0), "-p", "maxexecutiontime=3"], 2, 256)
    plain, scraped = Side("metrics off", []), Side("metrics on, scraped every second", [])
    for turn in range(6 * repeats):
        if turn % 4 in (0, 3):  # Each goes first as often.
            plain.reports.append(report_of(command))
            continue
        with scraped_port() as port:
            scraped.reports.append(report_of([*command, "--metrics", port]))
    print(f"    {plain}\n    {scraped}", flush=True)
    yield Target("per cent slower", 100 * (1 - scraped.rate / plain.rate), "under", 2)


GROUPS: dict[str, Callable[[int], Iterator[Target]]] = {
    "10 M records of 32 bytes, uniform": partial(plain_loops, []),
    "10 M records of 32 bytes, Zipfian": partial(plain_loops, ["--zipfian"]),
    "10 M records of 32 bytes, 4,096 clients": tail,
    "Deadlines, in instructions": deadlines,
    **{f"1 M records of 1 KB: YCSB {letter.upper()}":
       partial(against_flat_map, published(letter), 0.6 if letter in "af" else 1)
       for letter in "abcdf"},
    "Simulated: auto, half updates, Zipf 0.99": skew,
    "Simulated: one NIC, 512 clients": one_nic,
    "Simulated: replication": replication,
    "Fibers": switch,
    "Metrics": metrics,
}
