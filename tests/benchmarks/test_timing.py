import itertools

import pytest

from benchmarks.timing import table
from benchmarks.timing.measure import Row, Run, Stopwatch
from benchmarks.timing.rows import ROWS


def test_a_slow_peer_stops_early_and_is_not_repeated():
    now = [0.0]

    def job(cost, size, seed):
        now[0] += 100  # setting up is not timed
        for step in itertools.count():
            yield -step
            now[0] += cost

    row = Row("toy", 1, job, {"nextbest": 0.25, "peer": 4})
    runs = Stopwatch(lambda: now[0], repeats=3, allowance=10).race(row, ["nextbest", "peer"])
    assert [run.seconds for run in runs["nextbest"]] == [[0.25] * 10] * 3
    assert runs["peer"] == [Run([4, 4, 4], [-1, -2, -3])]


def test_a_short_run_is_set_against_as_many_of_our_steps():
    ours, theirs = [Run([3, 1, 1], [9, 5, 2])], [Run([20, 20], [8, 7])]
    assert table.ratio(ours, theirs) == pytest.approx(10)
    assert table.cells({"nextbest": ours, "peer": theirs}, ["peer"])[2:] == [
        "20.00 s (2 of 3)",
        "**10.0x**",
        "5 / 7",
    ]


def test_rows_have_names_of_their_own():
    assert len({row.name for row in ROWS}) == len(ROWS)
