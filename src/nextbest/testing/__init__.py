"""The checks that nextbest's own parts pass, to run on yours. Each raises `CheckFailed`, or returns None."""

from nextbest.testing.acquisitions import check_acquisition
from nextbest.testing.comparing import CheckFailed, check_gradient
from nextbest.testing.models import check_draws, check_model
from nextbest.testing.parts import check_kernel, check_likelihood, check_mean

__all__ = [
    "CheckFailed",
    "check_acquisition",
    "check_draws",
    "check_gradient",
    "check_kernel",
    "check_likelihood",
    "check_mean",
    "check_model",
]
