"""Clusters of real processes, with a real etcd; and what is kept on disk."""

import json
import os
import random
import signal
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path

from harness import BUILD, PATIENCE, Case, encode, free_pair_of_ports, free_port, pippin

LISTEN = os.environ.get("PIPPIN_TEST_LISTEN", "tcp://127.0.0.1:0")
LEASE = os.environ.get("PIPPIN_TEST_LEASE", "2")


def page(port, path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"http://127.0.0.1:{port}{path}", timeout=PATIENCE) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read().decode()


class ClusterCase(Case):
    def etcd(self, *flags, scheme="http"):
        address, peer = f"127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
        self.agreement = self.start(
            ["etcd", "--data-dir", self.folder() / "etcd", "--initial-cluster", f"default={peer}",
             "--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer,
             "--listen-client-urls", f"{scheme}://{address}",
             "--advertise-client-urls", f"{scheme}://{address}", *flags], stderr=subprocess.DEVNULL)
        self.url = f"etcd://{address}/test"
        return address

    def node(self, *flags, listen=LISTEN):
        log = self.folder() / "log"
        joins = ["--cluster", self.url, "--lease", LEASE] if hasattr(self, "url") else []
        memory = ["--memory", "64MiB"] * ("--memory" not in flags)
        node = self.start([BUILD / "pippin", "memnode", "--listen", listen, *memory,
                           "--cores", 1, "--timeout", PATIENCE, *joins, *flags],
                          stderr=self.enterContext(log.open("w")))
        node.log = log.read_text
        node.url = self.await_lines(node, 2 if joins else 1).split()[-1]
        return node

    def succeed(self, *arguments, **options):
        done = pippin(*arguments, **options)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done.stdout

    def refused(self, text, *arguments):
        done = pippin(*arguments)
        self.assertNotEqual(done.returncode, 0, done.stdout)
        self.assertIn(text, done.stderr)

    def status(self, *flags):
        return json.loads(pippin("cluster", "status", "--json", *flags,
                                 env={**os.environ, "PIPPIN_FABRIC": self.url}).stdout)

    def until(self, holds):
        limit = time.monotonic() + PATIENCE
        while not holds():
            self.assertLess(time.monotonic(), limit)
            time.sleep(0.1)

    def await_health(self, count):
        def is_healthy():
            status = self.status()
            busy = [node for node in status["nodes"] if node["partitions"]]
            return (status["state"], len(busy)) == ("healthy", count)
        self.until(is_healthy)

    def fill(self, url, count):
        client = self.connect(self.serve("--fabric", url, "--cores", 1).resp)
        client.send(b"".join(encode("SET", f"key{n}", n) for n in range(count)))
        self.assertEqual({client.reply() for _ in range(count)}, {b"+OK"})
        return client

    def scan(self, url, *flags):
        return sorted(self.succeed("kv", "scan", "--fabric", url, *flags).splitlines())

    def expected(self, count):
        return sorted(f"key{n}\t{n}" for n in range(count))


class FailOver(ClusterCase):
    def test_one_node_after_another_dies_and_nothing_is_lost(self):
        self.etcd()
        nodes = [self.node() for _ in range(3)]
        self.await_health(3)
        client = self.fill(self.url, 300)
        nodes[0].kill()
        self.await_health(2)
        nodes[1].send_signal(signal.SIGSTOP)
        self.assertEqual(client.call("MGET", "key1", "key2")[1], [(b"$", b"1"), (b"$", b"2")])
        self.assertEqual(self.scan(self.url), self.expected(300))
        self.assertEqual(self.status()["state"], "degraded")
        nodes[1].send_signal(signal.SIGCONT)
        self.await_health(2)
        self.assertEqual(client.call("DBSIZE"), b":300")


class Operation(ClusterCase):
    def test_a_transaction_replaces_a_large_value_or_names_its_limit(self):
        self.etcd()
        self.node("--copies", 1, "--memory", "1GiB")
        client = self.connect(self.serve("--fabric", self.url, "--max-request", "256MiB").resp)
        old, new = b"o" * (50 << 20), b"n" * (50 << 20)
        self.assertEqual(client.call("SET", "a", old), b"+OK")
        self.assertEqual(client.call("MSET", "a", new, "b", "small"), b"+OK")
        self.assertIn(b"a transaction may write just under 64 MiB",
                      client.call("MSET", "a", old, "b", old))
        self.assertTrue(client.call("GET", "a") == (b"$", new))

    def test_a_dump_waits_through_a_fail_over(self):
        self.etcd()
        nodes = [self.node() for _ in range(3)]
        self.await_health(3)
        self.fill(self.url, 100)
        nodes[0].kill()
        done = pippin("kv", "dump", "--fabric", self.url, self.folder() / "dump")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertIn("100 keys", done.stdout + done.stderr)

    def test_nodes_are_added_and_drained_under_load(self):
        self.etcd()
        first = self.node("--copies", 1)
        self.refused("add a node first", "cluster", "drain", first.url, "--cluster", self.url)
        self.refused("--copies 1", "memnode", "--cluster", self.url, "--copies", 2,
                     "--listen", LISTEN, "--memory", "16MiB")
        load = self.start([BUILD / "pippin", "ycsb", "--fabric", self.url, "--cores", 1, "--json",
                           "-threads", 8, "-target", 2000, "-p", "recordcount=500",
                           "-p", "dataintegrity=true", "-p", "operationcount=8000"],
                          stderr=subprocess.DEVNULL)
        self.until(lambda: self.status()["stores"])
        self.node()
        self.assertIn("is drained", self.succeed("cluster", "drain", first.url,
                                                 "--cluster", self.url))
        self.until(lambda: not json.loads(
            self.succeed("inspect", first.url, "--json"))["stores"][0]["keys"])
        self.stop(first)
        report = json.loads(load.communicate(timeout=PATIENCE)[0])
        self.assertEqual([report[each] for each in ("operations", "errors", "misses")],
                         [8000, 0, 0])

    def test_it_serves_without_etcd_and_says_when_it_cannot(self):
        self.etcd()
        node, port = self.node("--copies", 1), free_port()
        server = self.serve("--fabric", self.url, "--metrics", port, "--timeout", "1s")
        client = self.connect(server.resp)
        self.agreement.send_signal(signal.SIGSTOP)
        time.sleep(1.5 * int(LEASE))
        self.assertEqual(client.call("INCR", "n"), b":1")
        self.agreement.send_signal(signal.SIGCONT)
        self.until(lambda: page(port, "/readyz") == (200, "ok\n"))

        node.kill()
        self.until(lambda: page(port, "/readyz")[0] == 503)
        self.assertEqual(page(port, "/healthz")[0], 200)
        self.assertIn(b"pippin cluster status", client.call("GET", "n"))
        self.node()
        self.until(lambda: len(self.status()["nodes"]) == 2)
        self.assertEqual(self.status()["state"], "unavailable")
        self.assertIn("1024 partitions", self.succeed("cluster", "forget", node.url,
                                                      "--cluster", self.url))
        self.until(lambda: client.call("GET", "n") == b"$-1")

    def test_any_endpoint_will_do_and_tls_is_checked_both_ways(self):
        folder = self.folder()
        for name in "own", "other":
            subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-nodes", "-subj", "/CN=t",
                            "-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", f"{name}.key",
                            "-addext", "subjectAltName=IP:127.0.0.1", "-out", f"{name}.pem"],
                           cwd=folder, check=True, capture_output=True, timeout=PATIENCE)
        pem, key = folder / "own.pem", folder / "own.key"
        address = self.etcd("--cert-file", pem, "--key-file", key, "--trusted-ca-file", pem,
                            "--client-cert-auth", scheme="https")
        self.url = f"etcd://127.0.0.1:{free_port()},{address}/test"
        tls = ["--etcd-ca", pem, "--etcd-cert", pem, "--etcd-key", key]
        self.node(*tls)
        put = ["kv", "put", "a", "b", "--fabric", self.url]
        self.succeed(*put, *tls)
        self.refused("--etcd-ca", *put, *tls, "--etcd-ca", folder / "other.pem")
        self.refused("--etcd-cert", *put, "--etcd-ca", pem)
        self.refused("no cluster", "cluster", "status", "--cluster", self.url + "2", *tls)

    def test_one_command_starts_a_cluster_and_leaves_nothing(self):
        folder, port = self.folder(), free_pair_of_ports()
        tool = self.start([Path(__file__).parents[3] / "tools/local-cluster", "--port", port,
                           "--memory", "32MiB"],
                          env=os.environ | {"PIPPIN_PROGRAM": BUILD / "pippin", "TMPDIR": folder})
        self.addCleanup(self.stop, tool)
        self.url = self.await_lines(tool, 1).strip()
        nodes = self.status()["nodes"]
        self.assertEqual(len(nodes), 3)
        self.stop(tool)
        self.assertEqual(list(folder.iterdir()), [])
        self.refused("no memory node answers", "inspect", nodes[0]["url"])


class Persistence(ClusterCase):
    def test_a_node_comes_back_whole_and_its_clients_go_on(self):
        folder = self.folder()
        node = self.node("--data-dir", folder)
        client = self.fill(node.url, 2000)
        self.refused("is in use", "memnode", "--listen", LISTEN, "--memory", "64MiB",
                     "--data-dir", folder)
        self.stop(node)
        self.assertIn(b"lost the memory node", client.call("GET", "key1"))
        node = self.node("--data-dir", folder, listen=node.url)
        self.until(lambda: client.call("GET", "key1") == (b"$", b"1"))
        self.assertEqual(self.scan(node.url), self.expected(2000))
        self.succeed("inspect", node.url)

        self.stop(node)
        image = (folder / "image").read_bytes()
        (folder / "image").write_bytes(image[:-100])
        self.refused("byte", "memnode", "--listen", LISTEN, "--memory", "64MiB",
                     "--data-dir", folder)
        self.assertEqual((folder / "image").read_bytes(), image[:-100])

    def test_a_cluster_comes_back_whole_and_a_crash_is_not_taken_for_a_stop(self):
        self.etcd()
        folders = [self.folder() for _ in range(2)]
        nodes = [self.node("--data-dir", folder) for folder in folders]
        self.await_health(2)
        client = self.fill(self.url, 300)
        for node in nodes:
            node.terminate()
        self.assertEqual([node.wait(PATIENCE) for node in nodes], [0, 0])
        self.assertEqual(self.status()["state"], "unavailable")
        nodes = [self.node("--data-dir", folder) for folder in folders]
        self.await_health(2)
        self.assertEqual(client.call("DEL", "key299"), b":1")

        nodes[0].kill()
        nodes[0].wait()
        self.node("--data-dir", folders[0], listen=nodes[0].url)
        self.await_health(2)
        nodes[1].kill()
        self.assertEqual(self.scan(self.url), self.expected(299))

    def test_a_dump_goes_into_a_cluster_with_another_index_and_a_damaged_one_nowhere(self):
        single, dump = self.node(), self.folder() / "keys.dump"
        self.fill(single.url, 1000)
        self.succeed("kv", "put", "brief", "", "--ttl", "1h", "--fabric", single.url)
        self.assertIn("1001", self.succeed("kv", "dump", dump, "--fabric", single.url))
        self.etcd()
        self.node(), self.node()
        restore = ["kv", "restore", dump, "--index", "tree", "--fabric", self.url]

        whole, draw = dump.read_bytes(), random.Random(1)
        for _ in range(10):
            place = draw.randrange(16, len(whole))
            flipped = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1:]
            for damaged in whole[:place], flipped:
                dump.write_bytes(damaged)
                self.refused("byte", *restore)
        self.assertEqual(self.status()["stores"], [])

        dump.write_bytes(whole)
        self.succeed(*restore)
        self.assertEqual(self.scan(self.url), self.scan(single.url))
        dump.unlink()
        periodic = self.start([BUILD / "pippin", "kv", "dump", dump, "--every", "50ms",
                               "--fabric", self.url])
        self.await_lines(periodic, 3)
        self.stop(periodic)
        self.assertEqual(list(dump.parent.iterdir()), [dump])
        self.succeed("kv", "restore", dump, "--store", "back", "--fabric", single.url)
        back = self.connect(self.serve("--fabric", single.url, "--store", "back").resp)
        self.assertIn(int(back.call("TTL", "brief")[1:]), range(3000, 3601))
        self.assertEqual(back.call("DBSIZE"), b":1001")
