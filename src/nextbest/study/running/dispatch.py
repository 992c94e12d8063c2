"""The loop of a run: start a trial whenever a worker is free, record each as it ends, and show progress."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from typing import Any

from nextbest.history.costs import charges
from nextbest.history.ledger import Ledger
from nextbest.numerics.threads import threads_left_alone
from nextbest.study.asking import Asker
from nextbest.study.running.claims import Claims, Plan
from nextbest.study.running.recording import Recorder
from nextbest.study.running.stepping import stepping
from nextbest.study.running.workers import POLL_SECONDS, OnExecutor, ThisThread, Workers
from nextbest.support.errors import InvalidInput
from nextbest.support.signals import exiting_on

# How often a run asks whether other runs are alive, which costs a query for each.
LIVENESS_SECONDS = 2


def run(asker: Asker, plan: Plan) -> None:
    """See `Study.run`. Suggestions and callbacks all happen in the calling thread."""
    asker.session.ledger.goal.require_measurements(
        "A preference study has no function to run: a person answers. "
        "Use a, b = study.ask(2), and then study.prefer(a, over=b)."
    )
    if asker.session.ledger.goal.resumable and not plan.pass_trial:
        raise InvalidInput(
            "To resume a trial, the function needs its id and its curve. Give run(..., pass_trial=True)."
        )
    claims = Claims(asker, plan)
    recorder = Recorder(claims, plan.timeout)
    asker.session.stopping.clear()
    with (
        exiting_on("SIGTERM"),
        threads_left_alone() if plan.evaluates_beside_searches else nullcontext(),
        stepping(asker, plan) as function,
        claims.joined(),
    ):
        workers = _workers(function, plan)
        try:
            _dispatch(plan, claims, recorder, workers)
        finally:
            recorder.salvage(workers.close())


def _dispatch(plan: Plan, claims: Claims, recorder: Recorder, workers: Workers) -> None:
    session = claims.session
    has_steps = session.ledger.goal.steps
    deadline = time.monotonic() + (plan.time_budget or math.inf)
    next_check = time.monotonic() + LIVENESS_SECONDS
    # The trials of a run that has died go first, even if it takes a while to be sure of its death.
    missing = claims.requeue_dead_runs()
    while missing and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
        missing &= claims.requeue_dead_runs()
    with progress_bar(plan) as show:
        while True:
            if time.monotonic() >= next_check:
                claims.requeue_dead_runs()
                next_check = time.monotonic() + LIVENESS_SECONDS
            if time.monotonic() >= deadline:
                session.stopping.set()
            session.announce_steps()
            show(session.ledger)
            while (free := workers.free) > 0 and (trials := claims.take(free)):
                for trial in trials:
                    recorder.expect(trial)
                    workers.start(trial, trial if plan.pass_trial or has_steps else dict(trial.params))
            if workers.under_way:
                recorder.record(workers.collect())
            elif session.stopping.is_set() or claims.are_over():
                return
            else:
                time.sleep(POLL_SECONDS)


def _workers(function: Callable[[Any], Any], plan: Plan) -> Workers:
    if plan.executor is not None:
        return OnExecutor(function, plan.workers, plan.timeout, plan.executor)
    if plan.in_this_thread:
        return ThisThread(function, plan.workers, plan.timeout)
    from nextbest.study.running.processes import InProcesses

    return InProcesses(function, plan.workers, plan.timeout)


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
