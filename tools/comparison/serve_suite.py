"""The targets of `pippin serve`, beside Redis, Valkey and memcached."""

import json
import os
import re
import socket
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Callable, Iterator

from comparison import stock_load
from comparison.measure import PIPPIN, bench, medians, report_of
from comparison.programs import (Command, MeasurementError, free_port, on_first_cpu, read_until,
                                 run, running)
from comparison.target import Target
from comparison.udp_suite import LOAD, LOAD_MAC, SERVER, SERVER_MAC, configure, memif, veth_pair

Measure = Callable[[], float]

KEYS = 5_000_000
SERVE = [PIPPIN, "serve", "--cores", "1", "--memory", "1GiB"]
MEMCACHED = ["memcached", "-t", "1", "-m", "2048", "-R", "1000", "-o", "hashpower=23",
             *(["-u", "root"] if os.geteuid() == 0 else [])]


@dataclass(frozen=True)
class Cache:
    name: str
    protocol: str
    address: str
    pid: int

    def rate(self, *flags: object, before: Command | None = None) -> float:
        command = bench("serve", "--protocol", self.protocol, "--connect", self.address, "--keys",
                        KEYS, "--server-pid", self.pid, *flags)
        return report_of([*(before or []), *command])["ops_per_server_second"]

    def mebibytes(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.findall(r"VmRSS:\s+(\d+)", status)[0]) / 1024


@contextmanager
def loaded(name: str, protocol: str, command: Command) -> Iterator[Cache]:
    """Starts a command that lacks only its port, and gives it the keys."""
    port = free_port()
    with running(on_first_cpu([*command, port])) as process:
        for _ in range(100):
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", int(port))) == 0:
                    break
            time.sleep(0.1)
        cache = Cache(name, protocol, port, process.pid)
        cache.rate("--work", "load")
        yield cache


def over_tcp(repeats: int) -> Iterator[Target]:
    like_redis = ["--bind", "127.0.0.1", "--save", "", "--loglevel", "warning", "--port"]
    commands = {"Pippin": ("resp", [*SERVE, "--resp"]),
                "Pippin, memcached's protocol": ("memcached", [*SERVE, "--memcached"]),
                "Redis": ("resp", ["redis-server", *like_redis]),
                "memcached": ("memcached", [*MEMCACHED, "-l", "127.0.0.1", "-p"]),
                "Valkey": ("resp", ["valkey-server", *like_redis])}
    with ExitStack() as stack:
        caches = [stack.enter_context(loaded(name, *rest)) for name, rest in commands.items()]
        for pipeline, connections, bound in (32, 50, 2), (1, 200, 1.1):
            for work in "get", "set":
                flags = ["--work", work, "--pipeline", pipeline, "--connections", connections]
                ours, _, *theirs = medians(
                    {each.name: partial(each.rate, *flags) for each in caches}, repeats)
                yield Target(f"{work}, pipeline of {pipeline} on {connections} connections, times "
                             "the fastest peer", ours / max(theirs), "at least", bound)
        sizes = {each.name: each.mebibytes() for each in caches}
    print("    resident MiB: " + "; ".join(f"{name} {size:.0f}" for name, size in sizes.items()))
    yield Target("memory, over Valkey's", sizes["Pippin"] / sizes["Valkey"], "at most", 1)


@contextmanager
def udp_server(command: Command, loading: Command, load_end: Command) -> Iterator[Measure]:
    """Gives it the keys over UDP too, and yields what measures its GETs."""
    with running(on_first_cpu(command)) as process:
        time.sleep(1) if "memcached" in command else read_until(process, "listening")
        cache = Cache("", "udp", f"{SERVER}:11211", process.pid)
        # So few are in flight that the kernel's default buffer for a socket drops none.
        flags = ["--connections", "8", "--pipeline", "16", *loading]
        cache.rate("--work", "load", *flags, before=load_end)
        yield partial(cache.rate, "--work", "get", *flags, before=load_end)


def over_udp(repeats: int) -> Iterator[Target]:
    ours = [*SERVE, "--open-udp", "--memcached-udp", f"{SERVER}:11211"]
    with ExitStack() as stack:
        def on_veth(command: Command) -> Measure:
            server_end, load_end = stack.enter_context(veth_pair())
            configure(load_end, f"ip address add {LOAD}/24 dev wire")
            configure(server_end, f"ip address add {SERVER}/24 dev wire")
            return stack.enter_context(udp_server([*server_end, *command], [], load_end))

        def on_memif() -> float:
            """An idle stack polls, and so would take time from the others."""
            with tempfile.TemporaryDirectory() as folder, udp_server(
                    [*ours, "--udp", f"dpdk://{memif(folder, 'server', SERVER_MAC)}"
                                     f"?address={SERVER}/24"],
                    ["--udp", f"dpdk://{memif(folder, 'client', LOAD_MAC)}?address={LOAD}/24"],
                    []) as measure:
                return measure()

        kernel, own_stack, theirs = medians({
            "Pippin, kernel on veth": on_veth(ours),
            "Pippin, its own stack on memif": on_memif,
            "memcached, kernel on veth": on_veth([*MEMCACHED, "-p", "0", "-U", "11211"]),
        }, repeats)
    yield Target("on the kernel's UDP, times memcached", kernel / theirs, "at least", 1.67)
    yield Target("on the user-level stack, times memcached", own_stack / theirs, "at least", 1.67)


def tuner_targets(flags: Command, repeats: int) -> Iterator[Target]:
    points = defaultdict(list)
    for _ in range(repeats):
        for point in json.loads(run(bench("stages", *flags))[0])["points"]:
            points[point["load"], point["model"]].append(point)
    for load in dict.fromkeys(load for load, _ in points):
        rates = {}
        for model in "run-to-completion", "staged", "auto":
            runs = points[load, model]
            rates[model] = statistics.median(each["ops_per_second"] for each in runs)
            settings = sorted({(each["back_cores"], each["hot_keys"]) for each in runs})
            print(f"    {model:<20}{rates[model] / 1e6:7.3g} M/s; back cores, hot keys: {settings}")
        yield Target(f"{load}: auto over the best fixed setting",
                     rates.pop("auto") / max(rates.values()), "at least", 0.95)


def cache_misses(back_cores: int, requests: int) -> dict[str, list[float]]:
    """The data misses of each layer, in the first and the last level, and the requests served."""
    with tempfile.NamedTemporaryFile("r") as file:
        served = report_of(["valgrind", "--tool=cachegrind", "--cache-sim=yes", "--fair-sched=yes",
                            "--LL=8388608,16,64", f"--cachegrind-out-file={file.name}",
                            *bench("stages", "--cores", 2, "--keys", 500_000, "--back-cores",
                                   back_cores, "--requests", requests)])["operations"]
        lines = file.read().splitlines()
    events = next(line for line in lines if line.startswith("events:")).split()
    misses = {"front": [0.0, 0.0], "back": [0.0, 0.0], "requests": [served, served]}
    layer = "front"
    for line in lines:
        if line.startswith("fn="):
            layer = "back" if re.match(r"fn=(\S+ )?pippin::(kv|rdma)::", line) else "front"
        elif line[:1].isdigit():
            counts = dict(zip(events, map(int, line.split())))
            misses[layer][0] += counts["D1mr"] + counts["D1mw"]
            misses[layer][1] += counts["DLmr"] + counts["DLmw"]
    return misses


def under_cachegrind(_repeats: int) -> Iterator[Target]:
    """The difference of a long run and a short one leaves the loading out."""
    for model, back_cores in ("run-to-completion", 0), ("staged", 1):
        short, long = (cache_misses(back_cores, requests) for requests in (100_000, 1_100_000))
        served = long["requests"][0] - short["requests"][0]
        if served <= 0:
            raise MeasurementError("the long run under cachegrind served no more than the short")
        for layer in "front", "back":
            first, last = ((a - b) / served for a, b in zip(long[layer], short[layer]))
            print(f"    {model}, code of the {layer} layer: {first:.2f} and {last:.2f}", flush=True)
    yield from ()


GROUPS: dict[str, Callable[[int], Iterator[Target]]] = {
    "Over TCP, per second of the server's CPU": over_tcp,
    "Stock redis-benchmark -P 32, per second of CPU": stock_load.pipelines_of_32,
    "Stock redis-benchmark on one connection: pipelines of 100 SETs over single ones":
        stock_load.one_connection,
    "memcached's GETs over UDP, per second of the server's CPU": over_udp,
    "The tuner on this machine's cores, fed from memory": partial(tuner_targets, []),
    "The tuner on 28 simulated cores": lambda _repeats: tuner_targets(["--simulate"], 1),
    "Misses for each GET under cachegrind, in the first and the last level": under_cachegrind,
}
