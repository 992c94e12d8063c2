"""Rows keep their keys, whatever is done to the sheet in a spreadsheet."""

import random

import pytest

from nextbest.web.rows import Row, with_keys


def placed(rows):
    return [Row(place, *cells) for place, cells in enumerate(rows, 2)]


@pytest.mark.parametrize("seed", range(5))
def test_labelled_rows_keep_their_keys_through_sorts_results_and_deletions(seed):
    rng = random.Random(seed)
    rows, known, keys = [], [], {}
    for step in range(200):
        rows.append([rng.choice("abc"), "pending", f"sample {step}"])
        known = with_keys(placed(rows), known)
        assert keys.setdefault(rows[-1][2], known[-1].key) not in [row.key for row in known[:-1]]
        for row in rng.sample(rows, min(len(rows), 2)):
            row[1] = str(rng.random())
        rng.shuffle(rows)
        del rows[12:]
        known = with_keys(placed(rows), known)
        assert [row.key for row in known] == [keys[label] for *_, label in rows]


@pytest.mark.parametrize(
    ("before", "after", "origins"),
    [
        ("a7- a.-", "a.- a7-", [1, 0]),  # sorted
        ("a7- a.-", "a7-", [0]),  # the pending repeat is deleted
        ("a71 a.2", "a.1 a72", [1, 0]),  # sorted, and numbered afresh
        ("a.- a.-", "a7- a.-", [0, 1]),  # the first gets its result
        ("a.- a.-", "a7- a8-", [0, 1]),  # both do
        ("a.- a.-", "a.x a.y", [0, 1]),  # both are labelled
        ("a.- a.- b.-", "b.- a7x a8y", [2, None, None]),  # too much at once to tell
        ("a.-", "b.-", [None]),  # another setting
    ],
)
def test_repeats_are_told_apart_or_else_are_new(before, after, origins):
    """A word is a row: its setting, its result and its label."""
    earlier = with_keys(placed(before.split()), [])
    places = {row.key: place for place, row in enumerate(earlier)}
    assert [places.get(row.key) for row in with_keys(placed(after.split()), earlier)] == origins
