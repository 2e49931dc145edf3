"""Motion through the slices of a short-axis stack: the base sinks towards the apex as the heart contracts.

A descent is (slices, 1, rows, columns) on the reference frame: how many slices nearer the base the tissue lay that
now shows at this place. It is negative where the heart is fuller than in the reference.
Slices run from apex to base here.
"""

from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor

from anatomotion.registration.filters import blur

# In working pixels: wide, so that a whole chamber decides and not the rim where its outline is off.
NEIGHBOURHOOD = 5.0
# Shares of a neighbourhood that must fit better for each slice of descent, and that make the choice clear.
TOLL, CLEAR = 0.05, 0.02
# A rise by a whole slice would fold two slices into one.
LARGEST_RISE = 0.75


@dataclass(frozen=True)
class Base:
    """`last` says at which end of the stack it lies, and `reach` how many slices it can sink."""

    last: bool
    reach: int

    def upwards(self, maps: Tensor) -> Tensor:
        """From the stack's order to apex first, or back."""
        return maps if self.last else maps.flip(0)


def _from_above(shares: Tensor, reach: int) -> Tensor:
    """(-1 to `reach` slices up, slices, ...). Beyond the stack there is nothing."""
    return F.pad(shares, (0, 0) * 3 + (1, reach)).unfold(0, len(shares), 1).movedim(-1, 1)


def find_descent(reference: Tensor, now: Tensor, reach: int) -> Tensor:
    """From the classes' shares in the reference, and those of another frame once moved back within their slices."""
    costs = blur((_from_above(reference, reach) - now).abs().sum(2), NEIGHBOURHOOD)
    options = torch.arange(-1, reach + 1, device=now.device)[:, None, None, None]
    descent = ((-(costs + TOLL * (options != 0) + CLEAR * options.abs()) / CLEAR).softmax(0) * options).sum(0)
    labelled = reference.flatten(1).amax(1).gt(0.5).nonzero()
    descent[: int(labelled.float().mean()) + 1 if len(labelled) else None] = 0
    return in_order(descent[:, None])


def in_order(descent: Tensor) -> Tensor:
    """Slices cannot overtake each other. Traces of descent are dropped, so that most slices have none at all."""
    sinking, rising = (F.threshold(way, 0.05, 0).cummax(0).values for way in (descent, -descent))
    return sinking - rising.clamp_max(LARGEST_RISE)


def descended(shares: Tensor, descent: Tensor, reach: int) -> Tensor:
    """What each slice shows after the descent."""
    nearest = (descent.round().long().clamp_max(reach) + 1).expand_as(shares)
    return _from_above(shares, reach).gather(0, nearest[None])[0]


def inverse_descent(descent: Tensor) -> Tensor:
    """How many slices each point of the reference sinks."""
    levels = torch.arange(len(descent), dtype=descent.dtype)[:, None, None, None]
    origins = levels + descent
    passed = sum(((levels - low) / (high - low)).clamp(0, 1) for low, high in pairwise(origins))
    return levels - passed - (levels - origins[-1]).relu()
