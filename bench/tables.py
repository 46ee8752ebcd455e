"""Prints the results of compare.py as Markdown tables."""

import argparse
import json
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from peers import AVX2_TARGET, REFERENCE, TITLES
from racing import print_row, ratio
from results import FASTEST, HONE, LONG, TUNED, UNTUNED, Model, median_ratios, series, side_name

Combine = Callable[[list[float]], float]


@dataclass(frozen=True)
class Column:
    title: str
    cell: Callable[[Model], str]
    # The models' figures that the closing rows sum up.
    figures: Callable[[list[Model]], list[float]] = lambda _: []


def text_column(title: str, key: str, template: str) -> Column:
    return Column(title, lambda model: template.format(**model[key]))


def median_column(title: str, side: str, measure: str = "median_ms") -> Column:
    def cell(model: Model) -> str:
        value = statistics.median(series(model, side, measure))
        return f"{value:.{3 if value < 1 else 2 if value < 100 else 0}f}"

    return Column(title, cell)


def ratio_column(title: str, above: str, below: str, measure: str = "median_ms") -> Column:
    def cell(model: Model) -> str:
        first, second = series(model, above, measure), series(model, below, measure)
        if not (first and second):
            return "cannot run"
        which = f" {TITLES[side_name(model, above)]}" if above == FASTEST else ""
        return ratio(first, second) + which

    return Column(title, cell, lambda models: median_ratios(models, above, below, measure))


def print_head(titles: list[str]) -> None:
    print()
    print_row(titles)
    print_row(["---"] * len(titles))


def print_table(columns: list[Column], models: list[Model], worst: str = "Minimum") -> None:
    print_head(["Model", *(column.title for column in columns)])
    for model in models:
        print_row([model["name"], *(column.cell(model) for column in columns)])

    def summary(figures: list[float], combine: Combine) -> str:
        partial = f" of {len(figures)}" if len(figures) < len(models) else ""
        return f"{combine(figures):.2f}x{partial}" if figures else ""

    closing: dict[str, Combine] = {
        "Geometric mean": statistics.geometric_mean,
        "Minimum": min,
        "Maximum": max,
    }
    if not any(column.figures(models) for column in columns):
        return
    for title in ("Geometric mean", worst):
        print_row([title, *(summary(each.figures(models), closing[title]) for each in columns)])


def speed_columns(peers: list[str]) -> list[Column]:
    columns = [median_column("hone, ms", HONE), median_column("ONNX Runtime, ms", REFERENCE)]
    columns += [ratio_column(f"Over {TITLES[peer]}", peer, HONE) for peer in peers]
    if len(peers) > 1:
        columns.append(ratio_column("Over the fastest", FASTEST, HONE))
    return columns


def tuning_columns(settings: dict[str, Any]) -> list[Column]:
    def error(model: Model) -> str:
        errors = [side["error"] for name, side in model["sides"].items() if name not in TITLES]
        return f"{max(errors):.1e}"

    columns = [
        Column("Error", error),
        text_column("Compile", "compile", "{seconds:.1f} s, {peak_megabytes:.0f} MB"),
    ]
    if not settings["no_tune"]:
        columns += [
            text_column("Trials a second", "search", "{trials_per_second:.0f}"),
            text_column("Layers tuned", "search", "{tuned_layers} of {layers}"),
            ratio_column("Untuned over ONNX Runtime", REFERENCE, UNTUNED),
            ratio_column("Tuned over untuned", UNTUNED, TUNED),
        ]
    if settings["long_budget"]:
        title = f"Tuned for {settings['time_budget']} over {settings['long_budget']}"
        columns.append(ratio_column(title, LONG, TUNED))
    return columns


def footprint_columns() -> list[Column]:
    return [
        column
        for title, measure in (("Load, ms", "load_ms"), ("Peak memory, MB", "peak_megabytes"))
        for column in (
            median_column(title, HONE, measure),
            median_column("ONNX Runtime's", REFERENCE, measure),
            ratio_column("As a share of it", HONE, REFERENCE, measure),
        )
    ]


def print_layers(model: Model) -> None:
    layers = model["layers"]
    totals = {key: sum(layer[key] for layer in layers) for key in ("ms", "floor_ms")}
    whole: dict[str, Any] = {"name": "All", "workload": "", "schedule": "", "bound": "", **totals}
    print_head([model["name"], "Workload", "Schedule", "ms", "Floor, ms", "Bound by", "Of ceiling"])
    for layer in [*layers, whole]:
        ms, floor = layer["ms"], layer["floor_ms"]
        texts = [layer[key] for key in ("name", "workload", "schedule")]
        share = f"{floor / ms:.0%}" if floor else ""
        print_row([*texts, f"{ms:.3f}", f"{floor:.3f}", layer["bound"], share])


def print_notes(results: dict[str, Any]) -> None:
    print()
    versions = {}
    for model in results["models"]:
        if "failure" in model:
            print(f"- {model['name']} FAILED: {model['failure']}")
        for name, side in model.get("sides", {}).items():
            if "failure" in side:
                print(f"- {TITLES[name]} cannot run {model['name']}: {side['failure']}")
            elif name in TITLES:
                versions[name] = f"{TITLES[name]} {side['version']}"
            if side.get("conversion"):
                effort = "{seconds:.0f} s: {trials} trials on {tasks} tasks"
                effort = effort.format(**side["conversion"])
                print(f"- {TITLES[name]} tuned {model['name']} for {effort}.")
    if versions:
        print(f"- The peers are {', '.join(versions.values())}.")
    if results["settings"]["target"] == AVX2_TARGET:
        print("- ONNX Runtime and ncnn cannot be held to AVX2, and use all that the chip has.")
    if ceiling := results["ceiling"]:
        print(
            "- The ceiling is {gflops} GFLOP/s and {gigabytes_per_second} GB/s.".format(**ceiling)
        )


def print_results(results: dict[str, Any]) -> None:
    settings = results["settings"]
    if models := [model for model in results["models"] if "failure" not in model]:
        for model in models:
            if "layers" in model:
                print_layers(model)
        print_table(speed_columns(settings["peers"]), models)
        print_table(tuning_columns(settings), models)
        print_table(footprint_columns(), models, worst="Maximum")
    print_notes(results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the JSON that compare.py wrote")
    print_results(json.loads(parser.parse_args().results.read_text()))


if __name__ == "__main__":
    main()
