"""The prior's starting point: every label map aligned to one body, then averaged."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from scipy.spatial import KDTree
from torch import Tensor

from anatomotion.models.alignment import Aligner, Alignment, voxel_centres
from anatomotion.models.prior import ABSENT_LOGIT
from anatomotion.training.cache import Case

POINTS_PER_STRUCTURE = 150
MATCHING_ROUNDS = 16
MATCH_PRECISION = 1 / (20 * 6.0**2)
ATLAS_MM = 4.0
# The prior fades with the distance from where any subject had the structure, and ends at the margin.
FADE_MM = 9.0
MARGIN_MM = 40.0

Cloud = dict[int, Tensor]


@dataclass(frozen=True)
class _Subject:
    cloud: Cloud
    half_extent_mm: Tensor


def align_cases(cases: dict[str, Case], aligner: Aligner) -> dict[str, Alignment]:
    """The subject with the most structures is the canonical body; the others add those that it lacks."""
    subjects = {name: _subject(case) for name, case in cases.items()}
    order = sorted(subjects, key=lambda name: -len(subjects[name].cloud))
    low, high = torch.cat(list(subjects[order[0]].cloud.values())).aminmax(dim=0)
    # Lowered, to leave room for a neck above a torso.
    centre = (low + high) / 2 + torch.tensor([0.0, 0.0, 50.0])
    body = {label: points - centre for label, points in subjects[order[0]].cloud.items()}
    known_z = dict.fromkeys(body, (float(low[2] - centre[2]), float(high[2] - centre[2])))
    alignments = {}
    for name in order:
        alignments[name] = _align(subjects[name], body, known_z, aligner)
        body = {label: aligner(points, alignments[name]) for label, points in subjects[name].cloud.items()} | body
    return alignments


def _subject(case: Case) -> _Subject:
    labels, extent = case["labels"], torch.tensor(case["extent_mm"])
    random = np.random.default_rng(0)
    cloud = {}
    for label, indices in ndimage.value_indices(labels, ignore_value=0).items():
        chosen = random.permutation(len(indices[0]))[:POINTS_PER_STRUCTURE]
        shares = (np.stack(indices, 1)[chosen] + 0.5) / labels.shape - 0.5
        cloud[int(label)] = torch.tensor(shares[:, ::-1].copy(), dtype=torch.float32) * extent
    return _Subject(cloud, extent / 2)


def _align(subject: _Subject, body: Cloud, known_z: dict[int, tuple[float, float]], aligner: Aligner) -> Alignment:
    """Iterated closest points within each structure, both ways, leaving out what either side's scan cut off."""
    shared = [label for label in subject.cloud if label in body]
    if not shared:
        raise ValueError("A label map shares no structure with the others")
    points = torch.cat([subject.cloud[label] for label in shared])
    sizes = [len(subject.cloud[label]) for label in shared]
    shift = torch.stack([body[label].mean(0) - subject.cloud[label].mean(0) for label in shared]).median(0).values
    alignment = Alignment(torch.eye(3), shift, torch.zeros(len(aligner.spline.controls), 3))
    for round_number in range(MATCHING_ROUNDS):
        sources, targets = [], []
        for label, moved in zip(shared, aligner(points, alignment).split(sizes), strict=True):
            own, wanted = subject.cloud[label], body[label]
            nearest = torch.tensor(KDTree(moved).query(wanted)[1])
            covered = ((own[nearest] + wanted - moved[nearest]).abs() < subject.half_extent_mm).all(1)
            bottom, top = known_z.get(label, (-np.inf, np.inf))
            known = (moved[:, 2] > bottom) & (moved[:, 2] < top)
            sources += [own[known], own[nearest][covered]]
            targets += [wanted[KDTree(wanted).query(moved)[1]][known], wanted[covered]]
        fit = aligner.fit_affine if round_number < MATCHING_ROUNDS // 2 else aligner.fit
        source, target = torch.cat(sources), torch.cat(targets)
        alignment = fit(source, target, torch.full_like(source, MATCH_PRECISION))
    return alignment


def average_labels(
    cases: dict[str, Case],
    alignments: dict[str, Alignment],
    aligner: Aligner,
    structures: list[int],
    body_mm: tuple[float, ...],
    cells: int,
) -> Case:
    """The state of an `AnatomicalPrior`. Each structure is averaged over the cases that looked for it there."""
    shape = tuple(round(mm / ATLAS_MM) for mm in body_mm[::-1])
    positions = voxel_centres(shape, torch.tensor(ATLAS_MM))
    found, looked = (torch.zeros(len(structures), *shape, dtype=torch.int16) for _ in range(2))
    for name, case in cases.items():
        in_scan = scan_positions(positions, alignments[name], aligner) * 2 / torch.tensor(case["extent_mm"])
        volume = torch.tensor(case["labels"])[None, None].float()
        labels = F.grid_sample(volume, in_scan[None], mode="nearest", align_corners=False)[0, 0]
        covered = (in_scan.abs() < 1).all(-1)
        for index, label in enumerate(structures):
            if case["annotated"][label]:
                found[index] += labels == label
                looked[index] += covered
    boxes = [_box(hits / views.clamp_min(1), positions, cells) for hits, views in zip(found, looked, strict=True)]
    keys = ("heights", "centres_mm", "half_sizes_mm")
    return {key: torch.stack(parts).numpy() for key, parts in zip(keys, zip(*boxes, strict=True), strict=True)}


def scan_positions(
    grid: Tensor, alignment: Alignment, aligner: Aligner, to_canonical: Callable[[Tensor], Tensor] = torch.clone
) -> Tensor:
    """Where a (z, y, x, 3) grid lies in an aligned scan, by fixed-point iteration on a coarser grid."""
    wanted = to_canonical(_resized(grid, [n // 6 for n in grid.shape[:3]]))
    inverse = torch.linalg.inv(alignment.linear)
    points = (wanted - alignment.shift) @ inverse.T
    for _ in range(4):
        points = points + (wanted - aligner(points, alignment)) @ inverse.T
    return _resized(points, list(grid.shape[:3]))


def _resized(positions: Tensor, shape: list[int]) -> Tensor:
    return F.interpolate(positions.movedim(-1, 0)[None], shape, mode="trilinear", align_corners=True)[0].movedim(0, -1)


def _box(frequency: Tensor, positions: Tensor, cells: int) -> tuple[Tensor, Tensor, Tensor]:
    if not frequency.any():
        return torch.zeros(1, cells, cells, cells), torch.zeros(3), torch.ones(3)
    margin = round(MARGIN_MM / ATLAS_MM)
    (tight,) = ndimage.find_objects((frequency > 0).byte().numpy())
    window = tuple(slice(max(0, axis.start - margin), axis.stop + margin) for axis in tight)
    share = frequency[window].numpy()
    fade = 0.05 * np.exp(-ndimage.distance_transform_edt(share == 0, ATLAS_MM) / FADE_MM)
    probability = torch.tensor(0.92 * ndimage.gaussian_filter(share, 1.0) + fade, dtype=torch.float32)
    heights = F.relu(F.adaptive_avg_pool3d(probability[None], cells).logit() - ABSENT_LOGIT)
    low, high = positions[window].flatten(0, 2).aminmax(dim=0)
    return heights, (low + high) / 2, (high - low + ATLAS_MM) / 2
