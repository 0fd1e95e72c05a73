"""The targets of serialization and of calls."""

from contextlib import ExitStack
from typing import Callable, Iterator

from comparison.measure import PEERS, Side, bench, best_rate, interleave
from comparison.programs import Command, MeasurementError, Server, on_last_cpu
from comparison.target import Target

SHAPES = ("string64", "string1k", "string64k", "tree1", "tree3", "tree5", "record", "pairs")


def ours(shape: str, way: str) -> Command:
    return bench("serialize", "--shape", shape, "--way", way)


def theirs(shape: str) -> dict[str, Command]:
    return {f"{shape}, peer {name} ({way})": [str(PEERS / f"{name}_shapes"), shape, way]
            for name, way in (("protobuf", "arena"), ("protobuf", "reuse"),
                              ("flatbuffers", "reuse"), ("capnp", "scratch"))}


def measure_shape(commands: dict[str, Command], repeats: int) -> dict[str, Side]:
    sides = interleave(commands, repeats)
    if len({side.median("checksum") for side in sides.values()}) != 1:
        raise MeasurementError("the sides read different values: " + ", ".join(sides))
    return sides


def gathered(repeats: int) -> Iterator[Target]:
    external = [str(PEERS / "capnp_shapes"), "string1k", "external"]
    sides = measure_shape({"string1k, Pippin": ours("string1k", "gather"), **theirs("string1k"),
                           "string1k, peer capnp (external)": external}, repeats)
    yield Target("1 KiB, times the fastest peer",
                 sides["string1k, Pippin"].rate / best_rate(sides, "string1k, peer"), "at least", 5)
    small, large = interleave({f"{shape}, Pippin": ours(shape, "gather")
                               for shape in ("string1k", "string64k")}, repeats).values()
    yield Target("cost of 64 KiB, times that of 1 KiB", small.rate / large.rate, "at most", 1.1)


def shapes(repeats: int) -> Iterator[Target]:
    for shape in SHAPES:
        sides = measure_shape({f"{shape}, Pippin": ours(shape, "flat"), **theirs(shape)}, repeats)
        pippin = sides[f"{shape}, Pippin"]
        yield Target(f"{shape}, times the fastest peer",
                     pippin.rate / best_rate(sides, f"{shape}, peer"), "at least",
                     1 if shape == "string64k" else 1.5)
        yield Target(f"{shape}, bytes beside FlatBuffers'", pippin.median("bytes"), "at most",
                     sides[f"{shape}, peer flatbuffers (reuse)"].median("bytes"))


def calls(repeats: int) -> Iterator[Target]:
    peers = {"gRPC": str(PEERS / "grpc_echo"), "Cap'n Proto": str(PEERS / "capnp_echo")}
    commands: dict[str, Command] = {}
    with ExitStack() as stack:
        url = stack.enter_context(Server(bench("rpc", "--serve"))).address
        addresses = {name: stack.enter_context(Server([program])).address
                     for name, program in peers.items()}
        for depth in ("32", "128", "512"):
            commands[f"Pippin, {depth} in flight"] = on_last_cpu(
                bench("rpc", "--connect", "--url", url, "--in-flight", depth))
            for name, program in peers.items():
                commands[f"{name}, {depth} in flight"] = on_last_cpu(
                    [program, addresses[name], "512", depth])
        sides = interleave(commands, repeats)
    for name, bound in (("gRPC", 10), ("Cap'n Proto", 5)):
        yield Target(f"times {name}, each at its best depth",
                     best_rate(sides, "Pippin") / best_rate(sides, name), "at least", bound)


GROUPS: dict[str, Callable[[int], Iterator[Target]]] = {
    "One string, encoded as a gather list and decoded": gathered,
    "Every shape in one buffer, checked and read": shapes,
    "512-byte echo over TCP, one core each side": calls,
}
