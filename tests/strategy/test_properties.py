"""On random spaces, constraints and histories, a suggestion is in bounds, on its step, feasible and new."""

import itertools
import math
from decimal import Decimal

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from nextbest import (
    Categorical,
    Integer,
    Minimize,
    NoFeasiblePoint,
    Ordinal,
    Real,
    Space,
    SpaceExhausted,
    Study,
)
from nextbest.acquisition import UCB, Thompson

LOWS, STEPS = st.sampled_from([-3, 0, 0.1, 250]), st.sampled_from([0.1, 0.25, 2])
NUMBERS = st.one_of(
    st.builds(lambda low, width: Real(low, low + width), LOWS, st.sampled_from([1e-3, 1, 1e4])),
    st.builds(
        lambda low, step, n: Real(low, round(low + n * step, 9), step=step), LOWS, STEPS, st.integers(1, 30)
    ),
    st.builds(lambda low: Real(low, low * 1e4, log=True), st.sampled_from([1e-6, 0.3])),
    st.builds(lambda low, step, n: Integer(low, low + n * step, step=step), *[st.integers(1, 5)] * 3),
    st.just(Integer(1, 64, log=True)),
)
EXTRAS = st.sampled_from(
    [
        {},
        {"size": Ordinal([1, 4, 16])},
        {"kind": Categorical(["x", True, None]), "depth": Integer(1, 3, when="kind == 'x'")},
    ]
)
RESULTS = st.one_of(st.floats(-10, 10), st.sampled_from([0.0, 1.0, 1e30, -1e-30, math.nan]))


@st.composite
def problems(draw):
    """Parameters, and constraints both as text and as functions of a setting."""
    numbers = {
        f"p{index}": each for index, each in enumerate(draw(st.lists(NUMBERS, min_size=2, max_size=3)))
    }
    first, second = numbers["p0"], numbers["p1"]
    a, b = (each.low + draw(st.floats(-0.1, 1)) * (each.high - each.low) for each in (first, second))
    slack = 1e-9 * max(1, abs(a), abs(b))
    rules = {
        f"p0 + 2 * p1 <= {a + 2 * b!r}": lambda p: p["p0"] + 2 * p["p1"] <= a + 2 * b + 3 * slack,
        f"p0 - p1 >= {a - b!r}": lambda p: p["p0"] - p["p1"] >= a - b - 2 * slack,
        f"p0 * p1 <= {a * b!r}": lambda p: p["p0"] * p["p1"] <= a * b,
        f"p0 + p1 == {first.low + second.high!r}": lambda p: math.isclose(
            p["p0"] + p["p1"], first.low + second.high, rel_tol=1e-9, abs_tol=1e-9
        ),
    }
    chosen = draw(st.lists(st.sampled_from(list(rules)), max_size=2, unique=True))
    return numbers | draw(EXTRAS), {text: rules[text] for text in chosen}


def allowed(parameter, value):
    if parameter.options:
        return any(value == option and type(value) is type(option) for option in parameter.options)
    on_step = not parameter.step or not (Decimal(str(value)) - Decimal(str(parameter.low))) % Decimal(
        str(parameter.step)
    )
    return (
        type(value) is (int if isinstance(parameter, Integer) else float)
        and on_step
        and parameter.low <= value <= parameter.high
    )


def levels(parameter):
    """Every value of a stepped parameter, and a few of any other number."""
    if parameter.options:
        return list(parameter.options)
    if not parameter.step:
        return np.linspace(parameter.low, parameter.high, 7)[1:-1].tolist()
    count = round((parameter.high - parameter.low) / parameter.step)
    return [round(parameter.low + index * parameter.step, 9) for index in range(count + 1)]


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    problems(), st.lists(RESULTS, max_size=9), st.sampled_from([None, UCB(), Thompson(32)]), st.integers(0, 9)
)
def test_suggestions(problem, results, acquisition, seed):
    parameters, rules = problem
    anywhere = Study(parameters, Minimize("y"), seed=seed + 1).ask(len(results) + 1)
    study = Study(
        Space(parameters, list(rules)), Minimize("y"), seed=seed, acquisition=acquisition, initial=3
    )
    for trial, result in zip(anywhere, results, strict=False):
        study.tell(trial.params, result)
    try:
        for count in (2, 1):
            earlier, batch = [trial.params for trial in study.trials], study.ask(count)
            for params in (trial.params for trial in batch):
                assert all(allowed(parameters[name], value) for name, value in params.items())
                assert ("depth" in params) == (params.get("kind") == "x")
                assert all(holds(params) for holds in rules.values())
                assert params not in earlier
                earlier.append(params)
    except (NoFeasiblePoint, SpaceExhausted):
        tried = {(trial.params["p0"], trial.params["p1"]) for trial in study.trials}
        for pair in set(itertools.product(levels(parameters["p0"]), levels(parameters["p1"]))) - tried:
            assert not all(holds({"p0": pair[0], "p1": pair[1]}) for holds in rules.values())
