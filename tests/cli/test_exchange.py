import csv
import json
from pathlib import Path

import pytest

from nextbest import Study
from nextbest.studyfile import load_study

STUDY = """
storage = "tune.db"
minimize = "loss"
seed = 0
[parameters]
x = { low = -1, high = 1 }
kind = { choices = ["=a", "b"] }
"""


@pytest.fixture
def trials(nextbest):
    Path("tune.toml").write_text(STUDY)
    return [json.loads(line) for line in nextbest("ask", "tune.toml", "-n", "4").out.splitlines()]


def tell_all(nextbest):
    messages = [
        {"id": 1, "result": {"loss": 0.25, "curve": [1, None]}, "noise": {"loss": 0.1}},
        {"id": 2, "failed": "=out of memory"},
        {"id": 3, "cancelled": "no time"},
        {"params": {"x": 0.5, "kind": "=a"}, "result": -2},
    ]
    return nextbest("tell", "tune.toml", typed="\n".join(map(json.dumps, messages)))


def test_ask_and_tell_reach_the_storage(nextbest, trials):
    told = [json.loads(line) for line in tell_all(nextbest).out.splitlines()]
    assert told[0]["outcomes"] == {"loss": 0.25, "curve": [1, None]}
    stored = Study.load("tune.db").trials
    assert [trial.params for trial in stored[:4]] == [trial["params"] for trial in trials]
    assert [trial.state for trial in stored] == ["pending", "done", "failed", "cancelled", "done"]
    assert stored[1].noise == {"loss": 0.1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.3,", "not JSON"),
        ('{"id": 0, "reslt": 1}', "Did you mean 'result'"),
        ('{"id": "0", "result": 1}', "id should be a valid integer"),
        ('{"result": 1}', "needs the `id`"),
        ('{"id": 0, "params": {"x": 0.5}, "result": 1}', "Trial 0 has 'x' = "),
        ('{"id": 0, "result": 1, "seed": 3}', "no key 'seed'. Known"),
        ("[1]", "must be an object"),
        ('{"id": 0}', "exactly one of"),
        ('{"id": 9, "result": 1}', "no trial 9"),
    ],
)
def test_a_wrong_message_changes_nothing(nextbest, trials, text, message):
    assert message in nextbest("tell", "tune.toml", text, status=1).err
    assert {trial.state for trial in Study.load("tune.db").trials} == {"pending"}


def test_messages_may_be_indented_and_may_repeat_their_params(nextbest, trials):
    messages = [{"id": each["id"], "params": each["params"], "result": {"loss": 7}} for each in trials[:2]]
    nextbest("tell", "tune.toml", typed="\r\n".join(json.dumps(each, indent=2) for each in messages))
    assert [trial.outcomes.get("loss") for trial in Study.load("tune.db").trials] == [7, 7, None, None]


@pytest.mark.parametrize("name", ["batch.json", "batch.ods"])
def test_an_output_that_is_no_table_is_refused_before_asking(nextbest, trials, name):
    assert "Name it .csv or .xlsx" in nextbest("next", "tune.toml", "-o", name, status=1).err
    assert len(Study.load("tune.db").trials) == len(trials)


@pytest.mark.parametrize("name", ["trials.csv", "trials.xlsx"])
def test_an_export_serves_as_a_sheet(nextbest, trials, name):
    tell_all(nextbest)
    assert "'=out of memory" in nextbest("export", "tune.toml").out
    nextbest("export", "tune.toml", "-o", name)
    Path("copy.toml").write_text(STUDY.replace('storage = "tune.db"', f'sheet = "{name}"'))
    for copy, original in zip(load_study("copy.toml").trials, Study.load("tune.db").trials, strict=True):
        assert copy.params == {
            "x": pytest.approx(original.params["x"], rel=1e-15),
            "kind": original.params["kind"],
        }
        assert (copy.state, copy.outcomes.get("loss")) == (original.state, original.outcomes.get("loss"))
    assert "has a sheet" in nextbest("ask", "copy.toml", status=1).err


def test_a_change_says_what_it_expects_to_replace(nextbest, trials):
    def tell(status=0, **message):
        return nextbest("tell", "tune.toml", json.dumps({"id": 0, **message}), status=status)

    seen = json.loads(tell(result={"loss": 1, "curve": [0.1, None]}).out)
    tell(result=2, correct=True, replaces=seen)
    assert 'now done ({"loss": 2.0' in tell(1, result=3, correct=True, replaces=seen).err
    assert Study.load("tune.db").trials[0].outcomes["loss"] == 2


def test_notes_and_failures_are_exported(nextbest, trials):
    nextbest("tell", "tune.toml", '{"id": 0, "result": {"loss": null, "seconds": 3, "log": "runs/0.txt"}}')
    assert json.loads(nextbest("export", "tune.toml", "--format", "json").out.splitlines()[0])["notes"] == {
        "log": "runs/0.txt"
    }
    row = next(csv.DictReader(nextbest("export", "tune.toml").out.splitlines()))
    assert (row["loss"], float(row["seconds"]), row["log"]) == ("failed", 3, "runs/0.txt")
