"""Functions that yield after each step: following one in its worker, and the way back for its reports."""

import logging
import secrets
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Listener
from typing import TYPE_CHECKING, Any, TypeAlias

from nextbest.history import Trial
from nextbest.study.reporting import Refused, Step, StepNumbers, record_attempt
from nextbest.study.results import Result
from nextbest.support.errors import InvalidInput, RunError, StorageError

if TYPE_CHECKING:  # Workers import this module, and have no use for the models.
    from nextbest.study.asking import Asker
    from nextbest.study.running.claims import Plan

logger = logging.getLogger("nextbest.run")

# A trial's id, the step, what was yielded, and the seconds so far → whether to go on; or why it is refused.
# At step 0, the answer is the trial as it stands.
Report: TypeAlias = Callable[[int, int, Any, float], Any]
# A worker on Dask that has waited this long for an answer has lost its run.
ANSWER_SECONDS = 300
# An answer that a lost worker never collected must not reach the one that takes its trial over.
_THIS_PROCESS = secrets.token_hex(8)


@dataclass(frozen=True)
class Halted:
    """What a generator gives in place of a result when it is stopped after this `report`."""

    report: Any


@dataclass(frozen=True)
class Stepping:
    """`function` as one of a trial, which follows a generator through its `steps`.

    `names` are those of the parameters, and of the outcomes that the goal reads.
    """

    function: Callable[[Any], Any]
    pass_trial: bool
    steps: int
    names: tuple[str, ...]
    report: Report

    def __call__(self, trial: Trial) -> Any:
        # An executor may run a task again by itself, by when the trial has more steps than the task knows.
        trial, last = self.report(trial.id, 0, None, 0.0) or trial, None
        began = time.perf_counter() - earlier_seconds(trial)
        generator = self.function(trial if self.pass_trial else dict(trial.params))
        if not isinstance(generator, Generator):
            return generator
        numbers = StepNumbers(self.steps, self.names)
        with closing(generator):
            while True:
                try:
                    value = next(generator)
                except StopIteration as end:
                    if isinstance(last, Mapping) and isinstance(end.value, Mapping):
                        return {**last, **end.value}
                    return last if end.value is None else end.value
                try:
                    step = value if isinstance(value, Step) else numbers.place(value)
                except InvalidInput as error:
                    return Refused(value, str(error))
                if step.number > self.steps:
                    logger.warning(
                        "Trial %d went on past its %d steps, and ends with the last.", trial.id, self.steps
                    )
                    return last
                if _is_replayed(step, trial):
                    report = trial.curve.report(step.number)
                    last = {**report.readings, **report.notes}
                    continue
                last = step.result
                answer = self.report(trial.id, step.number, last, time.perf_counter() - began)
                if isinstance(answer, str):
                    return Refused(last, f"At step {step.number}: {answer}")
                if not answer and step.number < self.steps:
                    return Halted(last)


def earlier_seconds(trial: Trial) -> float:
    """How long a trial took to reach the steps that it has as an attempt at it begins."""
    return (trial.duration or 0.0) if trial.curve else 0.0


def _is_replayed(step: Step, trial: Trial) -> bool:
    """Whether it comes from `yield from trial.curve.values()`."""
    return step.number in trial.curve and step.result is trial.curve[step.number]


@contextmanager
def stepping(asker: "Asker", plan: "Plan") -> Iterator[Callable[[Any], Any]]:
    """The plan's function; or with steps, a `Stepping` of it that can report from wherever it runs."""
    session, executor = asker.session, plan.executor
    space, goal = session.ledger.space, session.ledger.goal
    errors: list[Exception] = []

    def report(number: int, step: int, value: Any, seconds: float) -> Any:
        if not step:
            with suppress(StorageError):
                return session.ledger.trials[number]
            return None
        try:
            result = Result.of(value, None, space, goal, seconds)
            return session.change(record_attempt, asker.settings.stopping, number, step, result)
        except InvalidInput as error:
            return str(error)
        except StorageError:  # The trial goes on: its result may yet be stored, or written to a file.
            return True
        except Exception as error:  # A fault in the rule for stopping is no fault of the trial.
            errors.append(error)
            session.stopping.set()
            return True

    way: AbstractContextManager[Report]
    if not goal.steps or isinstance(executor, ThreadPoolExecutor) or plan.in_this_thread:
        way = nullcontext(report)
    elif plan.dask_client:
        way = _through_dask(report, plan.dask_client)
    else:
        way = _through_pipe(report)
    names = (*space.names, *goal.stated_names)
    session.listener = threading.current_thread()
    try:
        with way as remote:
            yield (
                Stepping(plan.function, plan.pass_trial, goal.steps, names, remote)
                if goal.steps
                else plan.function
            )
    finally:
        session.listener = None
    if errors:
        raise errors[0]


@contextmanager
def _through_pipe(report: Report) -> Iterator[Report]:
    """For this machine's processes: a Unix socket or a named pipe, which only holders of the key can use."""
    key, over = secrets.token_bytes(32), threading.Event()

    def serve() -> None:
        while not over.is_set():
            with suppress(OSError, EOFError, AuthenticationError), listener.accept() as connection:
                connection.send(report(*connection.recv()))

    with Listener(backlog=1024, authkey=key) as listener:
        (server := threading.Thread(target=serve, name="nextbest reports", daemon=True)).start()
        try:
            yield partial(_by_pipe, listener.address, key)
        finally:
            over.set()
            with suppress(OSError, EOFError):
                Client(listener.address).close()
            server.join()


def _by_pipe(address: Any, key: bytes, *report: Any) -> Any:
    try:
        with Client(address, authkey=key) as connection:
            connection.send(report)
            return connection.recv()
    except (OSError, EOFError) as error:
        raise RunError(
            f"A worker cannot report its steps ({error}). Use threads, local processes or Dask."
        ) from error


@contextmanager
def _through_dask(report: Report, client: Any) -> Iterator[Report]:
    """Through queues on the scheduler: one for all reports, and one for each process's answers to a trial."""
    import cloudpickle

    distributed: Any = import_module("distributed")

    name = f"nextbest-{secrets.token_hex(8)}"
    reports, answers = distributed.Queue(name, client), {}

    def serve() -> None:
        with suppress(OSError, RuntimeError):  # The executor notices a lost scheduler too, and says so.
            while message := reports.get():
                sender, *rest = cloudpickle.loads(message)
                if sender not in answers:
                    answers[sender] = distributed.Queue(sender, client)
                answers[sender].put(cloudpickle.dumps(report(*rest)))

    (server := threading.Thread(target=serve, name="nextbest reports", daemon=True)).start()
    try:
        yield partial(_by_dask, name)
    finally:
        with suppress(OSError, RuntimeError):
            reports.put(b"")
            server.join()
            for queue in (reports, *answers.values()):
                queue.close()


def _by_dask(name: str, number: int, *rest: Any) -> Any:
    import cloudpickle

    distributed: Any = import_module("distributed")

    sender = f"{name}-{number}-{_THIS_PROCESS}"
    answers = distributed.Queue(sender, client := distributed.get_client())
    distributed.Queue(name, client).put(cloudpickle.dumps((sender, number, *rest)))
    return cloudpickle.loads(answers.get(timeout=ANSWER_SECONDS))
