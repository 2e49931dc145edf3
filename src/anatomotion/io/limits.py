"""Sizes beyond which input is refused from its header, before any voxel is read."""

from pathlib import Path

from anatomotion.core.errors import InputError

MOST_VOXELS = 800_000_000
MOST_FRAMES = 1000


def require_within_limits(source: Path, voxels: int, frames: int = 1) -> None:
    if voxels > MOST_VOXELS:
        raise InputError(f"{source} has {voxels:,} voxels, and the limit is {MOST_VOXELS:,}. Crop it or split it.")
    if frames > MOST_FRAMES:
        raise InputError(f"{source} has {frames:,} frames, and the limit is {MOST_FRAMES:,}. Keep the beats you need.")
