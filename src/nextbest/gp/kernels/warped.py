"""Input warping: a kernel on inputs that are stretched where the function changes quickly."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from nextbest.gp.kernels.base import Differentiated, Kernel, RandomFeatures
from nextbest.gp.parts import Fixed, Hyperparameter, Learnt, Linearised, Scales, flat, summed_like
from nextbest.gp.priors import Normal
from nextbest.numerics.arrays import Array, Rng, like, namespace
from nextbest.numerics.differentiate import central


@dataclass(frozen=True)
class InputWarped(Differentiated):
    """`kernel` on inputs bent by w(u) = u + (√(u² + ¹⁄₁₆) − ¼) tanh(bends), with u = (x − centre) / span.

    The map is increasing on the whole line, so it extrapolates. A bend of 0 leaves an input alone; a
    positive one shortens lengthscales at its high end and lengthens them at its low end. The inner
    kernel's lengthscales are in spans.
    """

    kernel: Kernel
    bends: Hyperparameter = None
    centre: Hyperparameter = None
    span: Hyperparameter = None

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        return {
            "bends": Learnt(0 * scales.span, (-4.0, 4.0), Normal(0.0, 1.0), positive=False),
            "centre": Fixed(scales.middle),
            "span": Fixed(scales.span),
        }

    def scales_for(self, child: int, scales: Scales) -> Scales:
        return replace(scales, low=np.full_like(scales.low, -0.5), span=np.ones_like(scales.span))

    def linearise(self, a: Array, b: Array) -> Linearised:
        xp = namespace(a)
        bent_a, bent_b = self._bent(a), self._bent(b)
        inner = self.kernel.linearise(bent_a, bent_b)

        def by_hyperparameters(gradient: Array) -> Array:
            to_a = inner.by_inputs(gradient)
            to_b = self.kernel.linearise(bent_b, bent_a).by_inputs(gradient.T)

            def pulled(name: str, step: Array) -> Array:
                def moved(t: float) -> Array:
                    kernel = self.changed({name: getattr(self, name) + t * step})
                    total: Array = xp.sum(to_a * kernel._bent(a), axis=0) + xp.sum(
                        to_b * kernel._bent(b), axis=0
                    )
                    return total

                return summed_like(getattr(self, name), flat(central(moved)) / step)

            own = [pulled("bends", np.ones(1)), pulled("centre", self.span), pulled("span", self.span)]
            return flat(*own, inner.by_hyperparameters(gradient))

        def by_inputs(gradient: Array) -> Array:
            span = like(self.span, a)
            stretched: Array = inner.by_inputs(gradient) * central(lambda t: self._bent(a + t * span)) / span
            return stretched

        return Linearised(inner.value, by_hyperparameters, by_inputs)

    def diagonal(self, x: Array) -> Array:
        return self.kernel.diagonal(self._bent(x))

    @property
    def constant_variance(self) -> bool:
        return self.kernel.constant_variance

    def random_features(self, dimension: int, count: int, rng: Rng) -> RandomFeatures:
        features = self.kernel.random_features(dimension, count, rng)
        return lambda x: features(self._bent(x))

    def _bent(self, x: Array) -> Array:
        u = (x - like(self.centre, x)) / like(self.span, x)
        bent: Array = u + (namespace(x).sqrt(u * u + 0.0625) - 0.25) * like(np.tanh(self.bends), x)
        return bent
