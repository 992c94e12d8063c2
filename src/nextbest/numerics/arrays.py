"""Array types, and the way between NumPy and other Array API libraries."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nextbest.support.errors import InvalidInput, needs_extra

Array: TypeAlias = NDArray[Any]
Rng: TypeAlias = "np.random.Generator"
Seed: TypeAlias = "int | np.random.Generator | None"

# Entries in one working array: temporaries of this size stay in a core's cache.
CHUNK_ENTRIES = 2**16
# On a GPU, launching an operation takes about as long as running it on this many.
DEVICE_CHUNK_ENTRIES = 2**23
_NUMPY_TYPES = (np.ndarray, np.generic)
# What NumPy reads as it is. Fitting converts these many thousands of times, so they are tested for first.
_PLAIN_TYPES = frozenset({np.ndarray, np.float64, float, int})

# glibc hands memory back to the system after each temporary, and faults it in again for the next, until it
# has seen one larger block freed (mallopt(3), M_MMAP_THRESHOLD). This block is never touched.
np.empty(32 * CHUNK_ENTRIES)


def namespace(array: Any) -> Any:
    """The Array API library that `array` belongs to."""
    if isinstance(array, _NUMPY_TYPES):
        return np
    from array_api_compat import array_namespace

    return array_namespace(array)


def is_foreign(array: Any) -> bool:
    """Whether `array` belongs to an Array API library other than NumPy."""
    return not isinstance(array, _NUMPY_TYPES) and hasattr(array, "__dlpack__")


def like(values: Any, reference: Any) -> Array:
    """`values` as float64, in the library and on the device of `reference`."""
    if isinstance(reference, np.ndarray):
        return to_numpy(values)
    xp = namespace(reference)
    if isinstance(values, np.ndarray):
        values = values.copy()  # other libraries refuse read-only and reversed views
    moved: Array = xp.asarray(values, dtype=xp.float64, device=reference.device)
    return moved


def to_numpy(values: Any, dtype: type | None = np.float64) -> Array:
    """Any nest of numbers, arrays and tensors as one NumPy array, NaN where it was masked.

    With `dtype=None`, the type is left for NumPy to choose.
    """
    return np.asarray(values if type(values) in _PLAIN_TYPES else _on_host(values), dtype=dtype)


def _on_host(values: Any) -> Any:
    if isinstance(values, list | tuple):
        return [each if type(each) in _PLAIN_TYPES else _on_host(each) for each in values]
    if hasattr(values, "detach"):
        tensor = values.detach().cpu()
        return (tensor.double() if tensor.is_floating_point() else tensor).numpy()  # NumPy has no bfloat16
    if isinstance(values, np.ma.MaskedArray):
        return np.where(values.mask, np.nan, values.data)
    return np.from_dlpack(values) if is_foreign(values) and not hasattr(values, "__array__") else values


def fetched(*arrays: Any) -> list[Array]:
    """`to_numpy` of each. Those on a device come in one transfer, since each transfer waits for it."""
    remote = [array for array in arrays if type(array) not in _PLAIN_TYPES and is_foreign(array)]
    if len(remote) < 2:
        return [to_numpy(array) for array in arrays]
    xp = namespace(remote[0])
    joined = to_numpy(xp.concat([xp.reshape(array, (-1,)) for array in remote]))
    parts = iter(np.split(joined, np.cumsum([math.prod(array.shape) for array in remote])))
    return [next(parts).reshape(array.shape) if is_foreign(array) else to_numpy(array) for array in arrays]


def returned(values: Array, given: Any) -> Array:
    """NumPy `values` in the array library, and on the device, of the array that the caller has `given`."""
    return like(values, given) if is_foreign(given) else values


def to_device(values: Array, device: str | None) -> Array:
    """`values` on a PyTorch device such as "cuda", or where they are if `device` is None."""
    if device is None:
        return values
    with needs_extra("gpu"):
        import torch

    try:
        reference = torch.zeros(1, dtype=torch.float64, device=device)
    except torch.OutOfMemoryError:
        raise
    except (RuntimeError, AssertionError, TypeError) as error:
        raise InvalidInput(
            f"The device {device!r} is not available: {error}. Leave device= out to use the CPU."
        ) from error
    return like(values, reference)


def summed(array: Array) -> Array:
    """The sum over the first axis. NumPy's `sum` takes longer to reach its loop than to run a small one."""
    total: Array = np.add.reduce(array) if type(array) is np.ndarray else namespace(array).sum(array, axis=0)
    return total


def taken(array: Array, rows: Array) -> Array:
    """The rows of `array` that NumPy indices name, on its device."""
    if isinstance(array, np.ndarray):
        return array[rows]
    xp = namespace(array)
    return xp.take(array, xp.asarray(rows.copy(), device=array.device), axis=0)


def in_chunks(function: Callable[[Array], Array], rows: Array, width: int | None = None) -> Array:
    """Apply a row-wise `function` a few rows at a time. One row needs `width` entries, or else its own."""
    entries = DEVICE_CHUNK_ENTRIES if getattr(rows, "is_cuda", False) else CHUNK_ENTRIES
    step = max(entries // max(rows.shape[1] if width is None else width, 1), 64)
    total = rows.shape[0]
    if total <= step:
        return function(rows)
    parts = [function(rows[start : min(start + step, total), ...]) for start in range(0, total, step)]
    joined: Array = namespace(parts[0]).concat(parts)
    return joined
