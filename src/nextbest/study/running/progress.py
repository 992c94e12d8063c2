"""The progress bar of a run."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from nextbest.history.costs import charges
from nextbest.history.ledger import Ledger
from nextbest.study.running.plan import Plan


@contextmanager
def progress_bar(plan: Plan) -> Iterator[Callable[[Ledger], None]]:
    """Gives a function that shows the study's state, if a person is watching."""
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    # rich draws in a notebook through ipywidgets.
    in_notebook = "ipykernel" in sys.modules and find_spec("ipywidgets")
    if not (plan.progress and (on_terminal or in_notebook)):
        yield lambda ledger: None
        return
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
        # Otherwise the function's prints would go to the terminal, not to the file they were sent to.
        redirect_stdout=sys.stdout.isatty(),
    )
    task, tally = bar.add_task("", total=plan.cost_budget or plan.budget), Tally()

    def show(ledger: Ledger) -> None:
        completed = sum(charges(ledger.trials)) if plan.cost_budget else ledger.ended
        bar.update(task, completed=completed, description=tally.summary(ledger))

    with bar:
        yield show


class Tally:
    """The best result and the number of failures, from looking at each settled trial once."""

    def __init__(self) -> None:
        self._seen, self._failed, self._best = 0, 0, -math.inf
        self._pending: list[int] = []

    def summary(self, ledger: Ledger) -> str:
        """Such as "best loss 0.31, 2 failed"."""
        objectives, count = ledger.goal.objectives, len(ledger.trials)
        trials = [ledger.trials[number] for number in (*self._pending, *range(self._seen, count))]
        self._seen, self._pending = count, [trial.id for trial in trials if trial.state == "pending"]
        self._failed += sum(trial.state == "failed" for trial in trials)
        parts = []
        if len(objectives) == 1:
            name, sign = objectives[0].name, objectives[0].sign
            # max keeps its first argument over a NaN.
            values = (sign * trial.outcomes.get(name, math.nan) for trial in trials if trial.counts)
            self._best = max([self._best, *values])
            parts += [f"best {name} {sign * self._best:.5g}"] if self._best > -math.inf else []
        return ", ".join([*parts, f"{self._failed} failed"] if self._failed else parts)
