"""From a score and a feasible region to the best new point, or the best batch."""
