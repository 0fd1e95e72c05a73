"""What a node or a cluster has after a crash, and what a dump has."""

import contextlib
import random
import signal
import threading
import time

from harness import BUILD, PATIENCE, Client, encode
from test_cluster import LISTEN, ClusterCase

ACCOUNTS = [f"account{n}" for n in range(40)]
OFTEN = ("--checkpoint-every", "200ms")


def fill_up(client, prefix="key"):
    """Returns how many keys it took to leave no room for another."""
    count = 0
    for size in 1000, 10:
        while True:
            client.send(b"".join(encode("SET", f"{prefix}{count + n}", "x" * size)
                                 for n in range(50)))
            replies = [client.reply() for _ in range(50)]
            count += 50
            if b"+OK" not in replies:
                break
    return int(client.call("DBSIZE")[1:])


def used_memory(client):
    return int(client.call("INFO", "memory")[1].split(b"used_memory:")[1].split()[0])


class DurabilityCase(ClusterCase):
    @contextlib.contextmanager
    def transfers(self, server):
        """Moves money between ACCOUNTS, whose sum stays 0, and counts each move in "moves"."""
        is_over = threading.Event()

        def move(seed):
            draw = random.Random(seed)
            with contextlib.closing(Client(server.resp)) as client:
                while not is_over.is_set():
                    one, other = draw.sample(ACCOUNTS, 2)
                    client.send(encode("MULTI") + encode("INCR", one) + encode("DECR", other) +
                                encode("INCR", f"moves{seed}") + encode("EXEC"))
                    for _ in range(5):
                        client.reply()
        movers = [threading.Thread(target=move, args=(seed,)) for seed in range(3)]
        for each in movers:
            each.start()
        try:
            yield
        finally:
            is_over.set()
            for each in movers:
                each.join(PATIENCE)

    def numbers(self, url, *flags):
        return {key: int(value) for key, value in map(str.split, self.scan(url, *flags))}

    def expect_whole_transfers(self, url, *flags):
        numbers = self.numbers(url, *flags)
        self.assertGreater(sum(numbers.get(f"moves{seed}", 0) for seed in range(3)), 0)
        self.assertEqual(sum(numbers.get(each, 0) for each in ACCOUNTS), 0)

    def await_checkpoints(self, folder, count):
        """After two, the last has begun since the call."""
        def latest():
            with contextlib.suppress(FileNotFoundError):
                return max((each.stat().st_mtime_ns for each in folder.glob("checkpoint*")
                            if "unfinished" not in each.name), default=0)
        for _ in range(count):
            before = latest() or 0
            self.until(lambda: (latest() or 0) > before)

    def crash(self, node):
        node.kill()
        node.wait(PATIENCE)


class Checkpoints(DurabilityCase):
    def test_a_node_comes_back_as_it_was_at_one_moment_and_says_when(self):
        folder = self.folder()
        node = self.node("--data-dir", folder, *OFTEN)
        self.succeed("kv", "put", "brief", "1", "--ttl", "1h", "--fabric", node.url)
        self.succeed("kv", "put", "b", "1", "--store", "ordered", "--index", "tree",
                     "--fabric", node.url)
        with self.transfers(self.serve("--fabric", node.url, "--cores", 1)):
            self.await_checkpoints(folder, 2)
            self.crash(node)
        node = self.node("--data-dir", folder)
        self.assertRegex(node.log(), r"as it was at 20\d\d-.* UTC.*later writes are lost")
        self.expect_whole_transfers(node.url)
        self.assertRegex(self.succeed("inspect", node.url), "ordered.*tree")
        client = self.connect(self.serve("--fabric", node.url).resp)
        self.assertIn(int(client.call("TTL", "brief")[1:]), range(3000, 3601))

        other = self.node()
        self.refused('one of: "default", "ordered"', "kv", "restore", folder / "checkpoint",
                     "--store", "third", "--fabric", other.url)
        self.succeed("kv", "restore", folder / "checkpoint", "--fabric", other.url)
        self.assertEqual(self.scan(other.url), self.scan(node.url))

    def test_a_node_writes_none_while_nothing_changes(self):
        folder = self.folder()
        node = self.node("--data-dir", folder, "--checkpoint-every", "50ms")
        self.succeed("kv", "put", "key", "value", "--fabric", node.url)
        self.until((folder / "checkpoint").exists)

        def rests():
            before = (folder / "checkpoint").stat().st_mtime_ns
            self.succeed("kv", "get", "key", "--fabric", node.url)
            time.sleep(0.5)
            return (folder / "checkpoint").stat().st_mtime_ns == before
        self.until(rests)

    def test_a_node_that_was_full_gets_every_key_back(self):
        folder = self.folder()
        flags = ("--data-dir", folder, "--memory", "8MiB", *OFTEN)
        node = self.node(*flags)
        client = self.connect(self.serve("--fabric", node.url, "--cores", 1).resp)
        fill_up(client)
        keys = self.scan(node.url, "--keys-only")
        saved = self.node()

        def is_saved():
            self.until((folder / "checkpoint").exists)
            said = self.succeed("kv", "restore", folder / "checkpoint", "--fabric", saved.url)
            return int(said.split()[1]) == len(keys)
        self.until(is_saved)
        self.crash(node)
        self.assertEqual(self.scan(self.node(*flags).url, "--keys-only"), keys)

    def test_a_crash_before_the_first_checkpoint_goes_back_to_the_stop_and_repeats_no_token(self):
        folder = self.folder()
        node = self.node("--data-dir", folder)
        self.succeed("kv", "put", "kept", "1", "--fabric", node.url)
        self.stop(node)
        tokens = set()
        for _ in range(3):
            node = self.node("--data-dir", folder)
            self.assertEqual(self.scan(node.url), ["kept\t1"])
            server = self.serve("--fabric", node.url, "--cores", 1)
            tokens.add(self.connect(server.memcached).ask(b"set lost 0 0 1\r\nx\r\ngets lost\r\n"))
            self.stop(server)
            self.crash(node)
        self.assertEqual(len(tokens), 3)
        self.assertIn("when it last stopped; later writes are lost", node.log())

    def test_a_cluster_comes_back_as_it_was_at_one_moment(self):
        self.etcd()
        folders = [self.folder() for _ in range(3)]
        nodes = [self.node("--data-dir", folder, *OFTEN) for folder in folders]
        self.await_health(3)
        server = self.serve("--fabric", self.url, "--cores", 1, "--timeout", "100ms")
        with self.transfers(server):
            self.await_checkpoints(folders[0], 4)
            for node in nodes:
                self.crash(node)
        nodes = [self.node("--data-dir", folder) for folder in folders]
        self.await_health(3)
        self.expect_whole_transfers(self.url)
        self.assertRegex("".join(node.log() for node in nodes), "as they were at 20.*are lost")

    def test_part_of_a_cluster_goes_back_by_itself_if_that_can_tear_no_transaction(self):
        self.etcd()
        folders = [self.folder() for _ in range(2)]
        nodes = [self.node("--data-dir", folder, "--copies", 1, *OFTEN) for folder in folders]
        self.await_health(2)
        self.fill(self.url, 300)
        for _ in range(3):  # A checkpoint is complete once the next has begun.
            self.succeed("kv", "put", "changed", "1", "--fabric", self.url)
            self.await_checkpoints(folders[0], 1)
        self.crash(nodes[0])
        self.node("--data-dir", folders[0])
        self.await_health(2)
        self.assertEqual(self.scan(self.url, "--prefix", "key"), self.expected(300))

    def test_part_of_a_cluster_with_transactions_goes_back_only_as_the_operator_chooses(self):
        self.etcd()
        folders = [self.folder() for _ in range(2)]
        nodes = [self.node("--data-dir", folder, "--copies", 1, *OFTEN) for folder in folders]
        self.await_health(2)
        server = self.serve("--fabric", self.url, "--cores", 1, "--timeout", "100ms")

        def crash_one():
            with self.transfers(server):
                self.await_checkpoints(folders[0], 4)
                self.crash(nodes[0])
            self.until(lambda: self.status()["unavailable"])
            self.refused("start it on its data directory first", "cluster", "rollback",
                         "--cluster", self.url)
            nodes[0] = self.node("--data-dir", folders[0], *OFTEN)
            self.until(lambda: "run pippin cluster rollback" in nodes[0].log())
            self.refused("", "cluster", "status", "--wait", "1s", "--cluster", self.url)

        crash_one()
        for node in nodes:
            self.crash(node)
        nodes = [self.node("--data-dir", folder, *OFTEN) for folder in folders]
        self.await_health(2)
        self.expect_whole_transfers(self.url)

        crash_one()
        self.assertIn("partitions go back", self.succeed("cluster", "rollback", "--cluster",
                                                         self.url))
        self.await_health(2)
        self.assertLessEqual(set(ACCOUNTS), set(self.numbers(self.url)))

    def test_a_cluster_that_crashes_just_after_a_clean_stop_has_all_that_it_had_then(self):
        self.etcd()
        folders = [self.folder() for _ in range(2)]
        nodes = [self.node("--data-dir", folder, "--copies", 1) for folder in folders]
        self.await_health(2)
        self.fill(self.url, 300)
        for node in nodes:
            self.stop(node)
        for folder in folders:  # One at a time, so that they take no checkpoint together.
            self.crash(self.node("--data-dir", folder))
        for folder in folders:
            self.node("--data-dir", folder)
        self.await_health(2)
        self.assertEqual(self.scan(self.url), self.expected(300))

    def test_a_member_that_is_drained_has_no_checkpoint_that_the_others_need(self):
        self.etcd()
        folders = [self.folder() for _ in range(2)]
        nodes = [self.node("--data-dir", folder, "--copies", 1, *OFTEN) for folder in folders]
        self.await_health(2)
        self.fill(self.url, 300)
        self.await_checkpoints(folders[0], 1)
        self.succeed("cluster", "drain", nodes[0].url, "--cluster", self.url)
        for node in nodes:
            self.crash(node)
        self.node("--data-dir", folders[1])
        self.await_health(1)
        self.assertEqual(self.scan(self.url), self.expected(300))

    def test_a_start_with_the_wrong_cluster_changes_nothing(self):
        self.etcd()
        folder = self.folder()
        start = ("memnode", "--listen", LISTEN, "--memory", "64MiB", "--data-dir", folder)
        node = self.node("--data-dir", folder, "--copies", 1, *OFTEN)
        self.await_health(1)
        self.fill(self.url, 300)
        for end in self.stop, self.crash:
            end(node)
            self.refused("give --cluster", *start)
            self.refused("another cluster", *start, "--cluster", self.url + "x")
            node = self.node("--data-dir", folder)
            self.await_health(1)
            self.assertEqual(self.scan(self.url), self.expected(300))

    def test_status_does_not_take_a_member_that_has_just_crashed_for_alive(self):
        self.etcd()
        nodes = [self.node() for _ in range(2)]
        self.await_health(2)
        self.crash(nodes[0])
        self.refused("", "cluster", "status", "--wait", "100ms", "--cluster", self.url)

    def test_one_that_is_later_than_the_image_is_not_removed(self):
        folder = self.folder()
        node = self.node("--data-dir", folder)
        self.succeed("kv", "put", "key", "value", "--fabric", node.url)
        dump = self.folder() / "dump"
        self.succeed("kv", "dump", dump, "--fabric", node.url)
        self.stop(node)
        time.sleep(0.05)
        (folder / "checkpoint").write_bytes(dump.read_bytes())
        self.refused("different runs", "memnode", "--listen", LISTEN, "--memory", "64MiB",
                     "--data-dir", folder)
        self.assertTrue((folder / "checkpoint").exists())

    def test_a_cluster_does_without_a_damaged_one(self):
        self.etcd()
        folders = [self.folder() for _ in range(2)]
        nodes = [self.node("--data-dir", folder, *OFTEN) for folder in folders]
        self.await_health(2)
        self.fill(self.url, 300)
        with self.transfers(self.serve("--fabric", self.url, "--cores", 1)):
            self.await_checkpoints(folders[1], 3)
        for node in nodes:
            self.crash(node)
        for file in folders[0].glob("checkpoint.*"):
            file.write_bytes(file.read_bytes()[:-30])
        nodes = [self.node("--data-dir", folder) for folder in folders]
        self.await_health(2)
        self.assertEqual(self.scan(self.url, "--prefix", "key"), self.expected(300))
        self.assertIn("does without a checkpoint", nodes[0].log())


class Dumps(DurabilityCase):
    def expect_snapshots(self, url):
        dump, target = self.folder() / "dump", self.node()
        self.fill(url, 5000)
        with self.transfers(self.serve("--fabric", url, "--cores", 1)):
            self.until(lambda: "moves0" in self.numbers(url))
            for number in range(5):
                self.succeed("kv", "dump", dump, "--fabric", url)
                self.succeed("kv", "restore", dump, "--store", number, "--fabric", target.url)
                self.expect_whole_transfers(target.url, "--store", number)
                self.assertEqual(len(self.scan(target.url, "--store", number, "--prefix", "key")),
                                 5000)

    def test_one_of_a_node_has_whole_transactions(self):
        self.expect_snapshots(self.node().url)

    def test_one_of_a_cluster_has_whole_transactions(self):
        self.etcd()
        self.node(), self.node(), self.node()
        self.await_health(3)
        url = self.url
        del self.url
        self.expect_snapshots(url)

    def test_one_that_was_paused_and_cut_off_starts_again(self):
        node, dump = self.node(), self.folder() / "dump"
        self.fill(node.url, 50_000)
        client = self.connect(self.serve("--fabric", node.url, "--cores", 1).resp)

        def is_cut_off():
            dumper = self.start([BUILD / "pippin", "kv", "dump", dump, "--fabric", node.url])
            while dumper.poll() is None and not any(dump.parent.glob("dump.*")):
                time.sleep(0.001)
            time.sleep(random.uniform(0, 0.03))
            dumper.send_signal(signal.SIGSTOP)
            for _ in range(400):  # More than the server may set aside.
                self.assertEqual(client.call("SET", "large", "y" * 100_000), b"+OK")
            dumper.send_signal(signal.SIGCONT)
            self.assertEqual(dumper.wait(PATIENCE), 0)
            return "cut off a core" in node.log()
        self.until(is_cut_off)
        self.assertIn("50001 keys",
                      self.succeed("kv", "restore", dump, "--fabric", self.node().url))

    def test_one_is_kept_when_the_store_goes_back_in_time(self):
        folder, dump = self.folder(), self.folder() / "dump"
        node = self.node("--data-dir", folder)
        self.succeed("kv", "put", "key", "old", "--fabric", node.url)
        self.succeed("kv", "dump", dump, "--fabric", node.url)
        self.stop(node)
        node = self.node("--data-dir", folder, listen=node.url)
        self.succeed("kv", "put", "key", "NEW", "--fabric", node.url)
        periodic = self.start([BUILD / "pippin", "kv", "dump", dump, "--every", "50ms",
                               "--fabric", node.url])
        self.await_lines(periodic, 1)
        self.assertEqual(list(dump.parent.glob("dump.[0-9]*")), [])
        self.crash(node)
        self.node("--data-dir", folder, listen=node.url)
        self.until(lambda: b"keyold" in dump.read_bytes())
        self.stop(periodic)
        [kept] = dump.parent.glob("dump.*")
        self.assertIn(b"keyNEW", kept.read_bytes())

    def test_one_of_another_store_is_kept(self):
        node, file = self.node(), self.folder() / "dump"
        for store in "first", "first", "second":
            self.succeed("kv", "put", store, "1", "--store", store, "--fabric", node.url)
            self.succeed("kv", "dump", file, "--store", store, "--fabric", node.url)
        self.assertEqual(len(list(file.parent.glob("dump.*"))), 1)


class PausedClients(DurabilityCase):
    def expect_others_to_go_on(self, node):
        """The paused one is a busy writer, so that it mostly stands still in mid-operation."""
        client = self.connect(self.serve("--fabric", node.url, "--cores", 1).resp)
        paused = self.serve("--fabric", node.url, "--cores", 1)
        load = self.start(["redis-benchmark", "-p", paused.resp[1], "-t", "set", "-d", 2000,
                           "-r", 100, "-P", 64, "-c", 8, "-n", 10**9, "-q"])
        self.until(lambda: client.call("EXISTS", "key:000000000099") == b":1")

        def is_cut_off():
            paused.send_signal(signal.SIGSTOP)
            for number in range(200):  # More than the client may set aside.
                reply = client.call("SET", f"key:{number % 100:012}", "y" * 100_000)
                self.assertEqual(reply, b"+OK")
            paused.send_signal(signal.SIGCONT)
            return "cut off a core" in node.log()
        self.until(is_cut_off)
        load.kill()
        resumed = self.connect(paused.resp)
        self.until(lambda: resumed.call("SET", "after", 1) == b"+OK")
        self.succeed("inspect", node.url)

    def test_on_shm_hold_nobody_up_and_then_go_on(self):
        self.expect_others_to_go_on(self.node(listen=f"shm://paused-{time.monotonic_ns()}"))

    def test_on_a_network_hold_nobody_up_and_then_go_on(self):
        self.expect_others_to_go_on(self.node())


class FullNodes(DurabilityCase):
    def expect_reads_and_deletes(self, url):
        client = self.connect(self.serve("--fabric", url, "--cores", 1).resp)
        count = fill_up(client)
        misses = [f"miss{n}" for n in range(2000)]
        self.assertEqual(client.call("MGET", *misses)[1], [b"$-1"] * len(misses))
        self.assertEqual(client.call("EXISTS", "key1", *misses), b":1")
        for number in range(200):
            self.assertEqual(client.call("EXPIRE", f"key{number % 20}", 1000), b":1")
        self.assertEqual(client.call("DEL", "key1", "key2", "miss"), b":2")
        fill_up(client, "more")
        self.assertEqual(client.call("UNLINK", *(f"key{n}" for n in range(3, 2003))), b":2000")
        self.assertGreater(count, 2003)

    def test_one_reads_and_deletes(self):
        self.expect_reads_and_deletes(self.node("--memory", "4MiB").url)

    def test_a_cluster_of_them_reads_and_deletes(self):
        self.etcd()
        self.node("--memory", "4MiB"), self.node("--memory", "4MiB")
        self.await_health(2)
        self.expect_reads_and_deletes(self.url)

    def test_a_cluster_counts_the_memory_of_one_copy_as_used(self):
        self.etcd()
        self.node(), self.node(), self.node()
        self.await_health(3)
        client = self.connect(self.serve("--fabric", self.url, "--cores", 1).resp)
        for number in range(200):
            client.call("SET", number, "x" * 100_000)
        self.until(lambda: 20e6 < used_memory(client) < 23e6)

    def test_a_benchmark_that_fills_one_takes_its_keys_away_again(self):
        node = self.node("--memory", "16MiB")
        self.refused("has no room", "bench", "calls", "--fabric", node.url, "--keys", 10_000,
                     "--value-size", "4KiB", "--only", "get")
        self.assertFalse(self.scan(node.url, "--store", "bench-hash"))

    def test_one_that_is_emptied_gives_memory_back_and_takes_new_tables(self):
        node = self.node("--memory", "128MiB")
        client = self.connect(self.serve("--fabric", node.url, "--cores", 1).resp)
        for number in range(10_000):
            if client.call("SET", number, "x" * 100_000) != b"+OK":
                break

        def resident():
            with open(f"/proc/{node.pid}/status") as status:
                return int(status.read().split("VmRSS:")[1].split()[0]) << 10
        self.assertGreater(used_memory(client), 120 << 20)
        before = resident()
        client.call("FLUSHALL")
        self.until(lambda: used_memory(client) < 4 << 20 and resident() < before - (100 << 20))
        cache = self.connect(self.serve("--fabric", node.url, "--store", "cache", "--evict").resp)
        for number in range(2000):
            self.assertEqual(cache.call("SET", number, "x" * 100_000), b"+OK")
        self.succeed("inspect", node.url, "--compact")


class Watching(DurabilityCase):
    def expect_a_passing_key_to_be_noticed(self, url):
        server = self.serve("--fabric", url, "--cores", 1)
        watcher, other = self.connect(server.resp), self.connect(server.resp)
        for commands, answer in (([], (b"*", [b"+OK"])),
                                 ([("SET", "lock", 1), ("DEL", "lock")], b"*-1"),
                                 ([("SET", "lock", 1), ("DEL", "lock", "key")], b"*-1"),
                                 ([("SET", "lock", 1, "PX", 1)], b"*-1")):
            watcher.call("WATCH", "lock")
            for command in commands:
                other.call(*command)
            time.sleep(0.01)
            watcher.call("MULTI")
            watcher.call("SET", "key", 1)
            self.assertEqual(watcher.call("EXEC"), answer, commands)

    def test_on_a_node_notices_a_key_that_came_and_went(self):
        self.expect_a_passing_key_to_be_noticed(self.node().url)

    def test_on_a_cluster_notices_a_key_that_came_and_went(self):
        self.etcd()
        self.node(), self.node()
        self.await_health(2)
        self.expect_a_passing_key_to_be_noticed(self.url)


class Expiry(DurabilityCase):
    def test_keys_of_a_client_that_is_gone_are_swept_by_one_that_is_idle(self):
        node = self.node()
        self.serve("--fabric", node.url, "--cores", 1)
        self.succeed("kv", "put", "brief", "value", "--ttl", "1s", "--fabric", node.url)
        self.until(lambda: '"keys":0' in self.succeed("inspect", node.url, "--json"))
