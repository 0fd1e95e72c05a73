"""Runs the programs that measure, in turn, and takes medians."""

import json
import shlex
import statistics
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build" / "compare"

Command = list[str]
Report = dict[str, float]


class MeasurementError(Exception):
    pass


def run(command: Command, deadline_seconds: int = 900) -> tuple[str, str]:
    """Returns standard output and standard error."""
    with subprocess.Popen(command, cwd=ROOT, text=True, stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            out, err = process.communicate(timeout=deadline_seconds)
        except subprocess.TimeoutExpired:
            out, err = "", f"it did not end in {deadline_seconds} seconds"
        finally:
            stop(process)
    if process.returncode != 0 or not out:
        raise MeasurementError(f"{shlex.join(command)} failed: {err.strip()}")
    return out, err


def stop(process: "subprocess.Popen[str]") -> None:
    process.terminate()
    try:
        process.wait(timeout=10)
    except subprocess.TimeoutExpired:
        process.kill()


def report_of(command: Command) -> Report:
    """Runs a program that prints one JSON object. One that did not do all its work is no result."""
    report: Report = json.loads(run(command)[0])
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
        return (f"{self.name:<44}{self.rate / 1e6:7.2f} M/s ({min(rates):.2f} to {max(rates):.2f}),"
                f" P99 {self.median('p99_us'):.2f} us")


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
