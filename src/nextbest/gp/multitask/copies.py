"""One mean for each task and one kernel for each component, made from the one that the user gives."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nextbest.gp.means import ConstantMean, ZeroMean
from nextbest.gp.parts import Part, Scales, flat, summed_like
from nextbest.numerics.arrays import Array, like, namespace, to_numpy


@dataclass(frozen=True)
class Copies(Part):
    """Parts of one kind, each with hyperparameters of its own, named by position."""

    parts: tuple[Any, ...]

    def children(self) -> Iterator[tuple[str, Part]]:
        return ((str(index), part) for index, part in enumerate(self.parts))

    def changed(self, values: Mapping[str, Any]) -> Self:
        return type(self)(tuple(values.get(name, part) for name, part in self.children()))

    def scales_for(self, child: int, scales: Scales) -> Scales:
        if np.ndim(scales.spread) == 0:
            return scales
        return replace(scales, centre=np.take(scales.centre, child), spread=np.take(scales.spread, child))


def members(part: Part) -> tuple[Any, ...]:
    """The copies in `part`, or else the part alone."""
    return part.parts if isinstance(part, Copies) else (part,)


def for_each_task(mean: Part, tasks: int) -> Part:
    """A mean for each task. A constant needs no copies, since its `value` can be a vector."""
    return mean if type(mean) in (ConstantMean, ZeroMean) else Copies(members(mean)[:1] * tasks)


def task_means(mean: Any, x: Array) -> tuple[Array, Callable[[Array], Array]]:
    """`for_each_task` means at x: (n, d), as NumPy that broadcasts to (n, T), and their pullback."""
    if not isinstance(mean, Copies):
        return np.asarray(mean.value), lambda gradient: summed_like(mean.value, gradient.sum(axis=0))
    trends = [part.linearise(x) for part in mean.parts]

    def pullback(gradient: Array) -> Array:
        pairs = zip(trends, gradient.T, strict=True)
        return flat(*(trend.by_hyperparameters(like(column, x)) for trend, column in pairs))

    return to_numpy(namespace(x).stack([trend.value for trend in trends], axis=1)), pullback
