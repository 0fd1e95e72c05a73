"""The targets of the main job: fibers, and YCSB on the store."""

import re
from functools import partial
from typing import Callable, Iterator

from comparison.measure import PEERS, PIPPIN, best_rate, interleave, report_of
from comparison.programs import ROOT, Command, MeasurementError, run
from comparison.runtime_suite import against_boost, sched
from comparison.target import Target

IDLE = str(PEERS / "idle")
FLAT_MAP = str(PEERS / "flat_map_ycsb")
CLIENTS_PER_CORE = (20, 128)


def workload(reads: float, distribution: str, records: int = 10**7,
             operations: int = 10**7) -> Command:
    properties = {"readproportion": reads, "updateproportion": 1 - reads, "recordcount": records,
                  "requestdistribution": distribution, "operationcount": operations}
    flags = [word for key, value in properties.items() for word in ("-p", f"{key}={value}")]
    return ["-P", "workloads/small.properties", "--json", *flags]


def ycsb(work: Command, cores: int, clients: int, sync: str = "auto") -> Command:
    return [PIPPIN, "ycsb", *work, "--cores", str(cores), "-threads", str(clients),
            "--sync", sync]


def fibers(repeats: int) -> Iterator[Target]:
    yield against_boost("yield among 1,000", "yield", 1_000, repeats)
    yield against_boost("spawn and join", "spawn", 2, repeats)


def store(reads: float, distribution: str, repeats: int) -> Iterator[Target]:
    work = workload(reads, distribution)
    commands = {"Boost, 1 core": [FLAT_MAP, *work, "--cores", "1"]}
    for cores, label in ((1, "1 core"), (2, "2 cores")):
        for clients in (cores * each for each in CLIENTS_PER_CORE):
            commands[f"Pippin, {label}, {clients} clients"] = ycsb(work, cores, clients)
    sides = interleave(commands, repeats)
    one = best_rate(sides, "Pippin, 1 core")
    yield Target("one core, times Boost", one / best_rate(sides, "Boost"), "at least", 1)
    yield Target("two cores, times one", best_rate(sides, "Pippin, 2 cores") / one, "at least", 1.7)


def contention(repeats: int) -> Iterator[Target]:
    work = workload(0.5, "zipfian")
    runs = [("auto", 4096), ("optimistic+combine+backoff", 4096),
            *(("optimistic", clients) for clients in (16, 32, 64, 256, 4096))]
    sides = interleave({f"{sync}, {clients} clients": ycsb(work, 2, clients, sync)
                        for sync, clients in runs}, repeats)
    auto = sides["auto, 4096 clients"]
    yield Target("auto, times optimistic at its best client count",
                 auto.rate / best_rate(sides, "optimistic,"), "at least", 1)
    yield Target("auto, times optimistic+combine+backoff",
                 auto.rate / best_rate(sides, "optimistic+"), "at least", 1)
    yield Target("verbs per operation", auto.median("verbs_per_op"), "at most", 3.5)


def calls_per_operation(counter: Command, pattern: str) -> float:
    """By the difference between a short run and a long one, which leaves out starting up."""
    def calls(operations: int) -> int:
        work = workload(0.5, "zipfian", 10**5, operations)
        counts = re.findall(pattern, run([*counter, *ycsb(work, 1, 64)])[1], re.MULTILINE)
        if not counts:
            raise MeasurementError(f"{' '.join(counter)} printed no count")
        return sum(map(int, counts))

    short, long = 10**6, 11 * 10**6
    return max(calls(long) - calls(short), 0) / (long - short)


def steady_state(_repeats: int) -> Iterator[Target]:
    # What remains goes with time, not with operations: the driver's progress check, for one.
    none = 1e-4
    allocations = calls_per_operation(["env", "LD_PRELOAD=libmemusage.so"], r"alloc\|\S* +(\d+)")
    yield Target("heap allocations per operation", allocations, "under", none)
    system_calls = calls_per_operation(["strace", "-f", "-c", "-U", "calls"], r"(\d+) total$")
    yield Target("system calls per operation", system_calls, "under", none)
    idle = report_of([IDLE])["percent_of_core"]
    yield Target("idle, percent of a core", idle, "under", 1)


def parked(_repeats: int) -> Iterator[Target]:
    guest = [str(ROOT / "tools/softroce-vm")]
    for where, prefix in (("here", ["env"]), ("on the guest's Linux", guest)):
        size = report_of([*prefix, *sched("timers", 100_000)])["kib_per_fiber"]
        yield Target(f"KiB resident each, {where}", size, "under", 10)


GROUPS: dict[str, Callable[[int], Iterator[Target]]] = {
    "Fibers": fibers,
    **{f"10 M records of 32 bytes on shm: {mix}, {distribution}":
       partial(store, reads, distribution)
       for mix, reads in (("reads only", 1), ("half updates", 0.5))
       for distribution in ("uniform", "zipfian")},
    "Contention on shm: half updates, zipfian, two cores": contention,
    "Steady state": steady_state,
    "100,000 parked fibers": parked,
}
