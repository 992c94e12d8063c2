"""Changes that are made once, however often they are sent."""

import pytest

from nextbest import InvalidInput, Minimize, Real, Study


@pytest.fixture
def opened(tmp_path):
    return lambda: Study({"x": Real(0, 1)}, Minimize("y"), storage=tmp_path / "a.db")


def test_a_key_that_comes_again_gets_the_first_answer_in_any_process(opened):
    studies = opened(), opened(), opened()
    answers = [each.once("k", lambda each=each: [each.tell({"x": 0.5}, 1).id], "tell") for each in studies]
    answers[0].append("spoilt")
    assert (answers[1:], studies[0].once("k", pytest.fail, "tell")) == ([[0], [0]], [0])
    assert len(opened().trials) == 1


def test_a_key_is_not_used_for_two_requests(opened):
    opened().once("k", lambda: None, "ask")
    with pytest.raises(InvalidInput, match="another request"):
        opened().once("k", pytest.fail, "tell")


@pytest.mark.parametrize(
    "end", [lambda study: study.tell(9, 1), lambda study: study], ids=["raises", "not JSON"]
)
def test_a_change_that_fails_stores_nothing_and_leaves_its_key_free(opened, end):
    study = opened()
    with pytest.raises(InvalidInput):
        study.once("k", lambda: [study.tell({"x": 0.5}, 1).id, end(study)])
    assert (study.trials, opened().once("k", lambda: "again")) == ((), "again")
