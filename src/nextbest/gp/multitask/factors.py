"""The covariances Cₖ = gainₖ² Kₖ + I of K components at n points, factored as Cₖ⁻¹ = Rₖ Rₖᵀ.

Vectors come c at a time for each component, as arrays (K, c, n), on the device of the inputs.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from nextbest.gp.kernels.base import Kernel
from nextbest.gp.latent import jittered_cholesky
from nextbest.gp.parts import flat
from nextbest.numerics.arrays import Array, like, namespace
from nextbest.numerics.linalg import eigh, inverse_root


class SharedFactors:
    """One kernel, whose eigendecomposition K = Q S Qᵀ gives every Rₖ = Q (gainₖ² S + I)^−½."""

    def __init__(self, kernels: Sequence[Kernel], x: Array, gains: Array) -> None:
        xp = namespace(x)
        self._gram = kernels[0].linearise(x, x)
        values, self._vectors = eigh(self._gram.value)
        self._powers = like(gains**2, x)
        self._inverses = 1 / (self._powers[:, None] * values + 1)
        self._roots = xp.sqrt(self._inverses)[:, None, :]
        self.log_determinant = -float(xp.sum(xp.log(self._inverses)))
        self.precisions: Array = self._inverses @ (self._vectors**2).T  # the diagonals of Cₖ⁻¹, (K, n)
        self.traces: Array = self._inverses @ values  # of Cₖ⁻¹ Kₖ, (K,)

    def whiten(self, vectors: Array) -> Array:
        """Rₖᵀ v. A single set of vectors, (1, c, n), serves every component."""
        whitened: Array = _times(vectors, self._vectors) * self._roots
        return whitened

    def weigh(self, whitened: Array) -> Array:
        """Rₖ v."""
        return _times(whitened * self._roots, self._vectors.T)

    def spread(self, weights: Array) -> Array:
        """Kₖ v."""
        return _times(weights, self._gram.value)

    def by_hyperparameters(self, weights: Array) -> Array:
        """The kernel's gradient, given that the one with respect to Cₖ is ½ (Cₖ⁻¹ − Σ v vᵀ)."""
        xp = namespace(weights)
        rows = xp.reshape(weights * xp.sqrt(self._powers)[:, None, None], (-1, weights.shape[2]))
        root = self._vectors * xp.sqrt(self._powers @ self._inverses)
        return 0.5 * self._gram.by_hyperparameters(root @ root.T - rows.T @ rows)


class SeparateFactors:
    """A kernel and a Cholesky factor for each component. The methods are those of `SharedFactors`."""

    def __init__(self, kernels: Sequence[Kernel], x: Array, gains: Array) -> None:
        xp = namespace(x)
        self._grams = [kernel.linearise(x, x) for kernel in kernels]
        self._powers = (gains**2).tolist()
        self._roots = xp.stack([_root(g.value, p) for g, p in zip(self._grams, self._powers, strict=True)])
        self.log_determinant = -2 * float(xp.sum(xp.log(xp.linalg.diagonal(self._roots))))
        self.precisions: Array = xp.vecdot(self._roots, self._roots)

    @property
    def traces(self) -> Array:
        """Of Cₖ⁻¹ Kₖ."""
        xp = namespace(self._roots)
        traces: Array = xp.sum(xp.vecdot(self._inverses, self._matrices), axis=1)
        return traces

    @cached_property
    def _matrices(self) -> Any:
        return namespace(self._roots).stack([gram.value for gram in self._grams])

    @cached_property
    def _inverses(self) -> Any:
        return self._roots @ self._roots.mT

    def whiten(self, vectors: Array) -> Array:
        whitened: Array = vectors @ self._roots
        return whitened

    def weigh(self, whitened: Array) -> Array:
        weights: Array = whitened @ self._roots.mT
        return weights

    def spread(self, weights: Array) -> Array:
        values: Array = weights @ self._matrices
        return values

    def by_hyperparameters(self, weights: Array) -> Array:
        by_matrices = self._inverses - weights.mT @ weights
        pulled = [gram.by_hyperparameters(by_matrices[k, ...]) for k, gram in enumerate(self._grams)]
        return flat(0.5 * np.array(self._powers)[:, None] * pulled)


Factors: TypeAlias = SharedFactors | SeparateFactors


def _times(vectors: Array, matrix: Array) -> Array:
    """`vectors @ matrix` as one large product, which reads the matrix once."""
    xp = namespace(matrix)
    product: Array = xp.reshape(xp.reshape(vectors, (-1, matrix.shape[0])) @ matrix, vectors.shape)
    return product


def _root(matrix: Array, power: float) -> Array:
    return inverse_root(jittered_cholesky(lambda: power * matrix, 1.0, power * float(matrix[0, 0])))
