"""Starts and stops other programs, and waits for none without a deadline."""

import os
import re
import select
import shlex
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Callable, Iterator, NoReturn

ROOT = Path(__file__).resolve().parents[2]

Command = list[str]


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


def on_first_cpu(command: Command) -> Command:
    return ["taskset", "-c", str(min(os.sched_getaffinity(0))), *command]


def on_last_cpu(command: Command) -> Command:
    return ["taskset", "-c", str(max(os.sched_getaffinity(0))), *command]


def free_port() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return str(probe.getsockname()[1])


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


@contextmanager
def running(command: Command) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen(command, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT) as process:
        try:
            yield process
        finally:
            stop(process)


def read_until(process: "subprocess.Popen[str]", pattern: str, count: int = 1,
               seconds: int = 30) -> list[str]:
    """Reads the output until `pattern` has come `count` times, and returns the matches."""
    said, limit = "", time.monotonic() + seconds
    while len(found := re.findall(pattern, said)) < count:
        out = process.stdout
        ready = out and select.select([out], [], [], max(limit - time.monotonic(), 0))[0]
        more = os.read(out.fileno(), 65536) if out and ready else b""
        if not more:
            raise MeasurementError(
                f"a program did not get ready: {said[-1000:].strip() or 'it said nothing'}")
        said += more.decode(errors="replace")
    return found


class Server:
    """A program on the first CPU that says where it listens. It is stopped on leaving a `with`."""

    def __init__(self, command: Command) -> None:
        self.process = subprocess.Popen(on_first_cpu(command), text=True, stdin=subprocess.DEVNULL,
                                        stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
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
