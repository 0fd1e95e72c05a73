"""Stock clients, with their default settings."""

import socket
import struct
import subprocess
import time

import redis
from pymemcache.client.base import Client as Memcache

from harness import PATIENCE, Case, pippin


def tool(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=300,
                          check=True, **options)


class StockClients(Case):
    def redis(self, address, **options):
        client = redis.Redis(*address, socket_timeout=PATIENCE, **options)
        self.addCleanup(client.connection_pool.disconnect)
        return client

    def memcache(self, address):
        client = Memcache(address, timeout=PATIENCE)
        self.addCleanup(client.close)
        return client

    def test_redis_cli(self):
        cli = ["redis-cli", "-p", self.serve().resp[1]]
        script = "SET a 1\nHSET h f v\nHGETALL h\nCLIENT SETINFO lib-name x\n"
        self.assertEqual(tool(*cli, "-3", input=script).stdout, "OK\n1\nf v\nOK\n")
        many = "".join(f"SET key:{number} {number}\r\n" for number in range(5000))
        self.assertIn("errors: 0, replies: 5000", tool(*cli, "--pipe", input=many).stdout)
        self.assertCountEqual(tool(*cli, "--scan", "--pattern", "key:*").stdout.split(),
                              [f"key:{number}" for number in range(5000)])
        self.assertIn("5001 strings", tool(*cli, "--bigkeys").stdout)

    def test_redis_benchmark(self):
        address = self.serve().resp
        outcome = tool("redis-benchmark", "-p", address[1], "-n", 4000, "-P", 8, "-q", "-t",
                       "ping,set,get,incr,hset,mset")
        self.assertEqual(outcome.stderr, "")
        self.assertEqual(self.redis(address).get("counter:__rand_int__"), b"4000")

    def test_python_redis(self):
        address = self.serve("--password", "secret").resp
        client = self.redis(address, password="secret", db=3, client_name="mine")
        self.assertEqual(client.pipeline().set("n", 1, ex=100).incr("n").keys().execute(),
                         [True, 2, [b"n"]])

        def double(pipeline):
            old = int(pipeline.get("n"))
            pipeline.multi()
            pipeline.set("n", 2 * old, keepttl=True)

        client.transaction(double, "n")
        self.assertEqual((client.get("n"), client.randomkey()), (b"4", b"n"))
        self.assertEqual(client.info("keyspace"), {"db3": {"keys": 1, "expires": 1, "avg_ttl": 0}})
        self.assertEqual(client.info()["role"], "master")
        self.assertEqual([each["name"] for each in client.client_list()], ["mine"])
        client.hset("h", mapping={"a": 1, "b": 2})
        self.assertEqual(set(client.hrandfield("h", -50)), {b"a", b"b"})
        self.assertEqual(list(client.scan_iter(_type="hash")), [b"h"])
        with self.assertRaises(redis.AuthenticationError):
            self.redis(address).get("n")

    def test_scan_meets_every_key_while_the_index_grows_and_takes_any_cursor(self):
        client = self.redis(self.serve().resp)
        old = {b"old%d" % number: 1 for number in range(2000)}
        client.mset(old)
        met = []
        for count, key in enumerate(client.scan_iter("old*", 100)):
            met.append(key)
            if count % 100 == 0:
                client.mset({f"new{count}-{number}": 1 for number in range(2000)})
        self.assertCountEqual(met, old)
        for cursor in 1, 2**23 - 1, 2**29 - 1, 2**40 + 12345, 2**64 - 1:
            self.assertLess(client.scan(cursor)[0], 2**53)
        self.assertGreater(len({client.randomkey() for _ in range(50)}), 30)

    def test_pymemcache_shares_database_0_with_redis(self):
        server = self.serve()
        cache, other = self.memcache(server.memcached), self.redis(server.resp)
        cache.set_many({"a": "1", "b": "2"})
        cache.set("flagged", "7", flags=9, expire=500, noreply=False)
        self.assertEqual(other.mget("a", "flagged"), [b"1", b"7"])
        self.assertEqual(other.incr("flagged"), 8)
        self.assertGreater(other.ttl("flagged"), 400)
        value, token = cache.gets("flagged")
        self.assertEqual((value, cache.cas("flagged", "9", token)), (b"8", True))
        self.assertFalse(cache.cas("flagged", "10", token))
        other.hset("hash", "f", "v")
        self.assertEqual(cache.get_many(["a", "hash", "absent"]), {"a": b"1"})
        self.assertEqual(cache.stats()[b"curr_items"], 4)

    def test_keys_expire_and_a_delayed_flush_comes(self):
        server = self.serve()
        cache, other = self.memcache(server.memcached), self.redis(server.resp, db=1)
        cache.set("lasting", "1")
        cache.flush_all(delay=1, noreply=False)
        other.set("kept", 1)
        other.set("brief", 1, px=20)
        limit = time.monotonic() + PATIENCE
        while cache.get("lasting") is not None:
            self.assertLess(time.monotonic(), limit)
            time.sleep(0.05)
        self.assertEqual(other.keys(), [b"kept"])

    def test_memcslap(self):
        address = self.serve().memcached
        tool("memcslap", f"--servers={address[0]}:{address[1]}", "--concurrency=4", "--test=get",
             "--execute-number=500")
        stats = self.memcache(address).stats()
        self.assertEqual((stats[b"get_hits"], stats[b"get_misses"]), (2000, 0))

    def test_memcached_over_udp(self):
        server = self.serve(listeners=("memcached", "memcached-udp"))
        long = bytes(range(256)) * 20
        self.memcache(server.memcached).set("long", long, noreply=False)
        client = self.enterContext(socket.socket(type=socket.SOCK_DGRAM))
        client.settimeout(PATIENCE)
        client.connect(server.memcached_udp)

        def ask(number, text, parts=1):
            client.send(struct.pack("!4H", number, 0, parts, 0) + text)
            got = [client.recv(2000)]
            got += [client.recv(2000) for _ in range(struct.unpack_from("!3H", got[0])[2] - 1)]
            self.assertEqual([each[:4] for each in sorted(got)],
                             [struct.pack("!2H", number, part) for part in range(len(got))])
            return b"".join(each[8:] for each in sorted(got))

        for ignored in b"", b"short", bytes(5) + b"\1\0\0set a 0 0 99\r\nhalf":
            client.send(ignored)
        self.assertEqual(ask(1, b"set a 0 0 1\r\nx\r\nget a\r\nquit\r\n"),
                         b"STORED\r\nVALUE a 0 1\r\nx\r\nEND\r\n")
        self.assertEqual(ask(2, b"get long\r\n"), b"VALUE long 0 5120\r\n" + long + b"\r\nEND\r\n")
        client.send(bytes(5) + b"\1\0\0get" + b" long" * 2000 + b"\r\n" * 3000)
        client = self.enterContext(socket.socket(type=socket.SOCK_DGRAM))  # That one is flooded.
        client.settimeout(PATIENCE)
        client.connect(server.memcached_udp)
        time.sleep(1)  # Or the next might share its batch, and its fate.
        self.assertIn(b"multi-packet", ask(3, b"get a\r\n", parts=2))

    def test_the_benchmark_loads_again_what_udp_has_lost(self):
        server = self.serve("--cores", 1, listeners=("resp", "memcached-udp"))
        outcome = pippin("bench", "serve", "--protocol", "udp", "--connect",
                         server.memcached_udp[1], "--work", "load", "--keys", 20_000,
                         "--value-size", 1000, "--connections", 100, "--pipeline", 64)
        self.assertEqual(outcome.returncode, 0, outcome.stderr)
        self.assertEqual(self.redis(server.resp).dbsize(), 20_000)

    def test_the_benchmark_checks_each_protocol(self):
        server = self.serve("--cores", 2, "--thread-model", "staged",
                            listeners=("resp", "memcached", "memcached-udp"))

        def bench(protocol, address, *flags):
            return pippin("bench", "serve", "--protocol", protocol, "--connect", address[1],
                          "--keys", 500, "--connections", 3, "--pipeline", 8, "--window", "100ms",
                          *flags)

        self.assertIn("the server answered", bench("resp", server.resp, "--work", "get").stderr)
        for outcome in (bench("resp", server.resp), bench("memcached", server.memcached),
                        bench("udp", server.memcached_udp, "--work", "get,set")):
            self.assertEqual(outcome.returncode, 0, outcome.stderr)
