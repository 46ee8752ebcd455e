"""The ratios that the tables and the chart show, from the JSON that compare.py writes."""

import statistics
from typing import Any

from peers import TITLES

UNTUNED, TUNED, LONG = "untuned", "tuned", "long-tuned"
# Names that stand for another side in each model.
HONE, FASTEST = "hone", "fastest"

# "name", and either "failure", or "sides" and what else compare.py measured.
Model = dict[str, Any]


def side_name(model: Model, name: str) -> str:
    sides = model.get("sides", {})
    if name == HONE:
        return TUNED if TUNED in sides else UNTUNED
    if name == FASTEST:
        ran = [peer for peer in TITLES if series(model, peer)]
        return min(ran, key=lambda peer: statistics.median(series(model, peer)), default=name)
    return name


def series(model: Model, name: str, measure: str = "median_ms") -> list[float]:
    """A side's measure in each round. Empty if the side did not run."""
    return list(model.get("sides", {}).get(side_name(model, name), {}).get(measure, []))


def ratios(model: Model, above: str, below: str, measure: str = "median_ms") -> list[float]:
    """One side's measure over another's, in each round. Empty unless both ran."""
    first, second = series(model, above, measure), series(model, below, measure)
    return [a / b for a, b in zip(first, second, strict=False) if b > 0]


def median_ratios(
    models: list[Model], above: str, below: str, measure: str = "median_ms"
) -> list[float]:
    """One for each model that both sides ran."""
    each = (ratios(model, above, below, measure) for model in models)
    return [statistics.median(values) for values in each if values]
