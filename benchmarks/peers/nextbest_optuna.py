"""nextbest as a sampler in Optuna."""

from benchmarks.peers.optuna import Optuna
from nextbest.integrations.optuna import NextbestSampler


class Sampler(Optuna):
    sampler = NextbestSampler
