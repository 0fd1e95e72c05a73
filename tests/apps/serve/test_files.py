"""The file system under real programs, on a real mount."""

import os
import signal
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

from harness import BUILD, PATIENCE, free_port
from test_cluster import LEASE, LISTEN, ClusterCase, page
from test_etcd import all_keys, put_all

SOURCE = Path(__file__).parents[3]


def shell(script, folder):
    done = subprocess.run(["bash", "-euo", "pipefail", "-c", script], cwd=folder, text=True,
                          capture_output=True, timeout=600)
    assert done.returncode == 0, (script, done.stdout[-2000:], done.stderr[-2000:])
    return done.stdout


class FilesCase(ClusterCase):
    def mount(self, *flags, inside=()):
        folder = self.folder()
        self.addCleanup(subprocess.run, ["fusermount3", "-quz", folder], timeout=PATIENCE)
        mount = self.start([*inside, BUILD / "pippin", "fs", "mount", folder, *flags],
                           stderr=subprocess.DEVNULL)
        self.await_lines(mount, 1)
        mount.folder = folder
        return mount

    def agent(self, data, *flags, listen=LISTEN, inside=()):
        local = f"shm://files-{os.getpid()}-{time.monotonic_ns()}"
        joins = ["--cluster", self.url, "--lease", LEASE] if hasattr(self, "url") else []
        agent = self.start([*inside, BUILD / "pippin", "fs", "agent", "--data-dir", data,
                            "--size", "64MiB", "--listen", f"{local},{listen}",
                            "--timeout", PATIENCE, *joins, *flags],
                           stderr=subprocess.DEVNULL)
        agent.remote = self.await_lines(agent, 2).split()[-1]
        agent.url, agent.data = local, data
        return agent


class Mount(FilesCase):
    def test_it_keeps_a_tree_over_a_restart_and_has_its_directory_to_itself(self):
        data = self.folder()
        mount = self.mount("--data-dir", data, "--size", "64MiB")
        shell(f"""tar -C {SOURCE} -c docs kv | tar -x; ln -s docs link; ln docs/rpc.md hard
                  mkfifo pipe; truncate -s 1T sparse; echo end >> sparse""", mount.folder)
        self.refused("is in use", "fs", "mount", self.folder(), "--data-dir", data)
        self.refused("is in use", "fs", "check", data)
        self.stop(mount)
        self.assertEqual(list(mount.folder.iterdir()), [])
        self.assertIn("sound", self.succeed("fs", "check", data))

        mount = self.mount("--data-dir", data)
        shell(f"tar -C {SOURCE} -c docs kv | tar --compare; cmp hard link/rpc.md; test -p pipe",
              mount.folder)
        self.assertEqual(shell("tail -c 4 sparse; du -k sparse; stat -c %h hard", mount.folder),
                         "end\n4\tsparse\n2\n")
        self.assertIn("No space left", shell("! cat /dev/zero 2>&1 > all", mount.folder))
        shell("rm all; head -c 50M /dev/zero > most; fusermount3 -uz .", mount.folder)
        self.assertEqual(mount.wait(PATIENCE), 0)

    def test_a_killed_client_is_published_before_another_takes_over(self):
        port = free_port()
        agent = self.agent(self.folder(), "--metrics", port)
        first, second = self.mount("--agent", agent.url), self.mount("--agent", agent.remote)
        for turn in range(20):
            with open((first, second)[turn % 2].folder / "log", "a") as log:
                log.write(f"{turn} ")
        (first.folder / "last words").write_text("never synced")
        first.kill()
        self.assertEqual((second.folder / "last words").read_text(), "never synced")
        self.assertEqual((second.folder / "log").read_text().split(), list(map(str, range(20))))
        self.assertIn('stage="coalesce"', page(port, "/metrics")[1])
        self.stop(second)
        self.stop(agent)


class Programs(FilesCase):
    def setUp(self):
        self.data = self.folder()
        self.files = self.mount("--data-dir", self.data, "--size", "512MiB")

    def tearDown(self):
        self.stop(self.files)
        self.succeed("fs", "check", self.data)

    def test_fio_verifies(self):
        shell("""fio --verify=crc32c --size=32m --verify_state_save=0 --end_fsync=1 \
                 --name=random --rw=randrw --bsrange=512-64k --numjobs=2 \
                 --name=mapped --rw=randwrite --ioengine=mmap \
                 --name=direct --rw=write --bs=1m --direct=1""", self.files.folder)

    def test_git_clones_and_rsync_copies(self):
        shell(f"""git -c safe.directory='*' clone -q --no-local {SOURCE} clone; cd clone
                  git gc -q; git fsck --full; test -z "$(git status --porcelain)"; cd ..
                  rsync -aH clone/ copy; test -z "$(rsync -aHnic clone/ copy)"; rm -r clone copy
                  """, self.files.folder)

    def test_dbench_runs(self):
        self.assertIn("Throughput", shell("dbench -D . -t 5 2", self.files.folder))

    def test_sqlite_has_every_commit_after_kill_9(self):
        writer = """import sqlite3, sys
base = sqlite3.connect(sys.argv[1])
base.execute("pragma journal_mode = " + sys.argv[2])
base.execute("pragma synchronous = extra")
base.execute("create table if not exists rows (number integer primary key, noise blob)")
while True:
    with base:
        number = base.execute("insert into rows values (null, randomblob(9000))").lastrowid
    print(number, flush=True)"""
        for mode in "delete", "wal", "truncate":
            writing = self.start([sys.executable, "-c", writer, self.files.folder / "base", mode],
                                 stderr=subprocess.DEVNULL)
            said = self.await_lines(writing, 60)
            self.files.kill()
            self.files.wait()
            committed = int((said + writing.communicate(timeout=PATIENCE)[0].decode()).split()[-1])
            self.files = self.mount("--data-dir", self.data)
            base = sqlite3.connect(self.files.folder / "base")
            self.assertEqual(base.execute("pragma integrity_check").fetchall(), [("ok",)])
            self.assertIn(base.execute("select count(*) from rows").fetchone()[0] - committed,
                          (0, 1))
            base.close()


class Chain(FilesCase):
    """It mounts nothing, so that it runs in the guest too."""

    def write(self, url):
        self.succeed("bench", "fs", "--agent", url, "--work", "sequential,mailserver", "--zeros",
                     50, "--bytes", "4MiB", "--window", "100ms", "--timeout", PATIENCE,
                     *["--listen", LISTEN] * (not url.startswith("shm")))

    def test_it_is_repaired_when_its_head_dies_and_comes_back(self):
        self.etcd()
        agents = [self.agent(self.folder()) for _ in range(3)]
        self.write(agents[1].remote)
        agents[0].kill()
        self.write(agents[2].url)
        agents[0] = self.agent(agents[0].data)
        for agent in agents:
            self.stop(agent)
        self.assertIn("alike", self.succeed("fs", "check", *(each.data for each in agents)))

    def test_a_replica_runs_alone_only_if_it_is_detached_and_then_cannot_rejoin(self):
        self.etcd()
        data = self.folder()
        self.stop(self.agent(data))
        agent = ["fs", "agent", "--data-dir", data, "--listen", LISTEN]
        self.refused("is a replica", *agent)
        alone = self.start([BUILD / "pippin", *agent, "--detach"])
        self.await_lines(alone, 1)
        self.stop(alone)
        self.refused("another file system", *agent, "--cluster", self.url)


class RestoredEtcd(FilesCase):
    def setUp(self):
        """The first replica and the backup of etcd lack a file that the second has."""
        address = self.etcd()
        agents = [self.agent(self.folder()) for _ in range(2)]
        self.stale, self.newer = (each.data for each in agents)
        backup = all_keys(address)
        self.stop(agents[0])
        mount = self.mount("--agent", agents[1].url)
        shell("echo precious > file; sync file", mount.folder)
        self.stop(mount)
        self.stop(agents[1])
        self.assertTrue(put_all(address, backup))

    def has_the_file(self, agent):
        return (self.mount("--agent", agent.url).folder / "file").exists()

    def test_lets_a_stale_replica_follow_a_newer_one(self):
        self.agent(self.newer)
        self.assertTrue(self.has_the_file(self.agent(self.stale)))

    def test_lets_a_stale_head_erase_nothing(self):
        stale = self.agent(self.stale)
        for _ in range(2):
            self.refused("may have writes that the chain", "fs", "agent", "--data-dir", self.newer,
                         "--listen", LISTEN, "--cluster", self.url)
        self.stop(stale)
        self.url += "-again"
        self.assertTrue(self.has_the_file(self.agent(self.newer)))


class Namespaces(FilesCase):
    """For tests/apps/serve/isolated."""

    def test_a_head_that_is_cut_off_commits_and_shows_nothing_more(self):
        sys.path.append(str(SOURCE / "tools"))
        from comparison.testbed import Host, shell as configure
        os.environ["PIPPIN_SECRET"] = "namespaces"
        configure("ip link add switch type bridge; ip address add 192.0.2.1/24 dev switch; "
                  "ip link set switch up")
        self.etcd("--listen-client-urls", "http://192.0.2.1:2379")
        self.url = "etcd://192.0.2.1:2379/test"
        hosts = [Host(f"host{n}", f"192.0.2.{10 + n}", self.folder() / "log") for n in range(3)]
        for each in hosts:
            self.addCleanup(each.holder.communicate)
            self.addCleanup(each.holder.kill)
        agents = [self.agent(self.folder(), listen=f"tcp://{each.address}:7000", inside=each.inside)
                  for each in hosts]
        first, last = (self.mount("--agent", agents[n].url, inside=hosts[n].inside) for n in (0, 2))
        shell("echo old > file; sync file", first.folder)
        hosts[0].plug(False)
        shell("grep old file; echo new > file; sync file", last.folder)
        stale = self.start(["cat", first.folder / "file"], stderr=subprocess.DEVNULL)
        time.sleep(1)
        hosts[0].plug(True)
        self.assertEqual(stale.communicate(timeout=PATIENCE)[0], b"")
        first.send_signal(signal.SIGKILL)
        self.assertEqual((self.mount("--agent", agents[0].url, inside=hosts[0].inside).folder
                          / "file").read_text(), "new\n")
