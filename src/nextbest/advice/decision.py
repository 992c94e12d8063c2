"""Whether to go on, to confirm the pick or to stop, and the figures behind that."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np

from nextbest.advice.bounds import Bound, binding_bounds
from nextbest.advice.estimates import Estimate, estimate, estimates_in_use
from nextbest.advice.feasibility import track_record
from nextbest.advice.forecasts import LEVEL
from nextbest.advice.gains import SURVEYED, chance_of_gain
from nextbest.advice.review import Review
from nextbest.advice.window import Window, window
from nextbest.history import Goal, Objective, Trial
from nextbest.numerics.arrays import Array
from nextbest.support.errors import InvalidInput, NotReady, did_you_mean
from nextbest.support.formatting import count, format_chance, format_list, format_value
from nextbest.support.scalars import finite
from nextbest.surrogates.models import Models

Action: TypeAlias = Literal["go on", "confirm", "stop"]
# An amount in the one objective's units, or amounts by objective.
Worthwhile: TypeAlias = float | Mapping[str, float] | None

# Unless the user says otherwise, a gain is worthwhile from this share of the way from a typical setting,
# the median of so many, to the best.
WORTHWHILE_SHARE, TYPICAL_OF = 0.1, 1024
# The search is over when the chance of such a gain is at most this.
UNLIKELY = 0.1
# More confirming runs than this are not asked for at once: after them, the noise is better known.
MOST_RUNS = 10
# With no objective, a gain is in the chance of meeting the limits, under this name. This much is worthwhile.
CHANCE, WORTHWHILE_CHANCE = "chance", 0.05


@dataclass(frozen=True)
class Decision:
    """What to do about the recommended setting: the `action` is "go on", "confirm" or "stop".

    - `reason`: why, in words.
    - `chance_of_gain`: the chance that another setting is better by a worthwhile amount. With several
      objectives, it must be that much better than each trade-off in some objective.
    - `worthwhile`: that amount for each objective. Those named in `assumed` are defaults.
    - `confirming_runs`: how many more runs of the setting would confirm it.
    - `repeatability`: each outcome's standard deviation between replicates, or None if never measured.
    - `pairs`: how many pairs of replicates that rests on. With none, it is that of the error bars told.
    - `bounds`: each `Bound` of a range beyond which the result is expected to improve further.
    - `window`: the `Window` in which the constraints still hold, or None.
    """

    action: Action
    reason: str
    chance_of_gain: float
    worthwhile: Mapping[str, float]
    assumed: tuple[str, ...]
    confirming_runs: int
    repeatability: Mapping[str, float | None]
    window: Window | None
    bounds: tuple[Bound, ...] = ()
    pairs: Mapping[str, int] = field(default_factory=dict)

    @property
    def headline(self) -> str:
        """The action and its reason."""
        return f"{self.action.capitalize()}: {self.reason}."

    @property
    def sentences(self) -> tuple[str, ...]:
        """The figures in words. If there is a window, the last leads up to its ranges."""
        return tuple(self._sentences())

    def __str__(self) -> str:
        ranges = (f"  {name}: {text}" for name, text in (self.window.spelled if self.window else {}).items())
        return "\n".join([self.headline, *self.sentences, *ranges])

    def _sentences(self) -> Iterator[str]:
        gains = " or ".join(f"{format_value(amount)} in {name}" for name, amount in self.worthwhile.items())
        front = " than every trade-off found so far" * (len(self.worthwhile) > 1)
        yield (
            f"The chance that another setting is better{front} by more than {gains} is "
            f"{format_chance(self.chance_of_gain)}."
        )
        if self.assumed:
            yield (
                f"For {format_list(self.assumed)}, that is at most a tenth of the way from a typical setting "
                'to the best. To choose the gain that is worth more runs, set "worthwhile".'
            )
        yield from map(str, self.bounds)
        if self.confirming_runs and self.action == "go on":
            yield f"To settle for this setting now, confirm it with {count(self.confirming_runs, 'run')}."
        for name, sd in self.repeatability.items():
            if sd is not None:
                pairs = self.pairs.get(name)
                basis = f"{count(pairs, 'pair')} of repeats" if pairs else "the error bars that were told"
                yield f"At one setting, {name} has a standard deviation of {sd:g}, from {basis}."
        if unknown := [name for name, sd in self.repeatability.items() if sd is None]:
            yield f"The repeatability of {format_list(unknown)} was never measured."
        if self.window:
            yield self.window.sentence


def checked_worthwhile(given: Worthwhile, goal: Goal) -> dict[str, float]:
    """The amounts that the user gave, by objective."""
    names = [CHANCE] if goal.is_limits_only else [objective.name for objective in goal.objectives]
    if not names:
        raise InvalidInput("A gain is measured in an objective, and a preference study has none.")
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        if len(names) > 1:
            raise InvalidInput(f"There are several objectives, so say which of {names} `worthwhile` is for.")
        given = {names[0]: given}
    for name, amount in given.items():
        if name not in names:
            raise InvalidInput(
                f"`worthwhile` names {name!r}, which is no objective. {did_you_mean(name, names)}"
            )
        if finite(amount, "`worthwhile`") <= 0:
            raise InvalidInput(
                f"A worthwhile gain must be a positive number in the units of {name!r}, not {amount}."
            )
    return {name: float(amount) for name, amount in given.items()}


def decision(review: Review, given: Mapping[str, float]) -> Decision:
    """The decision on the setting under `review`, with the worthwhile gains that were `given`."""
    models, region, history = review.models, review.region, review.models.history
    pick, settings, rng = review.point, review.settings_region, np.random.default_rng(history.seed)
    with models.threads():
        belief = models.belief(region)
        typical = region.sample(max(TYPICAL_OF // len(models.scenarios or [0]), 32), rng)
        places = np.vstack([typical, belief.tried[belief.standing.order[0]], pick])
        expected = estimates_in_use(models, places)
        worthwhile = {
            each.name: given.get(each.name) or _usual_gain(models, each, expected[each.name])
            for each in history.goal.objectives
        }
        ranges, precise = window(review, worthwhile), worthwhile.items()
        worthwhile = worthwhile or {CHANCE: given.get(CHANCE, WORTHWHILE_CHANCE)}
        amounts = np.array([*worthwhile.values()])
        has_room = not history.goal.is_limits_only or review.chance_feasible + amounts[0] < 1
        chance = chance_of_gain(belief, settings, pick, amounts, history.seed) if has_room else 0.0
        is_single = len(history.goal.objectives) == 1
        bounds = binding_bounds(belief, settings, pick, amounts[0] / 2, rng) if is_single else ()
    numbers = (name for name in history.needed if not estimate(models, name, pick[None]).is_chance)
    repeatability = {name: _repeatability(models, name) for name in numbers}
    done = sum(trial.state == "done" for trial in review.trials)
    if None in repeatability.values():  # Two runs in one block will measure it.
        runs = 1 if done and not history.has_blocks else 2
    else:
        runs = max([1 - done, 0, *(_runs_to_know(expected[name][-1], gain, done) for name, gain in precise)])
    # Good runs must outnumber the bad ones until the next is unlikely to be bad.
    bad, near = _bad_runs(review, pick)
    runs = max(runs, math.ceil(len(bad) / UNLIKELY) - near - 1)
    action, reason = _action(review, chance, runs, bad)
    if bounds and action != "go on":
        reason += f"; but a wider range of {format_list([each.name for each in bounds])} may gain more"
    assumed = tuple(name for name, _ in precise if name not in given)
    runs = min(runs, MOST_RUNS)
    pairs = {name: len(models.replicate_differences(name)) for name in repeatability}
    return Decision(action, reason, chance, worthwhile, assumed, runs, repeatability, ranges, bounds, pairs)


def _bad_runs(review: Review, pick: Array) -> tuple[list[Trial], int]:
    """Those at or near the `pick` that broke a limit or were set aside as poor; and the number of all."""
    models, trials = review.models, review.models.history.trials
    (near,), (is_bad,) = track_record(models, pick[None])
    for name in models.history.needed:
        ids, values = models.history.measured(name)[:2]
        if name in models.history.goal.plain_names and (outliers := models.outcome(name).outliers):
            is_poor = models.direction(name)[0] * (values - review.forecasts[name].mean) < 0
            is_bad[ids] |= near[ids] & is_poor & np.isin(ids, outliers)
    fallen = [trial for trial in review.beyond_a_cliff if trial in review.trials]
    return [*(trials[number] for number in np.flatnonzero(is_bad)), *fallen], int(near.sum()) + len(fallen)


def _action(review: Review, chance: float, runs: int, bad: Sequence[Trial]) -> tuple[Action, str]:
    history, everything = review.models.history, review.region.listing(SURVEYED)
    tried = np.unique(history.points[history.runs("done", "failed")], axis=0)
    is_exhausted = everything is not None and review.region.contains(tried).sum() >= len(everything)
    if not (is_exhausted or all(verdict.is_useful for verdict in review.verdicts.values())):
        return "go on", "the model cannot be trusted yet, so go by the results themselves for now"
    if review.chance_feasible < 0.5:
        return "go on", f"no setting is yet known that reliably {review.aim}"
    if runs > MOST_RUNS:
        return "go on", f"this setting is not reliable, since it did badly in {review.naming(*bad)}"
    if chance > UNLIKELY:
        return "go on", "a worthwhile gain may still be found"
    if runs:
        cause = f"it did badly in {review.naming(*bad)}" if bad else "little is left to gain"
        return "confirm", f"{cause}, so check this setting with {count(runs, 'more run')}"
    return "stop", "a worthwhile gain is unlikely, and this setting is confirmed"


def _usual_gain(models: Models, objective: Objective, expected: Estimate) -> float:
    """A share of the way from the median to the best; or of the uncertainty, while no way is known."""
    if not (known := np.isfinite(expected.mean)).any():
        raise NotReady("The objective has no value yet. Tell a result that gives it one.")
    ranking = objective.sign * expected.mean[known]
    best, typical = ranking.max(), np.median(ranking)
    gain = WORTHWHILE_SHARE * (max(best - typical, np.median(expected.std[known])) or 1.0)
    if objective.name in models.history.goal.plain_names and -gain / WORTHWHILE_SHARE < best < 0:
        # For a loss that is nearer to 0 than to a typical one, the way is measured on the model's own scale.
        warp = models.outcome(objective.name).warp
        start, end = np.hsplit(warp.forward(objective.sign * np.array([[best, typical]])), 2)
        nearby = objective.sign * warp.inverse(start + WORTHWHILE_SHARE * (end - start))
        gain = min(gain, max(best - np.median(nearby), -WORTHWHILE_SHARE * best))
    return _to_two_digits(gain)


def _runs_to_know(expected: Estimate, gain: float, done: int) -> int:
    """The further runs after which the range of the true value reaches no more than `gain` either way."""
    truth, reading = (np.ptp(expected.interval(LEVEL, noise=noise)) / 2 / gain for noise in (False, True))
    if not truth > 1:
        return 0
    noise = reading**2 - truth**2
    if expected.is_chance:
        noise = expected.mean * (1 - expected.mean) * (truth / expected.std) ** 2
    # Precisions add: 1 / truth² + runs / noise ≥ 1. The runs `done` count in full even where the level of an
    # average block is unknown, since no repeat can reveal that.
    return int(np.ceil(np.fmin(noise - max(noise / truth**2, done), MOST_RUNS).clip(0)))


def _repeatability(models: Models, name: str) -> float | None:
    """From replicates, or else from the error bars that were told."""
    for deviations in (
        models.replicate_differences(name) / math.sqrt(2),
        models.history.measured(name).noise,
    ):
        if len(known := deviations[np.isfinite(deviations)]):
            return _to_two_digits(math.hypot(*known) / math.sqrt(len(known)))
    return None


def _to_two_digits(value: float) -> float:
    return float(f"{value:.2g}")
