"""Overlap between label maps."""

from collections.abc import Iterable

from anatomotion.core.images import Array


def dice_by_label(predicted: Array, reference: Array, labels: Iterable[int]) -> dict[int, float]:
    """Dice in per cent of each label that the reference holds. A missed structure scores 0."""
    if predicted.shape != reference.shape:
        raise ValueError(f"Shapes differ: {predicted.shape} and {reference.shape}")
    scores = {}
    for label in labels:
        found, wanted = predicted == label, reference == label
        if wanted.any():
            scores[label] = float(200 * (found & wanted).sum() / (found.sum() + wanted.sum()))
    return scores
