"""What docs/operations.md tells an operator to do, as scripts with no pauses.

Each returns once the cluster is meant to be whole again, and raises MeasurementError if it finds
something wrong itself.
"""

import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Callable

from comparison.programs import MeasurementError
from comparison.testbed import LEASE_SECONDS, Host, Testbed, shell

ACCOUNTS = [f"account{n}" for n in range(6)]


def on_all(hosts: list[Host], act: Callable[[Host], None]) -> None:
    with ThreadPoolExecutor(len(hosts)) as pool:
        list(pool.map(act, hosts))


def restart_in_turn(testbed: Testbed) -> None:
    for node in testbed.nodes * 2:
        node.end(signal.SIGTERM)
        node.start()
        testbed.cluster("status", "--wait", "60")


def restart_in_turn_without_waiting(testbed: Testbed) -> None:
    for node in testbed.nodes * 2:
        node.end(signal.SIGTERM)
        node.start()


def stop_and_start_all(testbed: Testbed) -> None:
    on_all(testbed.nodes, lambda node: node.end(signal.SIGTERM))
    on_all(testbed.nodes, Host.start)


def replace_a_machine(testbed: Testbed) -> None:
    node = testbed.nodes[0]
    node.end(signal.SIGKILL)
    shutil.rmtree(testbed.folder / node.name)
    node.start()


def leave_a_node_only_etcd(testbed: Testbed) -> None:
    node = testbed.nodes[1]
    inside = " ".join(node.inside)
    others = [each.address for each in testbed.nodes + testbed.clients if each is not node]
    shell("; ".join(f"{inside} ip route add blackhole {each}" for each in others))
    deadline = time.monotonic() + 10 * LEASE_SECONDS
    while testbed.url_of(node) in testbed.cluster("status"):
        if time.monotonic() > deadline:
            raise MeasurementError(f"{node.name} reaches only etcd, and has not been replaced")
    shell("; ".join(f"{inside} ip route delete blackhole {each}" for each in others))


def check_accounts(testbed: Testbed, store: str) -> None:
    """It reads them from a restored dump, since a scan would see the transfers that go on."""
    testbed.kv("dump", os.fspath(testbed.folder / "dump"))
    testbed.kv("restore", os.fspath(testbed.folder / "dump"), "--store", store)
    said = testbed.kv("scan", "--store", store, "--prefix", "account")
    numbers = [int(line.split()[1]) for line in said.splitlines()]
    if len(numbers) != len(ACCOUNTS) or sum(numbers) != 0:
        raise MeasurementError(f"the store {store} has a part of a transfer:\n{said}")


def dump_and_restore(testbed: Testbed) -> None:
    for number in range(3):
        check_accounts(testbed, f"copy{number}")


def cut_the_power(testbed: Testbed) -> None:
    """It loses the latest writes, so it comes last."""
    machines = testbed.etcd + testbed.nodes
    on_all(machines, lambda host: host.end(signal.SIGKILL))
    on_all(machines, Host.start)
    testbed.cluster("status", "--wait", "60")
    check_accounts(testbed, "recovered")


PROCEDURES = [restart_in_turn, restart_in_turn_without_waiting, stop_and_start_all,
              replace_a_machine, leave_a_node_only_etcd, dump_and_restore]
