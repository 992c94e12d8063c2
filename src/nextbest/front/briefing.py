"""What the front ends tell a user: what to use and how sure that is, the leaders, and what to compare."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Self

from nextbest import Study, Trial
from nextbest.advice.decision import Decision, Worthwhile, checked_worthwhile, decision
from nextbest.advice.forecasts import Forecast, forecasts_from, format_reading, legend
from nextbest.advice.naming import BY_ID, Naming
from nextbest.advice.robustness import Case, ToleranceCost
from nextbest.advice.validation import Verdict
from nextbest.history import Goal
from nextbest.history.trials import leaders as measured_leaders
from nextbest.history.trials import record
from nextbest.study.summary import breach
from nextbest.support.errors import NotReady
from nextbest.support.formatting import format_cell, format_chance, format_list

if TYPE_CHECKING:
    from nextbest.studyfile import StudyFile

# A report names this many experiments to run next, unless it is asked for another number.
NEXT_SHOWN = 3


@dataclass(frozen=True)
class Briefing:
    """All that is said of a recommendation. Front ends print it, and add no judgement of their own.

    `trials` were run at `params`, and `leaders` are the best by measurement. `cautions` are reasons to
    hesitate. `remarks` say why it was chosen, where it was tried and what its chance is. `next_step` is
    the headline of the `decision`, which a preference study does not have. `breaches` say, by id, which
    constraints on parameters a leader breaks.
    """

    params: Mapping[str, Any]
    reason: str
    forecasts: Mapping[str, Forecast]
    trials: tuple[Trial, ...]
    leaders: tuple[Trial, ...]
    chance_feasible: float
    cautions: tuple[str, ...]
    remarks: tuple[str, ...]
    verdicts: Mapping[str, Verdict]
    next_step: str
    decision: Decision | None
    naming: Naming
    breaches: Mapping[int, str]
    cases: tuple[Case, ...]
    tolerance_costs: tuple[ToleranceCost, ...]

    @classmethod
    def of(
        cls,
        study: Study,
        fixed: Mapping[str, Any] | None,
        naming: Naming = BY_ID,
        worthwhile: Worthwhile = None,
    ) -> Self:
        """The briefing within the context `fixed`."""
        advice = study.recommend(fixed)
        review = advice.review(naming)
        remarks = [f"Chosen as {advice.reason}."]
        if done := [trial for trial in advice.trials if trial.state == "done"]:
            remarks.append(
                f"It was tried in {naming(*done)}{_results(study.goal, done, list(review.forecasts))}."
            )
        decided = None
        if not study.goal.preference or worthwhile is not None:
            decided = decision(review, checked_worthwhile(worthwhile, study.goal))
        best = leaders(study, fixed)
        return cls(
            advice.params,
            advice.reason,
            review.forecasts,
            advice.trials,
            tuple(best),
            advice.chance_feasible,
            review.cautions,
            (*remarks, *review.remarks),
            review.verdicts,
            decided.headline if decided else review.next_step,
            decided,
            naming,
            {trial.id: sentence for trial in best if (sentence := breach(study.space, trial.params))},
            review.cases,
            review.tolerance_costs,
        )

    @property
    def is_tried(self) -> bool:
        """Whether the setting has a result."""
        return any(trial.state == "done" for trial in self.trials)

    @property
    def heading(self) -> str:
        """What to call the setting, which says how far to rely on it."""
        if not all(verdict.is_useful for verdict in self.verdicts.values()):
            heading = "The pick of a model that cannot be trusted yet"
        elif self.decision and self.decision.action == "go on":
            heading = "The best so far"
        else:
            heading = "Use this, with caution" if self.cautions else "Use this"
        return heading if self.is_tried else f"{heading} (not tried so far)"

    @property
    def expectation(self) -> str:
        """What to call the `forecasts`."""
        if self.cases or self.tolerance_costs:
            return "Expect in use"
        return f"Expect on a {'repeat' if self.is_tried else 'first try'}"

    @property
    def legend(self) -> str:
        """What the brackets of the `forecasts` mean."""
        return legend(self.forecasts.values())

    @property
    def case_table(self) -> tuple[list[str], list[list[str]]]:
        """The headings and the rows of a table of the `cases`. The last column marks those served badly."""
        first, has_risk = self.cases[0], any(each.chance_feasible < 1 for each in self.cases)
        rows = [
            [*map(format_cell, each.values.values()), *map(str, each.forecasts.values())]
            + [format_chance(each.chance_feasible)] * has_risk
            + ["served badly" * bool(each.fault)]
            for each in self.cases
        ]
        return [*first.values, *first.forecasts, *["Good runs"] * has_risk, "Note"], rows

    def record(self) -> dict[str, Any]:
        """As JSON. With a sheet, each trial also has its `row`, and any `name` and `details`."""

        def named(trial: Trial) -> dict[str, Any]:
            naming = self.naming
            row: dict[str, Any] = {"row": naming.rows[trial.id]} if naming.rows else {}
            row |= {"name": naming.names[trial.id]} if any(naming.names) else {}
            row |= {"details": details} if (details := naming.described(trial)) else {}
            mark = {"breach": self.breaches[trial.id]} if trial.id in self.breaches else {}
            return record(trial) | row | mark

        return {
            "params": self.params,
            "reason": self.reason,
            "tried": self.is_tried,
            "trials": list(map(named, self.trials)),
            "predicted": {name: each._asdict() for name, each in self.forecasts.items()},
            "chance_feasible": self.chance_feasible,
            "cases": [
                vars(case) | {"forecasts": {name: each._asdict() for name, each in case.forecasts.items()}}
                for case in self.cases
            ],
            "tolerance_costs": list(map(asdict, self.tolerance_costs)),
            "cautions": list(self.cautions),
            "remarks": list(self.remarks),
            "next_step": self.next_step,
            "decision": self.decision and asdict(self.decision),
            "best": list(map(named, self.leaders)),
            "model": {
                name: {"is_useful": each.is_useful, "text": each.text} for name, each in self.verdicts.items()
            },
        }


def _results(goal: Goal, trials: Sequence[Trial], names: Sequence[str]) -> str:
    """As in ", which gave yield = 71 and 74; cost = 3 and 3"."""
    cells = {
        name: [format_reading(goal, each, name) for each in trials if name in each.outcomes] for name in names
    }
    gave = "; ".join(f"{name} = {format_list(values)}" for name, values in cells.items() if values)
    cases = "; ".join(
        f"{name} = {format_list([format_cell(each.params[name]) for each in trials])}" for name in goal.across
    )
    return (cases and f", with {cases}") + (gave and f", which gave {gave}")


def naming_of(file: "StudyFile") -> Naming:
    """Trials by their names or their rows, if the study has a sheet."""
    rows = file.sheet.experiments if file.sheet else ()
    return Naming(*([getattr(each, field) for each in rows] for field in ("place", "name", "details")))


def forecasts(
    study: Study, settings: Sequence[Mapping[str, Any]], fixed: Mapping[str, Any] | None = None
) -> dict[str, list[Forecast]]:
    """A forecast for each setting, by every objective and outcome of the goal that has results so far."""
    try:
        estimates = study.predict(list(settings), fixed)
    except NotReady:
        return {}
    return forecasts_from(estimates, study.goal, study.space.names)


def open_question(study: Study, fixed: Mapping[str, Any] | None, shared: Sequence[str]) -> list[Trial]:
    """The two options that await an answer in this context; failing that, two new ones."""
    waiting = study.question or []
    if not study.goal.subjective:
        return waiting or study.ask_comparison()
    if len(waiting) == 2 and all(trial.is_within(fixed) for trial in waiting):
        return waiting
    return study.ask(2, fixed=fixed, shared=shared)


def leaders(study: Study, fixed: Mapping[str, Any] | None) -> list[Trial]:
    """The best trial or the trade-off front, of those in the context; or the favourite option."""
    if study.goal.preference:
        return ranked_within(study, fixed)[:1]
    front = measured_leaders(study.goal, (trial for trial in study.trials if trial.is_within(fixed)))
    return front[:1] if len(study.goal.objectives) == 1 else front


def ranked_within(study: Study, fixed: Mapping[str, Any] | None) -> list[Trial]:
    """The compared options of this context, the best liked first."""
    return [ranked.trial for ranked in study.ranking() if ranked.trial.is_within(fixed)]


def chances(study: Study, ranked: Sequence[Trial]) -> list[tuple[Trial, str]]:
    """Each option with its chance of being better than the first, as a percentage."""
    return [
        (trial, format_chance(study.probability(trial, over=ranked[0])) if place else "")
        for place, trial in enumerate(ranked)
    ]
