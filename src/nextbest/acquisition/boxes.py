"""The region that a front does not dominate, as disjoint boxes."""

from typing import NamedTuple

import numpy as np

from nextbest.numerics.arrays import Array

INFINITY = -1  # the index that stands for an open upper end


class Boxes(NamedTuple):
    """Boxes in s fantasies. `lower` and `upper` (M, s, B) index each objective's `levels` (M, s, L).

    Fantasies with fewer boxes than B are padded with boxes that are not `real` (s, B).
    """

    levels: Array
    lower: Array
    upper: Array
    real: Array


def undominated(values: Array, reference: Array) -> Boxes:
    """What lies above `reference` (M,) and is dominated by none of `values` (s, n, M), fantasy by fantasy."""
    import moocore

    fronts = []
    for fantasy in values:
        above = fantasy[(fantasy > reference).all(axis=1)]
        fronts.append(above[moocore.is_nondominated(above, maximise=True)] if len(above) else above)
    split = [_split(np.argsort(np.argsort(front, axis=0), axis=0) + 1) for front in fronts]

    count, objectives, most = len(fronts), len(reference), max(len(lower) for lower, _ in split)
    levels = np.tile(reference[:, None, None], (1, count, 1 + max(map(len, fronts))))
    lowers, uppers = np.zeros((objectives, count, most), int), np.full((objectives, count, most), INFINITY)
    real = np.zeros((count, most), bool)
    for fantasy, (front, (lower, upper)) in enumerate(zip(fronts, split, strict=True)):
        levels[:, fantasy, 1 : len(front) + 1] = np.sort(front, axis=0).T
        lowers[:, fantasy, : len(lower)] = lower.T
        uppers[:, fantasy, : len(lower)] = np.where(upper > len(front), INFINITY, upper).T
        real[fantasy, : len(lower)] = True
    return Boxes(levels, lowers, uppers, real)


def _split(ranks: Array) -> tuple[Array, Array]:
    """Lower and upper corners (B, M) for a front given as ranks from 1 to n, within [0, n + 1]ᴹ.

    The lower corners are the local bounds of Lacour, Klamroth and Fonseca (2017): nothing above one is
    dominated. Its box ends in each objective where a witness of an earlier objective lies.
    """
    count, objectives = ranks.shape
    top = count + 1
    # witnesses[u, k] is the point that holds corner u where it is in objective k.
    witnesses = np.where(np.eye(objectives, dtype=bool), 0, top)[None]
    diagonal = np.arange(objectives)
    for point in ranks[np.argsort(-ranks[:, 0])]:
        passed = (witnesses[:, diagonal, diagonal] < point).all(axis=1)
        old = witnesses[passed]
        # Raising objective k to the point's keeps a corner only if its other witnesses still hold it.
        ceilings = np.where(np.eye(objectives, dtype=bool), top + 1, old).min(axis=1)
        rows, raised = np.nonzero(point < ceilings)
        new = old[rows]
        new[np.arange(len(rows)), raised] = point
        witnesses = np.concatenate([witnesses[~passed], new])
    earlier = np.triu(np.ones((objectives, objectives), bool), 1)
    return witnesses[:, diagonal, diagonal], np.where(earlier, witnesses, top).min(axis=1)
