"""The forms that the default model can take, with priors for unit inputs and standardised results."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from nextbest.gp import GP, RBF, Gaussian, Kernel, Learnt, Linear, LogNormal, Matern, Quadratic, Tasks
from nextbest.gp.layout import Layout
from nextbest.gp.parts import Scales
from nextbest.numerics.arrays import Array

# Rough functions about a quadratic trend; functions smooth to every order; broad effects of a few factors;
# and one shape for several tasks.
TREND, SMOOTH, BROAD, TASKS = "trend", "smooth", "broad", "tasks"

# The prior lengthscale grows with √d. A category's choices are a whole unit apart, so theirs is longer.
LENGTHSCALE, CATEGORY_LENGTHSCALE = 0.3, 1.2
LENGTHSCALE_DOUBT, CATEGORY_DOUBT = 1.25, 0.5
# Noise may be anything from none, which lets a run converge to many digits, to all of the spread.
NOISE = Learnt(0.05, (1e-8, 3.0), LogNormal(0.05, 4.0))
SCALE = Learnt(1.0, (1e-7, 1e4), LogNormal(1.0, 2.0))
TREND_SCALES = Learnt(np.ones(4), (1e-7, 1e4), LogNormal(1.0, 3.0))

# A screen of reagents gives too few results to learn each factor's weight from. So the broad form has firm
# priors: every factor matters, and what is untried may well lie outside the results so far.
BROAD_LENGTHSCALE, BROAD_DOUBT = 1.0, 0.5
BROAD_NOISE = Learnt(0.1, (1e-8, 3.0), LogNormal(0.1, 1.0))
BROAD_SCALE = Learnt(4.0, (1e-7, 1e4), LogNormal(4.0, 0.3))
# Nats for each of its hyperparameters, since evidence at the best values flatters the looser priors.
BROAD_CREDIT = 0.5


class Inputs(NamedTuple):
    """For each column of a model's inputs, its lengthscale's group and whether it is numeric.

    With tasks, the last `tasks` columns come after those and are one-hot. A `screen` has categories, and no
    continuous parameter.
    """

    groups: tuple[int, ...]
    numeric: tuple[bool, ...]
    tasks: int = 0
    screen: bool = False

    @property
    def forms(self) -> tuple[str, ...]:
        """The forms that suit these inputs, the one to start with first."""
        if self.tasks:
            return (TASKS,)
        return (BROAD, TREND, SMOOTH) if self.screen else (TREND, SMOOTH)


@lru_cache(maxsize=32)
def layout_of(form: str, inputs: Inputs) -> Layout[GP]:
    """The hyperparameters of one form. Their priors come from the box, never from where the data lie."""
    groups, width = inputs.groups, len(inputs.groups)
    count = max(groups) + 1
    numeric = np.bincount(groups, inputs.numeric) > 0
    length, doubt, scale, noise = (
        (BROAD_LENGTHSCALE, BROAD_DOUBT, BROAD_SCALE, BROAD_NOISE)
        if form == BROAD
        else (LENGTHSCALE, LENGTHSCALE_DOUBT, SCALE, NOISE)
    )
    typical = np.where(numeric, length, CATEGORY_LENGTHSCALE) * math.sqrt(count)
    kernel: Kernel = (RBF if form == SMOOTH else Matern)(
        lengthscales=Learnt(
            typical, (1e-3, 1e3), LogNormal(typical, np.where(numeric, doubt, CATEGORY_DOUBT))
        ),
        scale=scale,
        groups=None if count == width else groups,
    )
    if form == TREND:
        kernel += Quadratic(TREND_SCALES)
    if form == TASKS:
        tasks = range(width, width + inputs.tasks)
        kernel = kernel.on(range(width)) * Tasks().on(tasks) + Linear(scale=SCALE).on(tasks)
    size = width + inputs.tasks
    unit = Scales(np.zeros(size), np.ones(size), 0.0, 1.0)
    return Layout(GP(kernel=kernel, likelihood=Gaussian(noise)), unit)


def log_prior(form: str, inputs: Inputs, raw: Array) -> float:
    """What a form and its `raw` hyperparameters add to the log evidence."""
    penalty, _ = layout_of(form, inputs).penalty(raw)
    return BROAD_CREDIT * len(raw) * (form == BROAD) - penalty
