"""A statistician's checks: pure error, lack of fit, the offsets of blocks, and interactions."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import fdtrc, ndtri

from nextbest.acquisition.outcome import Outcome
from nextbest.advice.estimates import plug_in
from nextbest.advice.validation import validation, without_outliers
from nextbest.history import History
from nextbest.numerics.arrays import Array, Rng
from nextbest.numerics.special import base_samples
from nextbest.space import Mixture
from nextbest.support.formatting import count, format_cell, format_list, format_roughly
from nextbest.surrogates.models import Models

# The chance of claiming some offset, or some interaction, where there is none.
FALSE_ALARM = 0.01
# A polynomial with more terms than this is not tested, since its fit would take long and tell little.
MOST_TERMS = 300
# Offsets are judged jointly, so only for this many of the latest blocks.
MOST_BLOCKS = 64
# Interactions are sought among this many parameters, between so many of each one's tried values.
MOST_FACTORS, MOST_LEVELS = 6, 4
# An interaction or a block is averaged over this many tried settings, in this many draws.
BACKGROUNDS, DRAWS = 8, 256
# One that is smaller than this share of the results' standard deviation is not worth a word.
SMALLEST_INTERACTION = 0.1


class LackOfFit(NamedTuple):
    """The F test of a polynomial `model` against pure error, with the `degrees` of freedom of its misfit."""

    model: str
    f: float
    degrees: int
    p: float


class Offset(NamedTuple):
    """How far a block's results lie above those of the median block, and whether that `is_clear`."""

    block: Any
    size: float
    is_clear: bool


class Interaction(NamedTuple):
    """Moving `first` through its `ends` does `size` more at the last of the `levels` of `second`."""

    first: str
    ends: tuple[Any, Any]
    second: str
    levels: tuple[Any, Any]
    size: float
    error: float

    def __str__(self) -> str:
        (low, high), (one, other) = map(format_cell, self.ends), map(format_cell, self.levels)
        return (
            f"{self.first} interacts with {self.second}: going from {low} to {high} adds "
            f"{format_roughly(self.size)} ± {format_roughly(self.error)} more where {self.second} is {other} "
            f"than where it is {one}."
        )


@dataclass(frozen=True)
class Checks:
    """The classical checks of one outcome.

    - `pure_error`: the standard deviation between replicates within a block, or NaN if there are none.
    - `degrees`: its degrees of freedom.
    - `lack_of_fit`: a `LackOfFit` for each polynomial that the design can test, the simplest first.
    - `offsets`: an `Offset` for each of the latest 64 blocks, if there are several.
    - `interactions`: each `Interaction` that the model is sure of, the strongest first.
    """

    pure_error: float
    degrees: int
    lack_of_fit: tuple[LackOfFit, ...]
    offsets: tuple[Offset, ...]
    interactions: tuple[Interaction, ...]

    @property
    def sentences(self) -> tuple[str, ...]:
        """The same in words."""
        return tuple(self._sentences())

    def _sentences(self) -> Iterator[str]:
        if self.degrees:
            basis = f"{count(self.degrees, 'degree')} of freedom"
            yield f"Pure error is {format_roughly(self.pure_error)}, as a standard deviation with {basis}."
        else:
            yield "No setting was run twice in one block, so pure error and lack of fit are unknown."
        for each in self.lack_of_fit:
            figures = f"F = {format_roughly(each.f)} on {each.degrees} and {self.degrees}, p = {each.p:.2g}"
            yield f"Lack of fit of {each.model}: {figures}."
        if clear := [f"{each.block} by {each.size:+.3g}" for each in self.offsets if each.is_clear]:
            yield f"Some blocks shift the results: {format_list(clear)}."
        elif self.offsets:
            yield "No block shifts the results by more than chance would."
        yield from map(str, self.interactions)
        if not self.interactions:
            yield "No interaction is clear."


def checks(models: Models, name: str, factors: Sequence[str]) -> Checks:
    """Of the measured number `name`. Interactions are sought among `factors`, the most important first."""
    history = models.history
    ids, values, _, censoring = history.measured(name)
    ids, values = ids[censoring == 0], values[censoring == 0]
    places = np.column_stack([history.space.features(history.points[ids]), history.blocks[ids]])
    cells = np.unique(places, axis=0, return_inverse=True)[1].ravel()
    means = (np.bincount(cells, values) / np.bincount(cells))[cells]
    degrees = len(ids) - len(set(cells))
    error = math.hypot(*(values - means)) / math.sqrt(degrees) if degrees else math.nan
    misfits = _lack_of_fit(history, ids, means / error, degrees) if error > 0 else ()
    return Checks(
        error, degrees, tuple(misfits), _offsets(models, name), _interactions(models, name, factors)
    )


def _lack_of_fit(history: History, ids: Array, means: Array, degrees: int) -> Iterator[LackOfFit]:
    """Of the `means` (n,) of each trial's replicates, in units of pure error. Blocks are terms too."""
    features = history.space.features
    x, blocks = features(history.points[ids]) - 0.5, history.blocks[ids]
    left, right = np.triu_indices(x.shape[1])
    is_product = features.owners[left] != features.owners[right]
    is_square = (left == right) & features.numeric[left]
    products = {
        "the main effects alone": is_product & False,
        "main effects and interactions": is_product,
        "a full quadratic": is_product | is_square,
    }
    terms, before = np.column_stack([blocks[:, None] == np.unique(blocks), x]), len(ids)
    for model, kept in products.items():
        if terms.shape[1] + kept.sum() > MOST_TERMS:
            return
        design = np.column_stack([terms, x[:, left[kept]] * x[:, right[kept]]])
        coefficients, _, rank, _ = np.linalg.lstsq(design, means - means.mean(), rcond=1e-9)
        if 0 < (own := len(ids) - degrees - int(rank)) < before:
            f = float(np.square(means - means.mean() - design @ coefficients).sum() / own)
            yield LackOfFit(model, f, own, float(fdtrc(own, degrees, f)))
        before = own


def _offsets(models: Models, name: str) -> tuple[Offset, ...]:
    """An offset's error is that of the mean of its block's results, and that of the forecasts there."""
    history, ids = models.history, models.history.measured(name).ids
    if (blocks := history.blocks_of(ids)) is None:
        return ()
    latest = [*dict.fromkeys(blocks.tolist())][-MOST_BLOCKS:]
    members, rng = [ids[blocks == block] for block in latest], np.random.default_rng(0)
    firsts, sizes = np.array([(each[0], len(each)) for each in members]).T
    offsets = models.offsets(name, firsts)
    offsets = offsets - np.median(offsets)
    runs = np.array([np.resize(rng.permutation(each), BACKGROUNDS) for each in members])
    levels = _mean_draws(models.outcome(name), history.points[runs], rng)
    # Unseen results are missed by more than a close fit would suggest. A median has π/2 of a mean's variance.
    spread = np.sqrt(np.nanmean(without_outliers(validation(models, name)).errors ** 2))
    of_results = spread * np.sqrt(1 / sizes + math.pi / 2 / sizes.sum())
    errors = np.hypot(of_results, (levels - np.median(levels, axis=1, keepdims=True)).std(axis=0))
    is_clear = np.abs(offsets) > _threshold(len(sizes)) * errors
    labels = (history.trials[number].block for number in firsts)
    return tuple(map(Offset, labels, offsets.tolist(), is_clear.tolist()))


def _mean_draws(outcome: Outcome, groups: Array, rng: Rng) -> Array:
    """(DRAWS, g) joint draws of the measured mean over each of the `groups` of points (g, m, P)."""
    points = groups.reshape(-1, groups.shape[-1])
    normals = base_samples(DRAWS, (len(points) + 1) * outcome.channels, rng)
    draws, _ = outcome.worlds(points, normals.reshape(DRAWS, -1, outcome.channels))
    return np.asarray(draws.reshape(DRAWS, len(groups), -1).mean(axis=2))


def _threshold(tests: int) -> float:
    """In standard errors, by Bonferroni's correction."""
    return float(-ndtri(FALSE_ALARM / 2 / max(tests, 1)))


def _interactions(models: Models, name: str, factors: Sequence[str]) -> tuple[Interaction, ...]:
    """For each pair, the largest difference of differences in measured units, if its draws all agree."""
    space, (ids, values, *_) = models.history.space, models.history.measured(name)
    parts = {part for each in space.constraints if isinstance(each, Mixture) for part in each.names}
    free = [each for each in factors if each not in (*parts, *space.coding.conditions)][:MOST_FACTORS]
    tried, outcome = np.unique(models.history.points[ids], axis=0), models.outcome(name)
    predict, rng = plug_in(models, models.reading(name)), np.random.default_rng(0)
    backgrounds, found = rng.permutation(tried)[:BACKGROUNDS], []
    for pair in itertools.combinations(map(space.names.index, free), 2):
        levels = [_levels(tried[:, column]) for column in pair]
        grid = np.tile(backgrounds, (*map(len, levels), 1, 1))
        grid[..., pair[0]], grid[..., pair[1]] = levels[0][:, None, None], levels[1][:, None]
        means = predict(grid.reshape(-1, space.dimension)).reshape(*grid.shape[:2], -1).mean(axis=2)
        effects = means - means[:, None]
        sizes = effects[:, :, None] - effects[..., None]
        a, b, c, d = np.unravel_index(np.nan_to_num(sizes).argmax(), sizes.shape)
        corners = grid[[b, a, b, a], [d, d, c, c]]
        contrasts = _mean_draws(outcome, corners, rng) @ [1, -1, -1, 1]
        low, high = space.decode(corners[3, 0]), space.decode(corners[0, 0])
        first, second = (space.names[column] for column in pair)
        ends, size, error = (low[first], high[first]), float(contrasts.mean()), float(contrasts.std())
        found.append(Interaction(first, ends, second, (low[second], high[second]), size, error))
    least = SMALLEST_INTERACTION * values.std()
    clear = (each for each in found if each.size > max(_threshold(len(found)) * each.error, least))
    return tuple(sorted(clear, key=lambda each: -each.size))


def _levels(tried: Array) -> Array:
    """A few of the values (n,) of one parameter, from its least to its greatest."""
    levels = np.unique(tried)
    return np.asarray(levels[np.unique(np.linspace(0, len(levels) - 1, MOST_LEVELS).round().astype(int))])
