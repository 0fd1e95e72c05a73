"""Every release opens what each earlier one stored.

tests/formats holds an archive for each set of formats that was released. Never change or remove
one. When a format changes, add another, with this module's `MakeSamples` and PIPPIN_NEW_SAMPLES set
to its path. tests/formats/cluster has those of `MakeClusterSamples`.
"""

import json
import os
import subprocess
import unittest
from pathlib import Path

from harness import PATIENCE
from test_durability import fill_up
from test_etcd import all_keys, put_all
from test_files import FilesCase, shell

FORMATS = Path(__file__).parents[2] / "formats"
MEMORY = ("--memory", "16MiB")
FAR_FUTURE_MS = 4_102_444_800_000
KEYS = {f"key{number}": f"value {number}" for number in range(3000)}  # More than one table holds.
TREE_KEYS = ["a", "ab", "abc", "b", *(f"n{number:02}" for number in range(30))]
LARGE = bytes(range(256)) * 1200
MAKE_FILES = """mkdir -p folder/inner; echo small > folder/small; seq 20000 > folder/inner/long
    ln folder/small hard; ln -s folder/small soft; truncate -s 1G sparse; echo end >> sparse
    chmod 640 hard; touch -d @1000000000 hard; echo gone > gone; rm gone"""
CHECK_FILES = """seq 20000 | cmp - folder/inner/long; ls; cat soft; tail -c 4 sparse
    stat -c '%h %a %Y' hard; stat -c %s sparse"""


class FormatsCase(FilesCase):
    def node_in(self, folder):
        return self.node(*MEMORY, "--data-dir", folder / "node", listen="tcp://127.0.0.1:0")

    def pack(self, folder):
        self.assertFalse(os.path.exists(os.environ["PIPPIN_NEW_SAMPLES"]))
        subprocess.run(["tar", "--sparse", "--owner=0", "--group=0", "--numeric-owner",
                        "-C", folder, "-cJf", os.environ["PIPPIN_NEW_SAMPLES"],
                        *os.listdir(folder)], check=True)

    def each(self, place=FORMATS):
        archives = sorted(place.glob("*.tar.xz"))
        self.assertTrue(archives)
        for archive in archives:
            folder = self.folder()
            subprocess.run(["tar", "-C", folder, "-xf", archive], check=True, timeout=PATIENCE)
            yield folder


@unittest.skipUnless("PIPPIN_NEW_SAMPLES" in os.environ, "it only makes new samples")
class MakeSamples(FormatsCase):
    def test_they_are_made(self):
        folder = self.folder()
        node = self.node_in(folder)
        server = self.serve("--fabric", node.url, "--cores", 1)
        client = self.connect(server.resp)
        for command in (["MSET", *(word for pair in KEYS.items() for word in pair)],
                        ["SET", "large", LARGE], ["SET", "timed", "soon", "PXAT", FAR_FUTURE_MS],
                        ["HSET", "hash", "field", "value"], ["SELECT", 3], ["SET", "third", 3]):
            self.assertNotEqual(client.call(*command)[:1], b"-")
        self.connect(server.memcached).ask(b"set flagged 77 0 2\r\nhi\r\n")
        self.stop(server)
        for key in TREE_KEYS:
            self.succeed("kv", "put", key, key, "--fabric", node.url, "--store", "ordered",
                         "--index", "tree")
        self.succeed("kv", "dump", folder / "dump", "--fabric", node.url)
        self.stop(node)

        mount = self.mount("--data-dir", folder / "files", "--size", "16MiB")
        shell(MAKE_FILES, mount.folder)
        self.stop(mount)
        self.succeed("sim", "--seed", 4, "--history", folder / "history")
        self.pack(folder)


@unittest.skipUnless("PIPPIN_NEW_SAMPLES" in os.environ, "it only makes new samples")
class MakeClusterSamples(FormatsCase):
    def test_they_are_made(self):
        folder = self.folder()
        for name, flags in ("full", []), ("cache", ["--evict"]):
            node = self.node("--memory", "2MiB", "--data-dir", folder / name)
            server = self.serve("--fabric", node.url, "--cores", 1, *flags)
            client = self.connect(server.resp)
            for number in range(4000):
                client.call("SET", f"first{number}", "x" * 1000)
            count = int(client.call("DBSIZE")[1:]) if flags else fill_up(client)
            (folder / f"{name}.count").write_text(str(count))
            self.stop(server)
            self.stop(node)

        address = self.etcd()
        members = [self.node(*MEMORY, "--copies", 1, "--data-dir", folder / f"member{n}")
                   for n in range(2)]
        self.await_health(2)
        self.fill(self.url, 300)
        agents = [self.agent(folder / f"replica{n}") for n in range(2)]
        mount = self.mount("--agent", agents[0].url)
        shell("echo shared > file; sync file", mount.folder)
        for process in [mount, *members, *agents]:
            self.stop(process)
        (folder / "etcd.json").write_text(json.dumps(all_keys(address)))
        self.pack(folder)


class ClusterSamples(FormatsCase):
    def test_nodes_that_were_full_open(self):
        for folder in self.each(FORMATS / "cluster"):
            for name, least_kept in ("full", 1), ("cache", 0.7):
                node = self.node("--memory", "2MiB", "--data-dir", folder / name)
                said = self.succeed("kv", "dump", folder / f"{name}.dump", "--fabric", node.url)
                count = int((folder / f"{name}.count").read_text())
                self.assertGreaterEqual(int(said.split()[1]), count * least_kept)
                self.succeed("inspect", node.url)
            self.assertNotIn("too full", node.log())

    def test_a_cluster_and_a_chain_open(self):
        for folder in self.each(FORMATS / "cluster"):
            address = self.etcd()
            self.until(lambda: put_all(address, json.loads((folder / "etcd.json").read_text())))
            for number in range(2):
                self.node(*MEMORY, "--data-dir", folder / f"member{number}")
            self.await_health(2)
            self.assertEqual(self.scan(self.url), self.expected(300))
            agents = [self.agent(folder / f"replica{number}") for number in (1, 0)]
            mount = self.mount("--agent", agents[1].url)
            self.assertEqual((mount.folder / "file").read_text(), "shared\n")


class Samples(FormatsCase):
    def expect_the_servers_keys(self, node):
        self.succeed("inspect", node.url)
        server = self.serve("--fabric", node.url, "--cores", 1)
        client = self.connect(server.resp)
        self.assertEqual([value.decode() for _, value in client.call("MGET", *KEYS)[1]],
                         list(KEYS.values()))
        self.assertEqual(client.call("DBSIZE"), b":%d" % (len(KEYS) + 4))
        self.assertEqual(client.call("GET", "large")[1], LARGE)
        self.assertAlmostEqual(int(client.call("PEXPIRETIME", "timed")[1:]), FAR_FUTURE_MS,
                               delta=1000 * PATIENCE)
        self.assertEqual(client.call("HGET", "hash", "field")[1], b"value")
        self.assertEqual((client.call("SELECT", 3), client.call("INCR", "third")), (b"+OK", b":4"))
        self.assertEqual(self.connect(server.memcached).ask(b"get flagged\r\n"),
                         b"VALUE flagged 77 2\r\nhi\r\nEND\r\n")
        self.stop(server)

    def test_a_nodes_image_opens(self):
        for folder in self.each():
            node = self.node_in(folder)
            self.expect_the_servers_keys(node)
            self.assertEqual(self.succeed("kv", "scan", "--fabric", node.url, "--store", "ordered"),
                             "".join(f"{key}\t{key}\n" for key in TREE_KEYS))

    def test_a_dump_opens(self):
        for folder in self.each():
            node = self.node_in(self.folder())
            self.succeed("kv", "restore", folder / "dump", "--fabric", node.url)
            self.expect_the_servers_keys(node)

    def test_a_data_directory_opens(self):
        for folder in self.each():
            self.assertIn("sound", self.succeed("fs", "check", folder / "files"))
            mount = self.mount("--data-dir", folder / "files")
            self.assertEqual(shell(CHECK_FILES, mount.folder).split(),
                             ["folder", "hard", "soft", "sparse", "small", "end",
                              "2", "640", "1000000000", str(2**30 + 4)])
            self.stop(mount)

    def test_a_history_opens(self):
        for folder in self.each():
            self.assertRegex(self.succeed("check", folder / "history"), r"^linearizable: [1-9]")
