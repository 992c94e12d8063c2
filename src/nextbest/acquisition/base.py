"""What an acquisition is, and how it chooses a batch."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from nextbest.acquisition.belief import Belief
from nextbest.acquisition.outcome import AnyPosterior, InputTransform
from nextbest.gp.inputs import checked_inputs
from nextbest.numerics.arrays import Array, Rng, Seed, to_numpy
from nextbest.numerics.threads import threads_for
from nextbest.search.batches import beside, best_batch, best_by_sweeps, of_one_more
from nextbest.search.exclusion import Exclusion
from nextbest.search.maximiser import Search, best_point, box
from nextbest.search.nearby import around_in_box
from nextbest.search.score import Score, on_unit_box
from nextbest.support.errors import InvalidInput
from nextbest.support.scalars import checked_count

# The search starts around this many of the best tried points.
GOOD_POINTS = 8


@dataclass(frozen=True)
class Acquisition:
    """A rule that scores how much a point is worth trying. A subclass needs only `score`.

    Set `per_cost` if the score is the log of a gain. A study with a cost then divides the gain by that cost.
    """

    per_cost: ClassVar[bool] = False
    serves_scenarios: ClassVar[bool] = False

    def score(self, belief: Belief, pending: Array, rng: Rng) -> Score:
        """The worth of trying a point, given that `pending` (b, P) are being tried already."""
        raise NotImplementedError(f"{type(self).__name__} needs a score(self, belief, pending, rng) method.")

    @property
    def is_joint(self) -> bool:
        """Whether the points of a batch are to be optimised together, and not only one after another."""
        return False

    def require_scenarios(self) -> None:
        """Refuse cases and tolerances, if it cannot serve them."""
        if self.is_joint:
            raise InvalidInput(
                "With across= or tolerances=, a batch is chosen point by point. Drop joint=True."
            )
        if not self.serves_scenarios:
            raise InvalidInput(
                f"{type(self).__name__} scores single runs, so it cannot go with across= or tolerances=. "
                "Use EI(), PI(), UCB(), MaxValueEntropy() or a function (mean, std, best)."
            )

    def __call__(
        self,
        posterior: AnyPosterior,
        *,
        objective: Callable[[Array], Array] | None = None,
        pending: Any = None,
        seed: Seed = None,
    ) -> Score:
        """On arrays: the score, from (m, d) to (m,), for maximising the posterior or its `objective`."""
        belief, rng = _belief(posterior, objective), np.random.default_rng(seed)
        score = self.score(belief, _pending(posterior, pending), rng)
        return replace(score, values=lambda x: score.values(checked_inputs(x, belief.tried.shape[1])))

    def suggest(
        self,
        posterior: AnyPosterior,
        bounds: Any,
        count: int = 1,
        *,
        objective: Callable[[Array], Array] | None = None,
        pending: Any = None,
        search: Any = None,
        seed: Seed = None,
        return_values: bool = False,
    ) -> Any:
        """On arrays: `count` new points (count, d) within `bounds` (d, 2) to try together.

        With `return_values`, also the score (count,) that each reached, given those before it.
        """
        (region, low, width), rng = box(bounds), np.random.default_rng(seed)
        belief, search = _belief(posterior, objective), Search.of(search)
        if len(low) != posterior.x.shape[1]:
            raise InvalidInput(
                f"bounds has {len(low)} rows, but the model has {posterior.x.shape[1]} inputs."
            )
        count, chosen, values = checked_count("count", count), _pending(posterior, pending), []
        belief = replace(
            belief,
            cover=lambda size, rng: low + width * region.sample(size, rng),
            around=partial(around_in_box, low, low + width),
        )
        with threads_for(posterior.x.shape[0]):
            # The search works in positions between 0 and 1.
            near = (good_points(belief) - low) / width
            exclusion = Exclusion(InputTransform(), (belief.tried - low) / width, (chosen - low) / width)
            planned: list[Array] = []
            how, score_given = (region, rng, search, near, exclusion), partial(self.score, belief, rng=rng)
            if isinstance(self, BatchAcquisition):
                whole = self.batch_score(belief, rng)
                rest, score_given = beside(whole, chosen), partial(of_one_more, whole)
                planned = list(best_batch(lambda x: rest(low + width * x), count, *how))
            elif self.is_joint:

                def given(others: Array) -> Score:
                    return on_unit_box(
                        score_given(np.concatenate([chosen, low + width * others])), low, width
                    )

                planned = list(best_by_sweeps(given, count, *how))
            for _ in range(count):
                score = score_given(chosen)
                unit = on_unit_box(score, low, width)
                exclusion = replace(exclusion, pending=(chosen - low) / width)
                point = planned.pop(0) if planned else best_point(unit, region, rng, search, near, exclusion)
                chosen = np.concatenate([chosen, [list(region.space.decode(point).values())]])
                if return_values:
                    values.append(score(chosen[-1:])[0])
        return (chosen[-count:], np.array(values)) if return_values else chosen[-count:]


@dataclass(frozen=True)
class BatchAcquisition(Acquisition):
    """A rule that scores whole batches, whose points are searched together. It needs only `batch_score`."""

    def batch_score(self, belief: Belief, rng: Rng) -> Callable[[Array], Array]:
        """A function from batches (m, q, P) to their worth (m,), for any q, pending points included."""
        raise NotImplementedError(f"{type(self).__name__} needs a batch_score(self, belief, rng) method.")

    def score(self, belief: Belief, pending: Array, rng: Rng) -> Score:
        return of_one_more(self.batch_score(belief, rng), pending)


def good_points(belief: Belief) -> Array:
    """The tried points that a search should look around, best first."""
    standing = belief.standing
    return belief.tried[standing.order[: max(GOOD_POINTS, standing.front)]]


def _belief(posterior: AnyPosterior, objective: Callable[[Array], Array] | None) -> Belief:
    if not hasattr(posterior, "worlds"):
        raise InvalidInput(f"An acquisition needs a fitted model, such as GP().fit(x, y), not {posterior!r}.")
    if objective is None and np.ndim(posterior.noise_variance):
        raise InvalidInput(
            "A model of several outputs needs objective=, a function from (..., tasks) to (...)."
        )
    if objective is not None:
        typical = to_numpy(posterior.predict(posterior.x[:1]).mean)[0]
        outputs = np.full((2, 3, *typical.shape), typical)
        if (shape := np.shape(objective(outputs))) != (2, 3):
            raise InvalidInput(
                f"objective must keep the leading axes, but it turns shape {outputs.shape} into {shape}, "
                "not (2, 3). Reduce with axis=-1."
            )
    return Belief.of(posterior, objective)


def _pending(posterior: AnyPosterior, pending: Any) -> Array:
    dimension = posterior.x.shape[1]
    return np.empty((0, dimension)) if pending is None else to_numpy(checked_inputs(pending, dimension))
