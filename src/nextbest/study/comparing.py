"""Answering "A or B?", and what the answers add up to."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nextbest.errors import InvalidInput, NotReady
from nextbest.history import Comparison, History, Trial
from nextbest.history.ledger import Event as Record
from nextbest.history.ledger import Ledger
from nextbest.numerics.arrays import Array
from nextbest.strategy.questions import outcome_question
from nextbest.strategy.utility import UTILITY, complete, stacked
from nextbest.study import results
from nextbest.study.insight import Insight
from nextbest.study.results import Which

# An answer is listed as disagreeing if, from all the others, its opposite is this much more likely.
DISAGREES_BELOW = 1 / 3


class Ranked(NamedTuple):
    """A trial with the `mean` and `std` of its utility, relative to the average of those ranked."""

    trial: Trial
    mean: float
    std: float


class Disagreement(NamedTuple):
    """An answer, and its `probability` given all the others."""

    winner: Trial
    loser: Trial
    probability: float


class Comparing(Insight):
    """The part of `Study` that serves a `Preference` goal. Options are Trials, ids or parameter mappings."""

    @property
    def comparisons(self) -> tuple[Comparison, ...]:
        """The answers so far, oldest first."""
        return tuple(self._journal.ledger.comparisons)

    @property
    def question(self) -> list[Trial] | None:
        """The options last offered, if they have been neither answered nor skipped."""
        ledger = self._journal.ledger
        return None if ledger.question is None else [ledger.trials[number] for number in ledger.question]

    def ask_comparison(self) -> list[Trial]:
        """The two options best worth comparing next. With `Preference(outcomes=...)` they are done trials."""
        history = self._preference_history()
        if history.goal.subjective:
            return self.ask(2)
        options = outcome_question(self._models(history).utility, history)
        ledger = self._journal.commit(lambda _: [{"type": "offered", "options": options}])
        return [ledger.trials[number] for number in options]

    def prefer(self, winner: Which, over: Which | Sequence[Which]) -> None:
        """Record that `winner` is better than another option, or than each of a list."""
        losers = over if isinstance(over, list | tuple) else [over]
        self._answer(
            [winner, *losers],
            lambda ids: {"type": "compared", "winner": ids[0], "losers": ids[1:], "tie": False},
        )

    def tie(self, first: Which, second: Which) -> None:
        """Record that two options are about as good as each other."""
        self._answer(
            [first, second],
            lambda ids: {"type": "compared", "winner": ids[0], "losers": ids[1:], "tie": True},
        )

    def skip(self, *options: Which) -> None:
        """Leave these options, or the open question, unanswered. The next question is another."""
        self._answer(options or self.question or (), lambda ids: {"type": "skipped", "options": ids})

    def undo(self) -> Comparison:
        """Take back the last answer, and return it. Its options are the open question again."""
        self._preference_history()
        undone = []

        def decide(ledger: Ledger) -> list[Record]:
            if not ledger.comparisons:
                raise NotReady("There is no answer to take back.")
            undone.append(ledger.comparisons[-1])
            return [{"type": "undone"}]

        self._journal.commit(decide)
        return undone[0]

    def ranking(self) -> list[Ranked]:
        """What was compared, or measured, best first."""
        history = self._preference_history()
        if not history.comparisons:
            return []
        trials = [trial for trial in history.done if history.goal.subjective or _measured(trial, history)]
        posterior, rows = self._utility(history, trials)
        joint = posterior.predict(rows, covariance=True)
        # Comparisons say nothing of the utility's level, so its doubt is left out.
        variance = joint.variance - 2 * joint.covariance.mean(axis=1) + joint.covariance.mean()
        ranked = map(
            Ranked,
            trials,
            (joint.mean - joint.mean.mean()).tolist(),
            np.sqrt(np.maximum(variance, 0)).tolist(),
        )
        return sorted(ranked, key=lambda each: -each.mean)

    def probability(self, option: Which, over: Which) -> float:
        """The probability that `option` is truly better than `over`."""
        history, ledger = self._preference_history(), self._journal.ledger
        found = [results.find(ledger, each, among=range(len(ledger.trials))) for each in (option, over)]
        trials = [each if isinstance(each, Trial) else Trial(-1, each) for each in found]
        if not history.comparisons:
            return 0.5
        posterior, rows = self._utility(history, trials)
        return float(posterior.probability(rows[:1], rows[1:])[0])

    def disagreements(self) -> list[Disagreement]:
        """The answers that the rest contradict, the least believable first."""
        history = self._preference_history()
        trials = history.trials
        pairs = [
            (trials[each.winner], trials[loser])
            for each in history.comparisons
            if not each.tie
            for loser in each.losers
        ]
        pairs = [
            pair
            for pair in pairs
            if history.goal.subjective or all(_measured(each, history) for each in pair)
        ]
        if not pairs:
            return []
        chances = self._utility(history, pairs[0])[0].agreement().tolist()
        found = [
            Disagreement(*pair, chance)
            for pair, chance in zip(pairs, chances, strict=True)
            if chance < DISAGREES_BELOW
        ]
        return sorted(found, key=lambda each: each.probability)

    def _utility(self, history: History, trials: Sequence[Trial]) -> tuple[Any, Array]:
        """The utility's posterior, and its inputs for these trials."""
        models = self._models(history)
        if history.goal.subjective:
            outcome = models.outcome(UTILITY)
            return outcome.posterior, outcome.view(history.space.encode([trial.params for trial in trials]))
        _require_measured(trials, history)
        return models.utility.posterior, np.array(
            [stacked(trial.outcomes, models.utility.shapes) for trial in trials]
        )

    def _answer(self, options: Sequence[Which], record: Callable[[list[int]], Record]) -> None:
        history = self._preference_history()
        if len(options) < 2:
            raise InvalidInput("A comparison needs at least two options.")
        ids: list[int] = []

        def decide(ledger: Ledger) -> list[Record]:
            new: list[Mapping[str, Any]] = []
            trials = []
            for option in options:
                found = results.find(ledger, option, among=range(len(ledger.trials)))
                if not isinstance(found, Trial):
                    new.append(found)
                    found = Trial(len(ledger.trials) + len(new) - 1, found)
                trials.append(found)
            for index, trial in enumerate(trials):
                if any(
                    trial.id == other.id or (history.goal.subjective and trial.params == other.params)
                    for other in trials[:index]
                ):
                    raise InvalidInput(
                        f"{dict(trial.params)} is given twice. An option cannot be compared with itself."
                    )
            if not history.goal.subjective:
                _require_measured(trials, history)
            ids.extend(trial.id for trial in trials)
            return [results.added(*new), record(ids)] if new else [record(ids)]

        ledger = self._journal.commit(decide)
        if record(ids)["type"] == "compared":
            self._notify("tell", ledger.trials[ids[0]])

    def _preference_history(self) -> History:
        history = self._journal.history
        if history.goal.preference is None:
            raise InvalidInput(
                "This study has an objective, not preferences. Use tell, or Study(space, Preference())."
            )
        return history


def _measured(trial: Trial, history: History) -> bool:
    assert history.goal.preference
    return trial.state == "done" and complete(trial.outcomes, history.goal.preference.outcomes)


def _require_measured(trials: Sequence[Trial], history: History) -> None:
    for trial in trials:
        if not _measured(trial, history):
            raise InvalidInput(
                f"{dict(trial.params)} has no complete result to compare. Tell its outcomes first."
            )
