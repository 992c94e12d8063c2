"""The study as users meet it. Each method checks its arguments, and hands the work to one other module."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from inspect import signature
from os import PathLike
from typing import TYPE_CHECKING, Any, Self, TypeAlias, overload

import numpy as np

from nextbest.acquisition import Acquisition
from nextbest.history import Comparison, Goal, History, Objective, Preference, Trial
from nextbest.history.costs import charges
from nextbest.history.events import Cancelled, Failed, Offered
from nextbest.history.goals import OPTIONS, OutcomeConstraint
from nextbest.history.kinds import Kind
from nextbest.history.records import FileSpace
from nextbest.history.trials import leaders
from nextbest.search.maximiser import Search
from nextbest.space import Design, Parameter, Region, Space
from nextbest.space.tables import is_frame
from nextbest.storage import open_log
from nextbest.strategy.default import default
from nextbest.strategy.questions import outcome_question
from nextbest.strategy.request import Settings, Strategy, Suggestion
from nextbest.strategy.stopping import Stopping
from nextbest.study import changes, learning, reporting
from nextbest.study.asking import MAX_BATCH, Asker, real_region, shared_names
from nextbest.study.callbacks import Event
from nextbest.study.changes import Which
from nextbest.study.compatibility import require_same_functions
from nextbest.study.frames import frame_of, record_rows, rows_of
from nextbest.study.results import Result
from nextbest.study.session import Session
from nextbest.study.summary import summary_html
from nextbest.support.errors import Disconnected, InvalidInput, NotReady, StorageError
from nextbest.support.scalars import checked_count, finite, shown, whole
from nextbest.surrogates.choice import ModelChoice
from nextbest.surrogates.models import Models
from nextbest.surrogates.preferences import OutcomePreferences, PreferenceModels, models_class

if TYPE_CHECKING:
    import pandas as pd

    # Advice is imported by the methods that give it, since a study that only asks and tells needs none.
    from nextbest.advice.checks import Checks
    from nextbest.advice.decision import Decision, Worthwhile
    from nextbest.advice.estimates import Estimate
    from nextbest.advice.importance import Importance
    from nextbest.advice.preferences import Disagreement, Ranked
    from nextbest.advice.recommendation import Recommendation
    from nextbest.advice.validation import Validation
    from nextbest.study.baseline import Gain

_NOT_GIVEN: Any = object()

# A callback stops a run by returning True, or by calling `study.stop()`.
Callback: TypeAlias = Callable[["Study", Event], object]

# As in typeshed: a checker lets `study.best.params` pass, and still allows a test for None.
MaybeNone: TypeAlias = Any


class Study:
    """Tells you what to try next in `space`, to meet an `objective` under outcome `constraints`.

    With no objective, the aim is to meet the constraints. A setting may have to serve `across` the values of
    some parameters, its cases, or to hold up when others miss what is set by up to their `tolerances`.

    `outcomes` declares, by name, those that are `Bounded` or `Binary`. With `steps`, trials report that many
    and may be stopped early; if they are `resumable`, a stopped one may be handed out again. `cost` is an
    expression of parameters and outcomes, or "duration". `stand_ins` maps a costly outcome to a cheap one.
    `storage` is a SQLite file or a postgresql:// URL, where the study called `name` is created or
    resumed. The other keywords swap parts of the default:

    - `model`: a GP or any surrogate, or a mapping of them by outcome. It is used as given, never warped.
    - `acquisition`: one from `nextbest.acquisition`, or a function `(mean, std, best)`.
    - `initial`: the first design's size, its kind, or `(kind, size)`.
    - `search`: the effort spent maximising the acquisition.
    - `strategy`: the whole rule from history to suggestions.
    - `stopping`: with `steps`, a rule `(trial, history)` that is true when a trial should stop.
    - `callbacks`: each is called as `callback(study, event)` after every ask, step and tell.
    - `repeats`: whether a point may be suggested again.
    - `device`: a PyTorch device for the default models, such as "cuda".
    """

    def __init__(
        self,
        space: Space | Mapping[str, Parameter] | FileSpace,
        objective: Objective | Sequence[Objective] | Preference | None = None,
        *,
        constraints: Iterable[OutcomeConstraint] = (),
        outcomes: Mapping[str, Kind] | None = None,
        steps: int | None = None,
        resumable: bool = False,
        cost: str | None = None,
        stand_ins: Mapping[str, str] | None = None,
        across: str | Sequence[str] | None = None,
        tolerances: Mapping[str, float] | None = None,
        seed: int | None = None,
        storage: str | PathLike[str] | None = None,
        name: str | None = None,
        model: Any = None,
        acquisition: Acquisition | Callable[..., Any] | None = None,
        initial: int | str | tuple[str, int] | Design | None = None,
        search: Search | Callable[..., Any] | None = None,
        strategy: Strategy | None = None,
        stopping: Stopping | None = None,
        callbacks: Iterable[Callback] | Callback = (),
        repeats: bool = False,
        device: str | None = None,
    ) -> None:
        space = space if isinstance(space, Space | FileSpace) else Space(space)
        options = {"steps": steps, "resumable": resumable, "cost": cost, "stand_ins": stand_ins}
        goal = Goal.of(objective, constraints, outcomes, **options, across=across, tolerances=tolerances)
        goal.check_against(space if isinstance(space, Space) else space.space)
        seed = None if seed is None else checked_count("seed", seed, least=0)
        stopping = stopping and _callable("stopping", stopping, "trial", "history")
        settings = Settings.of(acquisition, initial, search, repeats, stopping)
        if settings.acquisition and goal.has_scenarios:
            settings.acquisition.require_scenarios()
        choice = ModelChoice.of(model, goal, device)
        strategy = _callable("strategy", strategy or default, "request")
        given = callbacks if isinstance(callbacks, Iterable) else [callbacks]
        self._callbacks = [_callable("A callback", each, "study", "event") for each in given]
        log = open_log(storage, name, create=True)
        self._session = Session.start(log, space, goal, seed, keep_kinds=outcomes is None)
        self._session.notify = self._notify
        self._asker = Asker(self._session, strategy, settings, choice)
        self._fitted: Models | None = None
        self._recommended: tuple[tuple[Models, str], Recommendation] | None = None

    @classmethod
    def load(
        cls,
        storage: str | PathLike[str],
        *,
        name: str | None = None,
        callables: Mapping[str, Any] | None = None,
        rescore: bool = False,
        **options: Any,
    ) -> Self:
        """Open a stored study. Functions that it was given come back by name, in `callables`.

        A function that judges the stored results differently is refused, unless you ask to `rescore` them.
        `options` are `Study`'s keywords from `model` on, which are not stored.
        """
        for keyword in options:
            if keyword in ("space", "objective", "constraints", "outcomes", "seed", *OPTIONS):
                raise InvalidInput(f"Study.load takes no {keyword}=: the stored study has its own.")
        if not isinstance(callables, Mapping | None):
            raise InvalidInput(f"callables must be a dict from names to functions, not {shown(callables)}.")
        session = Session.load(open_log(storage, name, create=False), callables or {})
        ledger, goal = session.ledger, session.ledger.goal
        # A study in memory checks the options, and then takes over the stored one's session.
        declared = {name: getattr(goal, name) for name in ("constraints", *OPTIONS)}
        study = cls(
            ledger.space, goal.preference or goal.objectives, outcomes=goal.kinds, **declared, **options
        )
        if rescore:
            session.change(changes.rescore)
        else:
            require_same_functions(ledger)
        study._session, study._asker = session, replace(study._asker, session=session)
        session.notify = study._notify
        return study

    @property
    def space(self) -> Space:
        """The space that suggestions are drawn from."""
        return self._session.ledger.space

    @property
    def goal(self) -> Goal:
        """The objectives or the preference, and the outcome constraints."""
        return self._session.ledger.goal

    @property
    def trials(self) -> tuple[Trial, ...]:
        """Every trial, in the order of their ids."""
        return tuple(self._session.ledger.trials)

    def versions(self, trial: Trial | int) -> tuple[Trial, ...]:
        """A trial as it stood before each correction, oldest first, and last as it stands now."""
        ledger = self._session.ledger
        present = changes.find(ledger, trial, ())
        return (*ledger.earlier.get(present.id, ()), present)

    @overload
    def ask(self, count: None = None, *, fixed: Mapping[str, Any] | None = None) -> Trial: ...
    @overload
    def ask(
        self, count: int, *, fixed: Mapping[str, Any] | None = None, shared: Iterable[str] = ()
    ) -> list[Trial]: ...
    def ask(
        self, count: int | None = None, *, fixed: Mapping[str, Any] | None = None, shared: Iterable[str] = ()
    ) -> Trial | list[Trial]:
        """The next trial, or a list of `count` to run together. They are pending until told.

        `fixed` holds parameters that are not ours to choose. The `shared` ones take one value across the
        batch. A finite space that has fewer than `count` points left gives those. In a `resumable` study, a
        trial that has a `curve` is to go on from its last step.
        """
        what = "The number of trials to ask for"
        size = 1 if count is None else checked_count(what, whole(count, what), most=MAX_BATCH)
        names = shared_names(shared)
        self._session.apply_edit(fixed)
        trials = self._asker.ask(size, fixed, names)
        return trials[0] if count is None else trials

    def preview(
        self, count: int, *, fixed: Mapping[str, Any] | None = None, shared: Iterable[str] = ()
    ) -> list[Suggestion]:
        """What `ask` would suggest now, each with its `params` and its `reason`. Nothing is stored."""
        size = checked_count("The number of suggestions", count, most=MAX_BATCH)
        return self._asker.preview(size, fixed, shared_names(shared))

    @overload
    def tell(
        self,
        trial: Which,
        result: Any,
        *,
        noise: Any = None,
        duration: float | None = None,
        block: Any = None,
        correct: bool = False,
    ) -> Trial: ...
    @overload
    def tell(
        self, trial: "pd.DataFrame", *, noise: Any = None, block: Any = None, correct: bool = False
    ) -> list[Trial]: ...
    def tell(
        self,
        trial: Any,
        result: Any = _NOT_GIVEN,
        *,
        noise: Any = None,
        duration: float | None = None,
        block: Any = None,
        correct: bool = False,
    ) -> Any:
        """Record a `result`: a number, or outcomes by name. Returns the trial as it now stands.

        An outcome may be True or False, or `Above` or `Below` a limit, which may be written as in '<0.05'.
        `trial` is a Trial, its id, or a mapping of parameters, which completes an equal pending trial or
        adds one. `noise` is a known standard deviation. NaN or infinity means that an outcome is missing. If
        all that the goal needs is missing, the trial fails. Text is kept in the trial's `notes`.

        Changing a result needs `correct=True`; parameters then mean the trial that ended at that setting.
        `duration` is in seconds. The results of one `block`, such as a day, a plate or an operator, share an
        offset, which the models take out.

        A DataFrame of parameters and outcomes, given alone, tells all of its rows or none. Rows that came
        from this study's `to_frame` go to their own trials.
        """
        ledger, block = self._session.ledger, changes.checked_block(block)
        if result is _NOT_GIVEN:
            if not is_frame(trial):
                raise InvalidInput(
                    "tell needs a result, as in study.tell(trial, 0.31); or a DataFrame alone."
                )
            return self._session.change(record_rows, rows_of(trial, noise, block, ledger), correct=correct)
        if isinstance(trial, list | tuple) or is_frame(trial):
            raise InvalidInput(
                "tell takes one Trial, id or mapping of parameters, and its result. For several, call it "
                "for each, or give it one DataFrame that has the results among its columns."
            )
        result = Result.of(result, noise, ledger.space, ledger.goal, duration)
        return self._session.change(reporting.tell, trial, result, block, correct=correct)

    def report(
        self, trial: Which, step: int, value: Any, *, duration: float | None = None, correct: bool = False
    ) -> bool:
        """Record a trial's `value` after a `step`, counted from 1. Returns whether to go on.

        If not, the trial has ended: it is stopped, done at its last step, or failed by a NaN. `value` is a
        result as for `tell`. Steps may be left out or come in any order. Changing one needs `correct=True`.
        """
        ledger, stopping = self._session.ledger, self._asker.settings.stopping
        result = Result.of(value, None, ledger.space, ledger.goal, duration)
        return self._session.change(reporting.report, stopping, trial, step, result, correct=correct)

    @property
    def spent(self) -> float:
        """The total cost of the trials so far. Without `cost`, a whole trial costs 1."""
        return math.fsum(charges(self.trials))

    def fail(self, trial: Which, error: object = "failed", *, correct: bool = False) -> Trial:
        """Record that a trial ran and gave no result. Suggestions steer away from where that happens."""
        return self._session.change(changes.end, trial, Failed, str(error), correct=correct)

    def cancel(self, trial: Which, why: object = None, *, correct: bool = False) -> Trial:
        """Record that a trial never ran, or should not count. It teaches the model nothing."""
        why = None if why is None else str(why)
        return self._session.change(changes.end, trial, Cancelled, why, correct=correct)

    def replace(self, trial: Which, params: Mapping[str, Any]) -> Trial:
        """Correct a setting that was recorded wrongly. Returns the new trial, which takes over the result.

        The old trial is cancelled, and whatever it is told afterwards goes to the new one.
        """
        return self._session.change(changes.correct_setting, trial, params)

    def add(self, params: Mapping[str, Any], *, by_hand: bool = False) -> Trial:
        """Add a pending trial of your own, which a `run` evaluates first unless you do it `by_hand`.

        In a preference study, a setting that is known keeps its trial.
        """
        return self._session.change(changes.add, params, by_hand=by_hand)

    def change_space(
        self, space: Space | Mapping[str, Any], earlier: Mapping[str, Any] | None = None
    ) -> None:
        """Change bounds, steps, choices or constraints. Every trial still informs the model.

        For each parameter that is new, `earlier` gives the value that the trials so far had.
        """
        changed = space if isinstance(space, Space) else Space(space)
        self._session.change(changes.change_space, changed, {} if earlier is None else earlier)

    def learn_from(self, old: "Study | pd.DataFrame", name: str | None = None) -> None:
        """Store a related campaign, which guides suggestions as far as the results agree with it.

        Parameters and outcomes are matched by name, and only the order of its results counts. The same
        campaign again changes nothing, and one with the `name` of another replaces that.
        """
        source = old._session.history if isinstance(old, Study) else old
        self._session.change(learning.learn_from, source, name)

    def agreement(self) -> dict[str, float]:
        """The rank correlation of each related campaign's predictions with the results; NaN before five."""
        from nextbest.advice.agreement import agreement

        return agreement(Models(self._session.history, self._asker.choice, ()))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Within `with study.transaction():`, nobody else changes the study, so what you read stays true.

        Your changes are stored together as the block ends, or not at all if it raises. Keep it short.
        """
        with self._session.transaction():
            yield

    def once(self, key: str, change: Callable[[], Any], request: str = "") -> Any:
        """Call `change()` in a transaction, unless that was done before under this idempotency `key`.

        What it returns must be plain JSON data. That is stored with its changes, and returned whenever the
        key comes again. `request` describes the change, so that a key used for two changes is refused.
        """
        return self._session.change(changes.once, key, change, request)

    def run(
        self,
        function: Callable[[Any], Any],
        budget: int | None = None,
        *,
        workers: int = 1,
        executor: Executor | None = None,
        timeout: float | None = None,
        time_budget: float | None = None,
        cost_budget: float | None = None,
        batch: int = 1,
        fixed: Mapping[str, Any] | None = None,
        shared: Iterable[str] = (),
        progress: bool = True,
        pass_trial: bool = False,
    ) -> Self:
        """Evaluate `function(params)` on suggestions until the study has `budget` trials that have ended.

        With `steps`, the function may be a generator that yields after each. It is closed when it is stopped.
        An exception fails its trial. If the first five all raise the same one, the run stops and shows it.
        A trial that Ctrl-C, pre-emption or a dead process interrupts stays pending, and is run again.

        - `workers`: how many evaluations go on at once, in local processes or on the `executor`.
        - `timeout`: the seconds after which a trial fails. It needs a process or an executor to run in.
        - `time_budget`: the seconds after which no trial starts.
        - `cost_budget`: no trial starts once the study has `spent` this much, in all of its runs.
        - `batch`, `fixed`, `shared`: ask for this many at a time, as `ask` does.
        - `progress`: whether to show a bar on a terminal or in a notebook.
        - `pass_trial`: call `function(trial)`, which has the `id` as well as the `params`.
        """
        from nextbest.study.running.claims import Plan
        from nextbest.study.running.dispatch import run

        plan = Plan(
            function=function,
            budget=budget,
            workers=workers,
            executor=executor,
            timeout=timeout,
            time_budget=time_budget,
            cost_budget=cost_budget,
            batch=batch,
            fixed=fixed or {},
            shared=shared_names(shared),
            progress=progress,
            pass_trial=pass_trial,
        )
        self._session.apply_edit(fixed)
        run(self._asker, plan)
        return self

    def check_gain(
        self,
        function: Callable[[Any], Any],
        baseline: Mapping[str, Any],
        *,
        rounds: int | None = None,
        fixed: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> "Gain":
        """Run the recommendation and a `baseline` setting afresh, and return the `Gain` of the first.

        Each of the `rounds` runs both in every case. By default there are 4, or enough for 12 pairs of runs.
        They are stored as trials. `function` and the `options`, such as `workers`, are as for `run`.
        """
        from nextbest.study.baseline import checked_baseline, gain_in, queue_pairs

        setting = checked_baseline(baseline, self.space, self.goal, fixed)
        rounds = None if rounds is None else checked_count("rounds", rounds, least=2)
        pick = self.recommend(fixed).params
        ids = self._session.change(queue_pairs, (pick, setting), rounds)
        if ids:  # Any trials that were queued before go first.
            ledger = self._session.ledger
            waiting = sum(ledger.trials[number].is_within(fixed) for number in ledger.waiting)
            self.run(function, ledger.ended + len(ledger.running) + waiting, fixed=fixed, **options)
        return gain_in(self.trials, ids, pick, self.goal.objectives[0])

    def stop(self) -> None:
        """Make `run` return once the trials under way have ended."""
        self._session.stopping.set()

    @property
    def best(self) -> Trial | MaybeNone:
        """The feasible trial with the best observed objective, or None if there is none."""
        goal = self.goal
        if len(goal.objectives) != 1:
            call = "study.ranking()" if goal.preference else "study.pareto"
            raise InvalidInput(f"This goal has no single best trial. Use study.recommend() or {call}.")
        return next(iter(leaders(goal, self.trials)), None)

    @property
    def pareto(self) -> list[Trial]:
        """The feasible trials that no other matches in every objective and beats in one, best first."""
        if self.goal.preference:
            raise InvalidInput("A preference study has no objectives to trade. Use study.ranking().")
        return leaders(self.goal, self.trials)

    def recommend(self, fixed: Mapping[str, Any] | None = None) -> "Recommendation":
        """The `Recommendation`: the setting that the model expects to be best, allowing for noise and risk.

        It need not have been tried. If you asked for trials with `fixed`, give `fixed` here too, or
        `fixed={}` to leave everything free.
        """
        from nextbest.advice.recommendation import recommendation

        history = self._session.history
        if fixed is None and history.context:
            example = ", ".join(f"{name!r}: ..." for name in history.context)
            raise InvalidInput(f"This study has a context, so say which: recommend(fixed={{{example}}}).")
        models, region = self._models_within(fixed)
        # A report asks for it in most of its plots. The context is compared as text, since True == 1.
        key = models, repr(region.fixed)
        if self._recommended is None or self._recommended[0] != key:
            self._recommended = key, recommendation(models, region, self._asker.settings.search)
        return replace(self._recommended[1], params=dict(self._recommended[1].params))

    def decide(self, worthwhile: "Worthwhile" = None, fixed: Mapping[str, Any] | None = None) -> "Decision":
        """Whether to go on, to confirm the recommended setting, or to stop.

        `worthwhile` is the least gain that is worth more runs, in the objective's units; with several
        objectives, a mapping by name. By default it is a tenth of the way from a typical setting to the best.
        """
        from nextbest.advice.decision import checked_worthwhile, decision
        from nextbest.advice.naming import BY_ID

        given = checked_worthwhile(worthwhile, self.goal)
        return decision(self.recommend(fixed).review(BY_ID), given)

    def predict(self, rows: Any, fixed: Mapping[str, Any] | None = None) -> Mapping[str, "Estimate"]:
        """An `Estimate` of each outcome, by name, at the settings in `rows`.

        `rows` is one setting, a list of them, a DataFrame, or an array (m, P). With `fixed`, the estimates
        come from the same model as `recommend(fixed)` uses. They are for a run exactly as set. If a setting
        names no case, they are for the mean across the cases, or for an objective's worst share.
        """
        from nextbest.advice.estimates import estimates

        return estimates(self._models_within(fixed)[0], rows)

    def chance_feasible(self, params: Mapping[str, Any], fixed: Mapping[str, Any] | None = None) -> float:
        """The chance that one new run at this setting meets every outcome constraint and does not fail.

        It allows for the tolerances, and is for a case at random unless the setting names one.
        """
        from nextbest.advice.estimates import points_and_cases
        from nextbest.advice.feasibility import chance_in_use

        models, _ = self._models_within(fixed)
        points, cases = points_and_cases(models, params)
        return chance_in_use(models, points[0], cases)

    def cross_validate(self, fixed: Mapping[str, Any] | None = None) -> Mapping[str, "Validation"]:
        """A `Validation` for each outcome: how well a model predicts results that it has not seen."""
        from nextbest.advice.estimates import ByName, measured_names
        from nextbest.advice.validation import validation

        models, _ = self._models_within(fixed)
        return ByName(measured_names(models), partial(validation, models))

    def importance(self, outcome: str, fixed: Mapping[str, Any] | None = None) -> dict[str, "Importance"]:
        """The `Importance` to `outcome` of each parameter that is not `fixed`, by name, largest first."""
        from nextbest.advice.estimates import estimates
        from nextbest.advice.importance import importance

        models, region = self._models_within(fixed)
        if np.ndim(estimates(models, models.history.done[0].params)[outcome].mean):
            raise InvalidInput(f"{outcome!r} is an array, and importance is to one number.")
        return importance(models, outcome, region)

    def checks(self, outcome: str, fixed: Mapping[str, Any] | None = None) -> "Checks":
        """The `Checks` of a measured number: pure error, lack of fit, offsets of blocks and interactions."""
        from nextbest.advice.checks import checks

        validation, shares = self.cross_validate(fixed)[outcome], self.importance(outcome, fixed)
        if validation.predicted.is_chance:
            raise InvalidInput(f"{outcome!r} passes or fails, and these checks are of numbers.")
        models, _ = self._models_within(fixed)
        with models.threads():
            return checks(models, outcome, [name for name, each in shares.items() if each.varied])

    def chance_of_gain(self, amount: float, fixed: Mapping[str, Any] | None = None) -> float:
        """The probability that some setting beats the recommended one by more than `amount`."""
        from nextbest.advice.gains import chance_of_gain
        from nextbest.advice.naming import BY_ID
        from nextbest.advice.recommendation import recommendation

        if finite(amount, "The gain") <= 0:
            raise InvalidInput(f"The gain must be a positive number in the objective's units, not {amount}.")
        if len(self.goal.objectives) > 1:
            raise InvalidInput("A gain is measured in one objective, but this study has several.")
        models, region = self._models_within(fixed)
        review = recommendation(models, region, self._asker.settings.search).review(BY_ID)
        belief, amounts = review.models.belief(region), np.array([amount], float)
        with models.threads():
            return chance_of_gain(belief, review.settings_region, review.point, amounts, models.history.seed)

    def worth_testing(self, fixed: Mapping[str, Any] | None = None) -> list[Trial]:
        """The trials that have only a stand-in and deserve the costly test, the most deserving first."""
        from nextbest.advice.stand_ins import worth_testing

        history = self._session.history
        if not (history.goal.stand_ins and history.done):
            return []
        models, region = self._models_within(fixed)
        with models.threads():
            return worth_testing(models, region)

    def to_frame(self) -> "pd.DataFrame":
        """One row for each trial, indexed by id: parameters, outcomes, notes, state, reason and error."""
        return frame_of(self._session.history)

    @property
    def comparisons(self) -> tuple[Comparison, ...]:
        """The answers so far, oldest first."""
        return tuple(self._session.ledger.comparisons)

    @property
    def question(self) -> list[Trial] | None:
        """The options last offered, if they have been neither answered nor skipped."""
        ledger = self._session.ledger
        return None if ledger.question is None else [ledger.trials[number] for number in ledger.question]

    @property
    def skipped(self) -> tuple[tuple[int, ...], ...]:
        """The ids of the options of each question skipped since the last answer, oldest first."""
        return tuple(self._session.ledger.skipped[-1])

    def ask_comparison(self) -> list[Trial]:
        """The two options best worth comparing next. With `Preference(outcomes=...)` they are done trials."""
        from nextbest.advice import preferences

        history = self._session.history
        changes.require_preference(history.goal)
        if history.goal.subjective:
            return self.ask(2)
        if sum(preferences.comparable(trial, history.goal) for trial in history.done) < 2:
            raise NotReady("Comparing outcomes needs two complete results. Tell more first.")
        models = self._models(history)
        assert isinstance(models, OutcomePreferences)
        options = outcome_question(models)
        self._session.record(Offered(options))
        trials = self.trials
        return [trials[number] for number in options]

    def prefer(self, winner: Which, over: Which | Sequence[Which]) -> None:
        """Record that `winner` is better than another option, or than each of a list."""
        losers: Sequence[Any] = over if isinstance(over, list | tuple) else [over]
        self._session.change(changes.compare, [winner, *losers], tie=False)

    def tie(self, first: Which, second: Which) -> None:
        """Record that two options are about as good as each other."""
        self._session.change(changes.compare, [first, second], tie=True)

    def skip(self, *options: Which) -> None:
        """Leave these options, or the open question, unanswered. The next question is another."""
        self._session.change(changes.skip, options)

    def undo(self) -> Comparison | None:
        """Take back the last answer or skip, whose options are the open question again.

        Returns the answer, or None for a skip.
        """
        return self._session.change(changes.undo)

    def retract(self, answer: int) -> Comparison:
        """Take back `comparisons[answer]`, and return it. The open question stays."""
        return self._session.change(changes.retract, answer)

    def ranking(self) -> list["Ranked"]:
        """A `Ranked` for each trial that was compared or measured, the best liked first."""
        from nextbest.advice import preferences

        return preferences.ranking(models) if (models := self._preferences()) else []

    def probability(self, option: Which, over: Which) -> float:
        """The probability that `option` is truly better than `over`."""
        from nextbest.advice import preferences

        models, ledger = self._preferences(), self._session.ledger
        first, second = (changes.find(ledger, each, range(len(ledger.trials))) for each in (option, over))
        return preferences.probability(models, first, second) if models else 0.5

    def disagreements(self) -> list["Disagreement"]:
        """A `Disagreement` for each answer that the others contradict, the least believable first."""
        from nextbest.advice import preferences

        return preferences.disagreements(models) if (models := self._preferences()) else []

    @property
    def context(self) -> tuple[str, ...]:
        """The names that the last ask held `fixed`."""
        return self._session.history.context

    def close(self) -> None:
        """Close the connection to the storage, as leaving `with study:` does. Further use opens another."""
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        goal, states = self.goal, Counter(trial.state for trial in self.trials)
        aims = [f"{type(each).__name__}({each.name!r})" for each in goal.objectives]
        aims = aims or ["Preference()" if goal.preference else "limits"]
        counts = ", ".join(f"{count} {state}" for state, count in states.items()) or "no trials"
        return f"<Study of {', '.join(aims)} over {self.space.dimension} parameters: {counts}>"

    def _repr_html_(self) -> str:
        history = self._session.history
        return summary_html(
            history, [each.trial for each in self.ranking()] if history.goal.preference else self.pareto
        )

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_fitted": None, "_recommended": None}

    def _notify(self, trial: Trial, suggestion: Suggestion | None = None, step: int | None = None) -> None:
        for callback in self._callbacks:
            if step:
                event = Event("step", trial, self.space, step=step)
            else:
                models = partial(self._models, self._session.history)
                event = Event("ask" if suggestion else "tell", trial, self.space, suggestion, models)
            try:
                answer = callback(self, event)
            except Disconnected as error:  # The change that it heard of is stored, and must not be retried.
                raise StorageError(f"Trial {trial.id} is stored, but a callback failed: {error}") from error
            if isinstance(answer, bool | np.bool_) and answer:
                self.stop()

    def _models(self, history: History, context: tuple[str, ...] = ()) -> Models:
        """The models of this history, kept until it changes."""
        if not history.done:
            raise NotReady("There is no result yet. Tell one, or answer a question, first.")
        context, fitted = context or history.context, self._fitted
        if fitted is None or fitted.history is not history or fitted.context != context:
            # Advice is fitted from scratch, so that it depends on the results and not on the asks.
            fitted = self._fitted = models_class(history.goal)(
                history, self._asker.choice.thorough(), context
            )
        return fitted

    def _models_within(self, fixed: Mapping[str, Any] | None) -> tuple[Models, Region]:
        history = self._session.history
        region = real_region(history, fixed)
        return self._models(history, tuple(region.fixed)), region

    def _preferences(self) -> PreferenceModels | None:
        """The models of a preference study, once it has an answer."""
        history = self._session.history
        changes.require_preference(history.goal)
        models = self._models(history) if history.comparisons and history.done else None
        return models if isinstance(models, PreferenceModels) else None


def _callable(label: str, value: Any, *arguments: str) -> Any:
    """`value`, if it can be called with these `arguments`."""
    if isinstance(value, type) or not callable(value):
        raise InvalidInput(
            f"{label} must be a function, or an instance such as TrustRegion(); not {value!r}."
        )
    try:
        with suppress(ValueError):  # Some built-in functions have no signature.
            signature(value, follow_wrapped=False).bind(*arguments)
    except TypeError as error:
        raise InvalidInput(f"{label} must take ({', '.join(arguments)}), but {value!r} does not.") from error
    return value
