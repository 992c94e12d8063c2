"""Which trials that have only a cheap stand-in deserve the expensive test."""

import numpy as np

from nextbest.history import Trial
from nextbest.space import Region
from nextbest.surrogates.datasets import FEWEST_PAIRS
from nextbest.surrogates.models import Models

# The expensive test is worth making with this chance of a new best.
WORTH_TESTING = 0.1


def worth_testing(models: Models, region: Region) -> list[Trial]:
    """Those in `region` that may be the best, likeliest first; or at first, those that show the link best."""
    history, waiting = models.history, []
    for name, stand_in in history.goal.stand_ins.items():
        expensive, cheap = history.measured(name).ids, history.measured(stand_in)
        lacking = ~np.isin(cheap.ids, expensive)
        rows = np.flatnonzero(lacking & region.contains(history.points[cheap.ids]))
        if len(rows) and (wanted := FEWEST_PAIRS - (~lacking).sum()) > 0:
            # A line is best known from values that lie far apart.
            order = cheap.ids[rows[np.argsort(-cheap.values[rows].reshape(len(rows), -1)[:, 0])]]
            places = np.unique(np.linspace(0, len(order) - 1, wanted).round().astype(int))
            return [history.trials[number] for number in order[places]]
        waiting += cheap.ids[rows].tolist()
    if not len(ids := np.unique(waiting)):
        return []
    chances = models.chances_of_best(region, history.points[ids])
    return [history.trials[ids[row]] for row in np.argsort(-chances) if chances[row] >= WORTH_TESTING]
