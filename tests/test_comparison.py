import os
import threading
import time

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.stats import sem

from nextbest import (
    Integer,
    InvalidInput,
    Maximize,
    Minimize,
    Preference,
    RandomSearch,
    Real,
    RunError,
    Study,
)
from nextbest.comparison import compare
from nextbest.problems import branin, dtlz2, gramacy, hartmann6

SPACE = {"x": Real(0, 1)}
RANDOM = {"strategy": RandomSearch()}
TWO = [Minimize("a"), Maximize("b")]


def bowl(params):
    return (params["x"] - 0.3) ** 2


def points(study):
    return np.array([list(trial.params.values()) for trial in study.trials])


def area(pairs, corner):
    """Of what some of `pairs` lies below in both values, up to the `corner`: a sum of strips."""
    total, ceiling = 0.0, corner[1]
    for first, second in sorted(map(tuple, pairs)):
        if first < corner[0] and second < ceiling:
            total, ceiling = total + (corner[0] - first) * (ceiling - second), second
    return total


def test_a_model_beats_random_search_from_the_same_start():
    methods = {"_model": {}, "$x^$": RANDOM}
    runs = compare(bowl, SPACE, Minimize("y"), methods, budget=10, seeds=3, start=4, batch=2, optimum=0)
    np.testing.assert_array_equal(runs.best["_model"][:, :4], runs.best["$x^$"][:, :4])
    assert runs.regret["_model"][:, -1].mean() < 0.1 * runs.regret["$x^$"][:, -1].mean()
    assert runs.best["$x^$"][:, -1].tolist() == [study.best.outcomes["y"] for study in runs.studies["$x^$"]]

    ax = runs.plot(ax=Figure().add_subplot())
    ax.figure.draw_without_rendering()
    assert (ax.get_yscale(), len(ax.get_legend().get_texts())) == ("log", 2)
    np.testing.assert_allclose(ax.lines[1].get_ydata(), np.median(runs.regret["$x^$"], axis=0))
    assert f"{np.median(runs.regret['$x^$'][:, -1]):.4g}" in repr(runs)


def test_truth_scores_noisy_runs():
    goal, methods = Maximize("y"), {"r": RANDOM}
    runs = compare(lambda p: 99, SPACE, goal, methods, budget=5, seeds=[7], truth=lambda p: p["x"], optimum=1)
    tried = [trial.params["x"] for trial in runs.studies["r"][0].trials]
    np.testing.assert_allclose(runs.regret["r"][0], 1 - np.maximum.accumulate(tried))


def test_runs_that_fail_at_first_or_end_early_keep_their_length():
    results = iter([np.nan, 2, 1] * 2)
    runs = compare(
        lambda p: next(results), {"n": Integer(1, 3)}, Minimize("y"), {"r": RANDOM}, budget=5, seeds=2
    )
    assert runs.best["r"].tolist() == [[np.inf, 2, 1, 1, 1]] * 2
    np.testing.assert_equal(runs.plot(ax=Figure().add_subplot()).lines[0].get_ydata(), [np.nan, 2, 1, 1, 1])
    with pytest.raises(InvalidInput, match="optimum="):
        _ = runs.regret


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"objective": None}, "needs a space and an objective"),
        ({"objective": Preference(outcomes=["a"])}, "Preference.. alone"),
        ({"objective": Preference(), "batch": 2}, "one at a time"),
        ({"objective": TWO}, "Give reference="),
        ({"objective": TWO, "reference": [1]}, "Give reference="),
        ({"objective": TWO, "reference": [1, np.inf]}, "finite"),
        ({"reference": [1]}, "several objectives"),
        ({"score": "last"}, "'best' or 'recommendation'"),
        ({"score": "recommendation"}, "truth="),
        ({"truth": 0.0}, "truth must be a function"),
        ({"optimum": "0"}, "optimum must be a number"),
        ({"workers": 0}, "workers"),
        ({"start": 2, "batch": 0}, "batch"),
        ({"seeds": [0, -1]}, "seed must be"),
        ({"methods": None}, "keywords of Study"),
        ({"methods": {"r": RandomSearch()}}, "keywords of Study"),
        ({"methods": {"r": RANDOM, "bad": {"acquisition": "ucb"}}}, "acquisition must be"),
        ({"methods": {"r": {"seed": 3}}}, "'seed'"),
        ({"methods": {"r": {"aquisition": None}}}, "Did you mean 'acquisition'"),
        ({"budget": 0}, "budget"),
        ({"start": 9}, "part of the budget"),
        ({"seeds": []}, "seeds is empty"),
    ],
)
def test_bad_arguments_are_refused_before_any_evaluation(change, words):
    calls = []
    arguments = {"objective": Minimize("y"), "methods": {"r": RANDOM}, "budget": 3} | change
    with pytest.raises(InvalidInput, match=words):
        compare(calls.append, SPACE, **arguments)
    assert not calls


def test_preference_studies_are_scored_by_their_favourites():
    runs = compare(lambda p: -bowl(p), SPACE, Preference(), {"default": {}}, budget=6, seeds=2, optimum=0)
    assert [len(study.comparisons) for study in runs.studies["default"]] == [6, 6]
    favourites = [study.ranking()[0].trial.params for study in runs.studies["default"]]
    assert runs.regret["default"][:, -1].tolist() == [bowl(each) for each in favourites]
    assert runs.regret["default"][:, -1].max() < 0.02


def test_preference_studies_are_scored_by_the_best_option_shown_or_the_recommendation():
    def interview(score):
        runs = compare(bowl, SPACE, Preference(), {"r": RANDOM}, budget=5, seeds=1, score=score)
        assert runs.plot(ax=Figure().add_subplot()).get_xlabel() == "Questions"
        return runs.studies["r"][0], runs.best["r"][0]

    study, scores = interview("best")
    better = [bowl(study.trials[answer.winner].params) for answer in study.comparisons]
    assert scores.tolist() == np.maximum.accumulate(better).tolist() != better
    study, scores = interview("recommendation")
    assert scores[-1] == bowl(study.recommend().params) != bowl(study.ranking()[0].trial.params)


def test_the_recommendation_is_scored_after_each_batch_and_changes_no_suggestion():
    space = {"x": Real(0, 1), "z": Real(0, 1)}

    def slope(params):
        return params["x"] + params["z"]

    def run(**options):
        sizes = {"budget": 9, "start": 6, "batch": 2, "seeds": [3]}
        return compare(slope, space, Minimize("y"), {"m": {}}, truth=slope, **sizes, **options)

    runs = run(score="recommendation")
    (study,), again, advice = runs.studies["m"], Study(space, Minimize("y"), seed=3), {}
    for count, trial in enumerate(study.trials, start=1):
        again.tell(trial.params, trial.outcomes)
        if count in (6, 8, 9):
            advice[count] = slope(again.recommend().params)
    assert runs.best["m"][0] == pytest.approx([np.inf] * 5 + [advice[count] for count in (6, 6, 8, 9)])
    assert advice[6] < min(trial.outcomes["y"] for trial in study.trials[:6])  # it is an untried setting
    assert study.trials == run().studies["m"][0].trials
    assert "y of the recommendation" in repr(runs)


def test_a_method_keeps_its_callbacks_and_is_not_charged_for_being_scored(monkeypatch):
    asked = []
    monkeypatch.setattr(time, "process_time", lambda: len(asked))
    method = RANDOM | {"callbacks": lambda study, event: event.kind == "tell" and event.trial.id == 2}
    options = {"budget": 6, "batch": 2, "seeds": 1, "score": "recommendation"}
    runs = compare(
        bowl, SPACE, Minimize("y"), {"r": method}, truth=lambda p: asked.append(p) or len(asked), **options
    )
    assert runs.best["r"].tolist() == [[np.inf, 1, 2, 2, 2, 2]]
    assert runs.seconds["r"].tolist() == [0]
    runs.studies["r"][0].run(bowl, 6)
    assert len(asked) == 2


def test_outcomes_from_the_truth_give_the_computed_objective_and_what_is_feasible():
    def run(truth, **options):
        goal, methods = Maximize("gain", of="2 * y + x"), {"r": RANDOM | {"constraints": ["c <= 0.5"]}}
        options = {"budget": 12, "start": 12, "seeds": 1, "truth": truth, **options}
        return compare(lambda p: {"y": 0, "c": 1 - p["x"]}, SPACE, goal, methods, **options)

    runs = run(lambda p: {"y": p["x"], "c": p["x"]})
    x = points(runs.studies["r"][0])[:, 0]
    np.testing.assert_allclose(runs.best["r"][0], np.maximum.accumulate(np.where(x <= 0.5, 3 * x, -np.inf)))
    # A number is the objective itself, and leaves it to the measurements to say what is feasible.
    assert run(lambda p: -p["x"]).best["r"][0, -1] == -x[x >= 0.5].min()
    for truth, words in [(lambda p: {"y": 0}, "reads 'c'"), (lambda p: [1, 2], "a number for each")]:
        with pytest.raises(InvalidInput, match=words):
            run(truth)
    with pytest.raises(InvalidInput, match="outcomes by name"):
        run(bowl, score="recommendation")


@pytest.mark.parametrize(
    "stated",
    [
        {"objective": TWO, "reference": [0.8, 0.2]},
        {"objective": [Minimize("a", threshold=0.8), Maximize("b", threshold=0.2)]},
    ],
)
def test_several_objectives_are_scored_by_their_hypervolume(stated):
    space = {"x": Real(0, 1), "z": Real(0, 1)}
    options = {"methods": {"r": RANDOM}, "budget": 25, "seeds": 1, "optimum": 0.64}
    runs = compare(lambda p: [p["x"], p["z"]], space, **stated, **options)
    tried = points(runs.studies["r"][0]) * [1, -1]
    areas = np.array([area(tried[:count], (0.8, -0.2)) for count in range(1, 26)])
    np.testing.assert_allclose(runs.best["r"][0], areas)
    np.testing.assert_allclose(runs.regret["r"][0], 0.64 - areas)


def test_the_advice_on_several_objectives_is_the_true_worth_of_the_measured_front():
    options = {"budget": 8, "seeds": 1, "reference": [1, 0], "score": "recommendation"}
    # By the measurements the least x beats all others, but in truth every point is on the front.
    runs = compare(
        lambda p: [p["x"], -p["x"]], SPACE, TWO, {"r": RANDOM}, truth=lambda p: [p["x"]] * 2, **options
    )
    least = np.minimum.accumulate(points(runs.studies["r"][0])[:, 0])
    np.testing.assert_allclose(runs.best["r"][0], (1 - least) * least)


@pytest.mark.parametrize(
    "problem", [hartmann6(), branin().noisy(50, seed=0), gramacy()], ids=lambda each: each.name
)
def test_a_problem_brings_its_box_its_constraints_and_its_exact_regret(problem):
    runs = compare(problem, methods={"r": RANDOM}, budget=20, seeds=1)
    (study,) = runs.studies["r"]
    assert [[each.low, each.high] for each in study.space.parameters.values()] == problem.bounds.tolist()
    regrets = problem.regret(points(study))
    np.testing.assert_allclose(runs.regret["r"][0], np.minimum.accumulate(regrets))
    assert [trial.feasible for trial in study.trials] == np.isfinite(regrets).tolist()


def test_a_problem_brings_its_objectives_and_its_reference_point():
    runs = compare(dtlz2(2), methods={"r": RANDOM}, budget=20, seeds=1)
    reached = area(dtlz2(2)(points(runs.studies["r"][0])), (1.1, 1.1))
    assert runs.regret["r"][0, -1] == pytest.approx(1.1**2 - np.pi / 4 - reached)


def test_a_noisy_problem_has_the_same_noise_for_each_method_and_other_noise_for_each_seed():
    runs = compare(branin().noisy(2, seed=0), methods={"a": RANDOM, "b": RANDOM}, budget=20, seeds=2)
    noise = [
        [[trial.outcomes["y"] for trial in study.trials] - branin()(points(study)) for study in studies]
        for studies in runs.studies.values()
    ]
    np.testing.assert_array_equal(*noise)
    assert 1 < np.std(noise[0]) < 3 and not np.allclose(*noise[0])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"space": SPACE}, "takes no space"),
        ({"optimum": 0}, "takes no optimum"),
        ({"methods": {"r": {"constraints": []}}}, "its own constraints"),
    ],
)
def test_what_a_problem_has_cannot_be_given_again(change, words):
    with pytest.raises(InvalidInput, match=words):
        compare(gramacy(), **{"methods": {"r": RANDOM}, "budget": 1} | change)


def test_the_mean_has_a_band_of_two_standard_errors():
    runs = compare(bowl, SPACE, Minimize("y"), {"r": RANDOM}, budget=3, seeds=4)
    mean, margin = runs.best["r"].mean(axis=0), 2 * sem(runs.best["r"])
    ax = runs.plot(average="mean", ax=Figure().add_subplot())
    np.testing.assert_allclose(ax.lines[0].get_ydata(), mean)
    outline = ax.collections[0].get_paths()[0].vertices[:, 1]
    np.testing.assert_allclose(np.unique(outline), np.unique([mean - margin, mean + margin]))
    assert f"{mean[-1]:.4g} ± {margin[-1]:.2g}" in repr(runs)
    with pytest.raises(InvalidInput, match="'median' or 'mean'"):
        runs.plot(average="mode")


@pytest.mark.parametrize(("function", "seeds"), [(bowl, 1), (lambda p: np.nan, 2)])
def test_one_seed_or_runs_without_a_result_have_no_standard_error(function, seeds):
    runs = compare(function, SPACE, Minimize("y"), {"r": RANDOM}, budget=2, seeds=seeds, optimum=0)
    assert not {"±", "nan"} & set(repr(runs).splitlines()[1].split())
    assert runs.plot(average="mean", ax=Figure().add_subplot()).get_yscale() == "linear"


def test_workers_give_the_same_runs_from_other_processes(tmp_path):
    def run(workers):
        methods = {"m": {}, "r": RANDOM | {"callbacks": lambda *_: (tmp_path / str(os.getpid())).touch()}}
        options = {"budget": 6, "start": 5, "seeds": 2, "score": "recommendation", "workers": workers}
        return compare(branin().noisy(1, seed=0), methods=methods, **options)

    apart = run(workers=2)
    assert {each.name == str(os.getpid()) for each in tmp_path.iterdir()} == {False}
    here = run(workers=1)
    np.testing.assert_equal(apart.best, here.best)
    for name, studies in here.studies.items():
        assert [each.trials for each in apart.studies[name]] == [each.trials for each in studies]


def test_an_error_on_a_worker_is_raised_here_and_starts_no_more_runs(tmp_path):
    def truth(params):
        (tmp_path / str(params["x"])).touch()
        return 1 / 0

    with pytest.raises(RunError, match="ZeroDivisionError"):
        compare(lambda p: 0, SPACE, Minimize("y"), {"r": RANDOM}, budget=1, seeds=20, truth=truth, workers=2)
    assert len(list(tmp_path.iterdir())) <= 2
    lock = threading.Lock()
    with pytest.raises(InvalidInput, match="leave workers= out"):
        compare(lambda p: lock.locked(), SPACE, Minimize("y"), {"r": RANDOM}, budget=1, workers=2)
