"""The targets of the whole store: the tree, growth, and the use of memory."""

import json
from typing import Callable, Iterator

from comparison.main_suite import workload, ycsb
from comparison.measure import PEERS, bench, best_rate, interleave, report_of
from comparison.programs import Command, run
from comparison.target import Target

BTREE = str(PEERS / "btree_ycsb")


def simulated_tree(_repeats: int) -> Iterator[Target]:
    baseline, cider, auto = policies = ("optimistic+combine", "cider+combine", "auto")
    # In the usual 10 ms, the cores' caches of nodes would still be cold.
    command = bench("cider", "--only", "clients", "--index", "tree", "--keys", 60_000_000,
                    "--clients", 512, "--window", "200ms", "--sync", ",".join(policies))
    rates = {point["sync"]: point["ops_per_second"]
             for point in json.loads(run(command, deadline_seconds=3600)[0])["points"]
             if point["write_percent"] == 50}
    for name in policies:
        print(f"    {name:<44}{rates[name] / 1e6:7.2f} M/s, simulated", flush=True)
    print(f"    {cider} is {rates[cider] / rates[baseline]:.2f} times {baseline};",
          "the paper measured 6.6", flush=True)
    yield Target(f"auto, times {baseline}", rates[auto] / rates[baseline], "at least", 6.6)


def against_btree(what: str, work: Command, bound: float, repeats: int) -> Target:
    commands = {f"{what}, absl::btree_map": [BTREE, *work, "--cores", "1"],
                f"{what}, absl::btree_map, values apart": [BTREE, *work, "--cores", "1", "--apart"],
                f"{what}, Pippin, 20 clients": [*ycsb(work, 1, 20), "--index", "tree"]}
    sides = interleave(commands, repeats)
    ratio = best_rate(sides, f"{what}, Pippin") / best_rate(sides, f"{what}, absl")
    return Target(f"{what}, times absl::btree_map", ratio, "at least", bound)


def tree(repeats: int) -> Iterator[Target]:
    yield against_btree("reads", workload(1, "uniform", operations=5 * 10**6), 1, repeats)
    scans = [word for setting in ("readproportion=0", "scanproportion=1", "minscanlength=50",
                                  "maxscanlength=50") for word in ("-p", setting)]
    yield against_btree("scans of 50", [*workload(1, "uniform", operations=10**6), *scans], 0.5,
                        repeats)


def load(keys: int, value_size: int) -> Command:
    return bench("store", "--only", "load", "--keys", keys, "--value-size", value_size)


def hash_load(repeats: int) -> Iterator[Target]:
    few, many = interleave({f"loading {keys:,} keys": load(keys, 16)
                            for keys in (5 * 10**6, 50 * 10**6)}, repeats).values()
    yield Target("cost of a key among 50 M, times 5 M", few.rate / many.rate, "at most", 1.5)


def space(_repeats: int) -> Iterator[Target]:
    report = report_of(load(10**7, 100))
    print(f"    records and index alone: {report['used_over_payload']:.3f}", flush=True)
    yield Target("all that is taken of the node, times the payload", report["taken_over_payload"],
                 "at most", 1.4)


def drift(_repeats: int) -> Iterator[Target]:
    report = report_of(bench("store", "--only", "drift", "--operations", 2 * 10**8, "--cores", 2))
    print(f"    {report['ops_per_second'] / 1e6:.2f} M/s; {report['collections']} collections,",
          f"which moved {report['moved_mib']} MiB", flush=True)
    yield Target("clients that ran out of memory", report["out_of_memory"], "at most", 0)


def stalls(_repeats: int) -> Iterator[Target]:
    command = bench("store", "--only", "stall", "--value-size", 32)
    points = json.loads(run(command)[0])["points"]
    yield Target("the longest call, in ms", max(point["longest_ms"] for point in points),
                 "at most", 10)


GROUPS: dict[str, Callable[[int], Iterator[Target]]] = {
    "The tree, simulated: 60 M keys, 512 clients, half writes, Zipf 0.99": simulated_tree,
    "The tree on shm: one core, 10 M records of 32 bytes": tree,
    "The hash index on shm: loading from empty": hash_load,
    "Space: 10 M records of 16 and 100 bytes": space,
    "200 M operations whose values drift from 16 bytes to 4 KiB and back": drift,
    "Stalls by growth, eviction and collection, among 10 M keys": stalls,
}
