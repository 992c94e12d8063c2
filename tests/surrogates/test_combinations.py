"""Every kind of evidence counts, whichever others it comes with.

The outcome y is a wave that is measured on the left part of a line. Each feature in turn says that y is
higher, or lower, at a place of its own on the right. The forecast there must follow.
"""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import CubicSpline

from nextbest import Above, Below, Categorical, Maximize, Minimize, Real, Study

FEATURES = ("campaigns", "blocks", "contexts", "limits", "gradients", "steps", "fidelities", "stand-ins")
GOALS = {
    "objective": {"objective": Maximize("y")},
    "constraint": {"objective": Minimize("w"), "constraints": "y >= 0"},
    "two objectives": {"objective": [Minimize("y"), Maximize("w")]},
}
LEFT, PLACES, RISE, STEPS = np.linspace(0, 0.4, 14), (0.58, 0.78, 0.98), 1.0, 20


def wave(x):
    """Too uneven to be extrapolated, and 0 on the right."""
    return np.interp(x, [0.4, 0.45], [1, 0]) * CubicSpline(
        np.linspace(0, 0.45, 7), [0, 1, -0.6, -1, 0.8, -0.2, 0]
    )(x)


class Lab:
    """A study in which every run carries all the `features`."""

    def __init__(self, features, goal, seed):
        self.features, self.rng = features, np.random.default_rng(seed)
        space, self.fixed = {"x": Real(0, 1)}, {}
        options = {"stopping": lambda trial, history: trial.id in self.short}
        if "contexts" in features:
            space["task"], self.fixed = Categorical(["own", "other"]), {"task": "own"}
        if "fidelities" in features:
            space["mesh"] = Real(0.1, 1, fidelity=True)
        options |= {"steps": STEPS} if "steps" in features else {}
        options |= {"stand_ins": {"y": "early"}} if "stand-ins" in features else {}
        self.study, self.short = Study(space, **GOALS[goal], **options, seed=seed), set()
        for x in LEFT:
            self.run(x)

    def setting(self, x, **others):
        return {"x": x, **self.fixed, **self.study.space.full_fidelity, **others}

    def run(self, x, rise=0.0, slope=0.0, *, day=None, only=None, limit=None, **others):
        """A run at which y is higher by `rise`. It may give `only` a stand-in, or its first steps."""
        day = day or f"day {len(self.study.trials) % 2}"
        shift = 0.6 * (day == "day 1" and "blocks" in self.features)
        y = wave(x) + rise + shift + 0.01 * self.rng.normal()
        result = {"y": limit(y) if limit else y, "w": x}
        result |= {"early": 10 - 3 * y} if "stand-ins" in self.features else {}
        result |= (
            {"dy/dx": (wave(x + 1e-6) - wave(x - 1e-6)) / 2e-6 + slope}
            if "gradients" in self.features and not rise
            else {}
        )
        trial = self.study.add(self.setting(x, **others), by_hand=True)
        self.short |= {trial.id} if only == "steps" else set()
        if only == "stand-in":
            del result["y"]
        elif "steps" in self.features and not limit:
            result = self.reported(trial, result, (2,) if only else (2, STEPS))
        self.study.tell(trial, result, block=day if "blocks" in self.features else None)

    def reported(self, trial, result, steps):
        for step in steps:
            self.study.report(trial, step, last := result | {"y": result["y"] - 1 + step / STEPS})
        return last

    def give(self, feature, place, sign):
        """The evidence of one feature that y is higher at `place`, or lower if `sign` is −1."""
        rise = sign * RISE
        if feature == "campaigns":
            x = np.linspace(0, 1, 60)
            y = wave(x) + rise * np.exp(-(((x - place) / 0.06) ** 2))
            self.study.learn_from(pd.DataFrame({"x": x, "y": 100 + 7 * y}))
        elif feature == "blocks":
            for x in LEFT[::3] + 0.02:
                self.run(x, -rise, day="odd day")
            self.run(place, 1e-9, day="odd day")
        elif feature == "limits":
            self.run(place, rise, limit=Above if sign > 0 else Below)
        elif feature == "gradients":
            self.run(place - 0.03, slope=rise / 0.03)
        elif feature in ("steps", "stand-ins"):
            self.run(place, rise, only="steps" if feature == "steps" else "stand-in")
        else:
            source = {"task": "other"} if feature == "contexts" else {"mesh": 0.2}
            for x in LEFT[::2] + 0.02:
                self.run(x, 0.5, **source)
            self.run(place, 0.5 + rise, **source)

    def forecast(self, place):
        """Beside that on the left, so that the level of an average block does not count."""
        there, left = self.study.predict([self.setting(place), self.setting(0.25)], self.fixed)["y"].mean
        return there - left


def check(features, goal, seed=0):
    places = dict(zip(features, PLACES, strict=False))

    def lab(lowered):
        made = Lab(features, goal, seed)
        for feature, place in places.items():
            made.give(feature, place, -1 if feature == lowered else 1)
        return made

    raised = lab(None)
    moves = {each: raised.forecast(place) - lab(each).forecast(place) for each, place in places.items()}
    assert min(moves.values()) > 0.3 * RISE, moves
    assert raised.study.ask(fixed=raised.fixed).state == "pending"


@pytest.mark.parametrize("goal", GOALS)
@pytest.mark.parametrize("pair", list(combinations(FEATURES, 2)), ids=" and ".join)
def test_each_of_a_pair_moves_the_forecast(pair, goal):
    check(pair, goal)


@pytest.mark.parametrize("seed", range(16))
def test_each_of_a_random_triple_moves_the_forecast(seed):
    rng = np.random.default_rng(seed)
    check(tuple(rng.choice(FEATURES, 3, replace=False).tolist()), rng.choice(list(GOALS)), seed)
