"""How far each related campaign agrees with a study's own results."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from nextbest.numerics.special import rank_correlation
from nextbest.support.formatting import format_list
from nextbest.surrogates.models import Models

# Fewer results than this can fall in any order by chance.
FEWEST_RESULTS = 5
# A correlation shows something if it is this many standard errors from 0.
CLEAR = 1.65
# Longer lists of campaigns are only counted.
MOST_NAMED = 4


def agreement(models: Models) -> dict[str, float]:
    """By campaign: the rank correlation of its forecasts with the results, averaged over the outcomes."""
    history = models.history
    found: dict[str, list[float]] = {each.name: [] for each in history.campaigns}
    for name in history.needed if found else ():
        ids, values = history.measured(name)[:2]
        if len(ids) >= FEWEST_RESULTS and np.ptp(values) and (forecasts := models.forecasts(name)):
            ours = models.direction(name)[0] * values
            for campaign, expected in zip(forecasts.names, forecasts(history.points[ids]).T, strict=True):
                found[campaign].append(rank_correlation(ours, expected))
    return {name: float(np.mean(each)) if each else np.nan for name, each in found.items()}


def in_words(correlations: Mapping[str, float], results: int) -> Iterator[str]:
    """One sentence, if there are campaigns that can be judged by so many `results`."""
    clear = CLEAR / math.sqrt(max(results - 1, 1))
    groups: dict[str, list[str]] = {"agree with": [], "neither follow nor oppose": [], "run against": []}
    for name, value in sorted(correlations.items(), key=lambda pair: -np.nan_to_num(pair[1])):
        if not np.isnan(value):
            [*groups.values()][(value < clear) + (value < -clear)].append(f"{name} ({value:.2f})")
    clauses = [
        f"{verb} {format_list(names) if len(names) <= MOST_NAMED else f'{len(names)} related campaigns'}"
        for verb, names in groups.items()
        if names
    ]
    if clauses:
        yield f"By rank correlation, the results so far {', and '.join(clauses)}."
