"""Runs a suite, and prints its verdicts."""

import argparse
import signal
import sys

from comparison import (cider_suite, cluster_suite, fs_suite, main_suite, rpc_suite, runtime_suite,
                        serve_suite, store_suite, udp_suite)
from comparison.measure import MeasurementError

SUITES = {"main": main_suite.GROUPS, "cider": cider_suite.GROUPS, "runtime": runtime_suite.GROUPS,
          "store": store_suite.GROUPS, "rpc": rpc_suite.GROUPS, "udp": udp_suite.GROUPS,
          "serve": serve_suite.GROUPS, "cluster": cluster_suite.GROUPS, "fs": fs_suite.GROUPS}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/compare")
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--repeats", type=int, default=5, choices=range(1, 100), metavar="N",
                        help="how often each side is measured (5)")
    parser.add_argument("--only", default="", metavar="TEXT",
                        help="only the groups of targets with this in their name")
    parser.add_argument("--check-usage", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not any(arguments.only in name for name in SUITES[arguments.suite]):
        parser.error("--only matches none of: " + "; ".join(SUITES[arguments.suite]))
    return arguments


def main() -> int:
    arguments = parse_arguments()
    if arguments.check_usage:
        return 0
    met = total = 0
    for name, group in SUITES[arguments.suite].items():
        if arguments.only not in name:
            continue
        print(f"\n{name}", flush=True)
        for target in group(arguments.repeats):
            print(f"  {target}", flush=True)
            met += target.is_met()
            total += 1
    print(f"\n{met} of {total} targets met")
    return 0 if met == total else 1


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit("compare: stopped")
    except MeasurementError as error:
        sys.exit(f"compare: {error}")
