"""The trust region (Eriksson et al. 2019): a box about the best point, which follows success.

One model of the whole space must spend its precision on results that differ by orders of magnitude. A model
of only the nearest results, with inputs that follow their curvature, converges down narrow valleys.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from nextbest.acquisition import EI
from nextbest.acquisition.outcome import Outcome
from nextbest.gp import Posterior
from nextbest.gp.warps import is_plateau
from nextbest.history.state import State
from nextbest.numerics.arrays import Array
from nextbest.search.exclusion import nearest
from nextbest.space import Region
from nextbest.strategy.design import design_size, designed, designing
from nextbest.strategy.request import Request, Suggestion, as_acquisition
from nextbest.strategy.steps import Step
from nextbest.support.errors import InvalidInput, NoFeasiblePoint, SpaceExhausted
from nextbest.surrogates.models import WarmStarts
from nextbest.surrogates.ranking import Ranking, ranking_of
from nextbest.surrogates.transforms import Frame, WithSources

# A model takes more neighbours than a quadratic has terms, up to this limit that keeps a step quick.
MOST_NEIGHBOURS = 260
# Each step moves the frame by this power of the curvature seen: ½ would trust one noisy estimate fully.
ADAPTATION = 0.25
# The frame's longest axis is at most this many times its shortest.
LARGEST_ASPECT = 1e3
# Their model is trusted this far, in the median neighbour's distance.
REACH = 0.8
# A move this small, as a share of each range, only adds digits.
SMALLEST_MOVE = 1e-6
# A centre this close to a better result, times √d, is on the same peak.
SAME_PEAK = 0.1


class Neighbourhood(NamedTuple):
    """The `rows` of the nearest points, and their inputs x: (n, d) in `frame`, where they are about 1 wide.

    `axes` (d, d) are the frame's, for the numbers that can move. `reach` (P,) is how far each may do so.
    """

    rows: Array
    x: Array
    frame: Frame
    axes: Array
    reach: Array


def neighbourhood(region: Region, points: Array, centre: Array, axes: Array | None) -> Neighbourhood | None:
    """Of `points` (n, P) with the categories of `centre`, if they are enough. `axes` are the last frame's."""
    features = region.space.features
    moving = features.numeric & region.relaxed[features.owners]
    dimension, origin = int(moving.sum()), features(centre[None])[0]
    offsets = features(points) - origin
    alike = np.flatnonzero(~offsets[:, ~moving].any(axis=1))
    wanted = min((dimension + 2) ** 2 * 2 // 3 + 2, MOST_NEIGHBOURS)
    if len(alike) <= wanted or not dimension:
        return None

    axes = axes if axes is not None and axes.shape == (dimension, dimension) else np.eye(dimension)
    distances = np.linalg.norm(offsets[alike][:, moving] @ axes, axis=1)
    nearest = np.sort(np.argsort(distances)[:wanted])
    # Points that are even over a unit box have a variance of 1/12 along each side.
    if not (size := np.sqrt(12 * np.mean(distances[nearest] ** 2) / dimension)):
        return None
    axes, padded = axes / size, np.zeros((len(moving), dimension))
    padded[moving] = axes
    reach = np.zeros(len(centre))
    radius = REACH * np.median(distances[nearest]) / size / dimension**0.25
    reach[features.owners[moving]] = radius * np.linalg.norm(np.linalg.inv(axes), axis=0)
    return Neighbourhood(
        alike[nearest], offsets[alike[nearest]] @ padded, Frame.local(features, origin, padded), axes, reach
    )


def adapted(near: Neighbourhood, outcome: Outcome, points: Array) -> Array:
    """The axes, stretched along the directions in which the model's slope at its `points` changes fastest.

    For a quadratic with Hessian H, the slopes at points with covariance S have covariance H S H.
    """
    assert isinstance(outcome.posterior, Posterior)
    moments, frame, x = outcome.posterior.latent.moments(outcome.transform(points)), near.axes, near.x
    by_inputs = moments.pullback(np.ones_like(moments.mean), np.zeros_like(moments.variance))
    by_points = outcome.transform.pullback(points, by_inputs)
    slopes = by_points[:, near.frame.features.owners] @ np.linalg.pinv(near.frame.axes).T
    # Far points must not decide alone.
    slopes /= np.linalg.norm(slopes, axis=1, keepdims=True) ** 0.5 + 1e-300
    slopes -= slopes.mean(axis=0)
    centred = x - x.mean(axis=0)
    spread = centred.T @ centred
    root, inverse = _power(spread, 0.5, 1e-6), _power(spread, -0.5, 1e-6)
    curvature = inverse @ _power(root @ slopes.T @ slopes @ root, 0.5, 1e-12) @ inverse
    left, sizes, right = np.linalg.svd(frame @ _power(curvature, ADAPTATION, 1e-3))
    stretched: Array = left * np.maximum(sizes / sizes[0], 1 / LARGEST_ASPECT) @ right
    return stretched


def _power(matrix: Array, exponent: float, floor: float) -> Array:
    """A power of a symmetric matrix over its largest eigenvalue, none of which is left below `floor`."""
    values, vectors = np.linalg.eigh(matrix)
    powered: Array = vectors * np.maximum(values / max(values[-1], 1e-300), floor) ** exponent @ vectors.T
    return powered


@dataclass(frozen=True, eq=False)
class Box(State):
    """The box about the trial `centre`, which is the best from the id `since` on, after some `halvings`.

    `trials` are its suggestions that have not yet been counted among the `gains` or `misses` in a row.
    `axes` and `warm` are what the model of the centre's neighbours left for the next.
    """

    since: int = 0
    centre: int | None = None
    halvings: int = 0
    gains: int = 0
    misses: int = 0
    trials: tuple[int, ...] = ()
    axes: Array | None = None
    warm: WarmStarts = field(default_factory=dict)


@dataclass(frozen=True)
class LocalStep(Step[Box]):
    """The best point in a box about the best result, whose sides begin at `length` of each range.

    The box doubles after `successes` gains in a row, and halves after `failures` results without one (by
    default one for each parameter, and at least 4). Below `smallest`, it starts again about the best of the
    results that come afterwards. Once the centre has enough neighbours, the objective is modelled from
    those alone, and the box keeps within their reach.

    `acquisition` is as for `GlobalStep`.
    """

    length: float = 0.8
    smallest: float = 2**-7
    successes: int = 3
    failures: int | None = None
    acquisition: Any = field(default=None, kw_only=True)

    start = Box()

    def __post_init__(self) -> None:
        if not 0 < self.smallest < self.length or min(self.successes, self.failures or 1) < 1:
            raise InvalidInput(f"{self} needs 0 < smallest < length, and counts of at least 1.")
        object.__setattr__(self, "acquisition", as_acquisition(self.acquisition))

    def propose(self, request: Request, state: Box) -> tuple[Suggestion | None, Box]:
        ranking = ranking_of(request.models, request.region).without(request.models.outliers)
        eligible = np.where(ranking.ids >= state.since, ranking.values, -np.inf)
        if not np.isfinite(eligible).any() or not request.region.relaxed.any():
            return None, state
        row = int(eligible.argmax())
        if _is_dead_end(request, ranking, row):
            return None, Box(since=request.next_id)
        state = self._resized(request, state, int(ranking.ids[row]))
        if self.length / 2**state.halvings >= self.smallest:
            try:
                suggestion, state = self._search(request, state, ranking, row)
                return suggestion, replace(
                    state, trials=(*state.trials, request.next_id) if suggestion else state.trials
                )
            except (SpaceExhausted, NoFeasiblePoint):  # nothing new is left so close
                pass
        return None, Box(since=request.next_id)

    def _resized(self, request: Request, state: Box, centre: int) -> Box:
        """With the new results counted: as a gain if the centre has moved, and else as misses."""
        points, halvings = request.history.points, state.halvings
        waiting = tuple(number for number in state.trials if not request.has_ended(number))
        gains, misses = state.gains, state.misses + len(state.trials) - len(waiting)
        if state.centre is not None and np.abs(points[centre] - points[state.centre]).max() > SMALLEST_MOVE:
            gains, misses = gains + 1, 0
        elif misses > state.misses:
            gains = 0
        if gains >= self.successes:
            halvings, gains = max(halvings - 1, -1), 0
        if misses >= (self.failures or max(4, request.history.space.dimension)):
            halvings, misses = halvings + 1, 0
        return replace(state, centre=centre, halvings=halvings, gains=gains, misses=misses, trials=waiting)

    def _search(
        self, request: Request, state: Box, ranking: Ranking, row: int
    ) -> tuple[Suggestion | None, Box]:
        models, region, points = request.models, request.region, request.history.points[ranking.ids]
        centre, half = points[row], np.full(points.shape[1], 0.5 * self.length / 2**state.halvings)
        beaten, local = ranking.values <= ranking.values[row], {}
        # A target over scenarios reaches beyond any neighbourhood.
        if near := None if models.scenarios else neighbourhood(region, points, centre, state.axes):
            read, warm = {name for each in models.objectives for name in each.reads}, dict(state.warm)
            ids = ranking.ids[near.rows]
            local = {name: models.fit(name, warm, ids, near.frame) for name in models.needed if name in read}
            framed = next((each for each in local.values() if isinstance(each.transform, WithSources)), None)
            axes = adapted(near, framed, points[near.rows]) if framed else None
            state, half = replace(state, axes=axes, warm=warm), np.minimum(half, near.reach)
            beaten &= np.isin(ranking.ids, ids)
        box = _about(region, centre, half, hold=bool(near))
        belief = models.belief_with(local, points[beaten], box)
        suggestion = request.best_by(self.acquisition or request.settings.acquisition or EI(), belief, box)
        point = region.space.encode([suggestion.params])
        if np.abs(point - centre).max() < SMALLEST_MOVE:
            raise SpaceExhausted()
        return (suggestion if belief.safe(point)[0] else None), state


class TrustRegion(LocalStep):
    """A strategy that only takes a `LocalStep`. It starts, and restarts, with a design."""

    def propose(self, request: Request, state: Box) -> tuple[Suggestion, Box]:
        if designing(request):
            return designed(request), state
        suggestion = None
        if not state.since or request.next_id >= state.since + design_size(request):
            suggestion, state = super().propose(request, state)
        return suggestion or designed(request, reason="exploring, after a restart"), state


def _is_dead_end(request: Request, ranking: Ranking, row: int) -> bool:
    """Whether a centre is on a plateau, which has no slope to follow, or on its way to a known peak."""
    features, points = request.history.space.features, request.history.points
    centre, better = points[ranking.ids[[row]]], points[ranking.ids[ranking.values > ranking.values[row]]]
    if nearest(features(centre)[0], features(better)) < SAME_PEAK * points.shape[1] ** 0.5:
        return True
    return is_plateau(points[ranking.ids[ranking.values == ranking.values[row]]])


def _about(region: Region, point: Array, half: Array, *, hold: bool) -> Region:
    """The box of half-widths `half` (P,) about `point`; with its categories too, to `hold` them."""
    space = region.space
    if hold and (held := region.discrete & ~region.relaxed).any():
        params = space.decode(point)
        choices = {name: params[name] for name in np.array(space.names)[held].tolist() if name in params}
        region = space.region({**choices, **region.fixed})
    return region.within(point - half, point + half)
