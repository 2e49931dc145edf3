"""What the accuracy benchmarks share."""

import argparse
import json
from pathlib import Path
from statistics import fmean

import SimpleITK as sitk


def voxels(path):
    return sitk.GetArrayFromImage(sitk.ReadImage(path))


def mean_of(rows):
    rows = list(rows)
    return {key: fmean(row[key] for row in rows if key in row) for key in dict.fromkeys(k for row in rows for k in row)}


def main(description, *functions):
    sets = {function.__name__: function for function in functions}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", default=list(sets))
    options = parser.parse_args()
    for name in options.sets:
        print(name)
        for key, value in sets[name](options.data).items():
            print(
                f"    {key}:", json.loads(json.dumps(value), parse_float=lambda text: round(float(text), 2)), flush=True
            )
