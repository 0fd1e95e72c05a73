"""The targets of CIDER's evaluation, simulated. A seed fixes them, so nothing is repeated."""

import json
import time
from typing import Any, Callable, Iterator

from comparison.measure import BUILD, PIPPIN, report_of
from comparison.programs import run
from comparison.target import Target

Point = dict[str, Any]


def policies(points: list[Point], **given: Any) -> dict[str, Point]:
    wanted = {"experiment": "targets", "clients": 512, "skew": 0.99, "write_percent": 50, **given}
    return {point["sync"]: point for point in points if wanted.items() <= point.items()}


def auto_against_the_rest(points: list[Point], **given: Any) -> tuple[float, float]:
    """Its throughput over the highest of the others, and their lowest P99 over its own."""
    others = policies(points, **given)
    auto = others.pop("auto")
    return (auto["ops_per_second"] / max(point["ops_per_second"] for point in others.values()),
            min(point["p99_us"] for point in others.values()) / auto["p99_us"])


def evaluation(_repeats: int) -> Iterator[Target]:
    start = time.monotonic()
    output = run([PIPPIN, "bench", "cider", "--keys", "60000000", "--json"],
                 deadline_seconds=3600)[0]
    yield Target("minutes for the whole of bench cider", (time.monotonic() - start) / 60,
                 "under", 15)
    (BUILD / "cider.json").write_text(output)
    points = json.loads(output)["points"]

    rates = [policies(points, clients=clients)["optimistic+combine"]["ops_per_second"]
             for clients in (32, 64, 128, 256, 512)]
    yield Target("optimistic at 512 clients, times its peak", rates[-1] / max(rates), "under", 1)
    cider, optimistic = (policies(points)[name] for name in ("cider+combine", "optimistic+combine"))
    yield Target("cider's throughput, times optimistic's",
                 cider["ops_per_second"] / optimistic["ops_per_second"], "at least", 6.6)
    yield Target("cider's P99, times lower", optimistic["p99_us"] / cider["p99_us"], "at least", 5)

    rate = {name: point["ops_per_second"] for name, point in policies(points).items()}
    yield Target("cider's throughput, times auto's", rate["cider+combine"] / rate["auto"],
                 "at least", 0.9)
    yield Target("mcs, millions a second", rate["mcs+combine"] / 1e6, "at least", 12)
    counter = policies(points, experiment="counter", skew=0, write_percent=100)["auto"]
    yield Target("adds to one key, millions a second", counter["ops_per_second"] / 1e6,
                 "at least", 0.8)

    for writes, bound in ((50, 1), (100, 1.2)):
        ratio, tail = auto_against_the_rest(points, write_percent=writes)
        yield Target(f"{writes}% writes: auto, times the best other", ratio, "at least", bound)
        yield Target(f"{writes}% writes: auto's P99, times lower", tail, "at least", 3)
    yield Target("uniform keys: auto, times the best other",
                 auto_against_the_rest(points, skew=0)[0], "at least", 0.97)
    yield Target("95% reads: auto, times the best other",
                 auto_against_the_rest(points, write_percent=5)[0], "at least", 0.97)


def speed(_repeats: int) -> Iterator[Target]:
    """The time includes starting and loading; the count of verbs does not."""
    start = time.monotonic()
    report = report_of([PIPPIN, "ycsb", "-P", "workloads/small.properties", "--json",
                        "-p", "recordcount=100000", "-p", "operationcount=5000000",
                        "--fabric", "sim://", "--cores", "128", "-threads", "512"])
    yield Target("millions of verbs per second of real time",
                 report["verbs"] / 1e6 / (time.monotonic() - start), "at least", 1)


def hot_lock(_repeats: int) -> Iterator[Target]:
    report = report_of([PIPPIN, "bench", "lock", "--fabric", "sim://", "--cores", "64",
                        "--clients", "8", "--names", "1", "--readers", "0", "--json"])
    yield Target("thousands of acquisitions a second", report["ops_per_second"] / 1e3,
                 "at least", 400)


GROUPS: dict[str, Callable[[int], Iterator[Target]]] = {
    "The simulator's speed": speed,
    "One hot lock, simulated: 64 cores of 8 clients": hot_lock,
    "CIDER's evaluation, simulated: hash index, 512 clients, Zipf 0.99": evaluation,
}
