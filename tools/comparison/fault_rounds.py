"""Kills, pauses and cuts off each kind of process in a cluster under load, and checks the history.

Usage: PYTHONPATH=tools python3 -m comparison.fault_rounds PIPPIN [--rounds N] [--seed N]
       PYTHONPATH=tools python3 -m comparison.fault_rounds PIPPIN --procedures [--seed N]

It prints one JSON object, and exits with 1 if any history was wrong.
"""

import argparse
import itertools
import json
import os
import random
import signal
import socket
import sys
import threading
import time
from pathlib import Path
from typing import BinaryIO, Iterator

from comparison.procedures import ACCOUNTS, PROCEDURES, cut_the_power
from comparison.programs import MeasurementError, exit_with
from comparison.testbed import CHECKPOINT_SECONDS, LEASE_SECONDS, Host, Testbed, isolated, shell

FAULTS = [("kill", "node"), ("pause", "client"), ("cut", "etcd"), ("pause", "node"),
          ("cut", "client"), ("kill", "etcd"), ("cut", "node"), ("kill", "client"),
          ("pause", "etcd"), ("restart", "node"), ("drain", "node")]
HOT_KEYS = 24
WORKERS_PER_CLIENT = 3

Reply = str | None | list["Reply"]
Call = dict[str, object]


class Line:
    """A connection to a front end. Any failure is an OSError, and leaves the outcome unknown."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.file: BinaryIO | None = None

    def call(self, *commands: list[str]) -> Reply:
        """Returns the last reply."""
        try:
            if self.file is None:
                self.socket = socket.socket(socket.AF_UNIX)
                self.socket.settimeout(60)
                self.socket.connect(self.path)
                self.file = self.socket.makefile("rb")
            text = "".join(" ".join(words) + "\r\n" for words in commands)
            self.socket.sendall(text.encode())
            return [self.reply(self.file) for _ in commands][-1]
        except OSError:
            self.file = None
            raise

    def reply(self, file: BinaryIO) -> Reply:
        line = file.readline().decode().rstrip()
        if line[:1] in ("", "-"):
            raise OSError(line)
        if line[0] == "*":
            return [self.reply(file) for _ in range(int(line[1:]))]
        if line[0] == "$":
            return None if line == "$-1" else file.readline().decode().rstrip()
        return line[1:]


class Worker(threading.Thread):
    """Calls on keys that all share, writes keys that nobody touches again, and moves money."""

    def __init__(self, number: int, client: Host, line: Line) -> None:
        super().__init__(daemon=True)
        self.number, self.client, self.line = number, client, line
        self.draw = random.Random(number)
        self.calls: list[Call] = []
        self.acknowledged: list[str] = []
        self.wrong_sums = 0
        self.last_served = time.monotonic()
        self.longest_gap = 0.0
        self.is_over = False

    def run(self) -> None:
        for turn in itertools.takewhile(lambda _: not self.is_over, itertools.count()):
            try:
                self.step(f"{self.number}.{turn}")
                self.longest_gap = max(self.longest_gap, time.monotonic() - self.last_served)
                self.last_served = time.monotonic()
            except OSError:
                time.sleep(0.02)
            time.sleep(self.draw.random() * 0.004)

    def step(self, name: str) -> None:
        kind = self.draw.choices(["get", "put", "modify", "insert", "erase", "new", "move", "sum"],
                                 [8, 4, 2, 1, 1, 2, 1, 1])[0]
        if kind == "new":
            self.line.call(["SET", name, name])
            self.acknowledged.append(name)
        elif kind == "move":
            one, other = self.draw.sample(ACCOUNTS, 2)
            self.line.call(["MULTI"], ["INCR", one], ["DECR", other], ["EXEC"])
        elif kind == "sum":
            sums = self.line.call(["MGET", *ACCOUNTS]) or []
            self.wrong_sums += sum(int(str(each or 0)) for each in sums) != 0
        else:
            self.record(kind, f"hot{self.draw.randrange(HOT_KEYS)}", name)

    def record(self, kind: str, key: str, value: str) -> None:
        command = {"get": ["GET", key], "put": ["SET", key, value], "erase": ["DEL", key],
                   "insert": ["SETNX", key, value], "modify": ["GETSET", key, value]}[kind]
        call: Call = {"client": self.number, "op": kind, "key": key, "began": time.monotonic_ns()}
        if value in command:
            call["value"] = value
        try:
            reply = self.line.call(command)
        except OSError as error:
            # One that never reached a front end has had no effect.
            if kind != "get" and not isinstance(error, (ConnectionRefusedError, FileNotFoundError)):
                self.calls.append(call | {"op": "put" if kind == "modify" else kind, "ended": None})
            raise
        call["ended"] = time.monotonic_ns()
        if kind in ("get", "modify"):
            call["seen"] = reply
        elif kind != "put":
            call["result"] = reply == "1"
        self.calls.append(call)


def strike(testbed: Testbed, fault: str, victim: Host, seconds: float) -> None:
    if fault == "drain":
        testbed.cluster("drain", testbed.url_of(victim), "--wait", "60")
        testbed.cluster("drain", testbed.url_of(victim), "--undo")
    elif fault == "pause":
        victim.process.send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        victim.process.send_signal(signal.SIGCONT)
    elif fault == "cut":
        victim.plug(False)
        time.sleep(seconds)
        victim.plug(True)
    else:
        victim.end(signal.SIGKILL if fault == "kill" else signal.SIGTERM)
        time.sleep(seconds)
        victim.start()


def await_health(testbed: Testbed, workers: list[Worker]) -> None:
    deadline, healed = time.monotonic() + 120, time.monotonic()
    while time.monotonic() < deadline:
        status = json.loads(testbed.cluster("status", "--json", "--wait", "60"))
        if ([node["state"] for node in status["nodes"] if node["partitions"]] == ["up"] * 3 and
                all(each.last_served > healed for each in workers)):
            break
        time.sleep(0.1)
    else:
        raise MeasurementError("the cluster has not healed in two minutes")
    for host in testbed.hosts():
        if host.process.poll() is not None:
            raise MeasurementError(f"{host.name} has died: {host.log.read_text()[-2000:]}")


def play(testbed: Testbed, workers: list[Worker], rounds: int, seed: int) -> Iterator[float]:
    """Yields for each round how long a client that was not struck went without an answer."""
    draw = random.Random(seed)
    for number in range(rounds):
        fault, kind = FAULTS[number % len(FAULTS)]
        if fault == "drain" and seed % 2:  # Three copies leave no node to spare.
            fault = "restart"
        victim = draw.choice([each for each in testbed.hosts() if each.name.startswith(kind)])
        for each in workers:
            each.longest_gap = 0
        strike(testbed, fault, victim, draw.choice([0.3, 1, 1.6, 1.6]) * LEASE_SECONDS)
        await_health(testbed, workers)
        gap = max(each.longest_gap for each in workers if each.client is not victim)
        print(f"round {number + 1}: {fault} {victim.name}; served again in {gap:.2f} s",
              file=sys.stderr, flush=True)
        yield gap


def operate(testbed: Testbed, workers: list[Worker]) -> Iterator[float]:
    """As `play`, for the procedures of an operator."""
    for procedure in PROCEDURES:
        for each in workers:
            each.longest_gap = 0
        procedure(testbed)
        await_health(testbed, workers)
        gap = max(each.longest_gap for each in workers)
        print(f"{procedure.__name__}: served again in {gap:.2f} s", file=sys.stderr, flush=True)
        yield gap


def count_lost_in_a_power_cut(testbed: Testbed, line: Line, written: list[str]) -> int:
    """Of keys that have had time for a checkpoint, with new transfers under way."""
    busy = Worker(len(written), testbed.clients[0], Line(line.path))
    busy.start()
    time.sleep(3 * CHECKPOINT_SECONDS)
    cut_the_power(testbed)
    busy.is_over = True
    return sum(line.call(["GET", name]) != name for name in written)


def is_linearizable(testbed: Testbed, calls: list[Call]) -> bool:
    history = testbed.folder / "history.jsonl"
    header: Call = {"format": "pippin-history", "version": 1, "start": "absent"}
    history.write_text("".join(json.dumps(line) + "\n" for line in [header, *calls]))
    verdict = testbed.run("check", str(history))
    print((verdict.stdout + verdict.stderr)[:3000], file=sys.stderr)
    return verdict.returncode == 0


def examine(testbed: Testbed, rounds: int, seed: int, has_operator: bool) -> dict[str, float]:
    workers = [Worker(number, client, Line(testbed.socket_of(client)))
               for number, client in enumerate(testbed.clients * WORKERS_PER_CLIENT)]
    for each in workers:
        each.start()
    await_health(testbed, workers)
    gaps = list(operate(testbed, workers) if has_operator else play(testbed, workers, rounds, seed))
    for each in workers:
        each.is_over = True
        each.join(60)
    last = workers[0]
    for key in range(HOT_KEYS):
        last.record("get", f"hot{key}", "")
    written = [name for each in workers for name in each.acknowledged]
    calls = [call for each in workers for call in each.calls]
    lost = sum(last.line.call(["GET", name]) != name for name in written)
    if has_operator:
        lost += count_lost_in_a_power_cut(testbed, last.line, written)
    return {"rounds": len(gaps), "calls": len(calls), "acknowledged": len(written),
            "unknown": sum(call["ended"] is None for call in calls),
            "lost": lost,
            "wrong": sum(each.wrong_sums for each in workers) + (
                not is_linearizable(testbed, calls)),
            "longest_gap": max(gaps),
            "late_rounds": sum(gap > LEASE_SECONDS + 1 for gap in gaps)}


def main() -> int:
    parser = argparse.ArgumentParser(prog="fault_rounds")
    parser.add_argument("pippin", type=Path)
    parser.add_argument("--rounds", type=int, default=len(FAULTS))
    parser.add_argument("--seed", type=int, default=0, help="an odd one has three copies")
    parser.add_argument("--procedures", action="store_true",
                        help="those of an operator, in place of the rounds")
    parser.add_argument("--is-isolated", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.is_isolated:
        os.execvp("unshare", isolated([sys.executable, "-m", "comparison.fault_rounds",
                                       *sys.argv[1:], "--is-isolated"]))
    # Its namespace of mounts is its own too, so the files go with it.
    shell("mount -t tmpfs testbed /dev/shm")
    testbed = Testbed(arguments.pippin.resolve(), Path("/dev/shm"), 2 + arguments.seed % 2)
    report = examine(testbed, arguments.rounds, arguments.seed, arguments.procedures)
    print(json.dumps(report))
    return 1 if report["lost"] or report["wrong"] else 0


if __name__ == "__main__":
    exit_with("fault_rounds", main)
