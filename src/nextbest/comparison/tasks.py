"""What the methods are compared on: a function of the user's, or one of `nextbest.problems`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np

from nextbest.history import Goal, Maximize, Minimize, Objective, Preference
from nextbest.numerics.arrays import Array
from nextbest.problems import ConstrainedProblem, GaussianNoise, MultiObjectiveProblem, Problem
from nextbest.space import Real
from nextbest.support.errors import InvalidInput
from nextbest.support.scalars import finite, ordered, shown

Function: TypeAlias = Callable[[Mapping[str, Any]], Any]
AnyProblem: TypeAlias = Problem | ConstrainedProblem | MultiObjectiveProblem


@dataclass(frozen=True)
class Task:
    """See `compare`. `function_for(seed)` is the function of the runs with that seed.

    `reference` (M,) is there if and only if there are several objectives.
    """

    function_for: Callable[[int], Function]
    space: Any
    aim: tuple[Objective, ...] | Preference
    optimum: float | None
    truth: Function | None
    reference: Array | None = None
    constraints: tuple[str, ...] = ()

    @property
    def measure(self) -> Objective:
        """The one number by which runs are scored."""
        if isinstance(self.aim, Preference):
            return Maximize("utility")
        return self.aim[0] if self.reference is None else Maximize("hypervolume")

    @classmethod
    def of_function(
        cls, function: Any, space: Any, objective: Any, optimum: Any, truth: Any, reference: Any
    ) -> Self:
        """Check what `compare` was given."""
        if not callable(function):
            raise InvalidInput(f"compare needs a function of the parameters, not {shown(function)}.")
        if space is None or objective is None:
            raise InvalidInput(
                "compare needs a space and an objective, unless it is given a problem such as hartmann6()."
            )
        if not (truth is None or callable(truth)):
            raise InvalidInput(f"truth must be a function of the parameters, not {shown(truth)}.")
        goal = Goal.of(objective)
        if goal.preference and not goal.subjective:
            raise InvalidInput(f"compare takes objectives, or Preference() alone; not {objective!r}.")
        optimum = None if optimum is None else finite(optimum, "The optimum")
        aim = goal.preference or goal.objectives
        return cls(lambda seed: function, space, aim, optimum, truth, _reference(goal.objectives, reference))

    @classmethod
    def of_problem(cls, problem: AnyProblem, **unwanted: Any) -> Self:
        """Its parameters are x0, x1, …, its objectives y or y0, y1, …, and its constraints c0, c1, …."""
        for name in (name for name, given in unwanted.items() if given is not None):
            raise InvalidInput(
                f"{problem.name} is a whole problem, so compare takes no {name} with it. "
                "Write compare(problem, methods=..., budget=...)."
            )
        space = {f"x{index}": Real(low, high) for index, (low, high) in enumerate(problem.bounds.tolist())}
        exact = replace(problem, noise=None) if isinstance(problem, Problem) else problem
        function_for, truth = partial(_function_of, problem), partial(_outcomes, exact)
        if isinstance(problem, MultiObjectiveProblem):
            reference = np.asarray(problem.reference, dtype=float)
            aim = tuple(
                Minimize(f"y{index}", threshold=each) for index, each in enumerate(reference.tolist())
            )
            return cls(function_for, space, aim, problem.hypervolume, truth, reference)
        count = len(problem.constraints(problem.minimizer)) if isinstance(problem, ConstrainedProblem) else 0
        constraints = tuple(f"c{index} <= 0" for index in range(count))
        return cls(function_for, space, (Minimize("y"),), problem.optimum, truth, constraints=constraints)


def _reference(objectives: tuple[Objective, ...], given: Any) -> Array | None:
    if len(objectives) < 2:
        if given is not None:
            raise InvalidInput("reference= is for the hypervolume of several objectives. Leave it out.")
        return None
    values = [each.threshold for each in objectives] if given is None else ordered(given, "reference")
    if len(values) != len(objectives) or any(each is None for each in values):
        raise InvalidInput(
            "The hypervolume is measured from a reference point. Give reference= with the worst value of "
            f"interest for each of {[each.name for each in objectives]}, or give each a threshold."
        )
    return np.array([finite(each, "A value of reference") for each in values])


def _function_of(problem: AnyProblem, seed: int) -> Function:
    """Each seed has noise of its own, which does not depend on what was run before or in which process."""
    if isinstance(problem, Problem) and isinstance(problem.noise, GaussianNoise):
        problem = replace(problem, noise=replace(problem.noise, run=seed))
    return partial(_outcomes, problem)


def _outcomes(problem: AnyProblem, params: Mapping[str, Any]) -> dict[str, float]:
    x = [params[f"x{index}"] for index in range(problem.dimension)]
    if isinstance(problem, MultiObjectiveProblem):
        return _numbered("y", problem(x))
    limits = _numbered("c", problem.constraints(x)) if isinstance(problem, ConstrainedProblem) else {}
    return {"y": float(problem(x)), **limits}


def _numbered(letter: str, values: Array) -> dict[str, float]:
    return {f"{letter}{index}": float(value) for index, value in enumerate(values)}
