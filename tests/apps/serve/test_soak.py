"""The server under mixed load for a long time. tools/soak runs it."""

import os
import random
import re
import subprocess
import time
from pathlib import Path

from harness import Case, encode, free_port

SECONDS = int(os.environ.get("PIPPIN_SOAK_SECONDS", 60))


class Soak(Case):
    def flood(self, server, dice):
        """Enough to keep the store evicting, with sizes that drift, on connections that are new."""
        subprocess.run(["redis-benchmark", "-p", str(server.resp[1]), "-t", "set,get,incr,mset",
                        "-r", "1000000", "-n", "2000", "-P", "8", "-c", "20", "-q",
                        "-d", str(dice.choice([16, 100, 700, 2000]))],
                       check=True, capture_output=True, timeout=300)

    def converse(self, server, dice):
        resp, memcached = self.connect(server.resp), self.connect(server.memcached)
        for _ in range(40):
            key = b"soak:%d" % dice.randrange(10_000)
            value = dice.randbytes(int(2 ** dice.uniform(0, 18)))
            commands = [["MULTI"], ["SET", key, value, "PX", dice.randrange(60_000, 90_000)],
                        ["HSET", b"h" + key, dice.randrange(8), value[:99]], ["GET", key], ["EXEC"]]
            resp.send(b"".join(encode(*command) for command in commands))
            self.assertEqual([resp.reply() for _ in commands][-1][1][-1][1], value)
            for command in (["SCAN", dice.randrange(2**20)], ["PEXPIRE", key, 50], ["NONSENSE"],
                            ["WATCH", key], ["DEL", b"h" + key], ["UNWATCH"]):
                resp.call(*command)
            value = value.replace(b"MN", b"mn")  # `ask` would take it for the end of the answer.
            answer = memcached.ask(b"set m%s 1 5 %d\r\n%s\r\ngets m%s\r\n"
                                   % (key, len(value), value, key))
            self.assertTrue(answer.startswith(b"STORED"), answer[:99])
        # Each leaves in the middle of a request.
        resp.send(b"MULTI\r\n*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$100000\r\nhalf")
        memcached.send(b"set k 0 0 100000\r\nhalf")
        resp.close(), memcached.close()

    def test_memory_and_descriptors_stay_flat(self):
        port, dice = free_port(), random.Random(1)
        server = self.serve("--memory", "128MiB", "--evict", "--metrics", port)
        process, samples = Path(f"/proc/{server.pid}"), []
        for began in iter(time.monotonic, None):
            if samples and began > samples[0][0] + SECONDS:
                break
            self.flood(server, dice)
            self.converse(server, dice)
            commands = self.metric(port, "pippin_serve_commands_total")
            time.sleep(0.5)  # So that it also goes idle, and wakes.
            resident = int(re.search(r"VmRSS:\s+(\d+)", (process / "status").read_text())[1])
            samples.append((began, resident / 1024, len(os.listdir(process / "fd"))))

        quarters = [samples[len(samples) * n // 4:len(samples) * (n + 1) // 4] for n in range(4)]
        peaks = [max(mebibytes for _, mebibytes, _ in quarter) for quarter in quarters]
        print(f"{commands:.0f} commands; MiB by quarter:", *(f"{peak:.1f}" for peak in peaks))
        self.assertGreater(self.metric(port, r'pippin_store_removed_keys_total.*"eviction"'), 0)
        self.assertLess(peaks[3], 1.02 * peaks[1])
        self.assertLessEqual(*(min(count for *_, count in quarters[n]) for n in (3, 1)))
