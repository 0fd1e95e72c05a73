"""gdb commands for Pippin's fibers, in live programs and core files: `source` this file.

They need the program's symbols, but no debug information. See docs/debugging.md.
"""

import struct
from dataclasses import dataclass
from typing import Any, Iterator, Optional

import gdb
import gdb.unwinder

MAGIC_AND_VERSION = 0x0001_4244_4E50_4950

# The words of `DebugLayout` in sched/roster.cc.
FIELDS = ("magic_and_version first entry_next entry_core entry_current entry_newest_fiber "
          "fiber_older fiber_registers fiber_alive fiber_parked fiber_wait fiber_number fiber_name")
LARGEST_STACK = 64 << 20


def read(address: int, size: int) -> bytes:
    return bytes(gdb.selected_inferior().read_memory(address, size))


def words(address: int, count: int) -> tuple[int, ...]:
    return struct.unpack(f"{count}Q", read(address, 8 * count))


def word(address: int) -> int:
    return words(address, 1)[0]


def text_at(address: int) -> str:
    letters = bytearray()
    while len(letters) < 64 and (letter := read(address + len(letters), 1)) != b"\0":
        letters += letter
    return "".join(each if each.isprintable() else "?" for each in letters.decode(errors="replace"))


@dataclass(frozen=True)
class Fiber:
    core: int
    number: int
    address: int
    name: str
    state: str
    registers: tuple[int, ...]

    @property
    def label(self) -> str:
        return f"{self.core}:{self.number}"

    def __str__(self) -> str:
        return f"{self.label:<12}{self.name or '-':<24}{self.state}"


def read_layout() -> dict[str, int]:
    try:
        address = int(gdb.parse_and_eval("(unsigned long) &pippin_debug_layout"))
    except gdb.error as error:
        raise gdb.GdbError("this program does not use Pippin, or was stripped") from error
    layout = dict(zip(FIELDS.split(), words(address, len(FIELDS.split()))))
    if layout["magic_and_version"] != MAGIC_AND_VERSION:
        raise gdb.GdbError("this program has another release of Pippin; source its own pippin.py")
    return layout


def read_fiber(layout: dict[str, int], core: int, address: int, running: bool) -> Fiber:
    wait = word(address + layout["fiber_wait"])
    if running:
        state = "is running"
    elif read(address + layout["fiber_parked"], 1) == b"\0":
        state = "is ready to run"
    else:
        state = f"waits for {text_at(word(word(wait)))}" if wait else "waits inside Pippin"
    return Fiber(core, word(address + layout["fiber_number"]), address,
                 text_at(address + layout["fiber_name"]), state,
                 words(address + layout["fiber_registers"], 3))


def walk_fibers() -> Iterator[Fiber]:
    layout = read_layout()
    entry = layout["first"]
    while entry:
        core = word(entry + layout["entry_core"])
        current = word(word(entry + layout["entry_current"]))
        address = word(entry + layout["entry_newest_fiber"])
        while address:
            if read(address + layout["fiber_alive"], 1) != b"\0":
                yield read_fiber(layout, core, address, address == current)
            address = word(address + layout["fiber_older"])
        entry = word(entry + layout["entry_next"])


def find_fibers(wanted: str) -> list[Fiber]:
    """By CORE:NUMBER or by name; all of them for an empty text."""
    fibers = sorted(walk_fibers(), key=lambda fiber: (fiber.core, fiber.number))
    found = [fiber for fiber in fibers if wanted.strip() in ("", fiber.label, fiber.name)]
    if not found:
        raise gdb.GdbError("there is no such fiber; `pippin fibers` lists them" if fibers else
                           "no runtime is running")
    return found


@dataclass(frozen=True)
class FrameId:
    sp: Any
    pc: Any


class Graft(gdb.unwinder.Unwinder):  # type: ignore[misc]
    """Makes a parked fiber the caller of a thread's innermost frame.

    A core file's registers cannot be set, so this is the only way that works for both.
    """

    def __init__(self) -> None:
        super().__init__("pippin")
        self.fiber: Optional[Fiber] = None
        self.innermost = (0, 0)

    def __call__(self, frame: Any) -> Any:
        if self.fiber is None or place_of(frame) != self.innermost:
            return None
        pointer = gdb.lookup_type("void").pointer()
        info = frame.create_unwind_info(FrameId(gdb.Value(1).cast(pointer),
                                                frame.read_register("rip")))
        for name, value in zip(("rsp", "rbp", "rip"), self.fiber.registers):
            info.add_saved_register(name, gdb.Value(value).cast(pointer))
        return info

    def attach(self, fiber: Optional[Fiber]) -> None:
        self.fiber = None
        gdb.invalidate_cached_frames()
        if fiber is not None:
            self.innermost = place_of(gdb.newest_frame())
            self.fiber = fiber
            gdb.invalidate_cached_frames()


def place_of(frame: Any) -> tuple[int, int]:
    return int(frame.read_register("rsp")), int(frame.read_register("rip"))


def frames_from(frame: Any) -> Iterator[Any]:
    while frame is not None:
        yield frame
        frame = frame.older()


def enter(fiber: Fiber) -> Any:
    """Selects the fiber's innermost frame, and returns it."""
    GRAFT.attach(None)
    if fiber.state != "is running":
        if fiber.registers[2] == 0:
            raise gdb.GdbError("parked fibers can be unwound only on x86-64, and not under TSan")
        GRAFT.attach(fiber)
        frame = next(each for each in frames_from(gdb.newest_frame())
                     if place_of(each)[1] == fiber.registers[2])
        frame.select()
        return frame
    depths = []
    for thread in gdb.selected_inferior().threads():
        thread.switch()
        for frame in frames_from(gdb.newest_frame()):  # A signal's handler has another stack.
            depths.append((fiber.address - int(frame.read_register("sp")), thread))
    min((each for each in depths if 0 < each[0] < LARGEST_STACK), key=lambda it: it[0])[1].switch()
    return gdb.newest_frame()


def describe(frame: Any) -> str:
    line = frame.find_sal()
    where = f" ({line.symtab.filename}:{line.line})" if line.symtab else ""
    return f"{frame.name() or hex(frame.pc())}{where}"


class Prefix(gdb.Command):  # type: ignore[misc]
    """Commands for Pippin's fibers."""

    def __init__(self) -> None:
        super().__init__("pippin", gdb.COMMAND_STACK, prefix=True)


class Fibers(gdb.Command):  # type: ignore[misc]
    """List the fibers, and what each waits for: pippin fibers [CORE:NUMBER | NAME]"""

    def __init__(self) -> None:
        super().__init__("pippin fibers", gdb.COMMAND_STACK)

    def invoke(self, argument: str, _from_tty: bool) -> None:
        for fiber in find_fibers(argument):
            print(fiber)


class Backtraces(gdb.Command):  # type: ignore[misc]
    """Show the backtrace of each fiber, or of some: pippin bt [CORE:NUMBER | NAME]"""

    def __init__(self) -> None:
        super().__init__("pippin bt", gdb.COMMAND_STACK)

    def invoke(self, argument: str, _from_tty: bool) -> None:
        fibers, thread = find_fibers(argument), gdb.selected_thread()
        try:
            for fiber in fibers:
                print(fiber)
                for frame in frames_from(enter(fiber)):
                    if frame.pc() != 0:
                        print(f"    at {describe(frame)}")
        finally:
            GRAFT.attach(None)
            thread.switch()


class Select(gdb.Command):  # type: ignore[misc]
    """Look at a fiber with bt, up and info locals: pippin select CORE:NUMBER | NAME

    Without an argument, or when the program goes on, the thread has its own frames again."""

    def __init__(self) -> None:
        super().__init__("pippin select", gdb.COMMAND_STACK)

    def invoke(self, argument: str, _from_tty: bool) -> None:
        GRAFT.attach(None)
        if argument.strip():
            fiber = find_fibers(argument)[0]
            print(f"{fiber}\n    at {describe(enter(fiber))}")


GRAFT = Graft()
gdb.unwinder.register_unwinder(None, GRAFT, replace=True)
gdb.events.cont.connect(lambda _event: setattr(GRAFT, "fiber", None))
COMMANDS = (Prefix(), Fibers(), Backtraces(), Select())
