"""The targets of the user-level UDP stack. The devices are virtual, in namespaces of its own."""

import os
import tempfile
import time
from contextlib import contextmanager
from typing import Callable, Iterator

from comparison.measure import bench, medians, report_of
from comparison.programs import Command, MeasurementError, Server, read_until, run, running
from comparison.target import Target

SERVER, LOAD = "192.0.2.2", "192.0.2.1"
SERVER_MAC, LOAD_MAC = "02:00:00:00:00:02", "02:00:00:00:00:01"
PORT = 7000


@contextmanager
def veth_pair() -> Iterator[tuple[Command, Command]]:
    """What to put before a command to run it at the server's end, and at the load's."""
    if os.geteuid() != 0:
        raise MeasurementError("the udp suite makes network namespaces, so it needs root")
    holder = ["unshare", "--net", "sh", "-c", "echo; exec sleep 3600"]
    with running(holder) as one, running(holder) as other:
        for process in (one, other):
            if not process.stdout or process.stdout.readline() != "\n":
                raise MeasurementError("unshare cannot make a network namespace")
        ends = [["nsenter", "--target", str(each.pid), "--net"] for each in (one, other)]
        configure(ends[0], f"ip link add wire type veth peer name wire netns {other.pid}")
        for end in ends:
            configure(end, "ip link set wire up")
        yield ends[0], ends[1]


def configure(end: Command, script: str) -> None:
    run([*end, "sh", "-ec", f"PATH=$PATH:/usr/sbin; {script}; echo done"])


def memif(folder: str, role: str, mac: str) -> str:
    return f"net_memif0,role={role},socket={folder}/memif,socket-abstract=no,mac={mac}"


def echo_rate(server_end: Command, load_end: Command, serving: Command, loading: Command) -> float:
    """Per second of the server's CPU, at the best of several depths."""
    with Server([*server_end, *bench("udp", "--serve", f"0.0.0.0:{PORT}"), *serving]) as server:
        load = bench("udp", "--connect", f"{SERVER}:{PORT}", "--server-pid", server.pid)
        return max(report_of([*load_end, *load, *loading, "--in-flight", depth])
                   ["ops_per_server_second"] for depth in ("64", "192"))


def in_kernel(serving: Command, on_stack: bool = False) -> float:
    with veth_pair() as (server_end, load_end):
        configure(load_end, f"ip address add {LOAD}/24 dev wire")
        if on_stack:
            configure(load_end, "ethtool --offload wire tx off")
        else:
            configure(server_end, f"ip address add {SERVER}/24 dev wire")
        return echo_rate(server_end, load_end, serving, [])


def on_memif() -> float:
    with tempfile.TemporaryDirectory() as folder:
        return echo_rate(
            [], [], ["--udp", f"dpdk://{memif(folder, 'server', SERVER_MAC)}?address={SERVER}/24"],
            ["--udp", f"dpdk://{memif(folder, 'client', LOAD_MAC)}?address={LOAD}/24"])


def against_kernel(repeats: int) -> Iterator[Target]:
    def stack_on(driver: str) -> Command:
        return ["--udp", f"dpdk://{driver},iface=wire?address={SERVER}/24"]

    stack, plain, *_ = medians({
        "the stack, memif": on_memif,
        "kernel, veth, a call for each datagram": lambda: in_kernel(["--batch", "1"]),
        "kernel, veth, recvmmsg and sendmmsg with segmentation": lambda: in_kernel([]),
        "the stack, af_packet on veth": lambda: in_kernel(stack_on("net_af_packet"), True),
        "the stack, af_xdp on veth": lambda: in_kernel(stack_on("net_af_xdp"), True),
    }, repeats)
    yield Target("the stack on memif, times kernel sockets on veth", stack / plain, "at least", 13)


def testpmd(cpu: int, device: str, *flags: str) -> Command:
    """It forwards on its second lcore; the first only prints."""
    place = sorted(os.sched_getaffinity(0))[cpu]
    return ["stdbuf", "-oL", "dpdk-testpmd", f"--lcores=(0,1)@{place}", "--no-huge", "-m", "512",
            "--no-pci", "--no-shconf", "--no-telemetry", f"--vdev={device}", "--",
            "--total-num-mbufs=16384", "--burst=64", *flags]


def bounce_rate(folder: str) -> float:
    """A second testpmd sends some bursts, and then sends back whatever comes."""
    load = testpmd(1, memif(folder, "client", LOAD_MAC), "-i", "--forward-mode=5tswap",
                   "--txpkts=106", f"--tx-ip={LOAD},{SERVER}", f"--tx-udp={PORT},{PORT}",
                   f"--eth-peer=0,{SERVER_MAC}")
    with running(load) as process:
        read_until(process, "testpmd>")
        for command in ("", "start tx_first 8", "show port stats 0", "show port stats 0"):
            print(command, file=process.stdin, flush=True)
            time.sleep(1)
        rate = float(read_until(process, r"Rx-pps: +(\d+) ", 2)[1])
    if rate == 0:
        raise MeasurementError("no packet came back to dpdk-testpmd")
    return rate


def against_testpmd(repeats: int) -> Iterator[Target]:
    def ours() -> float:
        with tempfile.TemporaryDirectory() as folder:
            udp = (f"dpdk://{memif(folder, 'server', SERVER_MAC)}?address={SERVER}/24"
                   f"&neighbour={LOAD}@{LOAD_MAC}")
            with Server(bench("udp", "--serve", f"0.0.0.0:{PORT}", "--udp", udp)):
                return bounce_rate(folder)

    def theirs() -> float:
        with tempfile.TemporaryDirectory() as folder:
            device = memif(folder, "server", SERVER_MAC)
            with running(testpmd(0, device, "--forward-mode=5tswap", "--stats-period=1")) as server:
                read_until(server, "Rx-pps")
                return bounce_rate(folder)

    stack, swap = medians({"the stack, memif": ours, "dpdk-testpmd, memif": theirs}, repeats)
    yield Target("share of dpdk-testpmd's rate", stack / swap, "at least", 0.6)


GROUPS: dict[str, Callable[[int], Iterator[Target]]] = {
    "64-byte echo, per second of the server's CPU": against_kernel,
    "64-byte echo beside swapping addresses, with dpdk-testpmd as the load": against_testpmd,
}
