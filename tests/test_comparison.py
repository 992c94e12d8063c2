import numpy as np
import pytest
from matplotlib.figure import Figure

from nextbest import Integer, InvalidInput, Maximize, Minimize, Preference, RandomSearch, Real
from nextbest.comparison import compare

SPACE = {"x": Real(0, 1)}
RANDOM = {"strategy": RandomSearch()}


def bowl(params):
    return (params["x"] - 0.3) ** 2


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
        ({"objective": [Minimize("a"), Minimize("b")]}, "one objective"),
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
