"""Motion through the slices of a short-axis stack: the heart shortens, so tissue leaves the slices at both its ends.

A descent is (slices, 1, rows, columns) on the reference frame: how many slices on the tissue lay that now shows at
this place.
"""

from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor

from anatomotion.registration.filters import blur

# In working pixels: wide, so that a whole chamber decides and not the rim where its outline is off.
NEIGHBOURHOOD = 8.0
# Shares of a neighbourhood that must fit better for any move, and for each slice of it.
TOLL, CLEAR = 0.05, 0.02
# Pulling from a whole slice farther in would fold two slices into one.
LARGEST_INWARD = 0.75


@dataclass(frozen=True)
class Ends:
    """Slices before `first` and after `last` can show tissue from up to `reach` slices away."""

    first: int
    last: int
    reach: int

    def find(self, reference: Tensor, now: Tensor) -> Tensor:
        """From the classes' shares in the reference, and those of another frame once moved back within their slices."""
        costs = blur((self._neighbours(reference) - now).abs().sum(2), NEIGHBOURHOOD)
        options = torch.arange(-self.reach, self.reach + 1, device=now.device)[:, None, None, None]
        chances = (-(costs + TOLL * (options != 0) + CLEAR * options.abs()) / CLEAR).softmax(0)
        return self.in_order((chances * options).sum(0)[:, None])

    def in_order(self, descent: Tensor) -> Tensor:
        """Slices cannot overtake each other, and those in the middle stay."""
        middle = torch.zeros_like(descent[self.first : self.last + 1])
        return torch.cat(
            [-_outwards(-descent[: self.first].flip(0)).flip(0), middle, _outwards(descent[self.last + 1 :])]
        )

    def shown(self, shares: Tensor, descent: Tensor) -> Tensor:
        """What each slice shows after the descent."""
        nearest = descent.round().long().clamp(-self.reach, self.reach) + self.reach
        return self._neighbours(shares).gather(0, nearest.expand_as(shares)[None])[0]

    def _neighbours(self, shares: Tensor) -> Tensor:
        """(-reach to reach, slices, ...). Beyond the stack there is nothing."""
        return F.pad(shares, (0, 0) * 3 + (self.reach,) * 2).unfold(0, len(shares), 1).movedim(-1, 1)


def _outwards(descent: Tensor) -> Tensor:
    """Traces are dropped, so that most slices have no descent at all."""
    outward, inward = (F.threshold(way, 0.05, 0).cummax(0).values for way in (descent, -descent))
    return outward - inward.clamp_max(LARGEST_INWARD)


def inverse_descent(descent: Tensor) -> Tensor:
    """How many slices each point of the reference moves."""
    levels = torch.arange(len(descent), dtype=descent.dtype)[:, None, None, None]
    origins = levels + descent
    passed = sum(((levels - low) / (high - low)).clamp(0, 1) for low, high in pairwise(origins))
    return passed + (levels - origins[-1]).relu() - (origins[0] - levels).relu() - levels
