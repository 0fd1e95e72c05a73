"""Signals and restarts as an operator gives them, to real processes, with no pauses."""

import shutil
import signal

from harness import PATIENCE, free_port
from test_cluster import ClusterCase, page


class Stopping(ClusterCase):
    def cluster(self, count, *flags):
        self.etcd()
        nodes = [self.node(*flags) for _ in range(count)]
        self.await_health(count)
        self.fill(self.url, 1000)
        return nodes

    def test_a_rolling_restart_as_the_manual_has_it_keeps_every_key(self):
        nodes = self.cluster(3)
        for turn in range(6):
            self.stop(nodes[turn % 3])
            nodes[turn % 3] = self.node(listen=nodes[turn % 3].url)
            self.succeed("cluster", "status", "--wait", PATIENCE, "--cluster", self.url)
        self.assertEqual(self.scan(self.url), self.expected(1000))

    def test_of_members_that_are_all_told_to_stop_one_stays_until_a_second_signal(self):
        nodes = self.cluster(3)
        for node in nodes:
            node.terminate()
        self.until(lambda: [node.poll() for node in nodes].count(0) == 2)
        last, = (node for node in nodes if node.poll() is None)
        self.until(lambda: "has the last copy" in last.log())
        self.assertEqual(self.scan(self.url), self.expected(1000))
        self.stop(last)

    def test_a_member_leaves_no_keys_to_one_that_has_just_crashed(self):
        crashed, told = self.cluster(2)
        crashed.kill()
        crashed.wait()
        told.terminate()
        self.until(lambda: "stays up" in told.log())
        self.node()
        self.assertEqual(told.wait(PATIENCE), 0)
        self.assertEqual(self.scan(self.url), self.expected(1000))

    def test_neither_status_nor_readiness_says_yes_while_copies_are_short(self):
        self.etcd()
        port = free_port()
        self.node("--metrics", port)
        self.until(lambda: page(port, "/readyz") ==
                   (503, "some partitions lack a copy, or are being copied\n"))
        other = self.node()
        self.until(lambda: page(port, "/readyz") == (200, "ok\n"))
        self.stop(other)
        self.assertEqual(self.status()["state"], "degraded")
        self.assertEqual(page(port, "/readyz")[0], 503)

    def test_a_node_that_cannot_save_stays_up_until_it_can(self):
        folder = self.folder() / "data"
        node = self.node("--data-dir", folder)
        self.fill(node.url, 100)
        shutil.rmtree(folder)
        node.terminate()
        self.until(lambda: "cannot save" in node.log())
        folder.mkdir()
        self.assertEqual(node.wait(PATIENCE), 0)
        self.assertEqual(self.scan(self.node("--data-dir", folder).url), self.expected(100))

    def test_a_hang_up_kills_no_server(self):
        node = self.node()
        server = self.serve("--fabric", node.url)
        for process in node, server:
            process.send_signal(signal.SIGHUP)
        self.assertEqual(self.connect(server.resp).call("SET", "key", 1), b"+OK")
        self.stop(server)
        self.stop(node)
