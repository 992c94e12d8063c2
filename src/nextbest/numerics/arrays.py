"""Array types, and the way between NumPy and other Array API libraries."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Rng: TypeAlias = "np.random.Generator"
