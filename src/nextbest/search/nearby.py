"""Random points near given ones."""

import numpy as np

from nextbest.numerics.arrays import Array, Rng
from nextbest.space import Region

# In many dimensions a good move changes few coordinates (Regis and Shoemaker 2013).
COORDINATES_MOVED = 8
# A nearby point is moved by a share of each range that lies between these powers of ten.
NEARBY = (-2.3, -0.6)


def scattered(near: Array, region: Region, count: int, rng: Rng) -> tuple[Array, Array]:
    """`count` points around `near` (k, P), best first, at every scale; and the point that each came from."""
    origins = near[(len(near) * rng.random(count) ** 3).astype(int)]
    steps = jitter(region, 10 ** rng.uniform(-3.5, -0.4, count), rng)
    # Differences between good points follow the valley that they lie in, however narrow.
    along = rng.standard_normal((count // 2, len(near))) @ ((near - near[0]) * region.relaxed)
    steps[: count // 2] = 0.1 * steps[: count // 2] + along * 10 ** rng.uniform(-1.5, 0, (count // 2, 1))
    return origins + steps, origins


def around(region: Region, points: Array, rng: Rng) -> Array:
    """A feasible point near each of `points` (m, P), where one is found."""
    moved, feasible = region.repair(points + jitter(region, 10 ** rng.uniform(*NEARBY, len(points)), rng))
    return np.asarray(moved[feasible])


def around_in_box(low: Array, high: Array, points: Array, rng: Rng) -> Array:
    """The same within a box, whose sides may have no length."""
    steps = 10 ** rng.uniform(*NEARBY, (len(points), 1)) * rng.standard_normal(points.shape)
    return np.asarray(np.clip(points + steps * (high - low), low, high))


def jitter(region: Region, sizes: Array, rng: Rng) -> Array:
    """Random steps (*sizes.shape, P) along the relaxed columns, as shares `sizes` of the region's width."""
    shape = (*sizes.shape, len(region.low))
    steps: Array = (
        rng.standard_normal(shape) * sizes[..., None] * ((region.high - region.low) * region.relaxed)
    )
    if (relaxed := region.relaxed.sum()) > COORDINATES_MOVED:
        steps *= rng.random(shape) < COORDINATES_MOVED / relaxed
    return steps
