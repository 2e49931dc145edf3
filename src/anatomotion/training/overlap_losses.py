"""Losses between predicted and labelled structures."""

import torch
import torch.nn.functional as F
from monai.losses.dice import DiceLoss
from torch import Tensor

from anatomotion.models.alignment import voxel_centres

dice_loss = DiceLoss(reduction="none")


def partial_label_loss(logits: Tensor, labels: Tensor, annotated: Tensor) -> Tensor:
    """Cross-entropy plus Dice of (P, classes) logits. Classes that nobody looked for count as background."""
    log_probability = logits.log_softmax(1)
    unlabelled = ~annotated
    unlabelled[0] = True
    background = log_probability[:, unlabelled].logsumexp(1)
    likelihood = torch.where(labels == 0, background, log_probability.gather(1, labels[:, None])[:, 0])
    present = torch.unique(labels[labels > 0])
    if not len(present):
        return -likelihood.mean()
    overlap: Tensor = dice_loss(log_probability[:, present].exp().T[None], (labels == present[:, None])[None].float())
    return overlap.mean() - likelihood.mean()


def centroid_loss(prior: Tensor, truth: Tensor, seen: Tensor) -> Tensor:
    """Mean squared distance between the centroids of (z, y, x, structures) maps, with the array from -1 to 1.

    Unlike Dice, it pulls where the two do not yet overlap. Structures cut by the edge of `seen` have no known centroid.
    """
    near_edge = F.max_pool3d(F.pad((~seen).float(), (1,) * 6, value=1)[None], 3, 1)[0] > 0
    whole = truth.flatten(0, 2).any(0) & ~truth[near_edge].any(0)
    if not whole.any():
        return prior.new_zeros(())
    positions = voxel_centres(seen.shape, prior.new_tensor(2 / max(seen.shape)))[seen]
    masses = (volume[..., whole][seen].float().T for volume in (prior, truth))
    fitted, labelled = (mass @ positions / mass.sum(1, keepdim=True).clamp_min(1e-12) for mass in masses)
    return (fitted - labelled).square().sum(1).mean()


def mean_dice(predicted: Tensor, truth: Tensor) -> float:
    """Over the non-zero labels of `truth`, which is flat like `predicted`."""
    present = torch.unique(truth[truth > 0])[:, None]
    return 1 - float(dice_loss((predicted == present)[None].float(), (truth == present)[None].float()).mean())
