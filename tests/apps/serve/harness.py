"""Real servers, and clients that show every byte of a reply."""

import contextlib
import os
import re
import select
import socket
import subprocess
import tempfile
import time
import unittest
import urllib.request
from pathlib import Path

BUILD = Path(os.environ["PIPPIN_BUILD"])
PATIENCE = int(os.environ.get("PIPPIN_TEST_PATIENCE", 60))


def pippin(*arguments, **options):
    return subprocess.run([BUILD / "pippin", *map(str, arguments)], capture_output=True, text=True,
                          timeout=300, **options)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def free_pair_of_ports():
    """The first of two neighbours. Linux gives the other to outgoing connections."""
    for _ in range(1000):
        port = free_port()
        with contextlib.suppress(OSError, OverflowError):
            socket.create_server(("127.0.0.1", port + 1)).close()
            return port
    raise AssertionError("no two ports in a row are free")


def encode(*words):
    parts = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    return b"*%d\r\n" % len(parts) + b"".join(b"$%d\r\n%s\r\n" % (len(p), p) for p in parts)


class Client:
    def __init__(self, address):
        family = socket.AF_UNIX if isinstance(address, str) else socket.AF_INET
        self.socket = socket.socket(family)
        self.socket.settimeout(PATIENCE)
        try:
            self.socket.connect(address)
        except OSError:
            self.socket.close()
            raise
        self.file = self.socket.makefile("rb")
        self.send = self.socket.sendall
        self.line = self.file.readline
        self.read = self.file.read

    def close(self):
        self.file.close()
        self.socket.close()

    def reply(self):
        """A RESP reply, as its first line; or as that and its contents."""
        line = self.line()
        assert line.endswith(b"\r\n"), line
        line = line[:-2]
        if line[:1] not in b"$=*%~" or line[1:] == b"-1":
            return line
        size = int(line[1:])
        if line[:1] in b"$=":
            return line[:1], self.read(size + 2)[:-2]
        return line[:1], [self.reply() for _ in range(size * (2 if line[:1] == b"%" else 1))]

    def call(self, *words):
        self.send(encode(*words))
        return self.reply()

    def ask(self, request):
        """All that a memcached server answers."""
        self.send(request + b"mn\r\n")
        answer = b""
        while not answer.endswith(b"MN\r\n"):
            more = self.line()
            assert more, (request, answer)
            answer += more
        return answer[:-4]


class Case(unittest.TestCase):
    maxDiff = 4000

    def folder(self):
        return Path(self.enterContext(tempfile.TemporaryDirectory()))

    def start(self, command, **options):
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, **options)
        self.addCleanup(process.stdout.close)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process

    def await_lines(self, process, count):
        said = b""
        while said.count(b"\n") < count:
            self.assertTrue(select.select([process.stdout], [], [], PATIENCE)[0], said)
            more = os.read(process.stdout.fileno(), 4096)
            self.assertTrue(more, said)
            said += more
        return said.decode()

    def stop(self, process):
        if process.poll() is None:
            process.terminate()
            self.assertEqual(process.wait(timeout=PATIENCE), 0)

    def serve(self, *flags, listeners=("resp", "memcached"), **options):
        """`pippin serve`, with each listener's address as an attribute. It must stop cleanly."""
        listen = [word for listener in listeners for word in (f"--{listener}", "0")]
        memory = [] if {"--memory", "--fabric"} & set(flags) else ["--memory", "1GiB"]
        server = self.start([BUILD / "pippin", "serve", *listen, *memory, *flags], **options)
        said = self.await_lines(server, max(len(listeners), 1))
        for listener, port in re.findall(r"listening for (\S+) on .*:(\d+)", said):
            setattr(server, listener.replace("-", "_"), ("127.0.0.1", int(port)))
        self.addCleanup(lambda: server.returncode is not None or self.must_stop(server))
        return server

    def must_stop(self, server):
        self.assertIsNone(server.poll(), "the server has died")
        self.stop(server)

    def memory_node(self):
        url = f"shm://serve-{os.getpid()}-{time.monotonic_ns()}"
        node = self.start([BUILD / "pippin", "memnode", "--listen", url, "--memory", "256MiB"])
        self.await_lines(node, 1)
        self.addCleanup(self.stop, node)
        node.url = url
        return node

    def connect(self, address):
        limit = time.monotonic() + PATIENCE
        while True:
            try:
                client = Client(address)
                self.addCleanup(client.close)
                return client
            except (FileNotFoundError, ConnectionRefusedError):
                self.assertLess(time.monotonic(), limit, address)
                time.sleep(0.02)

    def real_redis(self, *flags):
        folder = self.folder()
        self.start(["redis-server", "--port", 0, "--unixsocket", folder / "socket", "--save", "",
                    "--dir", folder, "--loglevel", "warning", *flags])
        return str(folder / "socket")

    def real_memcached(self):
        path = self.folder() / "socket"
        self.start(["memcached", "-s", path, "-t", 1, *(["-u", "root"] * (os.geteuid() == 0))])
        return str(path)

    def metric(self, port, pattern):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{port}/metrics", timeout=PATIENCE) as page:
            lines = page.read().decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if re.match(pattern, line))
