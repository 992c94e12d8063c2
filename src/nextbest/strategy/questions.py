"""Choosing the options that a person compares next."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import TypeAlias

import numpy as np

from nextbest.acquisition import EUBO, Acquisition
from nextbest.acquisition.base import good_points
from nextbest.history import History
from nextbest.numerics.arrays import Array
from nextbest.numerics.linalg import squared_distances
from nextbest.numerics.special import log_excess
from nextbest.search.exclusion import MATERIALLY_DIFFERENT, Exclusion
from nextbest.search.maximiser import best_point
from nextbest.strategy.design import design_size, designed
from nextbest.strategy.request import Request, Suggestion, reason_for
from nextbest.support.errors import SpaceExhausted
from nextbest.surrogates.preferences import DISAGREES_BELOW, OutcomePreferences, PreferenceModels

# Pairs of measured trials are sought among this many of the most hopeful.
MOST_RIVALS = 200
# A person must be able to tell options apart, and a new question from one just skipped. They differ by this
# much of a parameter's range, over the square root of the number of answers, if there is room.
FIRST_GAP = 0.4

# Picks an option that is none of some points (n, P), and if there is room is not near some others (m, P).
Choice: TypeAlias = Callable[[Request, Array, Array], Suggestion]


def question(request: Request) -> list[Suggestion]:
    """`request.count` options. A single one challenges the favourite, which is left to the caller to show."""
    history, count = request.history, request.count
    request = replace(request, pending=request.pending[:0])  # An option that was never judged may come again.
    assert history.goal.preference
    designing = _is_designing(request)
    choose = _from_design if designing else _best_option

    def beside(options: list[Suggestion], more: int) -> list[Suggestion]:
        pending = history.space.encode([option.params for option in options])
        return replace(request, count=more, pending=pending).one_at_a_time(partial(_least_asked, choose))

    if history.comparisons and count == 1:
        return beside([_favourite(request)], 1)
    if history.comparisons and history.goal.preference.challenge:
        favourite = _favourite(request)
        return [favourite, *beside([favourite], count - 1)]
    if designing or request.shared or not isinstance(_acquisition(request), EUBO):
        return beside([], count)
    # One step of coordinate ascent on the joint score, from the favourite. Further sweeps gained nothing.
    rivals = beside([_favourite(request)], count - 1)
    return beside(rivals, 1) + rivals


def _is_designing(request: Request) -> bool:
    """Whether the first design goes on. It ends early in a space that has no other option to show."""
    history, size = request.history, design_size(request) - 1
    if not history.comparisons:
        return True
    if len(history.done) >= size:
        return False
    options = request.region.listing(size)
    shown = history.ids("done", "failed")
    return options is None or not all(np.isin(history.ids_at(point), shown).any() for point in options)


def _least_asked(choose: Choice, request: Request) -> Suggestion:
    """The next option, of those that have least often been in a question with the pending ones.

    A model expects fresh noise in each answer, but a person asked again mostly says the same. So a
    question comes again only if the other answers contradict its own, or there is no new company left.
    """
    history = request.history
    near = _are_near(history.space.features(request.pending), history.space.features(history.points))
    company = [set(np.flatnonzero(row).tolist()) for row in near]

    def times(questions: Iterable[tuple[int, ...]]) -> Array:
        met = [number for ids in questions if all(each & set(ids) for each in company) for number in ids]
        return np.bincount(np.array(met, dtype=int), minlength=len(history.trials))

    asked, settled = (_answered(history), _settled(request)) if company else ([], [])
    # The last question is less welcome than any other that was answered, and one passed over still less.
    counts = times(settled) + (times(asked[-1:]) + 2 * times(history.passed_over)) * (len(asked) + 1)
    tiers = [history.points[counts >= level] for level in np.unique(counts[counts > 0])]
    nothing, skipped = history.points[:0], history.points[[*chain(*history.passed_over)]]
    for barred, avoided in [(history.points[counts > 0], skipped), *((tier, nothing) for tier in tiers)]:
        with suppress(SpaceExhausted):
            return choose(request, barred, avoided)
    return choose(request, nothing, nothing)


def _are_near(first: Array, second: Array) -> Array:
    """(m, n) whether rows of features (m, D) and (n, D) are near-duplicates, and so the same to a person."""
    return squared_distances(first, second) <= MATERIALLY_DIFFERENT**2


@dataclass(frozen=True, kw_only=True)
class _NewQuestion(Exclusion):
    """Also excludes the `barred` points (n, P) and their near-duplicates."""

    barred: Array

    def first_allowed(self, points: Array) -> Array | None:
        repeats = _are_near(self.features(points), self.features(self.barred)).any(axis=1)
        return super().first_allowed(points[~repeats])


def _answered(history: History) -> list[tuple[int, ...]]:
    return [(each.winner, *each.losers) for each in history.comparisons]


def _settled(request: Request) -> list[tuple[int, ...]]:
    """The questions whose answer is a tie, or is not contradicted by the other answers."""
    answers, models = request.history.comparisons, request.models
    assert isinstance(models, PreferenceModels)
    chances = iter(models.utility.agreement().tolist() if answers else ())
    return [
        (each.winner, *each.losers)
        for each in answers
        if each.tie or min([next(chances) for _ in each.losers]) >= DISAGREES_BELOW
    ]


def _acquisition(request: Request) -> Acquisition:
    return request.settings.acquisition or EUBO()


def _favourite(request: Request) -> Suggestion:
    history, belief = request.history, request.models.belief(request.region)
    point = good_points(belief)[0]
    same = np.flatnonzero((history.points == point).all(axis=1))
    params = dict(history.trials[same[0]].params) if len(same) else request.region.decode(point)
    return Suggestion(params, "the favourite so far", belief)


def _from_design(request: Request, barred: Array, avoided: Array) -> Suggestion:
    return designed(replace(request, pending=np.concatenate([barred, avoided, request.pending])))


def _best_option(request: Request, barred: Array, avoided: Array) -> Suggestion:
    """The best company for the pending options."""
    history, region = request.history, request.region
    belief = request.models.belief(region)
    score = _acquisition(request).score(belief, request.pending, request.rng)
    exclusion = _NewQuestion(
        history.space.features,
        tried=history.points[history.ids("failed")],
        pending=np.concatenate([avoided, request.pending]),
        min_distance=FIRST_GAP / len(history.comparisons) ** 0.5,
        barred=barred,
    )
    point = best_point(score, region, request.rng, request.settings.search, good_points(belief), exclusion)
    return Suggestion(region.decode(point), reason_for(point, belief, history), belief, score)


def outcome_question(models: OutcomePreferences) -> list[int]:
    """The ids of the two measured trials with the highest EUBO, of those not yet set against each other."""
    history, trials = models.history, models.comparable
    known = models.utility_inputs(trials)
    alone = models.utility.predict(known)
    rows = np.argsort(-(alone.mean + 2 * alone.std))[:MOST_RIVALS]
    ids = np.array([trials[row].id for row in rows])
    joint = models.utility.predict(known[rows], covariance=True)
    std = np.sqrt(np.maximum(joint.variance + joint.variance[:, None] - 2 * joint.covariance, 1e-300))
    worth = joint.mean + std * np.exp(
        log_excess(np.clip((joint.mean[:, None] - joint.mean) / std, -1e9, 1e9))[0]
    )
    seen = [*_answered(history), *history.passed_over]
    present = np.array([np.isin(ids, group) for group in seen], dtype=float).reshape(-1, len(ids))
    times = present.T @ present
    first, second = np.triu_indices(len(ids), 1)
    best = np.lexsort((-worth[first, second], times[first, second]))[0]
    return [int(ids[first[best]]), int(ids[second[best]])]
