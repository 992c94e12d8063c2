"""The study as users meet it."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from inspect import signature
from os import PathLike
from typing import Any, Self

import numpy as np

from nextbest.errors import InvalidInput
from nextbest.history import Goal, Objective, Preference
from nextbest.history.goals import OutcomeConstraint
from nextbest.search import Search
from nextbest.space import Parameter, Space
from nextbest.space.scalars import shown
from nextbest.storage import open_log
from nextbest.strategy import Default, Strategy
from nextbest.strategy.settings import Settings
from nextbest.study import running
from nextbest.study.asking import shared_names
from nextbest.study.comparing import Comparing
from nextbest.study.events import Callback
from nextbest.study.journal import Journal
from nextbest.study.summary import summary_html


class Study(Comparing):
    """Tells you what to try next in `space`, to meet an `objective` under outcome `constraints`.

    `storage` is a SQLite file or a postgresql:// URL, where the study called `name` is created or
    resumed. The other keywords swap parts of the default:

    - `model`: a GP or any surrogate, or a mapping of them by outcome. It is used as given, never warped.
    - `acquisition`: one from `nextbest.acquisition`, or a function `(mean, std, best)`.
    - `initial`: the first design's size, its kind, or `(kind, size)`.
    - `search`: the effort spent maximising the acquisition.
    - `strategy`: the whole rule from history to suggestions.
    - `callbacks`: each is called as `callback(study, event)` after every ask and tell.
    - `repeats`: whether a point may be suggested again.
    - `device`: a PyTorch device for the default models, such as "cuda".
    """

    def __init__(
        self,
        space: Space | Mapping[str, Parameter],
        objective: Objective | Sequence[Objective] | Preference,
        *,
        constraints: Iterable[OutcomeConstraint] = (),
        seed: int | None = None,
        storage: str | PathLike[str] | None = None,
        name: str | None = None,
        model: Any = None,
        acquisition: Any = None,
        initial: Any = None,
        search: Search | None = None,
        strategy: Strategy | None = None,
        callbacks: Iterable[Callback] | Callback = (),
        repeats: bool = False,
        device: str | None = None,
    ) -> None:
        space = space if isinstance(space, Space) else Space(space)
        goal = Goal.of(objective, constraints)
        goal.check_against(space)
        if seed is not None and (not isinstance(seed, int | np.integer) or seed < 0):
            raise InvalidInput(f"seed must be a whole number of at least 0, or None; not {seed!r}.")
        settings = Settings.of(model, acquisition, initial, search, repeats, device)
        settings.check_against(goal)
        strategy = _callable("strategy", strategy or Default(), "request")
        given = callbacks if isinstance(callbacks, Iterable) else [callbacks]
        listed = [_callable("A callback", each, "study", "event") for each in given]
        log = open_log(storage, name, create=True)
        journal = Journal.start(log, space, goal, None if seed is None else int(seed))
        super().__init__(journal, settings, strategy, listed)

    @classmethod
    def load(
        cls,
        storage: str | PathLike[str],
        *,
        name: str | None = None,
        callables: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Self:
        """Open a stored study. Functions that it was given come back by name, in `callables`.

        `options` are `Study`'s keywords from `model` on, which are not stored.
        """
        for keyword in options:
            if keyword in ("space", "objective", "constraints", "seed"):
                raise InvalidInput(f"Study.load takes no {keyword}=: the stored study has its own.")
        if not isinstance(callables, Mapping | None):
            raise InvalidInput(f"callables must be a dict from names to functions, not {shown(callables)}.")
        journal = Journal.load(open_log(storage, name, create=False), callables or {})
        ledger = journal.ledger
        study = cls(ledger.space, ledger.goal.preference or ledger.goal.objectives, **options)
        study._journal = journal
        return study

    def run(
        self,
        function: Callable[[Any], Any],
        budget: int | None = None,
        *,
        workers: int = 1,
        executor: Executor | None = None,
        timeout: float | None = None,
        time_budget: float | None = None,
        batch: int = 1,
        fixed: Mapping[str, Any] | None = None,
        shared: Iterable[str] = (),
        progress: bool = True,
        pass_trial: bool = False,
    ) -> Self:
        """Evaluate `function(params)` on suggestions until the study has `budget` trials done or failed.

        An exception fails its trial. If the first five all raise the same one, the run stops and shows it.
        A trial that Ctrl-C, SIGTERM or a dead process interrupts stays pending, and is run again.

        - `workers`: how many evaluations go on at once, in local processes or on the `executor`.
        - `timeout`: the seconds after which a trial fails. It needs a process or an executor to run in.
        - `time_budget`: the seconds after which no trial starts.
        - `batch`, `fixed`, `shared`: ask for this many at a time, as `ask` does.
        - `progress`: whether to show a bar on a terminal or in a notebook.
        - `pass_trial`: call `function(trial)`, which has the `id` as well as the `params`.
        """
        plan = running.Plan(
            function,
            budget,
            workers,
            executor,
            timeout,
            time_budget,
            batch,
            fixed or {},
            shared_names(shared),
            progress,
            pass_trial,
        )
        running.run(self, plan)
        return self

    def close(self) -> None:
        """Close the connection to the storage, as leaving `with study:` does. Further use opens another."""
        self._journal.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        goal, states = self.goal, Counter(trial.state for trial in self.trials)
        aims = [f"{type(each).__name__}({each.name!r})" for each in goal.objectives] or ["Preference()"]
        counts = ", ".join(f"{count} {state}" for state, count in states.items()) or "no trials"
        return f"<Study of {', '.join(aims)} over {self.space.dimension} parameters: {counts}>"

    def _repr_html_(self) -> str:
        return summary_html(self)


def _callable(label: str, value: Any, *arguments: str) -> Any:
    """`value`, if it can be called with these `arguments`."""
    if isinstance(value, type) or not callable(value):
        raise InvalidInput(
            f"{label} must be a function, or an instance such as TrustRegion(); not {value!r}."
        )
    try:
        with suppress(ValueError):  # Some built-in functions have no signature.
            signature(value, follow_wrapped=False).bind(*arguments)
    except TypeError as error:
        raise InvalidInput(f"{label} must take ({', '.join(arguments)}), but {value!r} does not.") from error
    return value
