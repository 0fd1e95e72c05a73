"""The targets of the runtime as a library: fibers, sockets, timers, overload and its start."""

import resource
import statistics
from contextlib import ExitStack
from typing import Callable, Iterator

from comparison.measure import BUILD, PEERS, bench, best_rate, interleave, report_of
from comparison.programs import Command, MeasurementError, Server, on_first_cpu, run
from comparison.target import Target

EXAMPLES = BUILD / "apps/examples"


def sched(work: str, fibers: int) -> Command:
    return bench("sched", "--only", work, "--fibers", fibers, "--window", "1s")


def against_boost(what: str, work: str, fibers: int, repeats: int) -> Target:
    commands = {f"{what}, Pippin": sched(work, fibers)}
    for way in [work] + ["unbuffered"] * (work == "channel"):
        commands[f"{what}, Boost.Fiber's {way}"] = [str(PEERS / "boost_fibers"), way, str(fibers)]
    sides = interleave(commands, repeats)
    ratio = best_rate(sides, f"{what}, Pippin") / best_rate(sides, f"{what}, Boost")
    return Target(f"{what}, times Boost.Fiber", ratio, "at least", 3)


def fibers(repeats: int) -> Iterator[Target]:
    for count in (2, 1_000, 10_000):
        yield against_boost(f"yield among {count:,}", "yield", count, repeats)
    yield against_boost("spawn and join", "spawn", 2, repeats)
    yield against_boost("channel round trip", "channel", 2, repeats)
    yield against_boost("mutex hand-over", "mutex", 2, repeats)


def echo(repeats: int) -> Iterator[Target]:
    ours = [str(EXAMPLES / "echo"), "0"]
    programs = {"Pippin": ours,
                "Pippin, kept to epoll": ["env", "PIPPIN_IO=epoll", *ours],
                "Asio on epoll": [str(PEERS / "asio_echo")],
                "Asio on io_uring": [str(PEERS / "asio_echo_uring")]}
    with ExitStack() as running:
        servers = {name: running.enter_context(Server(command))
                   for name, command in programs.items()}
        load = bench("echo", "--connections", 1000, "--window", "2s")
        sides = interleave({name: [*load, "--connect", each.address, "--server-pid", str(each.pid)]
                            for name, each in servers.items()}, repeats)
    per_second = {name: side.median("ops_per_server_second") for name, side in sides.items()}
    for name, rate in per_second.items():
        print(f"    {name:<44}{rate / 1e3:7.1f} k per second of the server's CPU", flush=True)
    asio = max(rate for name, rate in per_second.items() if name.startswith("Asio"))
    yield Target("per second of server CPU, times Boost.Asio", per_second["Pippin"] / asio,
                 "at least", 1.2)


def timers(repeats: int) -> Iterator[Target]:
    few, many = interleave({f"arm and cancel, {count:,} pending": sched("timers", count)
                            for count in (1_000, 1_000_000)}, repeats).values()
    yield Target("KiB resident for each fiber", many.median("kib_per_fiber"), "under", 6)
    yield Target("cost of a timer, times that among 1,000", few.rate / many.rate, "at most", 1.5)


def overload(repeats: int) -> Iterator[Target]:
    shares, growths = [], []
    with Server([str(EXAMPLES / "sessions_server"), "0"]) as server:
        def offer(rate: float, seconds: int) -> dict[str, float]:
            return report_of([str(PEERS / "session_load"), server.address, str(rate), str(seconds)])

        offer(1_000, 1)
        before = server.peak_mebibytes()
        for _ in range(repeats):
            # The peak is the most that it serves at any rate, as offers rise until it sheds.
            peak = offer(0, 2)["ops_per_second"]
            while (served := offer(1.15 * peak, 2)["ops_per_second"]) > 1.02 * peak:
                peak = served
            peak = max(peak, served)
            flood = offer(2 * peak, 5)
            if flood["offered_per_second"] < 1.9 * peak:
                raise MeasurementError(f"the load generator could not offer twice {peak:.0f}/s")
            shares.append(flood["ops_per_second"] / peak)
            growths.append(server.peak_mebibytes() - before)
            rates = (f"{name} {flood[f'{field}_per_second'] / 1e3:.0f}" for name, field in
                     (("offered", "offered"), ("served", "ops"), ("shed", "shed")))
            print(f"    peak {peak / 1e3:.0f} k/s; {', '.join(rates)};",
                  f"P99.9 {flood['p999_us'] / 1e3:.0f} ms;",
                  f"{server.peak_mebibytes():.0f} MiB at most", flush=True)
    yield Target("share of its peak that it serves", statistics.median(shares), "at least", 0.8)
    yield Target("MiB more than at 1,000 requests a second", max(growths), "under", 32)


def shared_cpu(repeats: int) -> Iterator[Target]:
    with Server(bench("rpc", "--serve")) as server:
        calls = bench("rpc", "--connect", "--url", server.address, "--in-flight", 1)
        ours, blocking = interleave({
            "Pippin's calls": on_first_cpu(calls),
            "two blocking threads": on_first_cpu([str(PEERS / "blocking_echo")]),
        }, repeats).values()
    print(f"    a blocking round trip takes {1e6 / blocking.rate:.1f} us", flush=True)
    yield Target("us a call, which must not include a poll", 1e6 / ours.rate, "under", 50)


def milliseconds_of_cpu(program: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run([str(PEERS / program)])
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return 1e3 * (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def start(repeats: int) -> Iterator[Target]:
    programs = ("hello", "hello_without_curl")
    rounds = [[milliseconds_of_cpu(program) for program in programs] for _ in range(100 * repeats)]
    with_curl, without = (statistics.median(times) for times in zip(*rounds))
    print(f"    with libcurl it takes {with_curl:.2f} ms", flush=True)
    yield Target("ms of CPU from exec to exit, without libcurl", without, "under", 3)


GROUPS: dict[str, Callable[[int], Iterator[Target]]] = {
    "Fibers on one core": fibers,
    "64-byte echo, 1,000 connections": echo,
    "1,000,000 parked fibers, each with its timer": timers,
    "The session service, offered twice its peak": overload,
    "A client and a server on one CPU": shared_cpu,
    "A program that puts and gets one key": start,
}
