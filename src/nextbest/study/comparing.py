"""Answering "A or B?", and what the answers add up to."""

from collections.abc import Sequence
from typing import Any

from nextbest.errors import InvalidInput, NotReady
from nextbest.history import Comparison, History, Trial
from nextbest.strategy.questions import outcome_question
from nextbest.study import tastes
from nextbest.study.changes import Draft, Which, find
from nextbest.study.insight import Insight
from nextbest.study.tastes import Disagreement, Ranked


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
        if sum(tastes.comparable(trial, history.goal) for trial in history.done) < 2:
            raise NotReady("Comparing outcomes needs two complete results. Tell more first.")
        options = outcome_question(self._models(history).utility, history)

        def write(draft: Draft) -> list[int]:
            draft.record({"type": "offered", "options": options})
            return options

        return self._commit(write)

    def prefer(self, winner: Which, over: Which | Sequence[Which]) -> None:
        """Record that `winner` is better than another option, or than each of a list."""
        losers: Sequence[Any] = over if isinstance(over, list | tuple) else [over]
        self._compare([winner, *losers], tie=False)

    def tie(self, first: Which, second: Which) -> None:
        """Record that two options are about as good as each other."""
        self._compare([first, second], tie=True)

    def skip(self, *options: Which) -> None:
        """Leave these options, or the open question, unanswered. The next question is another."""
        self._require_preference()

        def write(draft: Draft) -> list[int]:
            ids = _ids(draft, options or draft.ledger.question or ())
            if not ids:
                raise NotReady("There is no open question to skip. Ask one first.")
            draft.record({"type": "skipped", "options": ids})
            return ids

        self._commit(write)

    def undo(self) -> Comparison:
        """Take back the last answer, and return it. Its options are the open question again."""
        self._require_preference()
        undone: list[Comparison] = []

        def write(draft: Draft) -> list[int]:
            undone[:] = draft.ledger.comparisons[-1:]
            if not undone:
                raise NotReady("There is no answer to take back.")
            draft.record({"type": "undone"})
            return []

        self._commit(write)
        return undone[0]

    def ranking(self) -> list[Ranked]:
        """What was compared, or measured, best first."""
        history = self._preference_history()
        return tastes.ranking(self._models(history)) if history.comparisons and history.done else []

    def probability(self, option: Which, over: Which) -> float:
        """The probability that `option` is truly better than `over`."""
        history, ledger = self._preference_history(), self._journal.ledger
        found = (find(ledger, each, range(len(ledger.trials))) for each in (option, over))
        first, second = (each if isinstance(each, Trial) else Trial(-1, each) for each in found)
        return tastes.probability(self._models(history), first, second) if history.comparisons else 0.5

    def disagreements(self) -> list[Disagreement]:
        """The answers that the rest contradict, the least believable first."""
        history = self._preference_history()
        return tastes.disagreements(self._models(history)) if history.comparisons and history.done else []

    def _compare(self, options: Sequence[Which], *, tie: bool) -> None:
        self._require_preference()
        if len(options) < 2:
            raise InvalidInput("A comparison needs at least two options, but over= is empty.")

        def write(draft: Draft) -> list[int]:
            winner, *losers = _ids(draft, options)
            draft.record({"type": "compared", "winner": winner, "losers": losers, "tie": tie})
            return [winner]

        self._notify("tell", self._commit(write)[0])

    def _preference_history(self) -> History:
        self._require_preference()
        return self._journal.history

    def _require_preference(self) -> None:
        if self.goal.preference is None:
            raise InvalidInput(
                "This study has an objective, not preferences. Use tell, or Study(space, Preference())."
            )


def _ids(draft: Draft, options: Sequence[Which]) -> list[int]:
    """The ids of options that can be compared. Settings that are new become trials."""
    goal, everything = draft.ledger.goal, range(len(draft.ledger.trials))
    trials = [draft.trial(option, among=everything) for option in options]
    seen: set[Any] = set()
    for trial in trials:
        tastes.require_comparable(trial, goal)
        identity = repr(trial.params) if goal.subjective else trial.id
        if identity in seen:
            raise InvalidInput(
                f"{dict(trial.params)} is given twice, but an option cannot be compared with itself."
            )
        seen.add(identity)
    return [trial.id for trial in trials]
