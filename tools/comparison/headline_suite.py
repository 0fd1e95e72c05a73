"""The headline targets: the main job against a local hash table, and what should cost nothing."""

import http.client
import json
import threading
import urllib.request
from contextlib import contextmanager
from functools import partial
from typing import Callable, Iterator

from comparison.main_suite import CUCKOO, workload, ycsb
from comparison.measure import PEERS, Side, bench, best_rate, interleave, report_of
from comparison.programs import Command, MeasurementError, free_port, run
from comparison.runtime_suite import sched
from comparison.target import Target

CROWD = 16_384
CLIENTS_PER_CORE = (20, 128, CROWD)


def against_cuckoo(work: Command, bound: float, repeats: int) -> Iterator[Target]:
    for cores, label in ((1, "1 core"), (2, "2 cores")):
        commands = {f"libcuckoo, {label}": [CUCKOO, *work, "--cores", str(cores)]}
        for clients in CLIENTS_PER_CORE:
            name = f"Pippin, {label}, {clients} clients each"
            commands[name] = [*ycsb(work, cores, cores * clients), "--prefault"]
        sides = interleave(commands, repeats)
        best = best_rate(sides, "Pippin")
        yield Target(f"{label}, times libcuckoo", best / best_rate(sides, "libcuckoo"),
                     "at least", bound)
        yield Target(f"{label}, {CROWD:,} clients each, times the best count",
                     best_rate(sides, f"Pippin, {label}, {CROWD}") / best, "at least", 0.7)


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
    **{f"10 M records of 32 bytes: {mix}, {distribution}":
       partial(against_cuckoo, workload(reads, distribution), 2)
       for mix, reads in (("reads only", 1), ("half updates", 0.5))
       for distribution in ("uniform", "zipfian")},
    **{f"1 M records of 1 KB: YCSB {letter.upper()}":
       partial(against_cuckoo, published(letter), 0.6 if letter in "af" else 1)
       for letter in "abcdf"},
    "Simulated: auto, half updates, Zipf 0.99": skew,
    "Fibers": switch,
    "Metrics": metrics,
}
