"""Settings, limits, unruly clients, stopping, and several front ends."""

import os
import random
import resource
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import BUILD, PATIENCE, Case, Client, encode, free_port, pippin

ROOT = Path(__file__).resolve().parents[3]


class Settings(Case):
    def refusal(self, *flags):
        outcome = pippin("serve", *flags)
        self.assertEqual(outcome.returncode, 2, outcome.stderr)
        return outcome.stderr

    def test_a_file_as_people_save_it_yields_to_flags_and_variables(self):
        file = self.folder() / "serve.toml"
        file.write_bytes(b'\xef\xbb\xbf# Ours\r\nresp = 0\r\n  Max_Value="2 KiB" \r\n'
                         b'evict = true\r\nmax-connections = 5\r\nidle-timeout = 7\r\n')
        server = self.serve("--config", file, "--max-connections", 9, listeners=(),
                            env={**os.environ, "PIPPIN_IDLE_TIMEOUT": "2min"})
        reply = self.connect(server.resp).call("CONFIG", "GET", "maxc*", "*-policy", "*len", "t*")
        self.assertEqual([word for _, word in reply[1][1::2]],
                         [b"9", b"allkeys-lru", b"2048", b"120"])

    def test_a_bad_file_is_named_with_its_line(self):
        file = self.folder() / "serve.toml"
        for text, message in ((b"\nrespp = 1", 'line 2: there is no setting "respp"'),
                              (b"memory = 1GiB", "line 1 is not TOML"), (b"[a]", "no tables"),
                              (b'cores = "many"', "line 1: --cores"), (b"evict = 'x'", "line 1"),
                              (b"a_b = 1\na-b = 2", "twice"), (b"a\0=\0", "not plain text"),
                              ("\nab=1".encode("utf-16"), 'line 2: there is no setting "ab"')):
            file.write_bytes(text)
            self.assertIn(message, self.refusal("--config", file))

    def test_a_file_past_its_limits_is_refused_and_one_at_them_is_read(self):
        file = self.folder() / "serve.toml"
        nested = "a=" + ("{" + "a." * 4 + "a=") * 250 + "1" + "}" * 250
        for text, message in (("a." * 100_000 + "a=1", "limit of 1000 dots"),
                              ("".join(f"k{i}=1\n" for i in range(100_000)), "of 1000 settings"),
                              ("a." * 1001 + "a=1", "limit of 1000 dots"),
                              ("a." * 1000 + "a=1", "no tables"), (nested, "no tables"),
                              ("[" + "a." * 1000 + "a]", "no tables"),
                              ("a=" + "[" * 1_000_000, "is not TOML"),
                              ("".join(f"k{i}=1\n" for i in range(1000)), "there is no setting")):
            file.write_text(text)
            self.assertIn(message, self.refusal("--config", file))

    def test_a_password_without_quotes_is_as_it_is_written(self):
        file = self.folder() / "serve.toml"
        for password in "1.10", "0x10", "1_000":
            file.write_text(f"# {'.' * 5000}\r\npassword = {password} # Ours\r\n")
            client = self.connect(self.serve("--config", file).resp)
            self.assertEqual(client.call("AUTH", password), b"+OK")

    def test_flags_that_cannot_work_are_refused(self):
        self.assertIn("needs a password", self.refusal("--resp", "0.0.0.0:0"))
        self.assertIn("needs a password", self.refusal("--memcached", "0.0.0.0:0"))
        self.assertIn("--open-udp", self.refusal("--memcached-udp", "0.0.0.0:0"))
        self.assertIn("--open-udp", self.refusal("--memcached-udp", 0, "--password", "x"))
        self.assertIn("is empty", self.refusal("--resp", 0, "--password", ""))
        self.assertIn("cluster secret", self.refusal("--rpc", 0, "--password", "x"))
        self.assertIn("--cores 2", self.refusal("--thread-model", "staged", "--cores", 1))
        self.assertIn("need --thread-model", self.refusal("--hot-keys", 5))

    def test_the_packaged_settings_and_unit_are_valid(self):
        self.serve("--config", ROOT / "packaging/serve.toml")
        unit = self.folder() / "pippin-serve.service"
        unit.write_text((BUILD / "packaging/pippin-serve.service").read_text().replace(
            "/usr/local/bin/pippin", str(BUILD.resolve() / "pippin")))
        outcome = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True,
                                 text=True, timeout=PATIENCE)
        self.assertEqual((outcome.returncode, outcome.stderr.count(unit.name)), (0, 0), outcome)

    def test_memcached_clients_give_the_password_in_their_first_set(self):
        client = self.connect(self.serve("--password", "a b").memcached)
        for request, answer in ((b"get k", b"CLIENT_ERROR unauthenticated"),
                                (b"set k 0 0 5\r\nme no", b"CLIENT_ERROR authentication failure"),
                                (b"flush_all", b"CLIENT_ERROR unauthenticated"),
                                (b"set k 0 0 6\r\nme a b", b"STORED"), (b"get k", b"END")):
            client.send(request + b"\r\n")
            self.assertEqual(client.line(), answer + b"\r\n")


class Limits(Case):
    def test_a_value_at_the_limit_is_stored_and_one_byte_more_names_it(self):
        server = self.serve()
        client, largest = self.connect(server.resp), bytes(64 << 20)
        self.assertEqual(client.call("SET", "k", largest), b"+OK")
        self.assertIn(b"limit of 64 MiB", client.call("SET", "k", largest + b"x", "EX", 5))
        self.assertIn(b"64 MiB", client.call("APPEND", "k", "x"))
        self.assertIn(b"limit of 1024", client.call("GET", "k" * 1025))
        self.assertEqual(client.call("GET", "k"), (b"$", largest))
        self.assertEqual(client.call("PING"), b"+PONG")

    def test_a_declared_length_is_refused_before_its_bytes_come(self):
        server = self.serve("--max-value", "1KiB", "--max-request", "2KiB", "--max-unread", "1KiB")
        client = self.connect(server.resp)
        self.assertIn(b"--max-request", client.call("MSET", *["k" * 1000] * 4))
        client.send(b"SET k " + b"v" * 1025 + b"\n")
        self.assertIn(b"--max-value", client.reply())
        for command in ["SET", "k", "v" * 1000], ["MULTI"], ["SET", "a", "v" * 1000]:
            client.call(*command)
        self.assertIn(b"--max-request", client.call("SET", "b", "v" * 1000))
        self.assertIn(b"EXECABORT", client.call("EXEC"))
        client.call("HSET", "h", "f" * 1000, "v")
        self.assertIn(b"--max-unread", client.call("HRANDFIELD", "h", -10000))
        client.send(b"*2\r\n$3\r\nGET\r\n$500000000\r\n")
        self.assertIn(b"--max-value", client.reply())
        other = self.connect(server.memcached)
        too_long = b"get k\r\n" * 146 + b"vvv"
        self.assertEqual(other.ask(b"set k 0 0 1025\r\n" + too_long + b"\r\nget k\r\n"),
                         b"SERVER_ERROR object too large for cache\r\nEND\r\n")

    def test_a_malformed_frame_closes_only_its_connection(self):
        server = self.serve()
        bystander = self.connect(server.resp)
        for listener, frame, answer in (
                (server.resp, b"*1\r\n$1\r\nxyz", b"Protocol error"),
                (server.resp, b"x" * 70_000, b"too big inline request"),
                (server.resp, b"POST / HTTP/1.1\r\n\r\nSET hit 1\r\n", b""),
                (server.memcached, b"POST / HTTP/1.1\r\n\r\nset hit 0 0 1\r\nx\r\n", b"ERROR"),
                (server.memcached, b"set k 0 0 1\r\nxyz\r\n", b"bad data chunk"),
                (server.memcached, b"set k 0 0 -1\r\nset hit 0 0 1\r\nx\r\n", b"bad command line"),
                (server.memcached, b"\x80" + bytes(23), b"binary protocol"),
                (server.memcached, b"get " * 300_000, b"line too long")):
            client = self.connect(listener)
            client.send(frame)
            self.assertIn(answer, client.read())
        self.assertEqual(bystander.call("DBSIZE"), b":0")

    def test_a_full_node_refuses_writes_unless_it_evicts(self):
        for flags, wanted in ([], {b"+OK", b"-OO"}), (["--evict"], {b"+OK"}):
            client = self.connect(self.serve("--memory", "8MiB", *flags).resp)
            self.assertEqual({client.call("SET", n, "v" * 50_000)[:3] for n in range(200)}, wanted)

    def test_connections_past_the_limit_are_turned_away_and_idle_ones_closed(self):
        server = self.serve("--max-connections", 1)
        self.assertEqual(self.connect(server.resp).call("PING"), b"+PONG")
        self.assertEqual(self.connect(server.resp).read(),
                         b"-ERR max number of clients reached\r\n")
        self.assertEqual(self.connect(self.serve("--idle-timeout", "50ms").resp).read(), b"")

    def test_ten_thousand_connections(self):
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        if most < 10_100:
            self.skipTest("this user may not open 10,000 files")
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        address = self.serve().resp
        clients = [self.connect(address) for _ in range(10_000)]
        for client in clients:
            client.send(b"INCR n\r\n")
        self.assertEqual({client.reply() for client in clients},
                         {b":%d" % (n + 1) for n in range(10_000)})


class UnrulyClients(Case):
    def jam(self, server):
        """A client that has asked for far more than the kernel holds, and reads none of it."""
        client = self.connect(server.resp)
        client.call("SET", "big", bytes(1 << 20))
        client.send(encode("GET", "big") * 100)
        client.socket.recv(1, socket.MSG_PEEK)
        return client

    def test_one_that_never_reads_or_dribbles_hurts_no_other_and_is_dropped(self):
        port = free_port()
        server = self.serve("--cores", 1, "--max-unread", "4MiB", "--metrics", port)
        self.jam(server)
        slow, other = self.connect(server.resp), self.connect(server.resp)
        for count, byte in enumerate(encode("SET", "slow", "done")):
            slow.send(bytes([byte]))
            self.assertEqual(other.call("INCR", "n"), b":%d" % (count + 1))
        self.assertEqual(slow.reply(), b"+OK")
        limit = time.monotonic() + PATIENCE
        while self.metric(port, 'pippin_serve_dropped_total.*"not_reading"') == 0:
            self.assertLess(time.monotonic(), limit)
            time.sleep(0.5)
        self.assertLess(self.metric(port, 'pippin_serve_commands_total.*"get"'), 50)
        self.assertEqual(self.metric(port, 'pippin_serve_commands_total.*"incr"'), count + 1)

    def test_one_may_write_a_long_pipeline_before_it_reads(self):
        client = self.connect(self.serve().resp)
        client.send(encode("ECHO", "x" * 10_000) * 3000)
        client.socket.shutdown(socket.SHUT_WR)
        self.assertEqual(len(client.read()), 10_010 * 3000)

    def test_sigterm_ends_the_server_whatever_its_clients_do(self):
        for io in "io_uring", "epoll":
            path = self.folder() / "socket"
            environment = {**os.environ, "PIPPIN_IO": io} if io == "epoll" else None
            server = self.serve("--memcached", f"unix:{path}", listeners=("resp",), env=environment)
            idle, half = self.connect(server.resp), self.connect(str(path))
            idle.call("PING")
            half.ask(b"")
            half.send(b"set k 0 0 5\r\nab")
            self.jam(server)
            self.stop(server)
            self.assertEqual((idle.read(), path.exists()), (b"", False))


class FrontEnds(Case):
    def test_a_restart_loses_nothing_and_the_server_outlives_its_node(self):
        node = self.memory_node()
        first = self.serve("--fabric", node.url)
        self.connect(first.resp).call("MSET", "a", 1, "b", 2)
        first.kill()
        first.wait()
        second = self.serve("--fabric", node.url, stderr=subprocess.DEVNULL)
        client = self.connect(second.resp)
        self.assertEqual(client.call("INCR", "b"), b":3")
        self.assertEqual(pippin("kv", "get", "a", "--fabric", node.url).stdout, "1")
        self.stop(node)
        self.assertIn(b"lost the memory node", client.call("GET", "a"))

    def two_front_ends(self):
        url = self.memory_node().url
        return [self.serve("--fabric", url, "--cores", 2, "--thread-model", model).resp
                for model in ("staged", "auto")]

    def together(self, work, addresses, count=6):
        with ThreadPoolExecutor(count) as pool:
            clients = [self.connect(addresses[n % len(addresses)]) for n in range(count)]
            return list(pool.map(work, range(count), clients))

    def test_a_history_through_two_is_linearizable(self):
        events, lock = [], threading.Lock()

        def note(process, kind, call, key, value):
            value = "nil" if value is None else f'"{value}"'
            events.append(f'{{:process {process} :type :{kind} :f :{call} :key "{key}" '
                          f':value {value}}}\n')

        def work(number, client):
            draw = random.Random(number)
            for turn in range(400):
                calls = [(number * 4 + place, draw.choice(("get", "get", "put", "append")),
                          draw.randrange(3), f"<{number}.{turn}.{place}>")
                         for place in range(draw.choice((1, 1, 4)))]
                with lock:
                    for process, call, key, value in calls:
                        note(process, "invoke", call, key, None if call == "get" else value)
                client.send(b"".join(
                    encode("GET", key) if call == "get" else
                    encode("SET" if call == "put" else "APPEND", key, value)
                    for _, call, key, value in calls))
                for process, call, key, value in calls:
                    reply = client.reply()
                    seen = reply[1].decode() if isinstance(reply, tuple) else ""
                    with lock:
                        note(process, "ok", call, key, seen if call == "get" else value)

        self.together(work, self.two_front_ends(), count=4)
        history = self.folder() / "history.edn"
        history.write_text("".join(events))
        outcome = pippin("check", history)
        self.assertEqual(outcome.returncode, 0, outcome.stdout + outcome.stderr)
        last_read = max(n for n, event in enumerate(events) if ":ok :f :get" in event)
        events[last_read] = events[last_read].replace(':value "', ':value "planted')
        history.write_text("".join(events))
        self.assertEqual(pippin("check", history).returncode, 1)

    def test_transactions_and_multi_key_commands_are_atomic_through_two(self):
        def work(number, client):
            for turn in range(200):
                client.send(encode("MULTI") + encode("INCR", "a") + encode("DECR", "b") +
                            encode("EXEC") + encode("MSET", "x", number, "y", number) +
                            encode("MGET", "a", "b", "x", "y"))
                a, b, x, y = (int(word) for _, word in [client.reply() for _ in range(6)][-1][1])
                self.assertEqual((a + b, x), (0, y))

        addresses = self.two_front_ends()
        self.together(work, addresses)
        self.assertEqual(self.connect(addresses[0]).call("GET", "a"), (b"$", b"1200"))

    def test_busy_connections_lose_nothing_as_the_tuner_moves_them(self):
        for io in {}, {"PIPPIN_IO": "epoll"}:
            port = free_port()
            address = self.serve("--cores", 2, "--metrics", port, env={**os.environ, **io}).resp
            load = self.start([BUILD / "pippin", "bench", "serve", "--connect", address[1],
                               "--keys", 1000, "--pipeline", 1024, "--connections", 8, "--work",
                               "load,set", "--window", "10min"], stderr=subprocess.DEVNULL)
            clients, count = [Client(address) for _ in range(2)], 0
            limit = time.monotonic() + PATIENCE
            while self.metric(port, "pippin_stage_moves_total") < 8:
                self.assertLess(time.monotonic(), limit)
                for number, client in enumerate(clients):
                    client.send(encode("INCR", number) * 2000)
                    self.assertEqual([client.reply() for _ in range(2000)],
                                     [b":%d" % (count + n + 1) for n in range(2000)])
                count += 2000
            self.assertIsNone(load.poll())
            load.kill()
            for client in clients:
                client.close()
