"""Runs the programs that measure, in turn, and takes medians."""

import json
import shlex
import statistics
from dataclasses import dataclass
from typing import Callable

from comparison.programs import ROOT, Command, MeasurementError, run

BUILD = ROOT / "build" / "compare"
PIPPIN = str(BUILD / "pippin")
PEERS = BUILD / "tools/peers"

Report = dict[str, float]


def bench(suite: str, *flags: object) -> Command:
    return [PIPPIN, "bench", suite, "--json", *map(str, flags)]


def report_of(command: Command) -> Report:
    """Runs a program that prints one JSON object. One that did not do all its work is no result."""
    whole = json.loads(run(command)[0])
    report: Report = whole["points"][0] if "points" in whole else whole
    if report.get("errors", 0) or report.get("misses", 0):
        raise MeasurementError(f"{shlex.join(command)} had errors or misses")
    return report


@dataclass(frozen=True)
class Side:
    """The repeated reports of one command."""

    name: str
    reports: list[Report]

    def median(self, field: str) -> float:
        return statistics.median(report[field] for report in self.reports)

    @property
    def rate(self) -> float:
        return self.median("ops_per_second")

    def __str__(self) -> str:
        rates = [report["ops_per_second"] / 1e6 for report in self.reports]
        tail = f", P99 {self.median('p99_us'):.2f} us" if "p99_us" in self.reports[0] else ""
        return (f"{self.name:<44}{self.rate / 1e6:7.3g} M/s ({min(rates):.3g} to {max(rates):.3g})"
                + tail)


def interleave(commands: dict[str, Command], repeats: int) -> dict[str, Side]:
    """Runs each command once, then each again, so that a drifting machine treats all alike."""
    sides = {name: Side(name, []) for name in commands}
    for _ in range(repeats):
        for name, command in commands.items():
            sides[name].reports.append(report_of(command))
    for side in sides.values():
        print(f"    {side}", flush=True)
    return sides


def best_rate(sides: dict[str, Side], prefix: str) -> float:
    return max(side.rate for name, side in sides.items() if name.startswith(prefix))


def medians(ways: dict[str, Callable[[], float]], repeats: int) -> list[float]:
    rounds = [[way() for way in ways.values()] for _ in range(repeats)]
    for name, rates in zip(ways, zip(*rounds)):
        print(f"    {name:<56}{statistics.median(rates) / 1e6:7.3g} M/s",
              f"({min(rates) / 1e6:.3g} to {max(rates) / 1e6:.3g})", flush=True)
    return [statistics.median(rates) for rates in zip(*rounds)]
