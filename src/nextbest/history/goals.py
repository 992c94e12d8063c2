"""What a study is after."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from nextbest.history.formulas import Formula
from nextbest.history.kinds import Binary, Kind, kinds_from_json, kinds_to_json
from nextbest.space import Expression, Space
from nextbest.space.scenarios import check_scenarios
from nextbest.support.errors import InvalidInput, closest, did_you_mean
from nextbest.support.scalars import checked_count, finite, ordered, shown, whole

# The most objectives that a study can have.
MAX_OBJECTIVES = 32
# The most steps that a trial can report.
MAX_STEPS = 100_000
# In a cost, this is the measured time, unless an outcome or a parameter has the name.
DURATION = "duration"
# The fields of `Goal` that are keywords of `Study`. They are stored only if they are given.
OPTIONS = ("steps", "resumable", "cost", "stand_ins", "across", "tolerances")

OutcomeConstraint: TypeAlias = str | Callable[[Mapping[str, Any]], Any]


@dataclass(frozen=True)
class Objective:
    """The outcome called `name`; or, with `of`, a number computed from outcomes and parameters.

    `of` is an expression, or a NumPy function that takes them as one mapping. The function's arrays may have
    extra leading axes. With several objectives, results no better than `threshold` are of no interest.
    With cases or tolerances, the aim is its mean over them, or that over their `worst` share: 0 is the worst.
    """

    name: str
    of: str | Callable[[Mapping[str, Any]], Any] | None = None
    threshold: float | None = None
    worst: float | None = field(default=None, kw_only=True)
    sign: ClassVar[int]

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise InvalidInput(
                f"An objective's name must be text, such as Minimize('loss'), not {self.name!r}."
            )
        if self.threshold is not None:
            finite(self.threshold, f"The threshold of {self.name!r}")
        if self.worst is not None and not 0 <= finite(self.worst, f"The worst share of {self.name!r}") <= 1:
            raise InvalidInput(f"worst is a share from 0 to 1, such as 0.25 for a quarter; not {self.worst}.")
        if self.of is not None and self.name in (self.formula.names or ()):
            raise InvalidInput(f"The objective {self.name!r} is computed from itself. Give it another name.")

    @property
    def share(self) -> float:
        """The share of the scenarios whose mean counts."""
        return 1.0 if self.worst is None else float(self.worst)

    @property
    def formula(self) -> Formula:
        """The objective's value, in the user's direction."""
        label = f"The objective {self.name!r}"
        if self.of is None:
            return Formula.reading(label, self.name)
        if callable(self.of):
            return Formula(label, self.of)
        return Formula.expressing(label, Expression(self.of))


class Maximize(Objective):
    """An objective for which higher is better. See `Objective`."""

    sign = 1


class Minimize(Objective):
    """An objective for which lower is better. See `Objective`."""

    sign = -1


@dataclass(frozen=True)
class Preference:
    """The goal of finding what a person likes best, from their comparisons.

    With `challenge`, each question sets the favourite so far against new options. With `outcomes`,
    experiments measure those, and the person compares the measurements.
    """

    outcomes: Sequence[str] | None = None
    challenge: bool = False

    def __post_init__(self) -> None:
        if self.outcomes is None:
            return
        names = ordered(self.outcomes, "Preference's outcomes")
        if not names or not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
            raise InvalidInput(f"Preference's outcomes must be different names, not {self.outcomes!r}.")
        object.__setattr__(self, "outcomes", names)


@dataclass(frozen=True)
class Goal:
    """`objectives` or a `preference`, `constraints` on outcomes, and the `kinds` of outcomes by name.

    An outcome that a constraint such as 'stable == 1' tests is `Binary`, whether or not it was declared.
    With neither, the constraints are the whole goal. The other fields are as for `Study`.
    """

    objectives: tuple[Objective, ...]
    preference: Preference | None
    constraints: tuple[OutcomeConstraint, ...]
    kinds: Mapping[str, Kind] = field(default_factory=dict, hash=False)
    steps: int | None = None
    cost: str | None = None
    stand_ins: Mapping[str, str] = field(default_factory=dict, hash=False)
    across: tuple[str, ...] = ()
    tolerances: Mapping[str, float] = field(default_factory=dict, hash=False)
    resumable: bool = False

    @property
    def has_scenarios(self) -> bool:
        """Whether a setting must hold up across cases or within tolerances."""
        return bool(self.across or self.tolerances)

    @property
    def is_limits_only(self) -> bool:
        """Whether the aim is just to meet the constraints."""
        return not (self.objectives or self.preference)

    @cached_property
    def cost_formula(self) -> Formula | None:
        """What a trial costs, if that was said."""
        if self.cost is None:
            return None
        return Formula.expressing(f"The cost {self.cost!r}", Expression(self.cost))

    @classmethod
    def of(
        cls,
        objective: Any,
        constraints: Iterable[OutcomeConstraint] | OutcomeConstraint = (),
        outcomes: Mapping[str, Kind] | None = None,
        **options: Any,
    ) -> Self:
        """The goal for what `Study` was given. An option that is None keeps its default."""
        listed = _listed(constraints)
        kinds = all_kinds(outcomes, listed)
        options = {name: value for name, value in options.items() if value is not None}
        if isinstance(objective, Preference):
            goal = cls((), objective, listed, kinds, **options)
        else:
            is_absent = listed and (objective is None or objective in ([], ()))
            goal = cls(() if is_absent else _checked_objectives(objective), None, listed, kinds, **options)
        return goal._with_checked_options()._with_checked_scenarios()

    def _with_checked_scenarios(self) -> Self:
        across = (self.across,) if isinstance(self.across, str) else ordered(self.across, "across")
        if not all(isinstance(name, str) for name in across) or len(set(across)) < len(across):
            raise InvalidInput(f"across must name different parameters, not {shown(self.across)}.")
        if not isinstance(self.tolerances, Mapping):
            raise InvalidInput(
                f"tolerances must map names to amounts, as in {{'temp': 3}}; not {shown(self.tolerances)}."
            )
        tolerances = {
            name: finite(each, f"The tolerance of {name!r}") for name, each in self.tolerances.items()
        }
        for name in (name for name, width in tolerances.items() if width < 0):
            raise InvalidInput(
                f"The tolerance of {name!r} is an amount either way, so it cannot be negative."
            )
        if (across or tolerances) and self.preference:
            raise InvalidInput("across= and tolerances= need an objective or limits, and not a Preference.")
        if across and self.steps:
            raise InvalidInput(
                "steps= cannot go with across=, since a hard case would be stopped as a poor setting. "
                "Make the steps a parameter with fidelity=True."
            )
        if not (across or tolerances) and any(each.worst is not None for each in self.objectives):
            raise InvalidInput("worst= is a share of the cases, so it needs across= or tolerances=.")
        return replace(self, across=across, tolerances=tolerances)

    def _with_checked_options(self) -> Self:
        steps, cost, stand_ins = self.steps, self.cost, self.stand_ins
        if steps is not None:
            steps = checked_count("steps", whole(steps, "steps"), least=2, most=MAX_STEPS)
            if not self.objectives:
                raise InvalidInput("steps= follows the curves of objectives, so the study needs one.")
        if not isinstance(self.resumable, bool) or (self.resumable and not steps):
            raise InvalidInput(
                "resumable is True or False, and only a study with steps= has trials to resume."
            )
        if cost is not None and (not isinstance(cost, str) or self.subjective):
            raise InvalidInput(
                f"cost must be an expression such as 'rows * epochs' or 'duration', in a study that measures "
                f"something; not {shown(cost)}."
            )
        if not isinstance(stand_ins, Mapping):
            raise InvalidInput(
                f"stand_ins must map each expensive outcome to a cheap one, not {shown(stand_ins)}."
            )
        for expensive, cheap in stand_ins.items():
            if expensive not in self.stated_names:
                advice = did_you_mean(expensive, self.stated_names)
                raise InvalidInput(
                    f"stand_ins names {shown(expensive)}, which the goal does not read. {advice}"
                )
            if not isinstance(cheap, str) or cheap == expensive:
                raise InvalidInput(
                    f"The stand-in for {expensive!r} must name another outcome, not {shown(cheap)}."
                )
        return replace(self, steps=steps, stand_ins=dict(stand_ins))

    @cached_property
    def formulas(self) -> tuple[Formula, ...]:
        """Each objective's value."""
        return tuple(objective.formula for objective in self.objectives)

    @cached_property
    def computed(self) -> dict[str, Formula]:
        """The objectives that have an `of`, by name."""
        pairs = zip(self.objectives, self.formulas, strict=True)
        return {objective.name: formula for objective, formula in pairs if objective.of is not None}

    @cached_property
    def plain_names(self) -> tuple[str, ...]:
        """The names of the other objectives, which are outcomes themselves."""
        return tuple(objective.name for objective in self.objectives if objective.of is None)

    @cached_property
    def stated_names(self) -> tuple[str, ...]:
        """The outcomes and parameters that the goal is known to read, without running any function."""
        return tuple(dict.fromkeys(name for formula in self.all_formulas for name in formula.names or ()))

    @cached_property
    def margins(self) -> tuple[Formula, ...]:
        """Numbers that are all at least 0 where the constraints hold."""
        return tuple(margin.given(self.computed) for each in self.constraints for margin in _margins(each))

    def known_constraints(self, parameters: Sequence[str]) -> list[str]:
        """The constraints that read only `parameters`, and so can simply be obeyed."""
        texts = [each for each in self.constraints if isinstance(each, str)]
        return [text for text in texts if set(Expression(text).names) <= set(parameters)]

    def measured_margins(self, parameters: Sequence[str]) -> list[Formula]:
        """The margins of the other constraints."""
        if (key := tuple(parameters)) not in self._measured_margins:
            margins = (margin for each in self._measured(parameters) for margin in _margins(each))
            self._measured_margins[key] = [margin.given(self.computed) for margin in margins]
        return self._measured_margins[key]

    @cached_property
    def _measured_margins(self) -> dict[tuple[str, ...], list[Formula]]:
        return {}

    def measured_verdicts(self, parameters: Sequence[str]) -> list[Formula]:
        """For each of those, 1 where it holds. Unlike a margin, it tells < from <=."""
        tests = (each if callable(each) else Expression(each) for each in self._measured(parameters))
        return [Formula("", test).given(self.computed) for test in tests]

    def _measured(self, parameters: Sequence[str]) -> list[OutcomeConstraint]:
        known = self.known_constraints(parameters)
        return [each for each in self.constraints if each not in known]

    @property
    def subjective(self) -> bool:
        """Whether a person compares the settings themselves, so that nothing is measured."""
        return self.preference is not None and self.preference.outcomes is None

    def require_measurements(self, message: str) -> None:
        """Refuse, with this `message`, what makes no sense if nothing is measured."""
        if self.subjective:
            raise InvalidInput(message)

    @cached_property
    def all_formulas(self) -> tuple[Formula, ...]:
        """Everything that reads outcomes."""
        compared = (self.preference and self.preference.outcomes) or ()
        readings = (Formula.reading("The preference", name) for name in compared)
        return (*self.formulas, *self.margins, *readings)

    def readers(self, values: Mapping[str, Any]) -> dict[str, Formula]:
        """A formula that reads it, for each name that is read. Functions are run on one trial's `values`."""
        return {name: formula for formula in self.all_formulas[::-1] for name in formula.reads(values)}

    @cached_property
    def functions(self) -> dict[str, Formula]:
        """The objectives and constraints that are the user's functions, by the names that are stored."""
        constraints = {
            self._function_name(index): Formula("", each).given(self.computed)
            for index, each in enumerate(self.constraints)
            if callable(each)
        }
        return {name: each for name, each in self.computed.items() if each.names is None} | constraints

    def check_against(self, space: Space) -> None:
        """Refuse a goal that cannot go with `space`."""
        parameters = space.names
        outcomes = [objective.name for objective in self.objectives]
        outcomes += (self.preference and self.preference.outcomes) or ()
        if shared := [name for name in outcomes if name in parameters]:
            raise InvalidInput(
                f"{shared[0]!r} names both a parameter and an outcome. Rename one; "
                f"to optimise a parameter itself, write Minimize('another name', of='`{shared[0]}`')."
            )
        for formula in self.computed.values():
            for name in self.computed.keys() & set(formula.names or ()):
                raise InvalidInput(f"{formula.label} reads {name!r}, which is computed too. Write that out.")
        for text in self.known_constraints(parameters):
            try:
                Expression(text).margins()
            except InvalidInput:
                raise InvalidInput(
                    f"The constraint {text!r} reads only parameters, and is not an inequality. "
                    "Give it to the space instead: Space(parameters, constraints=[...])."
                ) from None
            space.coding.condition(text, "The constraint")
        self._check_kinds(parameters)
        if self.has_scenarios:
            known = [*space.constraints, *self.known_constraints(parameters)]
            check_scenarios(Space(space.parameters, known), self.across, self.tolerances)
        if self.is_limits_only and not self.measured_margins(parameters):
            raise InvalidInput("The constraints read only parameters, so there is no aim. Give an objective.")
        for name in {*self.stand_ins, *self.stand_ins.values()} & set(parameters):
            raise InvalidInput(f"stand_ins names {name!r}, which is a parameter and not an outcome.")
        if space.full_fidelity:
            self.require_measurements("Preference() measures nothing, so it has no use for a fidelity.")
        if self.cost_formula and set(names := self.cost_formula.names or ()) <= set(parameters):
            self._check_cost(space, names)
        if margins := self.measured_margins(parameters):
            self.require_measurements(
                f"{margins[0].label} needs a measurement, but Preference() measures nothing. "
                "Name what is measured with Preference(outcomes=[...]), or give the constraint to Space."
            )

    def _check_cost(self, space: Space, names: Sequence[str]) -> None:
        """Try a cost that reads only the parameters `names` all over the space."""
        assert self.cost_formula
        points = space.region(space.full_fidelity).sample(64, np.random.default_rng(0))
        for point in points:
            setting = space.decode(point)
            cost = self.cost_formula.value(dict.fromkeys(names, np.nan) | setting)
            if not cost > 0:
                raise InvalidInput(
                    f"{self.cost_formula.label} must be positive, but is {cost:g} at {shown(setting)}. "
                    "A parameter that may be inactive needs where(condition, name, 0)."
                )

    def _check_kinds(self, parameters: Sequence[str]) -> None:
        for name in self.kinds:
            if name in parameters or name in self.computed:
                what = "a parameter" if name in parameters else "computed with of="
                raise InvalidInput(f"{name!r} is {what}, but only what is measured can be Bounded or Binary.")
        if self.kinds:
            self.require_measurements("Preference() measures nothing, so it has no outcomes to declare.")
        read = [name for name in self.stated_names if name not in parameters]
        for name in self.kinds.keys() - read:
            # Names such as conc_1 and conc_2 are alike on purpose.
            self.refuse_misspelt_kind(name, [each for each in read if each[:-1] != name[:-1]])

    def refuse_misspelt_kind(self, declared: str, names: Iterable[str]) -> None:
        """Refuse a `declared` name that looks like a typo for one of `names` that has no kind."""
        for close in closest(declared, (name for name in names if name not in self.kinds), cutoff=0.8):
            raise InvalidInput(
                f"outcomes declares {declared!r}, which nothing reads. Did you mean {close!r}?"
            )

    def to_json(self) -> dict[str, Any]:
        """Plain data. Functions are recorded by name only."""
        preference = None
        if self.preference:
            outcomes = self.preference.outcomes and list(self.preference.outcomes)
            preference = {"outcomes": outcomes, "challenge": bool(self.preference.challenge)}
        optional = {"outcomes": kinds_to_json(self.kinds)} | {key: getattr(self, key) for key in OPTIONS}
        return {
            "objectives": [
                {
                    "name": one.name,
                    "direction": "maximize" if one.sign > 0 else "minimize",
                    "of": {"function": one.name} if callable(one.of) else one.of,
                    "threshold": None if one.threshold is None else float(one.threshold),
                }
                | ({} if one.worst is None else {"worst": one.share})
                for one in self.objectives
            ],
            "preference": preference,
            "constraints": [
                {"function": self._function_name(index)} if callable(each) else each
                for index, each in enumerate(self.constraints)
            ],
        } | {key: value for key, value in optional.items() if value}

    @classmethod
    def from_json(cls, data: Mapping[str, Any], callables: Mapping[str, Any]) -> Self:
        """The goal that `to_json` wrote, with its functions taken from `callables`."""

        def revived(entry: Any) -> Any:
            if not isinstance(entry, dict):
                return entry
            if (name := entry["function"]) not in callables:
                raise InvalidInput(
                    f"This study was given a function, {name!r}. Pass it again: callables={{{name!r}: ...}}."
                )
            return callables[name]

        objectives = [
            (Maximize if one["direction"] == "maximize" else Minimize)(
                one["name"], revived(one["of"]), one["threshold"], worst=one.get("worst")
            )
            for one in data["objectives"]
        ]
        constraints, kinds = map(revived, data["constraints"]), kinds_from_json(data.get("outcomes", {}))
        options = {name: data.get(name) for name in OPTIONS}
        aim = Preference(**data["preference"]) if data["preference"] else objectives
        return cls.of(aim, constraints, kinds, **options)

    def _function_name(self, index: int) -> str:
        """A constraint's own name, unless it has none or shares it."""
        names = [getattr(each, "__name__", "") for each in self.constraints]
        unique = [*names, *self.computed].count(names[index]) == 1
        return names[index] if unique and names[index].isidentifier() else f"constraint {index + 1}"


def _checked_objectives(given: Any) -> tuple[Objective, ...]:
    objectives = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not objectives or not all(isinstance(one, Maximize | Minimize) for one in objectives):
        raise InvalidInput(
            "The objective must be Minimize('name'), Maximize('name'), a list of those, or "
            f"Preference(); not {shown(given)}. With constraints=, it may be left out."
        )
    names = [one.name for one in objectives]
    if len(set(names)) < len(names):
        raise InvalidInput(f"Two objectives share a name: {names}.")
    if len(names) > MAX_OBJECTIVES:
        raise InvalidInput(f"There are {len(names)} objectives; the limit is {MAX_OBJECTIVES}.")
    return objectives


def _listed(constraints: Any) -> tuple[OutcomeConstraint, ...]:
    single = isinstance(constraints, str) or callable(constraints)
    listed = (constraints,) if single else ordered(() if constraints is None else constraints, "constraints")
    for each in listed:
        if not (isinstance(each, str) or callable(each)):
            raise InvalidInput(
                f"An outcome constraint is an expression such as 'impurity <= 2', or a function; not "
                f"{shown(each)}. Constraints on parameters go to Space."
            )
    return listed


def all_kinds(declared: Any, constraints: Iterable[OutcomeConstraint]) -> dict[str, Kind]:
    """The `declared` kinds, and `Binary` for each outcome that a constraint tests for a pass or a fail."""
    example = "as in outcomes={'yield': Bounded(0, 100), 'stable': Binary()}"
    if not isinstance(declared, Mapping | None):
        raise InvalidInput(f"outcomes must map names to kinds, {example}; not {shown(declared)}.")
    kinds = dict(declared or {})
    for name, kind in kinds.items():
        if not (isinstance(name, str) and isinstance(kind, Kind)):
            raise InvalidInput(f"outcomes must map names to kinds, {example}; not {name!r} to {shown(kind)}.")
    for text in (each for each in constraints if isinstance(each, str)):
        for name in (each.names[0] for each in Expression(text).clauses() if _wanted(each) is not None):
            if kinds.setdefault(name, Binary()) != Binary():
                raise InvalidInput(
                    f"The constraint {text!r} tests for a pass or a fail, but {name!r} is {kinds[name]}. "
                    "Write an inequality, or declare it Binary()."
                )
    return kinds


def _wanted(clause: Expression) -> bool | None:
    """Whether a clause such as 'stable == 1' or 'not stable' asks for a pass; None for any other clause."""
    operator, sides = clause.operator, clause.operands
    if operator == "name" or (operator == "not" and sides[0].operator == "name"):
        return operator == "name"
    values = {side.operator: side.value for side in sides}
    if operator in ("==", "!=") and values.keys() == {"name", "constant"} and values["constant"] in (0, 1):
        return bool(values["constant"]) == (operator == "==")
    return None


def _margin(clause: Expression) -> Expression:
    if (wanted := _wanted(clause)) is None:
        return clause.margins()[0]
    name = next(part.text for part in clause.parts() if part.operator == "name")
    return Expression(f"{name} - 0.5" if wanted else f"0.5 - {name}")


def _margins(constraint: OutcomeConstraint) -> list[Formula]:
    if not callable(constraint):
        label = f"The constraint {constraint!r}"
        return [Formula.expressing(label, _margin(each)) for each in Expression(constraint).clauses()]
    label = f"The constraint {getattr(constraint, '__name__', constraint)!r}"
    return [Formula(label, partial(_step, label, constraint))]


def _step(label: str, holds: Callable[[Mapping[str, Any]], Any], values: Mapping[str, Any]) -> Any:
    """The margin, 1 or -1, of a constraint whose function says only whether it holds."""
    verdict = np.asarray(holds(values))
    if verdict.dtype != bool:
        raise InvalidInput(
            f"{label} must return True where it holds, as in lambda o: o['y'] <= 2; not numbers."
        )
    return np.where(verdict, 1.0, -1.0)
