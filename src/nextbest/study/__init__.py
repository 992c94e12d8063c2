"""The study: the one mutable object."""

from nextbest.study.study import Study

__all__ = ["Study"]
