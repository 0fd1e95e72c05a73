"""The same requests go to Pippin and to Redis, and the replies must agree."""

import random
import socket

from harness import Case, encode

FAR = 4_000_000_000  # Seconds since 1970 that no test lives to see.


def random_command(draw):
    def pick(*choices):
        return draw.choice(choices)

    def some(make, most=3):
        return [word for _ in range(draw.randint(1, most)) for word in make()]

    def options(*choices):
        return [w for each in draw.sample(choices, draw.randint(0, 2)) for w in each.split()]

    def key():
        return pick("a", "b", "c", "h", "h", "ab", "", b"\xf0PD\x01\x01a", b"\0\r\n")

    def field():
        return pick("f", "g", "n", "", b"\xff\0")

    def number():
        return pick(0, 1, -1, 2, 5, -3, 100, 2**63 - 1, -2**63, "x", "01", "+1", " 1", "1.5", "")

    def fraction():
        return pick("1.5", "-0.25", "1e3", "0.1", "3", "inf", "nan", "x", " 1", "1e5000", "0x10")

    def value():
        return pick(number(), fraction(), "hello", "ohmytext", "mynewtext", b"\xf0PS\x01\x02abcdef",
                    draw.randbytes(draw.randrange(60)))

    def when():
        return pick(FAR, FAR + 7, 1, 0, -5, "x", 2**63 - 1)

    times = [f"EXAT {when()}", f"PXAT {pick(FAR * 1000 + 499, FAR * 1000 + 500, 0)}", "EX 0",
             "PX x"]
    return pick(
        lambda: [pick("GET", "get", "STRLEN", "TYPE", "GETDEL", "INCR", "DECR", "PERSIST", "HLEN",
                      "HGETALL", "HKEYS", "HVALS", "EXPIRETIME", "PEXPIRETIME"), key()],
        lambda: ["SET", key(), value()],
        lambda: ["SET", key(), value(), *options("NX", "xx", "GET", "KEEPTTL", "EX", *times)],
        lambda: ["GETEX", key(), *options("PERSIST", "NX", *times)],
        lambda: [pick("SETNX", "GETSET", "APPEND"), key(), value()],
        lambda: [pick("SETEX", "PSETEX"), key(), pick(0, -1, "x", 2**63 - 1), value()],
        lambda: [pick("MGET", "DEL", "UNLINK", "EXISTS", "TOUCH"), *some(lambda: [key()])],
        lambda: [pick("MSET", "MSETNX"), *some(lambda: [key(), value()]), *options("odd", "")],
        lambda: [pick("INCRBY", "DECRBY"), key(), number()],
        lambda: ["INCRBYFLOAT", key(), fraction()],
        lambda: [pick("GETRANGE", "SUBSTR"), key(), number(), number()],
        lambda: ["SETRANGE", key(), pick(0, 3, 20, -1, "x"), value()],
        lambda: ["LCS", key(), key(), *options("LEN", "IDX", "IDX WITHMATCHLEN", "MINMATCHLEN 2")],
        lambda: ["EXPIREAT", key(), when(), *options("NX", "XX", "GT", "lt", "no")],
        lambda: ["PEXPIREAT", key(), pick(FAR * 1000, 5), *options("NX", "GT", "LT")],
        lambda: [pick("EXPIRE", "PEXPIRE"), key(), pick(0, -1, "x", 2**63 - 1)],
        lambda: [pick("RENAME", "RENAMENX"), key(), key()],
        lambda: ["COPY", key(), key(), *options("REPLACE", "DB 1", "DB 0", "DB 16", "DB")],
        lambda: ["MOVE", key(), pick(0, 1, 16, "x", 2**40)],
        lambda: [pick("HSET", "HSET", "HMSET"), key(), *some(lambda: [field(), value()])],
        lambda: ["HSETNX", key(), field(), value()],
        lambda: [pick("HGET", "HEXISTS", "HSTRLEN"), key(), field()],
        lambda: [pick("HMGET", "HDEL"), key(), *some(lambda: [field()])],
        lambda: ["HINCRBY", key(), field(), number()],
        lambda: ["HINCRBYFLOAT", key(), field(), fraction()],
        lambda: ["HSCAN", key(), pick(0, 0, "x"), *options("MATCH [f-g]", "COUNT 0", "TYPE hash")],
        lambda: ["HRANDFIELD", key(), pick(0, 100, "x"), *options("WITHVALUES", "no")],
        lambda: ["KEYS", pick("*", "?", "a*", "[a-b]*", "[^a]", "\\a", "*b", "[", "[c-a]", "a?*")],
        lambda: pick(["DBSIZE"], ["PING"], ["PING", value()], ["ECHO", value()], ["FLUSHDB", "x"],
                     ["SELECT", pick(0, 0, 1, 16, "x", 2**40)], ["CLIENT", "GETNAME"], ["ROLE", 1],
                     ["CLIENT", "SETNAME", pick("x", "a b", "")], ["CLIENT", "NO"], ["CLIENT"],
                     ["CLIENT", "ID", 1], ["AUTH", "x"], ["WAIT", 0, 0],
                     ["HELLO", 4], ["HELLO", "x"], ["HELLO", 2, "no"], ["CLUSTER", "INFO"],
                     ["CONFIG", "GET", "databases"], ["NOSUCH", value(), "x" * 200, "y"]),
        lambda: [pick("GET", "SET", "HSET", "MGET", "EXPIRE", "EXEC", "LCS"), *options("a", "")],
        lambda: pick(["MULTI"], *[["EXEC"], ["DISCARD"], ["UNWATCH"]] * 5, ["FLUSHDB"],
                     ["FLUSHALL", "ASYNC"]),
    )()


def in_any_order(reply):
    """For KEYS, whose order is not defined."""
    return (reply[0], sorted(reply[1], key=repr)) if isinstance(reply, tuple) else reply


class LikeRedis(Case):
    def both(self, *flags, redis_flags=()):
        self.addresses = self.serve(*flags).resp, self.real_redis(*redis_flags)
        return self.pair()

    def pair(self):
        return [self.connect(address) for address in self.addresses]

    def agree(self, clients, *words):
        ours, theirs = (client.call(*words) for client in clients)
        if isinstance(theirs, bytes):  # The server answers as Redis 7.0, and 7.2 has reworded this.
            theirs = theirs.replace(b"the HELLO <proto> AUTH", b"the HELLO AUTH")
        self.assertEqual(ours, theirs, words)
        return ours

    def check_random_pipelines(self, clients, seed):
        draw = random.Random(seed)
        queued, kinds = [], set()
        for _ in range(1000):
            commands = [random_command(draw) for _ in range(draw.choice((1, 5, 40)))]
            if draw.random() < 0.3:
                commands = [["MULTI"], *commands[:8], ["EXEC"]]
            for client in clients:
                client.send(b"".join(encode(*command) for command in commands))
            for command in commands:
                replies = [client.reply() for client in clients]
                kinds.add(replies[1][:1])
                if command[0] == "KEYS":
                    replies = list(map(in_any_order, replies))
                elif command == ["EXEC"] and all(isinstance(each, tuple) for each in replies):
                    replies = [[in_any_order(part) if name == "KEYS" else part
                                for name, part in zip(queued, each[1], strict=True)]
                               for each in replies]
                self.assertEqual(*replies, (seed, command, queued))
                if replies[1] == b"+QUEUED":
                    queued.append(command[0])
                elif command == ["MULTI"] and replies[1] == b"+OK":
                    queued = []
        self.assertGreaterEqual(len(kinds), 5)

    def test_random_pipelines_in_resp2(self):
        self.check_random_pipelines(self.both("--cores", 1), seed=1)

    def test_random_pipelines_in_resp3_on_stages(self):
        clients = self.both("--cores", 2, "--thread-model", "staged")
        greetings = [client.call("HELLO", 3)[1] for client in clients]
        for greeting in greetings:
            del greeting[13], greeting[7], greeting[3]  # Modules, the client's number, the release.
        self.assertEqual(*greetings)
        self.check_random_pipelines(clients, seed=2)

    def test_relative_times_to_live(self):
        clients = self.both()
        for command in (["SET", "k", "v", "EX", 1000], ["SET", "k", "v", "PX", 2_000_000],
                        ["SETEX", "k", 3000, "v"], ["PSETEX", "k", 4_000_000, "v"],
                        ["GETEX", "k", "EX", 5000], ["EXPIRE", "k", 6000, "GT"], ["APPEND", "k", 1],
                        ["PEXPIRE", "k", 7_000_000], ["RENAME", "k", "k"], ["GETSET", "k", 1]):
            self.agree(clients, *command)
            for name, slack in ("TTL", 60), ("PTTL", 60_000):
                ours, theirs = (int(client.call(name, "k")[1:]) for client in clients)
                self.assertAlmostEqual(ours, theirs, delta=slack, msg=command)

    def test_watch_aborts_after_a_change_by_anyone(self):
        clients, others = self.both(), self.pair()
        for change, aborts in (("SET k 1", True), ("SET k 1", True), ("GET k", False),
                               ("SET other 1", False), ("EXPIRE k 1000", True), ("DEL k", True),
                               ("DEL k", False), ("HSET k f v", True), ("FLUSHALL", True)):
            self.agree(clients, "WATCH", "k", "never")
            self.agree(others, *change.split())
            for command in "MULTI", "WATCH k", "INCR count":
                self.agree(clients, *command.split())
            self.assertEqual(self.agree(clients, "EXEC") == b"*-1", aborts, change)

    def test_a_password(self):
        clients = self.both("--password", "s3 cret", redis_flags=("--requirepass", "s3 cret"))
        for command in (["GET", "k"], ["PING"], ["NOSUCH"], ["GET"], ["HELLO", 3], ["AUTH", "no"],
                        ["HELLO", 3, "AUTH", "default", "no"], ["AUTH", "other", "s3 cret"],
                        ["MULTI"], ["AUTH", "s3 cret"], ["GET", "k"], ["AUTH", "no"], ["GET", "k"],
                        ["RESET"], ["GET", "k"], ["AUTH", "default", "s3 cret"], ["QUIT"]):
            self.agree(clients, *command)
        for frame in b"*11\r\n", b"*1\r\n$20000\r\n":
            self.agree_until_closed(frame)
        self.agree(self.both(), "AUTH", "x", "y")  # Redis 8.0 leaves it unanswered in a pipeline.

    def agree_until_closed(self, frame):
        answers = []
        for client in self.pair():
            client.send(frame)
            client.socket.shutdown(socket.SHUT_WR)
            answers.append(client.read())
        self.assertEqual(*answers, frame[:100])
        self.assertTrue(answers[0])

    def test_inline_and_malformed_frames(self):
        self.both()
        for frame in (b"PING\r\n\r\n  echo   hi \n", b'ECHO "a\\x41\\n\\"b\\q"\r\n', b"ECHO ''\n",
                      b"ECHO 'it\\'s \\n'\n", b'ECHO a"b c"\n', b'ECHO "a"b\n', b'ECHO "a\n',
                      b"*0\r\n*-1\r\nPING\r\n", b"*x\r\n", b"*01\r\n", b"*1\r\n:1\r\n",
                      b"*1\r\n$-1\r\n", b"*1\r\n$x\r\n", b"*1\r\n$999999999999\r\n",
                      b"PING\r\n*1\r\n$\r\nPING\r\n", b"*99999999999999999999\r\n"):
            self.agree_until_closed(frame)

    def test_each_restores_what_the_other_has_dumped(self):
        clients = self.both()
        values = ["", "text", 7, -300, 70_000, "z" * 100, random.Random(3).randbytes(20_000)]
        numbers = [5, -4000, 30_000, -8_000_000, 2**30, -2**62, "", "v" * 64]
        for fill, read in ([(["SET", "k", value], "GET") for value in values] + [
                (["HSET", "k", *(w for pair in enumerate(numbers) for w in pair)], "HGETALL"),
                (["HSET", "k", "long", "v" * 5000], "HGETALL")]):
            self.agree(clients, "FLUSHALL")
            self.agree(clients, *fill)
            dumps = [client.call("DUMP", "k")[1] for client in clients]
            for client, dump in zip(clients, reversed(dumps)):
                self.assertEqual(client.call("RESTORE", "copy", FAR * 1000, dump, "ABSTTL"), b"+OK")
            self.assertEqual(self.agree(clients, read, "copy"), self.agree(clients, read, "k"))
            for words in (["k", 0, dumps[1]], ["k", -1, dumps[1], "REPLACE"],
                          ["new", 0, b"\1" + dumps[1][1:]], ["new", 0, dumps[1], "no"]):
                self.agree(clients, "RESTORE", *words)
            self.agree(clients, "EXPIRETIME", "copy")

    def test_commands_have_the_arity_and_the_keys_of_redis(self):
        ours, theirs = self.both()
        commands = ours.call("COMMAND")[1]
        self.assertGreater(len(commands), 80)
        for _, (name, arity, _, *keys) in commands:
            wanted = theirs.call("COMMAND", "INFO", name[1])[1][0][1]
            self.assertEqual([arity, *keys[:3]], [wanted[1], *wanted[3:6]], name)
