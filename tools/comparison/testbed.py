"""A cluster of real processes, each in a network namespace of its own, and joined by a bridge.

Make it inside a namespace that holds nothing else: see `isolated`.
"""

import os
import select
import signal
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from comparison.programs import Command, MeasurementError

LEASE_SECONDS = 2
CHECKPOINT_SECONDS = 2
SECRET = {"PIPPIN_SECRET": "testbed"}


def isolated(command: Command) -> Command:
    """When it ends, in whatever way, so does all that it has started."""
    return ["unshare", "--net", "--pid", "--kill-child", "--mount-proc",
            *["--map-root-user"] * (os.geteuid() != 0), *command]


def shell(script: str) -> None:
    done = subprocess.run(["sh", "-ec", f"PATH=$PATH:/usr/sbin; {script}"], text=True,
                          capture_output=True, timeout=60)
    if done.returncode != 0:
        raise MeasurementError(f"{script} failed: {done.stderr.strip()}")


@dataclass
class Host:
    name: str
    address: str
    log: Path
    command: Command = field(default_factory=list)
    ready_word: bytes = b""

    def __post_init__(self) -> None:
        self.holder = subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; exec sleep 86400"],
                                       stdout=subprocess.PIPE)
        self.await_word(self.holder, b"\n")
        self.inside = ["nsenter", "--target", str(self.holder.pid), "--net",
                       "--preserve-credentials"]
        shell(f"ip link add {self.name} type veth peer name wire netns {self.holder.pid}; "
              f"ip link set {self.name} master switch up; {' '.join(self.inside)} sh -ec '"
              f"ip address add {self.address}/24 dev wire; ip link set wire up; ip link set lo up'")

    def await_word(self, process: "subprocess.Popen[bytes]", word: bytes) -> None:
        said = b""
        while word not in said:
            out = process.stdout
            more = out and select.select([out], [], [], 60)[0] and os.read(out.fileno(), 4096)
            if not more:
                raise MeasurementError(f"{self.name} did not start: {self.log.read_text()[-999:]}")
            said += more

    def start(self) -> None:
        with self.log.open("a") as log:
            self.process = subprocess.Popen([*self.inside, *self.command], stdout=subprocess.PIPE,
                                            stderr=log, env=os.environ | SECRET)
        self.await_word(self.process, self.ready_word)

    def end(self, how: signal.Signals) -> None:
        self.process.send_signal(how)
        self.process.communicate(timeout=60)
        if how == signal.SIGTERM and self.process.returncode != 0:
            raise MeasurementError(f"{self.name} did not stop well: {self.log.read_text()[-999:]}")

    def plug(self, is_in: bool) -> None:
        """Its packets vanish, with no word to either side."""
        shell(f"ip link set {self.name} {'master switch' if is_in else 'nomaster'}")


class Testbed:
    """Three members of etcd, three memory nodes, and two front ends that listen on Unix sockets."""

    def __init__(self, pippin: Path, folder: Path, copies: int) -> None:
        self.pippin, self.folder = str(pippin), folder
        shell("ip link add switch type bridge; ip address add 192.0.2.1/24 dev switch; "
              "ip link set switch up")
        self.etcd, self.nodes, self.clients = (
            [Host(f"{kind}{n}", f"192.0.2.{first + n}", folder / f"{kind}{n}.log")
             for n in range(count)]
            for kind, first, count in (("etcd", 10, 3), ("node", 20, 3), ("client", 30, 2)))
        self.url = f"etcd://{','.join(f'{each.address}:2379' for each in self.etcd)}/testbed"
        peers = ",".join(f"{each.name}=http://{each.address}:2380" for each in self.etcd)
        for each in self.etcd:
            for_peers, for_clients = (f"http://{each.address}:{port}" for port in (2380, 2379))
            each.command = ["etcd", "--name", each.name, "--data-dir", str(folder / each.name),
                            "--initial-cluster", peers, "--pre-vote",
                            "--listen-peer-urls", for_peers,
                            "--initial-advertise-peer-urls", for_peers,
                            "--listen-client-urls", for_clients,
                            "--advertise-client-urls", for_clients]
        for each in self.nodes:
            each.command = [self.pippin, "memnode", "--cluster", self.url, "--memory", "64MiB",
                            "--listen", self.url_of(each), "--cores", "1", "--copies", str(copies),
                            "--lease", str(LEASE_SECONDS), "--data-dir", str(folder / each.name),
                            "--checkpoint-every", str(CHECKPOINT_SECONDS)]
            each.ready_word = b"joined"
        for each in self.clients:
            each.command = [self.pippin, "serve", "--fabric", self.url, "--cores", "1",
                            "--resp", f"unix:{self.socket_of(each)}"]
            each.ready_word = b"listening"
        for each in self.hosts():
            each.start()

    def hosts(self) -> list[Host]:
        return self.etcd + self.nodes + self.clients

    @staticmethod
    def url_of(node: Host) -> str:
        return f"tcp://{node.address}:7000"

    def socket_of(self, client: Host) -> str:
        return str(self.folder / f"{client.name}.socket")

    def run(self, *arguments: str) -> "subprocess.CompletedProcess[str]":
        return subprocess.run([self.pippin, *arguments], text=True, capture_output=True,
                              timeout=600, env=os.environ | SECRET)

    def succeed(self, *arguments: str) -> str:
        done = self.run(*arguments, "--fabric", self.url)
        if done.returncode != 0:
            raise MeasurementError(f"pippin {' '.join(arguments[:2])}: {done.stdout}{done.stderr}")
        return done.stdout

    def cluster(self, *arguments: str) -> str:
        return self.succeed("cluster", *arguments)

    def kv(self, *arguments: str) -> str:
        return self.succeed("kv", *arguments)
