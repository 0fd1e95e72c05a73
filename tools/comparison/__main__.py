"""Runs a suite, prints its verdicts, and saves them for tools/plot."""

import argparse
import dataclasses
import json
from typing import Callable, Iterator

from comparison import (cider_suite, cluster_suite, fs_suite, hardware_suite, headline_suite,
                        main_suite, rpc_suite, runtime_suite, serve_suite, store_suite, udp_suite)
from comparison.measure import BUILD
from comparison.programs import exit_with
from comparison.target import Target

Groups = dict[str, Callable[[int], Iterator[Target]]]

SUITES = {"headline": headline_suite.GROUPS, "main": main_suite.GROUPS,
          "cider": cider_suite.GROUPS, "runtime": runtime_suite.GROUPS,
          "store": store_suite.GROUPS, "rpc": rpc_suite.GROUPS, "udp": udp_suite.GROUPS,
          "serve": serve_suite.GROUPS, "cluster": cluster_suite.GROUPS, "fs": fs_suite.GROUPS}


def parse_arguments() -> tuple[argparse.Namespace, Groups]:
    parser = argparse.ArgumentParser(prog="tools/compare")
    parser.add_argument("suite", choices=[*SUITES, "hardware"])
    parser.add_argument("--repeats", type=int, default=5, choices=range(1, 100), metavar="N",
                        help="how often each side is measured (5)")
    parser.add_argument("--only", default="", metavar="TEXT",
                        help="only the groups of targets with this in their name")
    parser.add_argument("--check-usage", action="store_true", help=argparse.SUPPRESS)
    far = parser.add_argument_group("for hardware")
    far.add_argument("--address", metavar="IP", help="that of the memory host's RDMA device")
    far.add_argument("--ssh", default="", metavar="[USER@]HOST",
                     help="how to reach the memory host (it is this one)")
    far.add_argument("--pippin", default=hardware_suite.PIPPIN, metavar="PATH",
                     help="the command on the memory host (where it is here)")
    far.add_argument("--records", type=int, default=10**7, metavar="N",
                     help="for YCSB; each takes 200 bytes of the memory host (10000000)")
    arguments = parser.parse_args()

    if arguments.suite != "hardware":
        groups = SUITES[arguments.suite]
    elif not arguments.address or not 1 <= arguments.records <= 10**9:
        parser.error("hardware needs --address, and takes --records from 1 to 1000000000")
    else:
        groups = hardware_suite.groups_on(hardware_suite.FarHost(
            arguments.address, arguments.ssh, arguments.pippin, arguments.records))
    chosen = {name: group for name, group in groups.items() if arguments.only in name}
    if not chosen:
        parser.error("--only matches none of: " + "; ".join(groups))
    return arguments, chosen


def main() -> int:
    arguments, groups = parse_arguments()
    if arguments.check_usage:
        return 0
    rows = []
    for name, group in groups.items():
        print(f"\n{name}", flush=True)
        for target in group(arguments.repeats):
            print(f"  {target}", flush=True)
            rows.append({"group": name, **dataclasses.asdict(target), "met": target.is_met()})
    BUILD.mkdir(parents=True, exist_ok=True)
    (BUILD / f"{arguments.suite}-targets.json").write_text(json.dumps(
        {"format": "pippin-compare", "version": 1, "suite": arguments.suite, "targets": rows}))
    met = [row["met"] for row in rows].count(True)
    print(f"\n{met} of {len(rows)} targets met")
    return 0 if met == len(rows) else 1


if __name__ == "__main__":
    exit_with("compare", main)
