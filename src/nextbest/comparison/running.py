"""One run of one method: how it is carried out, timed, and scored along the way."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, get_args

import numpy as np

from nextbest.comparison.scoring import Judge, Scored
from nextbest.comparison.tasks import Task
from nextbest.history import Preference
from nextbest.history.trials import ENDED
from nextbest.numerics.arrays import Array
from nextbest.study import Study
from nextbest.study.callbacks import Event
from nextbest.support.errors import InvalidInput
from nextbest.support.scalars import checked_count, shown


class Run(NamedTuple):
    """The finished `study`, its `scores` (budget,), and the CPU `seconds` that it took, scoring aside."""

    study: Study
    scores: Array
    seconds: float


@dataclass(frozen=True)
class Rules:
    """What every run of a comparison has in common. See `compare`."""

    task: Task
    budget: int
    start: int | None
    batch: int
    score: Scored | None

    def __post_init__(self) -> None:
        checked_count("budget", self.budget)
        checked_count("batch", self.batch)
        if self.start is not None and checked_count("start", self.start) > self.budget:
            raise InvalidInput(
                f"start ({self.start}) is part of the budget ({self.budget}), so it cannot be larger."
            )
        if self.score not in (None, *get_args(Scored)):
            raise InvalidInput(f"score is 'best' or 'recommendation', not {shown(self.score)}.")
        if isinstance(self.task.aim, Preference):
            if self.batch != 1:
                raise InvalidInput("Questions are asked one at a time, so leave batch= out.")
        elif self.score == "recommendation" and self.task.truth is None:
            raise InvalidInput(
                "A recommendation need not have been tried, so it is scored by truth=. "
                "If the function has no noise, give it as the truth too."
            )

    def study(self, method: Mapping[str, Any], seed: int) -> Study:
        """A new study that uses this `method`."""
        shared: dict[str, Any] = {"initial": ("random", self.start)} if self.start else {}
        if self.task.constraints:
            if "constraints" in method:
                raise InvalidInput("The problem has its own constraints, so a method cannot set any.")
            shared["constraints"] = self.task.constraints
        return Study(self.task.space, self.task.aim, seed=seed, **{**shared, **method})

    def run(self, method: Mapping[str, Any], seed: int) -> Run:
        """Spend the budget. A run that ends early keeps its last score."""
        if isinstance(self.task.aim, Preference):
            return self._interview(self.study(method, seed), seed)
        watcher = _Recommendations(self.task)
        if self.score == "recommendation":
            own = method.get("callbacks", ())
            method = {**method, "callbacks": [*(own if isinstance(own, Iterable) else [own]), watcher]}
        study, function, began = self.study(method, seed), self.task.function_for(seed), time.process_time()
        if self.start:
            study.run(function, self.start, batch=self.start, progress=False)
        study.run(function, self.budget, batch=self.batch, progress=False)
        seconds = time.process_time() - began - watcher.seconds

        judge = _judge(self.task, study)
        if self.score == "recommendation":
            by_count = {0: judge.score([]), **watcher.finish(study)}
        else:
            by_count = dict(
                enumerate(judge.best_so_far(each for each in study.trials if each.state in ENDED))
            )
        latest = np.searchsorted(list(by_count), np.arange(1, self.budget + 1), side="right") - 1
        return Run(study, np.array(list(by_count.values()))[latest], seconds)

    def _interview(self, study: Study, seed: int) -> Run:
        utility = self.task.function_for(seed)
        truth, scores, seconds = self.task.truth or utility, list[float](), 0.0
        for _ in range(self.budget):
            began = time.process_time()
            loser, winner = sorted(study.ask_comparison(), key=lambda option: utility(option.params))
            study.prefer(winner, over=loser)
            seconds += time.process_time() - began
            if self.score == "best":
                scores.append(max(truth(loser.params), truth(winner.params), *scores[-1:]))
            else:
                pick = study.recommend() if self.score == "recommendation" else study.ranking()[0].trial
                scores.append(truth(pick.params))
        return Run(study, np.array(scores, dtype=float), seconds)


@dataclass
class _Recommendations:
    """A callback that scores the study's advice whenever a batch has ended, and counts the time for that."""

    task: Task
    seconds: float = 0.0
    _scores: dict[int, float] = field(default_factory=dict)
    _is_finished: bool = False

    def __call__(self, study: Study, event: Event) -> None:
        if event.kind == "tell" and not self._is_finished:
            began = time.process_time()
            if all(trial.state != "pending" for trial in study.trials):
                self._score(study)
            self.seconds += time.process_time() - began

    def finish(self, study: Study) -> dict[int, float]:
        """The scores by the number of trials. The study keeps this callback, which does no more."""
        self._score(study)  # The run may have been stopped within a batch.
        self._is_finished = True
        return self._scores

    def _score(self, study: Study) -> None:
        states = [trial.state for trial in study.trials]
        count, judge = sum(state in ENDED for state in states), _judge(self.task, study)
        if "done" not in states or count in self._scores:
            return
        if len(study.goal.objectives) > 1:
            self._scores[count] = judge.score(map(judge.gains_of, study.pareto))
        else:
            self._scores[count] = judge.score([judge.gains_at(study.recommend().params)])


def _judge(task: Task, study: Study) -> Judge:
    return Judge(study.goal, study.space, task.truth, task.reference)
