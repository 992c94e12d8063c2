"""Every acquisition, with every kind of goal, in every kind of space: in batches, with pending points."""

import itertools
import math

import numpy as np
import pytest
from sklearn.linear_model import BayesianRidge

from nextbest import Categorical, Integer, Maximize, Minimize, Preference, Real, Space, Study, TrustRegion
from nextbest.acquisition import EI, EUBO, PI, UCB, MaxValueEntropy, Thompson
from nextbest.gp import GP, MultiTaskGP

PLAIN = {"a": Real(0, 1), "b": Real(0, 1), "site": Categorical(["north", "south"])}
ROWS = list(itertools.product(np.linspace(0, 1, 7) ** 2, np.linspace(0, 1, 6), ["north", "south"]))[
    ::2
] + list(itertools.product([0.15, 0.45, 0.75], [0.1, 0.5, 0.9], ["south"]))

# A space, the keywords of an ask and of the study, and what each suggestion must satisfy.
SETTINGS = {
    "conditional": (
        PLAIN | {"c": Real(1, 9, log=True, when="site == 'north'")},
        {},
        {},
        lambda p: ("c" in p) == (p["site"] == "north"),
    ),
    "mixture": (
        Space(PLAIN | {"c": Real(0, 1)}, ["a + b + c == 1", "a * b <= 0.1"]),
        {},
        {},
        lambda p: abs(p["a"] + p["b"] + p["c"] - 1) <= 1e-9 and p["a"] * p["b"] <= 0.1,
    ),
    "table": (
        Space(PLAIN, candidates=dict(zip(PLAIN, zip(*ROWS, strict=True), strict=True))),
        {},
        {},
        lambda p: tuple(p.values()) in ROWS,
    ),
    "fixed": (PLAIN, {"fixed": {"site": "south"}}, {}, lambda p: p["site"] == "south"),
    "shared": (PLAIN, {"shared": ["a"]}, {}, lambda p: 0 <= p["a"] <= 1),
    "repeats": (
        PLAIN | {"a": Integer(0, 1), "b": Integer(0, 1)},
        {},
        {"repeats": True},
        lambda p: p["a"] in (0, 1),
    ),
}
GOALS = {
    "one": (Minimize("y"), {}),
    "constrained": (Minimize("y"), {"constraints": ["0.2 <= z <= 0.9", lambda o: o["y"] < 5]}),
    "composite": (Maximize("score", of="z - y**2 - 0.1 * a"), {"constraints": ["z <= 0.9"]}),
    "vector": (Minimize("score", of=lambda o: (o["curve"] ** 2).sum(axis=-1)), {}),
    "own vector model": (Minimize("score", of="norm(curve)"), {"model": GP()}),
    "joint": (Minimize("y"), {"constraints": ["z <= 0.9"], "model": MultiTaskGP()}),
    "two": ([Minimize("y"), Maximize("z"), Minimize("cost", of="a + b")], {}),
    "surrogate": ([Minimize("y"), Maximize("z")], {"model": BayesianRidge()}),
    "trust region": (Minimize("y"), {"strategy": TrustRegion()}),
}
ACQUISITIONS = [
    EI(),
    PI(),
    UCB(),
    Thompson(features=64),
    MaxValueEntropy(),
    lambda mean, std, best: mean + std,
]

# Each pair of acquisition, goal and setting appears at least once.
CASES = [
    pytest.param(acquisition, goal, setting, id=f"{type(acquisition).__name__}-{goal}-{setting}")
    for (row, goal), (column, acquisition) in itertools.product(enumerate(GOALS), enumerate(ACQUISITIONS))
    for setting in [list(SETTINGS)[(row + column) % len(SETTINGS)]]
]


def measure(trial):
    """Trial 1 lacks an outcome, trial 2 a cell of the vector, and trial 3 fails."""
    a, b = trial.params["a"], trial.params["b"]
    curve = [a - 0.3, math.nan if trial.id == 2 else b - 0.6, a * b]
    z = math.nan if trial.id == 1 else math.sin(a + b)
    return math.nan if trial.id == 3 else {"y": (a - 0.3) ** 2 + b, "z": z, "curve": curve}


def assert_sound(study, batch, asking, holds):
    assert all(holds(each.params) for each in (*batch, study.recommend(asking.get("fixed"))))
    for name in asking.get("shared", ()):
        assert len({each.params[name] for each in batch}) == 1


@pytest.mark.parametrize(("acquisition", "goal", "setting"), CASES)
def test_measurements(acquisition, goal, setting):
    (objective, keywords), (space, asking, options, holds) = GOALS[goal], SETTINGS[setting]
    study = Study(space, objective, seed=1, acquisition=acquisition, **keywords, **options)
    for trial in study.ask(8)[:7]:
        study.tell(trial, measure(trial))
    batch = study.ask(2, **asking)
    assert len(batch) == 2
    assert not any(each.reason.startswith("first design") for each in batch)
    assert_sound(study, batch, asking, holds)
    assert options or len({repr(trial.params) for trial in study.trials}) == 10


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize(
    ("acquisition", "challenge"),
    [(EUBO(), False), (None, True), (Thompson(64), False), (EI(), False), (UCB(), True)],
)
def test_preferences(acquisition, challenge, setting):
    space, asking, options, holds = SETTINGS[setting]
    study = Study(
        space, Preference(challenge=challenge), seed=1, acquisition=acquisition, initial=4, **options
    )
    for count in (2, 3, 2):
        offered = study.ask(count, **asking)
        best, *rest = sorted(offered, key=lambda each: abs(each.params["a"] - 0.3) + each.params["b"])
        study.prefer(best, over=rest)
        assert len(offered) == count
        made_now = offered[1:] if challenge else offered  # the favourite exists already
        assert_sound(study, made_now, asking, holds)


@pytest.mark.parametrize("seed", range(3))
def test_a_conditional_parameter_is_shared_wherever_it_is_active(seed):
    space = {"kind": Categorical(["a", "b"]), "x": Real(0, 1), "heat": Real(0, 1, when="kind == 'b'")}
    batch = Study(space, Minimize("y"), seed=seed).ask(6, shared="heat")
    assert len({trial.params["heat"] for trial in batch if "heat" in trial.params}) == 1
