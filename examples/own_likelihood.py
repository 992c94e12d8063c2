"""A new likelihood: lifetimes are exponential, with a mean of exp(f)."""

import numpy as np

from nextbest.gp import GP


class Lifetime:
    def log_prob(self, y, f):
        return -f - y * np.exp(-f)


x = np.linspace(0, 1, 200)[:, None]
posterior = GP(likelihood=Lifetime()).fit(x, np.random.default_rng(0).exponential(10 + 90 * x[:, 0]))
print(posterior.expected([[0.2], [0.8]]))  # near 28 and 82
