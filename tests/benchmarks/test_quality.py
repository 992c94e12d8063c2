import numpy as np
import pandas as pd
import pytest

from benchmarks.peers.random import RandomSearch
from benchmarks.quality import compare, curves, suite
from benchmarks.quality.record import record
from benchmarks.quality.score import budget_share, score_task
from benchmarks.quality.tables import Table
from benchmarks.quality.task import Task, run_task


def scored(family, ours, theirs):
    task = Task(family, "toy", None, budget=2)
    return score_task(
        task, *({(task.key, s): np.array(c) for s, c in enumerate(runs)} for runs in (ours, theirs))
    )


def test_final_regrets_are_floored_and_compared_on_shared_seeds():
    score = scored("continuous", [[2, 1], [1, 1e-9], [9, 9]], [[8, 4], [1, 1e-7]])
    assert (score.ratio, score.won, score.shares) == (pytest.approx(0.5), 0.75, [0.5, 1])


def test_tables_compare_the_mean_along_the_run():
    score = scored("tables", [[2, 0], [4, 2]], [[2, 2], [20, 0]])
    assert (score.ratio, score.won, score.shares) == (pytest.approx(1 / 3, abs=1e-4), 1, [0.5, np.inf])


def test_a_passing_dip_does_not_reach_the_target():
    assert budget_share(np.array([0.5, 3, 1, 1]), target=1) == 0.75


def test_the_halves_share_no_function(tmp_path):
    tuning, reporting = (
        {t.name.split()[0] for t in suite.select(half, data=tmp_path)} for half in suite.HALVES
    )
    assert not tuning & reporting


@pytest.mark.parametrize("half", suite.HALVES)
def test_the_recordings_are_of_the_present_tasks(half):
    recorded = curves.recorded(half)["random"]
    for task in suite.select(half):
        np.testing.assert_allclose(run_task(task, RandomSearch, 0).regrets, recorded[task.key, 0], rtol=1e-3)


def test_a_table_averages_replicates_and_snaps_to_untried_rows():
    settings = pd.DataFrame({"base": ["a", "a", "b", "b"], "heat": [1, 1, 1, 2]})
    instance = Table(settings, pd.Series([1, 3, 5, 4])).instance()
    rows = instance.domain.candidates
    assert instance.regret(rows).tolist() == [3, 0, 1]
    optimiser = RandomSearch(instance.domain, 0)
    optimiser.tell(rows[2:], instance.measure(rows[2:]))
    np.testing.assert_array_equal(optimiser.snap(rows[[2, 2]]), rows[[1, 0]])


def test_a_resumed_recording_draws_with_itself(tmp_path):
    tasks = suite.select("tuning", ["noisy", "mixed"])
    for seeds in (1, 2):
        record(tasks, ["random"], seeds, tmp_path)
    stored, _ = curves.load(tmp_path / "random.json")
    results = compare.Results(stored, {task.key: 0 for task in tasks})
    fresh = {(t.key, s): curves.rounded(run_task(t, RandomSearch, s).regrets) for t in tasks for s in (0, 1)}
    (total,) = [
        row for row in compare.report(tasks, results, {"self": fresh}).splitlines() if row[:4] == "all "
    ]
    assert total.split()[3:5] == ["1", "50%"]
    assert total.endswith("(14)")
