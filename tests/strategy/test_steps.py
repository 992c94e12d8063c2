from dataclasses import dataclass

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from nextbest import Integer, InvalidInput, Maximize, Minimize, Real, Space, SpaceExhausted, Study, problems
from nextbest.acquisition import EI, UCB, Thompson
from nextbest.acquisition.outcome import Outcome
from nextbest.gp import GP, Fixed, Matern
from nextbest.strategy import (
    Alternate,
    DesignThen,
    GlobalStep,
    LocalStep,
    OffPlateau,
    Repeating,
    State,
    Step,
    Suggestion,
    UnlessNoisy,
    trust_region,
)
from nextbest.strategy.trust_region import Neighbourhood, adapted
from nextbest.surrogates.transforms import Frame

SQUARE = {"x": Real(0, 1), "z": Real(0, 1)}
PROBLEM = problems.goldstein_price()


def steep(p):
    return float(PROBLEM(4 * np.array([p["x"], p["z"]]) - 2))


@dataclass(frozen=True)
class Count(State):
    so_far: int = 0


@dataclass(frozen=True)
class Named(Step[Count]):
    """Proposes new points under its `name` and its count, up to `most`."""

    name: str
    most: int = 99
    start = Count()

    def propose(self, request, state):
        if state.so_far >= self.most:
            return None, state
        point = {"x": request.next_id / 100, "z": 0.5}
        return Suggestion(point, f"{self.name}{state.so_far}"), Count(state.so_far + 1)


def reasons(strategy, results, goal=None):
    study = Study(SQUARE, goal or Maximize("y"), strategy=strategy)
    return " ".join(study.tell(study.ask(), result).reason for result in results)


@pytest.fixture
def local_models(monkeypatch):
    """The neighbourhoods that local steps have modelled."""
    found, original = [], trust_region.neighbourhood

    def watched(*arguments):
        found.extend(filter(None, [near := original(*arguments)]))
        return near

    monkeypatch.setattr(trust_region, "neighbourhood", watched)
    return found


def test_a_step_keeps_its_state_across_batches_and_reopenings(tmp_path):
    def opened(step):
        return Study(SQUARE, Minimize("y"), strategy=step, storage=tmp_path / "study.db")

    assert [trial.reason for trial in opened(Named("a")).ask(2) + opened(Named("a")).ask(1)] == [
        "a0",
        "a1",
        "a2",
    ]
    assert opened(Alternate(Named("b"), Named("c"))).ask().reason == "c0"


def test_a_step_with_nothing_to_offer_is_not_replaced_by_chance():
    with pytest.raises(SpaceExhausted, match="nothing to suggest"):
        Study(SQUARE, Minimize("y"), strategy=Named("a", most=0)).ask()


def test_each_step_goes_on_until_it_has_missed_its_patience():
    both = Alternate(Named("a"), Named("b"), patience=(2, 3))
    assert reasons(both, [1, 0, 0, 2, 0, 0, 0, 3, 0, 0, 0]) == "b0 b1 b2 b3 b4 b5 b6 a0 a1 a2 b7"


def test_the_first_step_stands_in_and_serves_several_objectives():
    assert reasons(Alternate(Named("a"), Named("b", most=1), (1, 2)), [0, 0, 0]) == "b0 a0 a1"
    goal = [Maximize("y"), Maximize("w")]
    assert reasons(Alternate(Named("a"), Named("b")), [[0, 0]] * 3, goal) == "a0 a1 a2"


def test_the_second_step_has_one_trial_under_way():
    study = Study(SQUARE, Maximize("y"), strategy=Alternate(Named("a"), Named("b")))
    first, *rest = study.ask(3)
    assert [trial.reason for trial in (first, *rest, study.ask())] == ["b0", "a0", "a1", "a2"]
    study.tell(first, 1.0)
    assert study.ask().reason == "b1"


def test_the_design_comes_first():
    study = Study(SQUARE, Maximize("y"), strategy=DesignThen(Named("a")), initial=3).run(steep, 4)
    assert [trial.reason for trial in study.trials] == ["first design"] * 3 + ["a0"]


def test_the_default_is_this_expression():
    everywhere = Repeating(GlobalStep(EI(), margin=0.02))
    nearby = UnlessNoisy(LocalStep(smallest=0.1, successes=1, acquisition=EI()))
    strategy = DesignThen(OffPlateau(Alternate(everywhere, nearby)))
    written = Study(SQUARE, Minimize("y"), seed=0, strategy=strategy).run(steep, 30)
    assert written.trials == Study(SQUARE, Minimize("y"), seed=0).run(steep, 30).trials


@pytest.mark.parametrize(("noise", "expected"), [(0, "a0"), (1, "b0")])
def test_a_step_is_held_back_under_noise(noise, expected):
    study = Study(SQUARE, Minimize("y"), strategy=Alternate(Named("b"), UnlessNoisy(Named("a"))))
    for x, z, error in np.random.default_rng(0).random((30, 3)):
        study.tell({"x": x, "z": z}, x + z + noise * error)
    assert study.ask().reason == expected


@pytest.mark.parametrize(("noise", "repeats"), [(1.0, True), (None, False)])
def test_a_close_contender_is_repeated_once_noise_is_known(noise, repeats):
    study = Study({"n": Integer(0, 12)}, Maximize("y"), strategy=Repeating(GlobalStep()), seed=0)
    for n, result in enumerate([1, 4, 9.1, 6, 3, 2, 5, 9, 4, 0, -3, -6]):
        study.tell({"n": n}, result, noise=noise)
    assert study.ask().params["n"] in ((2, 7) if repeats else (12,))


def test_only_steps_compose():
    with pytest.raises(InvalidInput, match="Expected a step"):
        Alternate(GlobalStep(), LocalStep)


@pytest.mark.parametrize(
    ("acquisition", "model"),
    [(UCB(), None), (Thompson(64), None), (EI(), GP())],
    ids=["UCB", "Thompson", "GP"],
)
def test_any_acquisition_or_model_can_take_local_steps(acquisition, model, local_models):
    strategy = DesignThen(Alternate(GlobalStep(acquisition), LocalStep(acquisition=acquisition)))
    Study(SQUARE, Minimize("y"), strategy=strategy, model=model, seed=0).run(steep, 30)
    assert local_models


@pytest.mark.parametrize("options", [{"acquisition": EI()}, {"model": GP()}, {"model": {"y": GP()}}])
def test_an_acquisition_or_a_model_alone_means_the_plain_loop(options):
    plain = Study(SQUARE, Minimize("y"), seed=0, strategy=DesignThen(GlobalStep()), **options)
    assert (
        Study(SQUARE, Minimize("y"), seed=0, **options).run(steep, 12).trials == plain.run(steep, 12).trials
    )


def test_harmless_details_change_no_suggestion():
    def points(goal, **options):
        study = Study(SQUARE, goal, seed=0, **options).run(lambda p: {"y": steep(p), "seconds": p["x"]}, 22)
        return [trial.params for trial in study.trials]

    usual = points(Minimize("y"))
    assert points(Minimize("twice", of="2 * y")) == usual
    assert points(Minimize("y"), model={"seconds": GP()}) == usual


def test_one_known_noise_leaves_local_steps_and_warps_working(local_models):
    warps = []

    def watch(study, event):
        if event.kind == "ask" and event.posterior:
            warps.append(np.log1p(event.posterior._outcome.warp.curvature).mean())

    study = Study(SQUARE, Minimize("y"), seed=0, callbacks=watch)
    study.tell(centre := {"x": 0.4, "z": 0.6}, steep(centre), noise=1e-9)
    study.run(steep, 30)
    assert local_models
    assert max(warps) > 2


def test_the_box_halves_after_misses_doubles_after_gains_and_then_starts_again():
    widths = []

    study = Study(
        {"x": Real(0, 1)},
        Maximize("y"),
        seed=0,
        strategy=LocalStep(0.2, 0.04, 2, 2, acquisition=Thompson(32)),
    )
    study.tell({"x": 0.5}, 1.0)
    original = trust_region._about

    def watched(region, point, half, **options):
        widths.append(2 * half[0])
        return original(region, point, half, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trust_region, "_about", watched)
        for result in (0, 0, 2, 3, 0, 0, 0, 0, 0, 0):
            study.tell(study.ask(), result)
    assert widths == pytest.approx([0.2, 0.2, 0.1, 0.1, 0.2, 0.2, 0.1, 0.1, 0.05, 0.05])
    with pytest.raises(SpaceExhausted):
        study.ask()


def test_a_global_step_with_no_hope_of_its_margin_fills_a_gap():
    study = Study(SQUARE, Maximize("y"), strategy=GlobalStep(margin=100), seed=0)
    for x in np.linspace(0, 1, 6):
        for z in np.linspace(0, 0.5, 4):
            study.tell({"x": x, "z": z}, -((x - 0.4) ** 2) - (z - 0.2) ** 2)
    trial = study.ask()
    assert trial.reason == "exploring" and trial.params["z"] > 0.75


def test_a_local_step_passes_when_its_best_point_is_its_centre():
    def reason_with(**options):
        study = Study(SQUARE, Maximize("y"), strategy=Alternate(Named("a"), LocalStep()), **options)
        for x, z in [(0.5, 0.5), (0.1, 0.2), (0.9, 0.3)]:
            study.tell({"x": x, "z": z}, -abs(x - 0.5))
        return study.ask().reason

    assert reason_with(search=lambda *_: [0.5, 0.5 + 1e-7]) == "a0"
    assert reason_with(search=lambda *_: [0.5, 0.51]) != "a0"


def test_a_frame_follows_curvature_wherever_the_points_lie():
    x = np.random.default_rng(0).normal(size=(30, 2))
    y = (x[:, 0] + x[:, 1]) ** 2 + 0.01 * (x[:, 0] - x[:, 1]) ** 2
    model = GP(kernel=Matern(lengthscales=Fixed([5, 5])))
    frame = Frame.local(Space(SQUARE).features, np.zeros(2), np.eye(2))
    here, there = (
        adapted(Neighbourhood(None, at, frame, np.eye(2), None), Outcome(model.fit(at, y), frame), at)
        for at in (x, np.add(x, [40, 0]))
    )
    np.testing.assert_allclose(here, there, atol=1e-3)
    assert np.linalg.norm(here @ [1, 1]) > 1.5 * np.linalg.norm(here @ [1, -1])


@pytest.mark.parametrize("seed", range(3))
def test_a_second_plate_is_spread_under_noise(seed):
    rng = np.random.default_rng(seed)
    study, peak = (
        Study({name: Real(0, 1) for name in "abcd"}, Maximize("y"), seed=seed),
        rng.uniform(0.2, 0.8, 4),
    )
    for trial in study.ask(24):
        study.tell(trial, rng.normal(90 * np.exp(-3 * np.square([*trial.params.values()] - peak).sum()), 3))
    assert pdist([[*trial.params.values()] for trial in study.ask(24)]).min() > 0.05


def test_the_unit_of_a_cost_changes_no_suggestion():
    def reasons_at(cost):
        study = Study(SQUARE, Minimize("y"), cost=cost, seed=0, strategy=DesignThen(GlobalStep(margin=0.02)))
        return [trial.reason for trial in study.run(steep, 9).trials]

    assert reasons_at("1e12 * (1 + x)") == reasons_at("1 + x")


def test_a_batch_is_not_searched_again_once_no_gain_is_left_in_it():
    searches = []

    class Counted(EI):
        def score(self, belief, pending, rng):
            searches.append(len(pending))
            return super().score(belief, pending, rng)

    study = Study({"x": Real(0, 1)}, Minimize("y"), strategy=GlobalStep(Counted(), margin=0.02), seed=0)
    for x in np.linspace(0, 1, 15):
        study.tell({"x": x}, (x - 0.5) ** 2)
    batch = study.ask(20)
    assert len(searches) < 3 and len({trial.params["x"] for trial in batch}) == 20
