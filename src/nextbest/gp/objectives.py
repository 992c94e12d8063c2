"""What fitting minimises, as a function of the factored covariance of the observations.

An objective takes the lower Cholesky factor of K, which it may spend, and the residuals r = y − mean.
It returns its loss, the lower triangle W with d loss = Σᵢⱼ Wᵢⱼ dKᵢⱼ, and the gradient with respect to r.
"""

from collections.abc import Callable
from typing import TypeAlias

from nextbest.numerics.arrays import Array, namespace
from nextbest.numerics.linalg import (
    add_to_diagonal,
    diagonal,
    inverse_less_outer,
    inverse_root,
    solve_from_factor,
)
from nextbest.numerics.special import LOG_SQRT_2PI

FitCriterion: TypeAlias = Callable[[Array, Array], tuple[float, Array, Array]]


def marginal_likelihood(factor: Array, residuals: Array) -> tuple[float, Array, Array]:
    """Minus the log probability of the data: ½ rᵀ K⁻¹ r + ½ log |2π K|."""
    xp = namespace(factor)
    weights = solve_from_factor(factor, residuals)
    loss = float(0.5 * xp.vecdot(weights, residuals) + xp.sum(xp.log(diagonal(factor))))
    lower = inverse_less_outer(factor, weights)
    add_to_diagonal(lower, -0.5 * diagonal(lower))
    return loss + residuals.shape[0] * LOG_SQRT_2PI, lower, weights


def leave_one_out(factor: Array, residuals: Array) -> tuple[float, Array, Array]:
    """Minus the summed log probability of each point given all the others (Rasmussen and Williams 5.4.2)."""
    xp = namespace(factor)
    root = inverse_root(factor)
    precision = root @ root.T
    weights, variances = precision @ residuals, 1 / diagonal(precision)
    errors = weights * variances
    loss = 0.5 * float(xp.sum(xp.log(variances) + errors * weights))
    by_residuals = precision @ errors
    cross = by_residuals[:, None] * weights
    lower = xp.tril((precision * (variances + errors * errors)) @ precision - cross - cross.T)
    add_to_diagonal(lower, -0.5 * diagonal(lower))
    return loss + residuals.shape[0] * LOG_SQRT_2PI, lower, by_residuals
