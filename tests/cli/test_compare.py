import json
from pathlib import Path

import pytest

from nextbest import Comparison, Study

STUDY = """
storage = "coffee.db"
preference = true
seed = 0
[parameters]
grams = { low = 14, high = 22, step = 0.1 }
roast = { choices = ["[red]light", "dark"] }
"""


@pytest.fixture(autouse=True)
def study_file(nextbest):
    Path("coffee.toml").write_text(STUDY)


def test_each_answer_is_stored_as_given(nextbest):
    expected = []
    for key in "abs":
        nextbest("compare", "coffee.toml", typed="q\n")
        a, b = (trial.id for trial in Study.load("coffee.db").question)
        nextbest("compare", "coffee.toml", typed=f"{key}\n")
        expected.append(Comparison(b, (a,)) if key == "b" else Comparison(a, (b,), tie=key == "s"))
    assert list(Study.load("coffee.db").comparisons) == expected
    assert "Best liked" in nextbest("best", "coffee.toml").out


def test_it_resumes_at_the_open_question(nextbest):
    first = nextbest("compare", "coffee.toml", typed="quit\n").out
    assert "[red]light" in first
    assert nextbest("compare", "coffee.toml").out == first
    nextbest("compare", "coffee.toml", typed="skip\n")
    assert nextbest("compare", "coffee.toml").out != first


def test_undo_asks_again_and_nonsense_is_no_answer(nextbest):
    finished = nextbest("compare", "coffee.toml", typed="u\nwhat\nA\nu\n")
    assert "no answer to take back" in finished.err
    assert "'what' is no answer" in finished.err
    study = Study.load("coffee.db")
    assert not study.comparisons
    assert {trial.id for trial in study.question} == {0, 1}


def test_answers_from_other_languages(nextbest):
    nextbest("ask", "coffee.toml", "-n", "2")
    answers = [{"prefer": 1, "over": [0]}, {"tie": [0, 1]}]
    nextbest("tell", "coffee.toml", typed="\n".join(map(json.dumps, answers)))
    exported = nextbest("export", "coffee.toml", "--format", "json").out.splitlines()
    assert list(map(json.loads, exported[2:])) == answers
