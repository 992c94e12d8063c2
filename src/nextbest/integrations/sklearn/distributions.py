"""scikit-learn's `param_distributions` as a space."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Real as Number
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import randint, rv_discrete
from sklearn.utils._param_validation import Interval

from nextbest import Categorical, Integer, InvalidInput, Real, Space
from nextbest.space import Parameter
from nextbest.support.scalars import is_number

# The probability left out at each end of a distribution. An end may be infinite, or a value that an
# estimator refuses and random search never draws, such as C = 0.
TAIL = 1e-3
# How many values stand for a discrete distribution, or for one that can only be sampled.
REPRESENTATIVES = 500
# Which dict of a list a candidate comes from. No estimator has a parameter with a space in its name.
GRID = "which grid"


class Dimension(NamedTuple):
    """What is searched, unless there is only one value; and the maps to the estimator's value and back."""

    parameter: Parameter | None
    value: Callable[[Any], Any] = lambda value: value
    place: Callable[[Any], Any] = lambda value: value

    def guessing(self, own: Sequence[Any]) -> "Dimension":
        """With the estimator's setting as the guess, if there is no other and the search can give it back.

        `own` holds the ways to write that setting. The type must come back too, since 1 is often a count
        where 1.0 is a share.
        """
        if self.parameter is None or self.parameter.has_guess:
            return self
        for value in own:
            with suppress(TypeError, ValueError):
                parameter = replace(self.parameter, guess=self.place(value))
                if _printed(self.value(parameter.guess)) == _printed(value):
                    return self._replace(parameter=parameter)
        return self


class Grids:
    """One dict of distributions, or a list of them: then each dict's parameters are conditional on it.

    `own` are the estimator's settings, as `own_settings` gives them.
    """

    def __init__(
        self, distributions: Any, random_state: np.random.RandomState, own: Mapping[str, Sequence[Any]] = {}
    ) -> None:
        grids = [distributions] if isinstance(distributions, Mapping) else distributions
        if not grids or not all(isinstance(grid, Mapping) for grid in grids):
            raise InvalidInput(f"param_distributions must be a dict or a list of dicts, not {grids!r}.")
        self._grids = [
            {name: _dimension(name, grid[name], random_state) for name in sorted(grid)} for grid in grids
        ]
        for grid in self._grids:
            grid |= {name: each.guessing(own[name]) for name, each in grid.items() if name in own}

    def space(self) -> Space:
        """The space whose settings `candidate` takes."""
        several, parameters = len(self._grids) > 1, {}
        for index, grid in enumerate(self._grids):
            for name, (parameter, *_) in grid.items():
                if parameter and several:
                    if parameter.when:
                        raise InvalidInput(f"{name!r} has when=, which needs one dict, not a list of them.")
                    parameter = replace(parameter, when=f"`{GRID}` == {index}")
                if parameter:
                    parameters[self._alias(index, name)] = parameter
        if several or not parameters:
            parameters[GRID] = Categorical(range(len(self._grids)))
        return Space(parameters)

    def candidate(self, setting: Mapping[str, Any]) -> dict[str, Any]:
        """The estimator's parameters for a setting of `space`."""
        index = setting.get(GRID, 0)
        return {
            name: value(setting.get(self._alias(index, name)))
            for name, (parameter, value, _) in self._grids[index].items()
            if parameter is None or self._alias(index, name) in setting
        }

    def _alias(self, index: int, name: str) -> str:
        return f"{name} in grid {index}" if len(self._grids) > 1 else name


def own_settings(estimator: Any) -> dict[str, list[Any]]:
    """Each setting of `estimator`, and then the same number in the other type, if that means the same.

    It does where scikit-learn declares a parameter to be any real number, with no rule for integers.
    """
    settings, own = estimator.get_params(), {}
    for name, value in settings.items():
        path, _, key = name.rpartition("__")
        constraints = getattr(settings.get(path, estimator), "_parameter_constraints", {}).get(key, [])
        types = {each.type for each in constraints if isinstance(each, Interval)}
        is_either = types == {Number} and is_number(value) and float(value).is_integer()
        own[name] = [value, float(value), int(value)] if is_either else [value]
    return own


def _dimension(name: str, given: Any, random_state: np.random.RandomState) -> Dimension:
    if isinstance(given, Parameter):
        return Dimension(given)
    match given:
        case (Number() as low, Number() as high, "uniform" | "log-uniform" as prior):
            raise InvalidInput(
                f"{name!r} is {given!r}, which is a range in scikit-optimize but three values here. "
                f"Write Real({low}, {high}, log={prior != 'uniform'}), or Integer(...)."
            )
    family = getattr(given, "dist", given)
    if isinstance(family, type(randint)):
        first, last = map(int, given.support())
        return Dimension(Integer(first, last)) if first < last else _listed([first])
    if isinstance(family, rv_discrete):
        quantiles = given.ppf(np.linspace(TAIL, 1 - TAIL, REPRESENTATIVES)).tolist()
        return _listed([int(value) if float(value).is_integer() else value for value in quantiles])
    if hasattr(given, "ppf"):
        return _continuous(given)
    if hasattr(given, "rvs"):
        return _listed([given.rvs(random_state=random_state) for _ in range(REPRESENTATIVES)])
    if isinstance(given, Iterable) and not isinstance(given, str) and (values := list(given)):
        return _listed(values)
    raise InvalidInput(
        f"The values of {name!r} are {given!r}. Give a list that is not empty, a distribution with `rvs`, "
        "or a parameter such as Real(0, 1)."
    )


def _listed(values: Sequence[Any]) -> Dimension:
    """Numbers are searched in order of size, and anything else as choices."""
    numeric = all(
        isinstance(each, Number) and not isinstance(each, bool) and not math.isnan(each) for each in values
    )
    # 1 and 1.0 are kept apart, since scikit-learn often reads one as a count and the other as a share.
    keyed = {(type(each), each if numeric or isinstance(each, str) else id(each)): each for each in values}
    distinct = sorted(keyed.values()) if numeric else list(keyed.values())
    if len(distinct) == 1:
        return Dimension(None, lambda _: distinct[0])
    indices = Integer(0, len(distinct) - 1) if numeric else Categorical(range(len(distinct)))
    return Dimension(
        indices, distinct.__getitem__, lambda own: [*map(_printed, distinct)].index(_printed(own))
    )


def _printed(value: Any) -> str:
    """A search clones its estimator's settings, so they are known by how they print."""
    return repr(value.item() if isinstance(value, np.generic) else value)


def _continuous(given: Any) -> Dimension:
    """Searching the quantile keeps the distribution's own scale: logarithmic for loguniform."""
    exact: dict[float, Any] = {}

    def place(own: Any) -> float:
        is_float = isinstance(own, float | np.floating)
        if not (is_float and hasattr(given, "cdf") and given.ppf(0) <= own <= given.ppf(1)):
            raise ValueError(own)
        exact[quantile := float(np.clip(given.cdf(own), TAIL, 1 - TAIL))] = float(own)
        return quantile

    return Dimension(
        Real(TAIL, 1 - TAIL), lambda at: exact[at] if at in exact else float(given.ppf(at)), place
    )
