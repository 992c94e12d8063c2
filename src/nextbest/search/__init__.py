"""The one maximiser: a score and a feasible region in, the best new point out."""

from nextbest.search.exclusion import Exclusion
from nextbest.search.maximiser import Score, Search, best_point, box, maximize

__all__ = ["Exclusion", "Score", "Search", "best_point", "box", "maximize"]
