"""The same requests go to Pippin and to memcached, and the replies must agree."""

import random
import re
import subprocess

from harness import Case


def random_request(draw):
    """`TOKEN` stands for the key's CAS token, which differs from server to server."""
    def pick(*choices):
        return draw.choice(choices)

    def flags(*choices):
        return "".join(" " + flag for flag in draw.sample(choices, draw.randint(0, 3)))

    key, counter = pick("a", "b", "c"), pick("m", "n")
    data = pick("", "x", "two\r\nlines", "END", "\xf0PS\x01\x02abcdef", "y" * 3000)
    block = f"\r\n{data}"
    life = pick(0, 0, 0, 1000, -1, 2_592_000, 2_592_001, 2_100_000_000)
    silent = pick("", "", "", " noreply")
    token = pick("TOKEN", "TOKEN", 2**60)
    return key, pick(
        f"{pick('set', 'add', 'replace', 'append', 'prepend')} {key} {pick(0, 0, 7, 2**32 - 1)} "
        f"{life} {len(data)}{silent}{block}",
        f"set {key} 0 0 {len(data)}{block}",
        f"cas {key} 3 {life} {len(data)} {token}{silent}{block}",
        f"{pick('get', 'gets')} {key} {pick('a', 'absent', 'b c a')}",
        f"{pick('gat', 'gats')} {pick(0, 1000, 'x')} {key} absent",
        f"touch {key} {pick(life, 'x')}{silent}",
        f"delete {key}{pick('', '', ' 0', ' 5')}{silent}",
        f"set {counter} 0 0 2\r\n{pick(10, 99, 'xy')}",
        f"{pick('incr', 'decr')} {counter} {pick(1, 50, 2**64 - 1, -1, 'x')}{silent}",
        f"delete {counter}",
        f"ma {counter}" + flags("N0", "J7", "D3", pick("MI", "MD", "M-", "MX"), "Oabc", "k", "t"),
        f"mg {key}" + flags("v", "f", "s", "k", "c", "Oabc", "q", "t", "u"),
        f"mg {key}" + flags("N1000", "R2000", "T0") + flags("v", "s", "f", "t"),
        f"ms {key} {len(data)}" + flags("F5", "T1000", "k", "Oabc", "q", f"C{token}",
                                        "M" + pick(*"SERAPX")) + block,
        f"md {key}" + flags("I", "T1000", "k", "Oabc", "q", f"C{token}"),
        pick("ms AAo= 1 b k\r\nz", "mg AAo= b k v", "mg ! b", "mg a v v", "mg a !", "mg", "md"),
        pick("bogus", "", "get", "get " + "k" * 251, "incr a", "touch a", "verbosity 0",
             "verbosity", "stats bogus", "flush_all x", "set a 0 0", "mg a O" + "o" * 40),
    )


def comparable(answer):
    answer = re.sub(rb"(VALUE \S+ \d+ \d+) \d+", rb"\1 TOKEN", answer)
    answer = re.sub(rb" c\d+", b" cTOKEN", answer)
    return re.sub(rb" t(\d+)", lambda ttl: b" t%d digits" % len(str(int(ttl[1]) + 100)), answer)


class LikeMemcached(Case):
    def test_random_requests(self):
        clients = [self.connect(self.serve().memcached), self.connect(self.real_memcached())]
        draw = random.Random(1)
        kinds, past = set(), []
        for _ in range(6000):
            key, request = random_request(draw)
            answers = []
            for client in clients:
                text = request
                if "TOKEN" in text:
                    found = re.match(rb"VALUE \S+ \d+ \d+ (\d+)",
                                     client.ask(f"gets {key}\r\n".encode()))
                    text = text.replace("TOKEN", found[1].decode() if found else "1")
                answers.append(comparable(client.ask(text.encode("latin-1") + b"\r\n")))
            past.append(request[:50])
            self.assertEqual(*answers, past[-12:])
            kinds.add(answers[0][:2])
        self.assertGreaterEqual(len(kinds), 14)

    def test_memccapable_passes(self):
        host, port = self.serve().memcached
        outcome = subprocess.run(["memccapable", "-a", "-t", "20", "-h", host, "-p", str(port)],
                                 capture_output=True, text=True, timeout=300)
        self.assertIn("All tests passed", outcome.stdout, outcome.stderr)
