"""The targets of `pippin serve` under stock redis-benchmark, with its memory in several places."""

import socket
import statistics
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Iterator

from comparison.cluster_suite import memory_node
from comparison.measure import PIPPIN
from comparison.programs import (ROOT, Command, MeasurementError, free_port, on_first_cpu,
                                 on_last_cpu, read_until, run, running)
from comparison.target import Target

SERVE = [PIPPIN, "serve", "--cores", "1"]
LIKE_REDIS = ["--bind", "127.0.0.1", "--save", "", "--loglevel", "warning", "--port"]
KEYS = 10**6


@contextmanager
def listening(command: Command) -> Iterator[tuple[str, int]]:
    """Starts a command that lacks only its port, and yields the port and the process's id."""
    port = free_port()
    with running(on_first_cpu([*command, port])) as process:
        for _ in range(100):
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", int(port))) == 0:
                    yield port, process.pid
                    return
            time.sleep(0.1)
        raise MeasurementError(f"{command[0]} did not start to listen")


def rate(port: str, command: str, requests: int, *flags: object) -> float:
    out, _ = run(on_last_cpu(["redis-benchmark", "-p", port, "-t", command, "-n", str(requests),
                              "-d", "32", "--csv", *map(str, flags)]))
    return float(out.splitlines()[1].split(",")[1].strip('"'))


def per_cpu_second(port: str, pids: list[int], command: str, requests: int, keys: int) -> float:
    def cpu_seconds() -> float:
        return sum(int(file.read_text().split()[0]) for pid in pids
                   for file in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9

    before = cpu_seconds()
    rate(port, command, requests, "-P", 32, "-r", keys)
    return requests / (cpu_seconds() - before)


def measure(server: str, command: str) -> float:
    """SETs go to a new server, and nearly all to new keys. GETs nearly all find their key."""
    with ExitStack() as stack:
        pids = []
        line = [*SERVE, "--memory", "1GiB", "--resp"]
        if server == "Pippin on tcp":
            url, pid = stack.enter_context(memory_node())
            pids.append(pid)
            line = [*SERVE, "--fabric", url, "--resp"]
        elif server != "Pippin":
            line = [f"{server.lower()}-server", *LIKE_REDIS]
        port, pid = stack.enter_context(listening(line))
        if command == "get":
            rate(port, "set", 3 * KEYS, "-P", 128, "-r", KEYS)
        measured = per_cpu_second(port, [*pids, pid], command, 2 * KEYS,
                                  KEYS if command == "get" else 10**9)
    return measured


def pipelines_of_32(repeats: int) -> Iterator[Target]:
    for command, bounds in ("get", (2, 1)), ("set", (2, 0.7)):
        rates = defaultdict(list)
        for _ in range(repeats):
            for server in "Pippin", "Pippin on tcp", "Redis", "Valkey":
                rates[server].append(measure(server, command))
        median = {server: statistics.median(each) for server, each in rates.items()}
        print("    " + "; ".join(f"{name} {each / 1e6:.2f}" for name, each in median.items()))
        for server, bound in zip(median, bounds):
            yield Target(f"{command}, {server}, times the faster peer",
                         median[server] / max(median["Redis"], median["Valkey"]), "at least", bound)


@contextmanager
def local_cluster() -> Iterator[str]:
    command = [str(ROOT / "tools/local-cluster"), "--port", free_port()]
    with running(["env", f"PIPPIN_PROGRAM={PIPPIN}", *command]) as process:
        yield read_until(process, r"try: .* --fabric (etcd://\S+) ")[0]


def one_connection(repeats: int) -> Iterator[Target]:
    with ExitStack() as stack:
        for name, url in (("a tcp node", stack.enter_context(memory_node())[0]),
                          ("a cluster", stack.enter_context(local_cluster()))):
            port, _ = stack.enter_context(listening([*SERVE, "--fabric", url, "--resp"]))
            runs = [[rate(port, "set", requests, "-c", 1, "-r", 100_000, "-P", depth)
                     for depth, requests in ((1, 3000), (100, 30_000))] for _ in range(repeats)]
            alone, together = (statistics.median([each[i] for each in runs]) for i in (0, 1))
            print(f"    {name}: {alone:.0f} a second alone, {together:.0f} in pipelines")
            yield Target(f"on {name}", together / alone, "at least", 20)
