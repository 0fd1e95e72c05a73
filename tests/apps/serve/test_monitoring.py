"""The alert rules and the dashboard, under a real Prometheus."""

import json
import re
import socket
import subprocess
import urllib.parse
from pathlib import Path

from harness import BUILD, PATIENCE, Case, free_port
from test_cluster import page
from test_files import FilesCase

DASHBOARDS = Path(__file__).parents[3] / "tools/dashboards"
RULES = DASHBOARDS / "alerts.yml"

# For each alert: its series, with a value for each minute, when all is well and when it is not.
CASES = {
    "IsDown": {"up": ("1x90", "0x90")},
    "CoreIsSaturated": {"pippin_core_busy_seconds_total": ("0+50x90", "0+59x90")},
    "ClusterLacksCopies": {"pippin_cluster_short_partitions": ("0x87 9x2", "9x90")},
    "CheckpointsFail": {"pippin_checkpoint_age_seconds": ("60x90", "0+60x90"),
                        "pippin_checkpoint_failures_total": ("0+1x90", "0+1x90")},
    "ClientsWaitForNodes": {"pippin_cluster_waits_total": ("0x87 50x2", "0+1x90")},
    "NodeIsNearlyFull": {"pippin_memnode_used_bytes": ("95x90", "95x90"),
                         "pippin_memnode_size_bytes": ("100x90", "100x90"),
                         'pippin_store_removed_keys_total cause="eviction"': ("0+1x90", "0x90")},
    "ReclamationIsHeldUp": {"pippin_store_retired_bytes": ("4x90", "6x90"),
                            "pippin_store_retired_limit_bytes": ("10x90", "10x90")},
    "LeasesAreLost": {"pippin_lock_lost_leases_total": ("0 1x89", "0x87 1x2")},
    "ServerTurnsClientsAway": {'pippin_serve_dropped_total reason="too_many"': ("7x90", "0+1x90"),
                               'pippin_serve_dropped_total reason="malformed"': ("0+1x90", "0x90")},
    "CommandsFail": {"pippin_serve_errors_total": ("0+4x90", "0+6x90"),
                     "pippin_serve_commands_total": ("0+100x90", "0+100x90")},
    "CallsFail": {'pippin_rpc_calls_total outcome="timed_out"': ("0+4x90", "0+6x90"),
                  'pippin_rpc_calls_total outcome="ok"': ("0+100x90", "0+100x90")},
    "FileSystemIsFillingUp": {"pippin_fs_free_bytes": ("1000-1x90", "1000-9x90")},
    "FileSystemLostAReplica": {"pippin_fs_replicas": ("2x40 3x49", "3x40 2x49")},
}


def scenario(alert, is_troubled):
    series = [{"series": '%s{job="pippin",instance="a",%s}' % name.partition(" ")[::2],
               "values": values[is_troubled]} for name, values in CASES[alert].items()]
    firing = [{"labels": '{alertname="Pippin%s"}' % alert, "value": 1}] * is_troubled
    return {"name": alert, "interval": "1m", "input_series": series,
            "promql_expr_test": [{"expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                                  "eval_time": "90m", "exp_samples": firing}]}


class Alerts(Case):
    def test_each_fires_alone_on_its_trouble_and_not_before(self):
        self.assertEqual(re.findall(r"alert: Pippin(\w+)", RULES.read_text()), list(CASES))
        tests = self.folder() / "tests.yml"
        tests.write_text(json.dumps({
            "rule_files": [str(RULES)],
            "tests": [scenario(alert, troubled) for alert in CASES for troubled in (False, True)]}))
        for command in (["check", "rules", RULES], ["test", "rules", tests]):
            done = subprocess.run(["promtool", *command], capture_output=True, text=True,
                                  timeout=PATIENCE)
            self.assertEqual(done.returncode, 0, done.stdout + done.stderr)


class Dashboard(FilesCase):
    def watched(self):
        self.targets.append(free_port())
        return "--metrics", self.targets[-1]

    def start_prometheus(self):
        folder, self.prometheus = self.folder(), free_port()
        (folder / "settings.yml").write_text(json.dumps({
            "global": {"scrape_interval": "500ms", "evaluation_interval": "1s"},
            "rule_files": [str(RULES)],
            "scrape_configs": [{"job_name": "pippin", "static_configs": [
                {"targets": [f"127.0.0.1:{port}" for port in self.targets]}]}]}))
        self.start(["prometheus", "--config.file", folder / "settings.yml", "--storage.tsdb.path",
                    folder, "--web.listen-address", f"127.0.0.1:{self.prometheus}"],
                   stderr=subprocess.DEVNULL)
        self.connect(("127.0.0.1", self.prometheus))
        self.until(lambda: page(self.prometheus, "/-/ready")[0] == 200)

    def values_of(self, query):
        query = query.replace("$instance", ".+").replace("$__rate_interval", "1m")
        status, text = page(self.prometheus, "/api/v1/query?query=" + urllib.parse.quote(query))
        self.assertEqual(status, 200, (query, text))
        values = [each["value"][1] for each in json.loads(text)["data"]["result"]]
        return [float(value) for value in values if value != "NaN"]

    def test_every_query_has_an_answer_and_every_rule_its_series(self):
        self.targets = []
        agent = self.agent(self.folder(), *self.watched())
        self.etcd()
        self.node("--copies", 1, "--data-dir", self.folder(), *self.watched())
        server = self.serve("--fabric", self.url, "--cores", 1, *self.watched(),
                            listeners=("resp", "memcached-udp"))
        client = self.connect(server.resp)
        datagrams = self.enterContext(socket.socket(type=socket.SOCK_DGRAM))
        for suite in (["rpc", "--in-flight", 1], ["lock", "--clients", 1, "--names", 1]):
            self.start(["nice", BUILD / "pippin", "bench", *suite, "--window", "1h",
                        *self.watched()], stderr=subprocess.DEVNULL)
        self.start_prometheus()
        self.succeed("bench", "fs", "--agent", agent.url, "--work", "fsync", "--window", "50ms")

        panels = json.loads((DASHBOARDS / "grafana.json").read_text())["panels"]
        silent = [target["expr"] for panel in panels for target in panel.get("targets", [])]
        self.assertGreater(len(silent), 30)
        silent += set(re.findall(r"pippin_\w+(?:\{.*?\})?", RULES.read_text()))

        def all_have_answered():
            for number in range(100):
                client.call("SET", "key", number), client.call("GET", "key")
            datagrams.sendto(b"\0\1\0\0\0\1\0\0get key\r\n", server.memcached_udp)
            silent[:] = [query for query in silent if not self.values_of(query)]
            return not silent
        self.addCleanup(lambda: self.assertEqual(silent, []))
        self.until(all_have_answered)
        self.assertEqual(self.values_of("min(up)"), [1])
        rules = json.loads(page(self.prometheus, "/api/v1/rules")[1])["data"]["groups"][0]["rules"]
        self.assertEqual({(rule["health"], rule["state"] == "firing") for rule in rules},
                         {("ok", False)})
