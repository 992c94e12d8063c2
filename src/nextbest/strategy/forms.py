"""The forms that the default model can take, with priors for unit inputs and standardised results."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from nextbest.gp import GP, RBF, Gaussian, Kernel, Learnt, Linear, LogNormal, Matern, Quadratic, Tasks
from nextbest.gp.layout import Layout
from nextbest.gp.parts import Scales

# Rough functions about a quadratic trend; functions smooth to every order; and one shape for several tasks.
TREND, SMOOTH, TASKS = "trend", "smooth", "tasks"

# The prior lengthscale grows with √d. A category's choices are a whole unit apart, so theirs is longer.
LENGTHSCALE, CATEGORY_LENGTHSCALE = 0.3, 1.2
LENGTHSCALE_DOUBT, CATEGORY_DOUBT = 1.25, 0.5
# Noise may be anything from none, which lets a run converge to many digits, to all of the spread.
NOISE = Learnt(0.05, (1e-8, 3.0), LogNormal(0.05, 4.0))
SCALE = Learnt(1.0, (1e-7, 1e4), LogNormal(1.0, 2.0))
TREND_SCALES = Learnt(np.ones(4), (1e-7, 1e4), LogNormal(1.0, 3.0))


class Inputs(NamedTuple):
    """For each column of a model's inputs, its lengthscale's group and whether it is numeric.

    With tasks, the last `tasks` columns come after those and are one-hot.
    """

    groups: tuple[int, ...]
    numeric: tuple[bool, ...]
    tasks: int = 0

    @property
    def forms(self) -> tuple[str, ...]:
        """The forms that suit these inputs, the one to start with first."""
        return (TASKS,) if self.tasks else (TREND, SMOOTH)


@lru_cache(maxsize=32)
def layout_of(form: str, inputs: Inputs) -> Layout[GP]:
    """The hyperparameters of one form. Their priors come from the box, never from where the data lie."""
    groups, width = inputs.groups, len(inputs.groups)
    count = max(groups) + 1
    numeric = np.bincount(groups, inputs.numeric) > 0
    typical = np.where(numeric, LENGTHSCALE, CATEGORY_LENGTHSCALE) * math.sqrt(count)
    kernel: Kernel = (RBF if form == SMOOTH else Matern)(
        lengthscales=Learnt(
            typical, (1e-3, 1e3), LogNormal(typical, np.where(numeric, LENGTHSCALE_DOUBT, CATEGORY_DOUBT))
        ),
        scale=SCALE,
        groups=None if count == width else groups,
    )
    if form == TREND:
        kernel += Quadratic(TREND_SCALES)
    if form == TASKS:
        tasks = range(width, width + inputs.tasks)
        kernel = kernel.on(range(width)) * Tasks().on(tasks) + Linear(scale=SCALE).on(tasks)
    size = width + inputs.tasks
    return Layout(
        GP(kernel=kernel, likelihood=Gaussian(NOISE)), Scales(np.zeros(size), np.ones(size), 0.0, 1.0)
    )
