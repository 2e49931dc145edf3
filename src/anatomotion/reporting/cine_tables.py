"""A tracked heart's numbers as CSV. Every text in them is the program's own, so none can be a formula."""

import csv
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from anatomotion.cardiac.result import HEADLINES, StrainFigures, Summary, TrackResult

MEASUREMENTS, CURVES = "measurements.csv", "curves.csv"
COLUMNS = ["view", "region", "aha", "direction", "measure", "value", "quality", "trusted"]


def write_measurements(folder: Path, results: Mapping[str, Summary]) -> None:
    """One number to a row."""
    _write(
        folder / MEASUREMENTS,
        COLUMNS,
        ({"view": view} | row for view, result in results.items() for row in _rows(result)),
    )


def write_curves(folder: Path, result: TrackResult) -> None:
    """One frame to a row."""
    curves = {
        "frame": range(result.frames),
        "time_ms": result.times_ms,
        "cavity_ml": result.volume_curve_ml,
        "cavity_percent": result.cavity_curve_percent,
    }
    for region, strains in [
        ("global", result.global_strain),
        *((segment.name, segment.strain) for segment in result.segments),
    ]:
        for direction, figures in strains.items():
            name = f"{region} {direction}".replace(" ", "_")
            curves[f"{name}_percent"] = figures.curve_percent
            curves[f"{name}_green_lagrange_percent"] = figures.green_lagrange_curve_percent
            curves[f"{name}_rate_per_s"] = figures.rate_curve_per_s
    columns = {name: curve for name, curve in curves.items() if curve}
    _write(
        folder / CURVES,
        list(columns),
        (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)),
    )


def _rows(result: Summary) -> Iterator[dict[str, Any]]:
    for key in (*HEADLINES, "biplane_ef_percent", "biplane_edv_ml", "biplane_esv_ml", "ed_frame", "es_frame"):
        if (value := getattr(result, key, None)) is not None:
            yield {"region": "ventricle", "measure": key, "value": value}
    if not isinstance(result, TrackResult):
        return
    yield from _strain_rows({"region": "global", "trusted": result.grs_percent is not None}, result.global_strain)
    for layer, value in result.layer_strain_percent.items():
        yield {
            "region": layer,
            "direction": list(result.global_strain)[-1],
            "measure": "end_systolic_percent",
            "value": value,
        }
    for segment in result.segments:
        yield from _strain_rows(
            {"region": segment.name, "aha": segment.aha, "quality": segment.quality, "trusted": segment.trusted},
            segment.strain,
        )


def _strain_rows(region: dict[str, Any], strains: dict[str, StrainFigures]) -> Iterator[dict[str, Any]]:
    for direction, figures in strains.items():
        for measure, value in asdict(figures).items():
            if isinstance(value, float):
                yield region | {"direction": direction, "measure": measure, "value": value}


def _write(path: Path, columns: list[str], rows: Iterable[Mapping[str, Any]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.DictWriter(file, columns)
        table.writeheader()
        table.writerows(rows)
