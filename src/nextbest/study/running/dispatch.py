"""The loop of a run: start a trial whenever a worker is free, and record each as it ends."""

import math
import threading
import time
from contextlib import nullcontext
from dataclasses import replace

from nextbest.numerics.threads import threads_left_alone
from nextbest.study.asking import Asker
from nextbest.study.running.claims import Claims
from nextbest.study.running.executors import OnExecutor
from nextbest.study.running.plan import Plan
from nextbest.study.running.progress import progress_bar
from nextbest.study.running.recording import Recorder
from nextbest.study.running.repeats import asker_for
from nextbest.study.running.stepping import stepping
from nextbest.study.running.workers import Relay, ThisThread, Workers
from nextbest.support.errors import InvalidInput
from nextbest.support.signals import exiting_on

# How often a run that waits looks at the storage and at its clocks.
POLL_SECONDS = 0.2
# How often it asks whether other runs are alive, which costs a query for each.
BURIAL_SECONDS = 2


def run(asker: Asker, plan: Plan, stopping: threading.Event) -> None:
    """See `Study.run`. Suggestions and callbacks all happen in the calling thread."""
    if asker.session.ledger.goal.subjective:
        raise InvalidInput(
            "A preference study has no function to run: a person answers. "
            "Use a, b = study.ask(2), and then study.prefer(a, over=b)."
        )
    claims = Claims(asker_for(asker, plan.fixed), plan, stopping)
    recorder = Recorder(asker.session, claims, plan.timeout)
    stopping.clear()
    with (
        exiting_on("SIGTERM"),
        threads_left_alone() if plan.evaluates_beside_searches else nullcontext(),
        stepping(asker, plan, stopping) as function,
        claims.joined(),
    ):
        workers = _workers(replace(plan, function=function))
        try:
            _dispatch(plan, claims, recorder, workers)
        finally:
            recorder.salvage(workers.close())


def _dispatch(plan: Plan, claims: Claims, recorder: Recorder, workers: Workers) -> None:
    deadline, next_burial = (
        time.monotonic() + (plan.time_budget or math.inf),
        time.monotonic() + BURIAL_SECONDS,
    )
    # The trials of a run that has died go first, even if it takes a while to be sure of its death.
    missing = claims.bury_dead_runs()
    while missing and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
        missing &= claims.bury_dead_runs()
    with progress_bar(plan) as show:
        while True:
            if time.monotonic() >= next_burial:
                claims.bury_dead_runs()
                next_burial = time.monotonic() + BURIAL_SECONDS
            if time.monotonic() >= deadline:
                claims.stopping.set()
            while (free := workers.capacity - len(workers)) > 0 and (trials := claims.take(free)):
                for trial in trials:
                    recorder.expect(trial)
                    argument = trial if plan.pass_trial else dict(trial.params)
                    workers.start(
                        trial, (trial.id, argument) if claims.session.ledger.goal.steps else argument
                    )
            show(claims.session.ledger)
            if len(workers):
                recorder.record(workers.collect(POLL_SECONDS))
            elif claims.stopping.is_set() or claims.are_over():
                return
            else:
                time.sleep(POLL_SECONDS)


def _workers(plan: Plan) -> Workers:
    if plan.executor is not None:
        return Relay(OnExecutor(plan.function, plan.executor, plan.timeout), plan.workers)
    if plan.in_this_thread:
        return ThisThread(plan.function)
    from nextbest.study.running.processes import InProcesses

    return Relay(InProcesses(plan.function, plan.timeout), plan.workers)
