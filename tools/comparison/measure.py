"""Runs the programs that measure, in turn, and takes medians."""

import json
import os
import re
import select
import shlex
import signal
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, NoReturn

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build" / "compare"
PEERS = BUILD / "tools/peers"

Command = list[str]
Report = dict[str, float]


class MeasurementError(Exception):
    pass


def exit_with(name: str, main: Callable[[], int]) -> NoReturn:
    """SIGTERM unwinds `main` as Ctrl-C does."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(f"{name}: stopped")
    except MeasurementError as error:
        sys.exit(f"{name}: {error}")


def bench(suite: str, *flags: object) -> Command:
    return [str(BUILD / "pippin"), "bench", suite, "--json", *map(str, flags)]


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
    whole = json.loads(run(command)[0])
    report: Report = whole["points"][0] if "points" in whole else whole
    if report.get("errors", 0) or report.get("misses", 0):
        raise MeasurementError(f"{shlex.join(command)} had errors or misses")
    return report


class Server:
    """A program on the first CPU that says where it listens. It is stopped on leaving a `with`."""

    def __init__(self, command: Command) -> None:
        first_cpu = str(min(os.sched_getaffinity(0)))
        self.process = subprocess.Popen(["taskset", "-c", first_cpu, *command], text=True,
                                        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                        stderr=subprocess.DEVNULL)
        self.pid = self.process.pid
        out = self.process.stdout
        line = out.readline() if out and select.select([out], [], [], 30)[0] else ""
        if not line.startswith("listening on "):
            stop(self.process)
            raise MeasurementError(f"{shlex.join(command)} did not start to listen")
        self.address = line.split()[-1]

    def peak_mebibytes(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) / 1024

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_failure: object) -> None:
        stop(self.process)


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
