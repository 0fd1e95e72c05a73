"""Draws what `pippin bench cider --json` or tools/compare measured. Run it through tools/plot."""

import argparse
import json
import math
import sys
from pathlib import Path
from typing import Any, Iterator

import matplotlib  # type: ignore
from matplotlib.figure import Figure  # type: ignore

Point = dict[str, Any]

LARGEST_FILE = 64 << 20
FORMATS = ("pippin-bench", "pippin-compare")
# The field, its label, what it is divided by, and its scale.
MEASURES = (("ops_per_second", "M operations/s", 1e6, "linear"),
            ("p50_us", "P50 (µs)", 1, "log"),
            ("p99_us", "P99 (µs)", 1, "log"),
            ("verbs_per_op", "verbs per operation", 1, "linear"),
            ("retries_per_op", "retries per operation", 1, "linear"))
# For each experiment: the field that varies, and its label.
SWEEPS = {"clients": ("clients", "clients"), "skew": ("skew", "Zipf constant"),
          "values": ("value_size", "bytes in a value")}


def grouped(points: list[Point], *fields: str) -> dict[tuple[Any, ...], list[Point]]:
    groups: dict[tuple[Any, ...], list[Point]] = {}
    for point in points:
        groups.setdefault(tuple(point[field] for field in fields), []).append(point)
    return groups


def draw_lines(axes: Any, points: list[Point], across: str, field: str, unit: float) -> None:
    for (sync,), line in grouped(points, "sync").items():
        line.sort(key=lambda point: float(point[across]))
        axes.plot([point[across] for point in line], [point[field] / unit for point in line],
                  marker="o", markersize=3, label=sync)
    if across != "skew":
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}")


def draw_experiment(experiment: str, points: list[Point], title: str) -> Any:
    across, across_label = SWEEPS.get(experiment, ("", ""))
    rows = grouped(points, "write_percent", *(() if across == "clients" else ("clients",)))
    figure = Figure(figsize=(3.2 * len(MEASURES), 0.9 + 2.6 * len(rows)), layout="constrained")
    grid = figure.subplots(len(rows), len(MEASURES), squeeze=False, sharey=not across)
    for row, ((writes, *clients), own) in zip(grid, rows.items()):
        row[0].set_title(", ".join([f"{writes}% writes", *(f"{n} clients" for n in clients)]),
                         loc="left")
        for axes, (field, label, unit, scale) in zip(row, MEASURES):
            if across:
                draw_lines(axes, own, across, field, unit)
                axes.set(xlabel=across_label, ylabel=label, yscale=scale)
            else:
                axes.barh([point["sync"] for point in own], [point[field] / unit for point in own])
                axes.set(xlabel=label, xscale=scale)
            axes.grid(alpha=0.3)
    if across:
        grid[0][-1].legend(fontsize="small")
    figure.suptitle(title)
    return figure


def draw_targets(targets: list[Point]) -> Any:
    """Leaves out the upper bounds, for which a longer bar would be worse."""
    shown = [target for target in targets if target["relation"] == "at least"][::-1]
    figure = Figure(figsize=(10, 1 + 0.2 * len(shown)), layout="constrained")
    axes, places = figure.subplots(), range(len(shown))
    bars = axes.barh(places, [float(target["measured"]) for target in shown],
                     color=["#2a7ab9" if target["met"] else "#e0801f" for target in shown])
    axes.bar_label(bars, fmt="%.2f", label_type="center", fontsize=8, color="white")
    axes.scatter([float(target["bound"]) for target in shown], places, marker="|", color="black")
    names = [f"{target['group']}: {target['what']}" for target in shown]
    axes.set_yticks(places, names, fontsize=8)
    axes.set(xlabel="A stroke is the target. Blue meets it, and orange misses it.", ymargin=0.01)
    return figure


def draw(report: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    if report["format"] == "pippin-compare":
        yield "targets.svg", draw_targets(report["targets"])
        return
    where = f"{report['fabric']}{' (simulated)' if report['simulated'] else ''}"
    for (experiment, index), points in grouped(report["points"], "experiment", "index").items():
        if experiment in (*SWEEPS, "ablation"):
            name = "".join(letter if letter.isalnum() else "-" for letter in index)
            title = f"{index} index, {points[0]['keys']:,} keys, on {where}"
            yield f"{experiment}-{name}.svg", draw_experiment(experiment, points, title)


def read_report(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        content = file.read(LARGEST_FILE + 1)
    if len(content) > LARGEST_FILE:
        raise ValueError("it is past the limit of 64 MiB")
    try:
        report: dict[str, Any] = json.loads(content)
    except ValueError as error:
        raise ValueError(f"it is not whole JSON ({error})") from None
    if not isinstance(report, dict) or report.get("format") not in FORMATS:
        raise ValueError("it is not what pippin bench --json prints, or tools/compare saves")
    if report["version"] != 1:
        raise ValueError(f"it has version {report['version']!r}, and this tool reads 1")
    points = report["points"] if report["format"] == "pippin-bench" else []
    for number, point in enumerate(points, 1):
        for field in (*(measure[0] for measure in MEASURES), "clients", "skew", "value_size"):
            if not isinstance(point[field], (int, float)) or not math.isfinite(point[field]):
                raise ValueError(f"the {field} of point {number} is not a finite number")
    return report


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/plot", description=__doc__.split(" Run")[0])
    parser.add_argument("results", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "pippin",
                                "text.parse_math": False,
                                "axes.formatter.min_exponent": 6})
    try:
        figures = list(draw(read_report(arguments.results)))
        if not figures:
            raise ValueError("it has none of the experiments clients, skew, values and ablation")
        arguments.folder.mkdir(parents=True, exist_ok=True)
        for name, figure in figures:
            figure.savefig(arguments.folder / name, metadata={"Date": None})
            print(arguments.folder / name)
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        cause = f"the field {error} is missing" if isinstance(error, KeyError) else error
        print(f"plot: cannot draw {arguments.results}: {cause}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit("plot: stopped")
