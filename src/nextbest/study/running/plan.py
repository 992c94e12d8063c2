"""The arguments of `Study.run`, checked."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

from nextbest.numerics.counts import checked_count
from nextbest.space.scalars import is_number
from nextbest.study.asking import MAX_BATCH
from nextbest.study.changes import MAX_TRIALS
from nextbest.support.errors import InvalidInput


@dataclass(frozen=True)
class Plan:
    """See `Study.run`."""

    function: Callable[[Any], Any]
    budget: int | None
    workers: int
    executor: Executor | None
    timeout: float | None
    time_budget: float | None
    batch: int
    fixed: Mapping[str, Any]
    shared: tuple[str, ...]
    progress: bool
    pass_trial: bool
    cost_budget: float | None = None

    @property
    def in_this_thread(self) -> bool:
        """Whether evaluations need no other thread or process."""
        return self.executor is None and self.workers == 1 and self.timeout is None

    @property
    def dask_client(self) -> Any:
        """The client behind the executor, or None if that is not Dask's."""
        return (
            vars(self.executor)["_client"]
            if type(self.executor).__module__.startswith("distributed.")
            else None
        )

    @property
    def evaluates_beside_searches(self) -> bool:
        """Whether the function may run in this process while the run searches for the next trial."""
        if self.executor is None or isinstance(self.executor, ProcessPoolExecutor):
            return False
        if self.dask_client and getattr(self.dask_client.cluster, "processes", True):
            return False
        # A trial that has timed out goes on running.
        return self.workers > 1 or self.timeout is not None

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InvalidInput(f"run needs a function of the parameters, not {self.function!r}.")
        if self.budget is None and self.time_budget is None and self.cost_budget is None:
            raise InvalidInput(
                "run needs to know when to end. Give budget= trials, time_budget= seconds, or cost_budget=."
            )
        if self.budget is not None:
            checked_count("budget", self.budget, least=0, most=MAX_TRIALS)
        checked_count("workers", self.workers, most=MAX_BATCH)
        checked_count("batch", self.batch, most=MAX_BATCH)
        for name, seconds in (("timeout", self.timeout), ("time_budget", self.time_budget)):
            if seconds is not None and not (is_number(seconds) and seconds > 0):
                raise InvalidInput(f"{name} must be a positive number of seconds, not {seconds!r}.")
        if self.cost_budget is not None and not (is_number(self.cost_budget) and self.cost_budget > 0):
            raise InvalidInput(f"cost_budget must be a positive number, not {self.cost_budget!r}.")
        if self.executor is not None and not isinstance(self.executor, Executor):
            raise InvalidInput(
                f"executor must be a concurrent.futures.Executor, not {self.executor!r}. "
                "For Dask, pass client.get_executor()."
            )
        if self.shared and self.batch == 1:
            raise InvalidInput(f"{list(self.shared)} can be shared only within a batch. Give batch= as well.")
