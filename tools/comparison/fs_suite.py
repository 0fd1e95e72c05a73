"""The targets of the file system, beside the kernel's."""

import json
import os
import queue
import re
import socket
import statistics
import tempfile
import threading
import time
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Callable, Iterator

from comparison.measure import BUILD, PIPPIN, Report, bench, medians, report_of
from comparison.programs import (Command, free_port, on_first_cpu, on_last_cpu, read_until, run,
                                 running)
from comparison.target import Target

LINK_DELAY_SECONDS = 0.005
PAGES_IN_A_GIBIBYTE = 2**18


@dataclass(frozen=True)
class Agent:
    url: str
    pid: int
    metrics: str

    def counter(self, name: str) -> float:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{self.metrics}/metrics", timeout=60) as page:
            return float(re.findall(rf"^{name}{{.*}} (\S+)", page.read().decode(), re.M)[0])

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rsplit(")")[-1].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def folder(stack: ExitStack) -> str:
    """On the disk of the checkout, since /tmp may be memory."""
    return stack.enter_context(tempfile.TemporaryDirectory(dir=BUILD))


def start_agent(stack: ExitStack, *flags: str, also: str = "", size: str = "2GiB") -> Agent:
    url, metrics = f"shm://compare-{time.monotonic_ns()}", free_port()
    process = stack.enter_context(running(on_first_cpu(
        [PIPPIN, "fs", "agent", "--data-dir", folder(stack), "--size", size, "--metrics", metrics,
         "--listen", url + also, *flags])))
    read_until(process, "serving at")
    return Agent(url, process.pid, metrics)


def pass_late(source: socket.socket, sink: socket.socket) -> None:
    on_the_way: queue.Queue[tuple[float, bytes]] = queue.Queue()

    def deliver() -> None:
        with suppress(OSError):
            while (packet := on_the_way.get())[1]:
                time.sleep(max(0.0, packet[0] - time.monotonic()))
                sink.sendall(packet[1])
            sink.shutdown(socket.SHUT_RDWR)

    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    threading.Thread(target=deliver, daemon=True).start()
    with suppress(OSError):
        while data := source.recv(2**20):
            on_the_way.put((time.monotonic() + LINK_DELAY_SECONDS, data))
    on_the_way.put((0, b""))


@contextmanager
def slow_link(port: str) -> Iterator[str]:
    """Yields a port that leads to `port`, with a delay each way."""
    def accept_all(door: socket.socket) -> None:
        with suppress(OSError):
            while True:
                ends = door.accept()[0], socket.create_connection(("127.0.0.1", int(port)))
                for way in ends, ends[::-1]:
                    threading.Thread(target=pass_late, args=way, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as door:
        threading.Thread(target=accept_all, args=[door], daemon=True).start()
        yield str(door.getsockname()[1])


def start_etcd(stack: ExitStack) -> str:
    port, peer = free_port(), f"http://127.0.0.1:{free_port()}"
    process = stack.enter_context(running(
        ["etcd", "--data-dir", folder(stack), "--initial-cluster", f"default={peer}",
         "--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer,
         "--listen-client-urls", f"http://127.0.0.1:{port}",
         "--advertise-client-urls", f"http://127.0.0.1:{port}"]))
    read_until(process, "ready to serve client requests")
    return port


def start_chain(stack: ExitStack, *flags: str, is_slow: bool = False) -> list[Agent]:
    cluster = ["--cluster", f"etcd://127.0.0.1:{start_etcd(stack)}/compare", "--lease", "10s"]
    agents = []
    for _ in range(3):
        port = free_port()
        reached = stack.enter_context(slow_link(port)) if is_slow else port
        agents.append(start_agent(stack, *cluster, "--advertise", f"tcp://127.0.0.1:{reached}",
                                  *flags, also=f",tcp://127.0.0.1:{port}"))
    return agents


def work(name: str, *flags: object) -> Command:
    return on_last_cpu(bench("fs", "--work", name, *flags))


def field_of(field: str, command: Command) -> Callable[[], float]:
    return lambda: report_of(command)[field]


def beside_kernel(repeats: int) -> Iterator[Target]:
    with ExitStack() as stack:
        sides = {"Pippin": ["--agent", start_agent(stack).url],
                 "kernel": ["--kernel", folder(stack)]}
        for name in "sequential", "random":
            ours, theirs = medians({
                f"{side}, {name}": field_of("ops_per_cpu_second", work(name, *at))
                for side, at in sides.items()}, repeats)
            yield Target(f"{name}, times pwrite", ours / theirs, "at least", 2)
        for side, at in sides.items():
            all_five = work("sequential,random,fsync,fileserver,mailserver", *at)
            rates = [f"{point['work']} {point['ops_per_second']:.0f}"
                     for point in json.loads(run(all_five)[0])["points"]]
            print(f"    {side}, per second of the clock: {', '.join(rates)}", flush=True)


def pipelining(repeats: int) -> Iterator[Target]:
    with ExitStack() as stack:
        heads = {"pipelined": start_chain(stack, is_slow=True)[0],
                 "one chunk at a time":
                     start_chain(stack, "--chunks-in-flight", "1", is_slow=True)[0]}
        ours, serial = medians({
            name: field_of("ops_per_second",
                           work("sequential", "--agent", head.url, "--bytes", "128M"))
            for name, head in heads.items()}, repeats)
    yield Target("pipelined, times one chunk at a time", ours / serial, "at least", 1.6)


def offloading(repeats: int) -> Iterator[Target]:
    """Inline, the application has the agent's work of one replica on its own processor."""
    def cpu_of(*flags: object) -> float:
        report: Report = report_of(work("sequential", "--bytes", "1GiB", "--zeros", 80, *flags))
        return PAGES_IN_A_GIBIBYTE / report["ops_per_cpu_second"]

    with ExitStack() as stack:
        head, *_ = start_chain(stack)
        inline_folder = folder(stack)
        rounds = []
        for _ in range(repeats):
            before = head.cpu_seconds()
            rounds.append((cpu_of("--agent", head.url), head.cpu_seconds() - before,
                           cpu_of("--data-dir", inline_folder)))
        application, agent, inline = (float(statistics.median(each)) for each in zip(*rounds))
        print(f"    seconds of CPU for a GiB: the application {application:.2f}, and its agent "
              f"{agent:.2f}; inline, without replicas, {inline:.2f}")
        yield Target("the application's CPU, over inline", application / inline, "at most", 1 / 3)
        written = repeats * 2**30
        yield Target("bytes saved on the wire, of data that is 80% zeros",
                     1 - head.counter("pippin_fs_wire_bytes_total") / written, "at least", 0.7)


def many_files(repeats: int) -> Iterator[Target]:
    with ExitStack() as stack:
        url = start_agent(stack, size="8GiB").url
        for name, count in ("files", 1_000_000), ("directory", 100_000):
            rate_at = partial(work, name, "--agent", url, "--files")
            small, large = medians({f"{name}, {files}": field_of("ops_per_second", rate_at(files))
                                    for files in (count // 10, count)}, repeats)
            yield Target(f"{name}: the cost of an operation at {count}, over that at a tenth",
                         small / large, "at most", 2)


GROUPS: dict[str, Callable[[int], Iterator[Target]]] = {
    "Writes of 4 KiB, per second of the application's CPU": beside_kernel,
    "Writes to three replicas, over links of 5 ms each way": pipelining,
    "Offloading and compression, with three replicas": offloading,
    "Many files: create, look at, and remove": many_files,
}
