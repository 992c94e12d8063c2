"""The results nearest to a good point, in a frame that follows their curvature.

One model of the whole space must spend its precision on results that differ by orders of magnitude.
A model of only the nearest, in such a frame, converges down narrow valleys.
"""

from typing import NamedTuple

import numpy as np

from nextbest.acquisition.outcome import Outcome
from nextbest.gp import Posterior
from nextbest.numerics.arrays import Array
from nextbest.space import Region
from nextbest.surrogates.transforms import Frame

# A model takes this many neighbours for each input, and a few more. With many results it takes enough
# for a whole quadratic, up to a limit that keeps a step quick.
NEIGHBOURS_PER_INPUT, MORE_NEIGHBOURS, MOST_NEIGHBOURS = 4, 6, 260
# Each step moves the frame by this power of the curvature seen: ½ would trust one noisy estimate fully.
ADAPTATION = 0.25
# The frame's longest axis is at most this many times its shortest.
LARGEST_ASPECT = 1e3
# Their model is trusted this far, in the median neighbour's distance.
REACH = 0.8


class Neighbourhood(NamedTuple):
    """The `rows` of the nearest points, and their inputs x: (n, d) in `frame`, where they are about 1 wide.

    `axes` (d, d) are the frame's, for the numbers that can move. `reach` (P,) is how far each may do so.
    """

    rows: Array
    x: Array
    frame: Frame
    axes: Array
    reach: Array


def neighbourhood(region: Region, points: Array, centre: Array, axes: Array | None) -> Neighbourhood | None:
    """Of `points` (n, P) with the categories of `centre`, if they are enough. `axes` are the last frame's."""
    features = region.space.features
    moving = features.numeric & region.relaxed[features.owners]
    dimension, origin = int(moving.sum()), features(centre[None])[0]
    offsets = features(points) - origin
    alike = np.flatnonzero(~offsets[:, ~moving].any(axis=1))
    wanted = NEIGHBOURS_PER_INPUT * dimension + MORE_NEIGHBOURS
    if len(alike) <= wanted or not dimension:
        return None
    wanted = max(wanted, min(len(alike) // 3, (dimension + 2) ** 2 * 2 // 3, MOST_NEIGHBOURS))

    axes = axes if axes is not None and axes.shape == (dimension, dimension) else np.eye(dimension)
    distances = np.linalg.norm(offsets[alike][:, moving] @ axes, axis=1)
    nearest = np.sort(np.argsort(distances)[:wanted])
    # Points that are even over a unit box have a variance of 1/12 along each side.
    if not (size := np.sqrt(12 * np.mean(distances[nearest] ** 2) / dimension)):
        return None
    axes, padded = axes / size, np.zeros((len(moving), dimension))
    padded[moving] = axes
    reach = np.zeros(len(centre))
    radius = REACH * np.median(distances[nearest]) / size / dimension**0.25
    reach[features.owners[moving]] = radius * np.linalg.norm(np.linalg.inv(axes), axis=0)
    return Neighbourhood(
        alike[nearest], offsets[alike[nearest]] @ padded, Frame.local(features, origin, padded), axes, reach
    )


def adapted(near: Neighbourhood, outcome: Outcome, points: Array) -> Array:
    """The axes, stretched along the directions in which the model's slope at its `points` changes fastest.

    For a quadratic with Hessian H, the slopes at points with covariance S have covariance H S H.
    """
    assert isinstance(outcome.posterior, Posterior)
    moments, frame, x = outcome.posterior.latent.moments(outcome.transform(points)), near.axes, near.x
    by_inputs = moments.pullback(np.ones_like(moments.mean), np.zeros_like(moments.variance))
    by_points = outcome.transform.pullback(points, by_inputs)
    slopes = by_points[:, near.frame.features.owners] @ np.linalg.pinv(near.frame.axes).T
    # Far points must not decide alone.
    slopes /= np.linalg.norm(slopes, axis=1, keepdims=True) ** 0.5 + 1e-300
    slopes -= slopes.mean(axis=0)
    centred = x - x.mean(axis=0)
    spread = centred.T @ centred
    root, inverse = _power(spread, 0.5, 1e-6), _power(spread, -0.5, 1e-6)
    curvature = inverse @ _power(root @ slopes.T @ slopes @ root, 0.5, 1e-12) @ inverse
    left, sizes, right = np.linalg.svd(frame @ _power(curvature, ADAPTATION, 1e-3))
    stretched: Array = left * np.maximum(sizes / sizes[0], 1 / LARGEST_ASPECT) @ right
    return stretched


def _power(matrix: Array, exponent: float, floor: float) -> Array:
    """A power of a symmetric matrix over its largest eigenvalue, none of which is left below `floor`."""
    values, vectors = np.linalg.eigh(matrix)
    powered: Array = vectors * np.maximum(values / max(values[-1], 1e-300), floor) ** exponent @ vectors.T
    return powered
