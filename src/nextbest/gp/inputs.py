"""Checks on the arrays that users hand to a model."""

from typing import Any

import numpy as np

from nextbest.gp.parts import unmarked
from nextbest.numerics.arrays import Array, like, to_numpy
from nextbest.support.errors import InvalidInput

# Variances are sums of squares, which must not overflow.
LARGEST = 1e140


def numbers(name: str, values: Any) -> Array:
    """A float64 copy of `values`, in NumPy."""
    try:
        return np.array(to_numpy(values), order="C")
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"{name} must be an array of numbers: {error}.") from error


def require_finite(name: str, array: Array, largest: float = LARGEST) -> None:
    """Refuse NaN, infinity and what is nearly infinite, naming the first row that holds one."""
    usable = np.abs(array) <= largest
    if usable.all():
        return
    at = tuple(np.argwhere(~usable)[0])
    if not np.isfinite(array[at]):
        raise InvalidInput(f"{name} holds NaN or infinity in row {at[0]}. Remove or replace that row.")
    raise InvalidInput(
        f"{name} holds {array[at]:.3g} in row {at[0]}, but a model takes at most {largest:g}. "
        f"Rescale {name}, or remove that row."
    )


def checked_inputs(x: Any, dimension: int | None = None) -> Array:
    """x as a finite NumPy array (n, d). If `dimension` is given, it is d, and there may be no rows."""
    array = numbers("x", x)
    shape = array.shape
    if len(shape) != 2 or (0 in shape if dimension is None else shape[1] != dimension):
        raise InvalidInput(
            f"x must have shape (n, {dimension or 'd'}), one row for each point, not {shape}. "
            "For a single input use x[:, None]; for a single point, x[None]."
        )
    require_finite("x", array)
    return array


def checked_outputs(y: Any, x: Array, largest: float = LARGEST) -> Array:
    """y as a finite (n,) array beside x."""
    array = numbers("y", y)
    if array.shape != (x.shape[0],):
        raise InvalidInput(
            f"y must have shape ({x.shape[0]},), one value for each row of x, not {array.shape}. "
            "For several outputs use MultiTaskGP."
        )
    require_finite("y", array, largest)
    return like(array, x)


def checked_noise(noise: Any, shape: tuple[int, ...]) -> Array:
    """Known standard deviations as a NumPy array of the outputs' `shape`, NaN where they are unknown."""
    array = numbers("noise", np.nan if noise is None else noise)
    if array.shape not in ((), shape):
        raise InvalidInput(f"noise must be one standard deviation or have shape {shape}, not {array.shape}.")
    if (array < 0).any() or np.isinf(array).any():
        raise InvalidInput("noise holds standard deviations, which cannot be negative or infinite.")
    return np.full(shape, array)


def checked_censoring(censoring: Any, size: int) -> Array:
    """The side (size,) of each reading that is only a limit, and 0 for the others."""
    sides = np.zeros(size) if censoring is None else numbers("censoring", censoring)
    if sides.shape != (size,) or not np.isin(sides, (-1, 0, 1)).all():
        raise InvalidInput(f"censoring must hold 1 (above), -1 (below) or 0 for each of the {size} readings.")
    return sides


def checked_gradients(gradients: Any, x: Array) -> Array:
    """Derivatives as a NumPy array in the shape of x, NaN where they are unknown."""
    slopes = np.full(x.shape, np.nan) if gradients is None else numbers("gradients", gradients)
    if slopes.shape != tuple(x.shape):
        raise InvalidInput(f"gradients must have the shape of x, {tuple(x.shape)}, not {slopes.shape}.")
    require_finite("gradients", np.where(np.isnan(slopes), 0.0, slopes))
    return slopes


def checked_table(y: Any, noise: Any, size: int) -> tuple[Array, Array]:
    """Several outputs (`size`, tasks), NaN where missing, and their known noise in the same shape."""
    y = numbers("y", y)
    if y.ndim != 2 or len(y) != size or not y.shape[1]:
        raise InvalidInput(
            f"y must have shape ({size}, tasks), one row for each row of x, not {y.shape}. "
            "For a single output use GP."
        )
    require_finite("y", np.where(np.isnan(y), 0.0, y))
    if (empty := np.isnan(y).all(axis=0)).any():
        raise InvalidInput(f"Column {empty.argmax()} of y holds only NaN. Remove it, or measure it once.")
    noise = numbers("noise", np.nan if noise is None else noise)
    return y, checked_noise(np.broadcast_to(noise, y.shape) if noise.shape == y.shape[1:] else noise, y.shape)


def checked_start(start: Any) -> Array:
    """An earlier fit's `hyperparameters`, or their values in a sequence, as one vector. None is empty."""
    start = unmarked(start)
    parts = start.values() if isinstance(start, dict) else [[] if start is None else start]
    return np.concatenate([[], *(numbers("start", part) for part in parts)], axis=None)


def checked_bounds(bounds: Any, dimension: int) -> Array:
    """A box as a NumPy array (d, 2), from one (low, high) for each input or one for all."""
    array = numbers("bounds", bounds)
    if (
        array.shape not in ((2,), (dimension, 2))
        or not np.isfinite(array).all()
        or (np.diff(array) < 0).any()
    ):
        raise InvalidInput(f"bounds must be one finite (low, high) or {dimension} of them, not {bounds!r}.")
    return np.full((dimension, 2), array)


def check_one_or_each(name: str, given: Any, count: int, each: str = "input") -> None:
    """Refuse a hyperparameter that holds neither one number nor `count` of them."""
    value = unmarked(given)
    if np.shape(value) not in ((), (count,)):
        raise InvalidInput(f"{name} must be one number or {count}, one for each {each}, not {value!r}.")
