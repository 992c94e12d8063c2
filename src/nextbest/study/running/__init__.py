"""Running a function on one suggestion after another, here or on workers."""

from typing import TYPE_CHECKING

from nextbest.support.lazy import lazy_exports

if TYPE_CHECKING:
    from nextbest.study.running.dispatch import run
    from nextbest.study.running.plan import Plan
else:
    __getattr__, __dir__ = lazy_exports(__name__, ".plan .dispatch")

__all__ = ["Plan", "run"]
