"""A study file that differs from its storage: reading never writes, and asking applies an edit."""

from pathlib import Path

import pytest

from nextbest import Categorical, Real, Space, Study
from nextbest.studyfile import load_study

STUDY = """
storage = "sqlite:///tune.db"
minimize = "loss"
seed = 0
[parameters]
t = { low = 0, high = 100 }
kind = { choices = ["a", "b", "c"] }
"""
STORAGE = Path("lab/tune.db")
FILE = Path("lab/tune.toml")


@pytest.fixture
def live(nextbest):
    FILE.parent.mkdir()
    FILE.write_text(STUDY)
    with load_study(FILE) as study:
        for number, kind in enumerate("abc"):
            study.tell({"t": 10, "kind": kind}, {"loss": -number, "epochs": [1.0, 0.5] * (number + 1)})
        yield study


def limit(study):
    study.change_space(Space(study.space.parameters, ["t <= 60"]))


def test_the_storage_lies_beside_the_file_and_is_never_an_output(nextbest, live):
    assert len(Study.load(STORAGE).trials) == 3
    assert "part of the study" in nextbest("report", str(FILE), "-o", str(STORAGE), status=1).err


@pytest.mark.parametrize("command", ["export", "best", "report"])
def test_reading_never_writes(nextbest, live, command):
    limit(live)
    FILE.write_text(STUDY.replace("100", "90"))
    before = STORAGE.read_bytes()
    assert "takes effect when trials are next asked for" in nextbest(command, str(FILE)).err
    assert load_study(FILE).space == live.space
    assert STORAGE.read_bytes() == before


def test_reading_creates_no_storage(nextbest):
    Path("tune.toml").write_text(STUDY)
    nextbest("export", "tune.toml")
    assert not Path("tune.db").exists()
    Path("tune.toml").write_text(STUDY.replace("tune.db", "no/folder/tune.db"))
    nextbest("export", "tune.toml", status=1)


def test_an_unedited_file_gives_way_to_change_space(nextbest, live):
    limit(live)
    assert "The stored space is used" in nextbest("ask", str(FILE)).err
    assert len(live.space.constraints) == 1


def test_asking_applies_an_edit_once_and_says_so(nextbest, live):
    limit(live)
    for high in (90, 100):
        FILE.write_text(STUDY.replace("100", str(high)))
        said = nextbest("ask", str(FILE)).err
        assert "replaces the stored one: 't' from" in said
        assert ("is dropped" in said) == (high == 90)
        assert (live.space.parameters["t"], len(live.space.constraints)) == (Real(0, high), 0)
    assert not nextbest("ask", str(FILE)).err


def test_an_edit_does_not_undo_a_change_that_came_after_it_was_read(live):
    FILE.write_text(STUDY.replace("100", "90"))
    with load_study(FILE) as server:
        limit(live)
        server.ask()
    assert len(live.space.constraints) == 1


def test_an_edit_outlasts_a_transaction_that_fails(live):
    FILE.write_text(STUDY.replace("100", "90"))
    with load_study(FILE) as server:
        with pytest.raises(ZeroDivisionError), server.transaction():
            server.tell(server.ask(), 1 / 0)
        server.ask()
    assert live.space.parameters["t"] == Real(0, 90)


def test_the_best_in_a_context_may_have_a_dropped_choice(nextbest, live):
    FILE.write_text(STUDY.replace(', "c"', ""))
    nextbest("ask", str(FILE))
    assert '"kind": "c"' in nextbest("best", str(FILE), "--fixed", "t=10", "--format", "json").out


def test_a_fixed_choice_that_was_dropped_has_a_remedy(nextbest):
    text = 'storage = "c.db"\nmaximize = "y"\n[parameters]\nc = { choices = ["a", "b", "d"] }\n'
    Path("c.toml").write_text(text)
    nextbest("tell", "c.toml", '{"params": {"c": "d"}, "result": 1}')
    Study.load("c.db").change_space({"c": Categorical(["a", "b"])})
    assert "can bring back" in nextbest("best", "c.toml", "--fixed", "c=d", status=1).err
    Path("c.toml").write_text(text.replace(', "d"', ""))
    assert "was dropped, add it" in nextbest("best", "c.toml", "--fixed", "c=d", status=1).err
