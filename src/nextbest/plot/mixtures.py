"""The blends of a mixture that plots are drawn through."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nextbest import Mixture, Real, Space
from nextbest.numerics.arrays import Array

# A part may miss a bound by this share of the total, through rounding.
ROUNDING = 1e-9


def smooth_mixtures(space: Space) -> list[Mixture]:
    """Those whose parts can be given any amount, in every setting."""
    mixtures = (each for each in space.constraints if isinstance(each, Mixture))
    parts = {name for name, each in space.parameters.items() if isinstance(each, Real) and not each.when}
    return [each for each in mixtures if parts.issuperset(each.names)]


def in_proportion(
    space: Space, mixture: Mixture, setting: Mapping[str, Any], held: Collection[str]
) -> dict[str, Any]:
    """`setting`, in which the parts that are not `held` make up the total, and keep their ratios (Cox 1971).

    The ratios are of the amounts above the least. A part stops at its upper bound, and those at their lower
    bounds rise only once all the others have stopped.
    """
    others = [name for name in mixture.names if name not in held]
    least, most = _bounds(space, others)
    shares = np.maximum([setting[name] for name in others] - least, ROUNDING * mixture.total)
    rest = mixture.total - least.sum() - sum(setting[name] for name in mixture.names if name in held)
    # The sum is piecewise linear in the common factor, and bends wherever a part reaches its bound.
    bends = np.sort(np.append(0, (most - least) / shares))
    factor = np.interp(rest, np.minimum(bends[:, None] * shares, most - least).sum(axis=1), bends)
    return {**setting, **dict(zip(others, np.minimum(least + factor * shares, most).tolist(), strict=True))}


def are_blends(space: Space, mixture: Mixture, settings: Sequence[Mapping[str, Any]]) -> Array:
    """(m,) whether each is allowed. Steps and the number of parts do not count: they would break a line."""
    amounts = np.array([[each[name] for name in mixture.names] for each in settings])
    least, most = _bounds(space, mixture.names)
    slack = ROUNDING * mixture.total
    parameters = dict(space.parameters) | {
        name: Real(low, high) for name, low, high in zip(mixture.names, least, most, strict=True)
    }
    rules = [replace(mixture, at_most=None) if each == mixture else each for each in space.constraints]
    relaxed = Space(parameters, rules)
    is_inside = ((amounts > least - slack) & (amounts < most + slack)).all(axis=1)
    return np.asarray(is_inside & relaxed.region().holds(relaxed.encode(settings)))


def _bounds(space: Space, names: Sequence[str]) -> Array:
    """(2, k) the least and the most of each part."""
    parts = (space.parameters[name] for name in names)
    return np.transpose([(0.0 if each.zero else each.bounds[0], each.bounds[1]) for each in parts])
