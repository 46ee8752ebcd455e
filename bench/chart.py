"""Draws the results of compare.py as an SVG chart of each side's speed over ONNX Runtime."""

import argparse
import json
import math
import statistics
from html import escape
from pathlib import Path
from typing import Any

from peers import REFERENCE, TITLES
from results import HONE, median_ratios

WIDTH, HEIGHT = 880, 340
LEFT, RIGHT, TOP, BOTTOM = 36, 872, 76, 310
GROUP_FILL = 0.82
MAX_BAR_WIDTH = 28
# There is no background, so these are mid-tones that show on both white and near black.
INK = "#747c86"
COLOURS = {
    HONE: "#e8590c",
    REFERENCE: "#8f98a3",
    "openvino": "#4c8ed9",
    "ncnn": "#3aa68f",
    "tvm": "#9a7fd1",
    "tvm-nchw": "#c77fb0",
}


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str, style: str = "") -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}"'
    return f'<rect {place} fill="{colour}" {style}/>'


def heading(settings: dict[str, Any], sides: list[str]) -> list[str]:
    tuning = "untuned" if settings["no_tune"] else f"tuned for {settings['time_budget']}"
    threads = f"{settings['threads']} thread{'s' if settings['threads'] > 1 else ''}"
    conditions = f"fp32, batch {settings['batch']}, {threads}, hone {tuning}"
    parts = [
        text(
            0, 18, "Speed over ONNX Runtime (higher is faster)", 'font-size="16" font-weight="600"'
        ),
        text(RIGHT, 18, conditions, 'text-anchor="end"'),
    ]
    x = 0.0
    for side in sides:
        title = TITLES.get(side, side)
        parts += [box(x, 35, 11, 11, COLOURS[side], 'rx="2"'), text(x + 16, 45, title)]
        x += 40 + 7 * len(title)
    return parts


def draw(results: dict[str, Any]) -> str:
    models = [model for model in results["models"] if "failure" not in model]
    sides = [HONE, *results["settings"]["peers"]]
    groups = {model["name"]: [model] for model in models} | {"Geo. mean": models}
    # A side has a mean only if it ran every model.
    speeds = {
        (name, side): statistics.geometric_mean(figures)
        for name, members in groups.items()
        for side in sides
        if len(figures := median_ratios(members, REFERENCE, side)) == len(members)
    }
    step = 0.5 if max(speeds.values()) <= 4 else 1
    ticks = math.ceil(max(speeds.values()) / step)
    scale = (BOTTOM - TOP) / (ticks * step)

    parts = heading(results["settings"], sides)
    for level in (tick * step for tick in range(ticks + 1)):
        y, opacity = BOTTOM - level * scale, 0.7 if level in (0, 1) else 0.2
        parts.append(box(LEFT, y, RIGHT - LEFT, 1, INK, f'opacity="{opacity}"'))
        parts.append(text(LEFT - 6, y + 4, f"{level:g}x", 'text-anchor="end"'))
    pitch = (RIGHT - LEFT) / len(groups)
    width = min(MAX_BAR_WIDTH, pitch * GROUP_FILL / len(sides))
    centred = 'text-anchor="middle"'
    for index, name in enumerate(groups):
        middle = LEFT + (index + 0.5) * pitch
        weight = 600 if index == len(models) else 400
        parts.append(text(middle, BOTTOM + 19, name, f'{centred} font-weight="{weight}"'))
        for place, side in enumerate(sides):
            x = middle + (place - len(sides) / 2) * width
            if (speed := speeds.get((name, side))) is None:
                parts.append(text(x + width / 2, BOTTOM - 4, "-", centred))
                continue
            y = BOTTOM - speed * scale
            parts.append(box(x + 0.5, y, width - 1, speed * scale, COLOURS[side]))
            if side == HONE:
                style = f'{centred} font-weight="600" fill="{COLOURS[HONE]}"'
                parts.append(text(x + width / 2, y - 5, f"{speed:.2f}x", style))
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" fill="{INK}"'
        ' font-family="Helvetica, Arial, sans-serif" font-size="12">'
    )
    return "\n".join([opening, *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the JSON that compare.py wrote")
    parser.add_argument("--output", type=Path, required=True)
    args = parser.parse_args()
    results = json.loads(args.results.read_text())
    if all("failure" in model for model in results["models"]):
        parser.error(f"no model in {args.results} was measured")
    args.output.write_text(draw(results))


if __name__ == "__main__":
    main()
