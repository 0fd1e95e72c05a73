"""Families of real NICs, and devices that fail. These are for the guest of tools/softroce-vm."""

import json
import os
import subprocess
from collections import Counter

from harness import BUILD, PATIENCE, free_port, pippin
from test_cluster import LISTEN, page
from test_files import FilesCase

TCP = "tcp://127.0.0.1:0"


def like(profile, **more):
    """The environment of a process whose device is of this family."""
    return {**os.environ, "PIPPIN_TEST_NIC": profile,
            "LD_PRELOAD": str(BUILD / "tests/rdma/libnic_profiles.so"), **more}


def run(*command):
    subprocess.run(command, check=True, timeout=PATIENCE)


class Families(FilesCase):
    def test_the_doctor_gives_each_a_verdict(self):
        for profile, verdict in {"connectx": "store: yes, RPC: yes, files: yes",
                                 "e810": "store: no, RPC: yes, files: yes; it has no atomic",
                                 "mana": "store: no, RPC: yes, files: yes",
                                 "efa": "store: no, RPC: no, files: no; it has no reliable",
                                 "iwarp": "store: no, RPC: no, files: no; it is iWARP"}.items():
            report = json.loads(self.succeed("doctor", "--json", env=like(profile)))
            finding = report["findings"][-1]
            self.assertIn(verdict, finding["state"])
            self.assertEqual("tcp://" in finding["fix"], profile != "connectx")

    def test_the_store_runs_or_says_why_not(self):
        put = ["kv", "put", "key", "value", "--fabric", self.node().url]
        self.succeed(*put, env=like("broadcom"))
        for profile, reason in {"old-broadcom": "rdma-core before 47", "e810": "no atomic",
                                "efa": "rxe0 cannot be used", "iwarp": "it is iWARP"}.items():
            done = pippin(*put, env=like(profile))
            self.assertEqual(done.returncode, 1)
            self.assertIn(reason, done.stderr)
            self.assertIn("tcp://", done.stderr)

    def test_calls_and_files_need_no_atomics_datagrams_or_shared_queues(self):
        self.succeed("bench", "rpc", "--url", LISTEN, "--size", "512,300000", "--in-flight", 8,
                     "--window", "200ms", env=like("e810"))
        settings = [f"{name}={like('mana')[name]}" for name in ("PIPPIN_TEST_NIC", "LD_PRELOAD")]
        agent = self.agent(self.folder(), inside=["env", *settings])
        self.succeed("bench", "fs", "--agent", agent.remote, "--listen", LISTEN, "--bytes", "1MiB",
                     "--work", "sequential", "--window", "100ms", "--timeout", PATIENCE,
                     env=like("mana"))

    def test_cores_share_what_they_can_and_leave_the_firmware_to_other_threads(self):
        self.etcd()
        for _ in range(3):
            self.node("--copies", 1)
        self.await_health(3)
        log = self.folder() / "log"
        self.succeed("ycsb", "--fabric", self.url, "--cores", 2, "-threads", 2,
                     "-p", "recordcount=20", "-p", "operationcount=20",
                     env=like("connectx", PIPPIN_TEST_NIC_LOG=str(log)))
        calls = [line.split() for line in log.read_text().splitlines()]
        counts = Counter(what for what, _ in calls)
        self.assertEqual([counts[what] for what in ("PD", "CQ", "UD", "RC", "builders")],
                         [1, 2, 2, 6, 6])
        self.assertEqual({thread for _, thread in calls}, {"pippin-pool"})


class Outages(FilesCase):
    """The one member on verbs has a second device, so that the first stays for other tests."""

    def setUp(self):
        super().setUp()
        run("ip", "link", "add", "dummy1", "type", "dummy")
        self.addCleanup(run, "ip", "link", "delete", "dummy1")
        run("ip", "address", "add", "198.51.100.77/32", "dev", "dummy1")
        run("ip", "link", "set", "dummy1", "up")
        run("rdma", "link", "add", "rxe1", "type", "rxe", "netdev", "dummy1")
        self.etcd()
        self.port = free_port()
        self.member = self.node("--metrics", self.port, "--advertise", "198.51.100.77",
                                listen="verbs://127.0.0.1:0")
        self.others = [self.node(listen=TCP) for _ in range(2)]
        self.await_health(3)

    def await_fail_over(self, reason):
        self.until(lambda: reason in self.member.log())
        self.await_health(2)
        self.assertIn(reason, page(self.port, "/readyz")[1])
        self.assertIsNone(self.member.poll())

    def test_a_member_leaves_while_its_port_is_down_and_then_returns(self):
        run("ip", "link", "set", "dummy1", "down")
        self.await_fail_over("the port of its RDMA device rxe1 is down")
        run("ip", "link", "set", "dummy1", "up")
        self.await_health(3)

    def test_a_member_leaves_when_its_device_is_removed(self):
        # Soft-RoCE's removal ends only when each process that has used the device has ended.
        self.start(["rdma", "link", "delete", "rxe1"])
        self.addCleanup(lambda: [node.kill() for node in [self.member, *self.others]])
        self.await_fail_over("its RDMA device rxe1 is gone")
