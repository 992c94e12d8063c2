"""The study as users meet it."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, Self

import numpy as np

from nextbest.errors import InvalidInput
from nextbest.history import Goal, Objective, Preference
from nextbest.history.goals import OutcomeConstraint
from nextbest.search import Search
from nextbest.space import Parameter, Space
from nextbest.storage import open_log
from nextbest.strategy import Default, Strategy
from nextbest.strategy.settings import Settings
from nextbest.study import running
from nextbest.study.comparing import Comparing
from nextbest.study.events import Callback
from nextbest.study.journal import Journal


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
        goal.check_against(space.names)
        if seed is not None and (not isinstance(seed, int | np.integer) or seed < 0):
            raise InvalidInput(f"seed must be a whole number of at least 0, or None; not {seed!r}.")
        settings = Settings.of(model, acquisition, initial, search, repeats, device)
        strategy = _callable("strategy", strategy or Default())
        listed = [
            _callable("A callback", each) for each in ([callbacks] if callable(callbacks) else callbacks)
        ]
        journal = Journal.start(
            open_log(storage, name, create=True), space, goal, None if seed is None else int(seed)
        )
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
        journal = Journal.load(open_log(storage, name, create=False), callables or {})
        ledger = journal.ledger
        study = cls(ledger.space, ledger.goal.preference or ledger.goal.objectives, **options)
        study._journal = journal
        return study

    def run(
        self,
        function: Callable[[Mapping[str, Any]], Any],
        budget: int,
        *,
        batch: int = 1,
        fixed: Mapping[str, Any] | None = None,
    ) -> Self:
        """Evaluate `function(params)` on suggestions until `budget` trials are done or failed."""
        running.run(self, function, budget, batch, fixed)
        return self

    def __repr__(self) -> str:
        goal, states = self.goal, Counter(trial.state for trial in self.trials)
        aims = [f"{type(each).__name__}({each.name!r})" for each in goal.objectives] or ["Preference()"]
        counts = ", ".join(f"{count} {state}" for state, count in states.items()) or "no trials"
        return f"<Study of {', '.join(aims)} over {self.space.dimension} parameters: {counts}>"


def _callable(label: str, value: Any) -> Any:
    if isinstance(value, type) or not callable(value):
        raise InvalidInput(
            f"{label} must be a function, or an instance such as TrustRegion(); not {value!r}."
        )
    return value
