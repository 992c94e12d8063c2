"""Why a point was suggested, in words."""

from nextbest.acquisition.belief import Belief
from nextbest.history import History
from nextbest.numerics.arrays import Array

FIRST_DESIGN = "first design"
# A point is promising if it is expected to beat this share of the results so far, in some objective.
PROMISING_ABOVE = 0.75


def reason_for(point: Array, belief: Belief, history: History) -> str:
    """Whether a model's choice is promising, exploring or seeking feasibility, and if it extrapolates."""
    standing = belief.standing
    if standing.feasible.any():
        results = standing.objectives[standing.feasible]
        expected = belief.typical(point[None])[0, : results.shape[1]]
        reason = "promising" if ((results <= expected).mean(axis=0) >= PROMISING_ABOVE).any() else "exploring"
    else:
        reason = "seeking feasibility"
    return f"{reason}, outside all that was tried" if history.beyond_tried(point) else reason
