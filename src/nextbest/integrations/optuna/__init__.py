"""A sampler and a pruner for Optuna."""

from nextbest.support.errors import needs_extra

with needs_extra("optuna"):
    from nextbest.integrations.optuna.sampler import NextbestPruner, NextbestSampler

__all__ = ["NextbestPruner", "NextbestSampler"]
