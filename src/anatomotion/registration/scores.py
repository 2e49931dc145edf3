"""Correspondence scores of the case at hand, and the weights that they give to residuals."""

from torch import Tensor

from anatomotion.registration.filters import blur

# The method's alpha: a residual of 0.2 earns no trust.
TRUST = 0.02
# In working pixels.
NEIGHBOURHOOD = 7.0
# No match is believed to be better than this variance, in intensities from 0 to 1.
LEAST_VARIANCE = 0.01**2


def case_score(residual: Tensor) -> Tensor:
    """The score that minimises the method's loss, given the residuals around each pixel."""
    return (1 - blur(residual.square(), 1.5) / (2 * TRUST)).clamp(0, 1)


def local_variance(residual: Tensor) -> Tensor:
    return blur(residual.square(), NEIGHBOURHOOD) + LEAST_VARIANCE
