"""What a real etcd does beside the usual, and what other versions of it answer."""

import base64
import contextlib
import http.client
import http.server
import json
import threading
import time

from harness import PATIENCE
from test_cluster import LISTEN, ClusterCase


@contextlib.contextmanager
def post(address, path, body):
    with contextlib.closing(http.client.HTTPConnection(address, timeout=PATIENCE)) as connection:
        connection.request("POST", path, body)
        yield connection.getresponse()


def put(address, key, value):
    entry = {"key": base64.b64encode(key).decode(), "value": base64.b64encode(value).decode()}
    with post(address, "/v3/kv/put", json.dumps(entry)) as answer:
        return answer.status == 200


def all_keys(address):
    """As etcd's gateway has them, in Base64. Those on a lease are left out."""
    with post(address, "/v3/kv/range", json.dumps({"key": "AA==", "range_end": "AA=="})) as answer:
        return {each["key"]: each["value"] for each in json.load(answer)["kvs"]
                if "lease" not in each}


def put_all(address, keys):
    """Returns whether etcd is up."""
    with contextlib.suppress(OSError):
        return all(put(address, *map(base64.b64decode, pair)) for pair in keys.items())


class Relay(http.server.BaseHTTPRequestHandler):
    """Passes requests on to etcd, but for the first on each path of `server.answers`."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append((self.path, json.loads(body)))
        try:
            if planned := self.server.answers.pop(self.path, None):
                self.begin(planned[0])
                self.wfile.write(json.dumps(planned[1]).encode() + b"\n")
                return
            with post(self.server.etcd, self.path, body) as answer:
                self.begin(answer.status)
                while piece := answer.read1():
                    self.wfile.write(piece)
        except (OSError, http.client.HTTPException):
            pass  # One side has gone.

    def begin(self, status):
        self.send_response_only(status)
        self.end_headers()


class Etcd(ClusterCase):
    def relay(self, answers):
        relay = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Relay)
        relay.etcd, relay.answers, relay.requests = self.etcd(), answers, []
        self.node("--copies", 1)  # It also waits for etcd to start.
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        self.addCleanup(relay.server_close)
        self.addCleanup(relay.shutdown)
        self.url = f"etcd://127.0.0.1:{relay.server_port}/test"
        return relay

    def test_an_error_is_known_by_its_status_alone_as_from_version_3_6(self):
        relay = self.relay({"/v3/kv/put": (503, {"code": 14, "message": "etcdserver: no leader"})})
        self.assertIn("no leader", self.node().log())
        self.assertEqual(relay.answers, {})

    def test_a_watch_that_is_made_and_cancelled_at_once_is_reported(self):
        refusal = {"header": {}, "created": True, "canceled": True, "cancel_reason": "not now"}
        self.relay({"/v3/watch": (200, {"result": refusal})})
        node = self.node()
        self.until(lambda: 'refused a watch: "not now"' in node.log())

    def test_watches_move_past_the_writes_of_other_programs(self):
        relay = self.relay({})
        self.node()
        self.await_health(2)
        time.sleep(1)
        for _ in range(200):
            self.assertTrue(put(relay.etcd, b"/other", b"value"))

        def last_start():
            return [int(body["create_request"]["start_revision"])
                    for path, body in relay.requests if path == "/v3/watch"][-1]
        self.until(lambda: last_start() > 200)

    def test_a_longer_lease_than_was_asked_for_is_reported(self):
        self.etcd("--heartbeat-interval", 400, "--election-timeout", 4000)
        self.assertIn("etcd grants a lease of 6 s", self.node().log())

    def test_a_full_etcd_is_called_full(self):
        address = self.etcd("--quota-backend-bytes", 1 << 20)
        self.node()
        self.until(lambda: not put(address, b"/other", bytes(500_000)))
        self.refused("etcd is full", "kv", "put", "key", "value", "--fabric", self.url)
        self.refused("etcd is full", "memnode", "--cluster", self.url + "2", "--listen", LISTEN,
                     "--memory", "16MiB")
