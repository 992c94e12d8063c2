"""The loops that are timed. Each starts from random points. Its quality is a regret, so less is better."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks import peers
from benchmarks.peers import Domain, Optimiser
from benchmarks.quality.functions import Variant, mixed
from benchmarks.quality.task import Instance
from benchmarks.timing.measure import Steps
from nextbest import problems

HARTMANN = problems.hartmann6()
CUBE = Domain.box(HARTMANN.bounds)
# Hartmann's minimiser sums to 2.07, so this cap binds the search but not the answer.
CAP = 2.5
SPECTRUM_WEIGHTS = np.random.default_rng(2010).standard_normal(20)
SPECTRUM_OPTIMUM = 3.2303


def random_points(domain: Domain, size: int, seed: int) -> np.ndarray:
    return domain.from_unit(np.random.default_rng([seed, size]).random((size, len(domain.inputs))))


def loop(
    optimiser: Optimiser,
    x: np.ndarray,
    measure: Callable,
    regret: Callable[[np.ndarray], Any],
    batch: int = 1,
) -> Steps:
    """Tell the points `x`, then ask and tell. `regret` is of all the points so far."""
    optimiser.tell(x, measure(x))
    while True:
        yield float(np.min(regret(x)))
        new = optimiser.ask(batch)
        optimiser.tell(new, measure(new))
        x = np.vstack([x, new])


def on_instance(instance: Instance, adapter: str, size: int, seed: int, batch: int = 1) -> Steps:
    optimiser, x = peers.load(adapter)(instance.domain, seed), random_points(instance.domain, size, seed)
    return loop(optimiser, x, instance.measure, instance.regret, batch)


def hartmann(adapter: str, size: int, seed: int, *, batch: int = 1, sd: float = 0) -> Steps:
    instance = Instance(replace(CUBE, noisy=sd > 0), HARTMANN.noisy(sd, seed), HARTMANN.regret)
    return on_instance(instance, adapter, size, seed, batch)


def ackley(adapter: str, size: int, seed: int, *, dimension: int = 20, batch: int = 1) -> Steps:
    problem = problems.ackley(dimension).shifted(seed)
    return on_instance(
        Instance(Domain.box(problem.bounds), problem, problem.regret), adapter, size, seed, batch
    )


def mixed_space(adapter: str, size: int, seed: int) -> Steps:
    task = mixed(Variant(problems.levy(10)), size, integers=(8, 20, 50), choices=(3, 5))
    return on_instance(task.instance(seed), adapter, size, seed)


def failing(adapter: str, size: int, seed: int) -> Steps:
    """A quarter of the box gives no result."""

    def fails(x: np.ndarray) -> np.ndarray:
        return x[:, 0] + x[:, 1] > 1.3

    instance = Instance(
        CUBE,
        lambda x: np.where(fails(x), np.nan, HARTMANN(x)),
        lambda x: np.where(fails(x), np.inf, HARTMANN.regret(x)),
    )
    return on_instance(instance, adapter, size, seed)


def capped(adapter: str, size: int, seed: int) -> Steps:
    x = random_points(CUBE, 10 * size, seed)
    optimiser = peers.load(adapter)(CUBE, seed, total=CAP)
    return loop(optimiser, x[x.sum(axis=1) <= CAP][:size], HARTMANN, HARTMANN.regret)


def with_limits(problem: problems.ConstrainedProblem) -> Instance:
    domain = Domain.box(problem.bounds, limits=len(problem.constraints(problem.minimizer)))
    return Instance(domain, lambda x: np.column_stack([problem(x), problem.constraints(x)]), problem.regret)


def with_objectives(problem: problems.MultiObjectiveProblem) -> Instance:
    domain = Domain.box(problem.bounds, objectives=len(problem.reference), reference=problem.reference)
    return with_front(domain, problem, problem.hypervolume)


def with_front(domain: Domain, measure: Callable, whole: float) -> Instance:
    """The regret is of all the points together: the share of the `whole` hypervolume that they miss."""
    from moocore import hypervolume

    return Instance(domain, measure, lambda x: 1 - hypervolume(measure(x), domain.reference) / whole)


def limited(adapter: str, size: int, seed: int) -> Steps:
    return on_instance(with_limits(problems.gramacy()), adapter, size, seed)


def trade_off(adapter: str, size: int, seed: int, *, objectives: int) -> Steps:
    return on_instance(with_objectives(problems.dtlz2(6, objectives)), adapter, size, seed)


def spectrum(x: np.ndarray) -> np.ndarray:
    """Twenty slices (n, 20) through Hartmann-6, along its last input, at points (n, 5)."""
    places = np.linspace(0, 1, len(SPECTRUM_WEIGHTS))[:, None]
    return -HARTMANN(np.pad(x, ((0, 0), (0, 1)))[:, None, :] + np.pad(places, ((0, 0), (5, 0))))


def spectrum_score(y: Any, library: Any) -> Any:
    return -library.cos(y**2 + library.asarray(SPECTRUM_WEIGHTS) * y).sum(-1)


def composite(adapter: str, size: int, seed: int, *, batch: int = 1) -> Steps:
    domain, rng = (
        Domain.box(HARTMANN.bounds[:5], objectives=len(SPECTRUM_WEIGHTS)),
        np.random.default_rng(seed),
    )
    return loop(
        peers.load(adapter)(domain, seed, score=spectrum_score),
        random_points(domain, size, seed),
        lambda x: rng.normal(spectrum(x), 0.001),
        lambda x: SPECTRUM_OPTIMUM - spectrum_score(spectrum(x), np),
        batch,
    )


def duels(adapter: str, size: int, seed: int) -> Steps:
    """`size` answers about random pairs, then a question and its answer a step."""
    optimiser = peers.load(adapter)(CUBE, seed)

    def answer(pair: np.ndarray) -> float:
        regrets = HARTMANN.regret(pair)
        optimiser.tell(pair, regrets)
        return regrets.min()

    least = min(map(answer, random_points(CUBE, 2 * size, seed).reshape(size, 2, -1)))
    while True:
        yield least
        least = min(least, answer(optimiser.ask(2)))


def after_each_result(adapter: str, size: int, seed: int, *, read: Callable[[Any], float | None]) -> Steps:
    """Tell one more random result and `read` the optimiser, which must refit."""
    optimiser, x = peers.load(adapter)(CUBE, seed), random_points(CUBE, size, seed)
    optimiser.tell(x, HARTMANN(x))
    yield None
    while True:
        x = optimiser.generator.random((1, HARTMANN.dimension))
        optimiser.tell(x, HARTMANN(x))
        yield read(optimiser)


def prediction_error(optimiser: Any) -> float:
    """The root mean square error at 1,000 points."""
    x = random_points(CUBE, 1000, 1000)
    return float(np.sqrt(np.mean((optimiser.predict(x)[0] - HARTMANN(x)) ** 2)))


def recommendation_regret(optimiser: Optimiser) -> float:
    return float(HARTMANN.regret(optimiser.recommend()))
