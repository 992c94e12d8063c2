"""Running a function on one suggestion after another, here or on workers."""

from nextbest.study.running.dispatch import run
from nextbest.study.running.plan import Plan

__all__ = ["Plan", "run"]
