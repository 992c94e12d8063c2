import math

import pytest

from nextbest import Above, Below, Binary, Bounded, InvalidInput, Maximize, Minimize, Preference, Real, Study
from nextbest.history import Goal
from nextbest.history.kinds import reading_in
from nextbest.support.formatting import format_cell

SPACE = {"x": Real(0, 1)}


def test_limits_are_infinite_at_an_open_end():
    kinds = [Bounded(0, None), Bounded(None, 2), Binary()]
    assert [kind.limits for kind in kinds] == [(0, math.inf), (-math.inf, 2), (0, 1)]


@pytest.mark.parametrize("ends", [(1, 1), (2, 1), (None, None), (math.nan, 1), ("0", 1), (0, True)])
def test_bad_bounds(ends):
    with pytest.raises(InvalidInput, match="Bounded"):
        Bounded(*ends)


@pytest.mark.parametrize("limit", [math.nan, math.inf, "5", [1, 2], None])
def test_bad_limits(limit):
    with pytest.raises(InvalidInput, match="The limit of Above"):
        Above(limit)


@pytest.mark.parametrize(
    ("text", "reading"),
    [
        ("<0.05", Below(0.05)),
        (" ≤ 5e-2", Below(0.05)),
        (">=-3", Above(-3)),
        ("≥90", Above(90)),
        ("PASS", 1),
        ("no", 0),
        *((text, None) for text in ("failed", "<LOD", "<nan", "<<1", "0.5", "")),
    ],
)
def test_text_is_read(text, reading):
    assert reading_in(text, Binary()) == reading


def test_a_limit_is_short_for_people_and_exact_for_files():
    assert (format_cell(Below(1 / 3)), format_cell(Above(90))) == ("<0.333333", ">90")
    assert reading_in(str(Below(1 / 3))) == Below(1 / 3) != Above(1 / 3)


@pytest.mark.parametrize(
    ("texts", "line"),
    [
        (["`a b` == 1", "`a b` == True", "`a b` != 0", "1 == `a b`", "`a b`"], (1, -0.5)),
        (["`a b` == 0", "`a b` == False", "`a b` != 1", "not `a b`"], (-1, 0.5)),
    ],
)
def test_the_margin_of_a_pass_or_a_fail_is_a_line(texts, line):
    for text in texts:
        study = Study(SPACE, Maximize("y"), constraints=f"{text} and y < 3")
        assert [margin.line for margin in study.goal.margins] == [line, (-1, 3)]
        assert study.goal.kinds == {"a b": Binary()}
        told = [study.tell({"x": 0}, {"y": 1, "a b": verdict}).feasible for verdict in (True, False)]
        assert told == [line[0] > 0, line[0] < 0]


def test_kinds_survive_json():
    goal = Goal.of(Maximize("y"), ["ok"], {"y": Bounded(None, 3)})
    assert Goal.from_json(goal.to_json(), {}).kinds == {"y": Bounded(None, 3), "ok": Binary()}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"outcomes": {"yeild": Binary()}}, "Did you mean 'yield'"),
        ({"outcomes": {"x": Binary()}}, "'x' is a parameter"),
        ({"outcomes": {"cost": Bounded(0, 1)}}, "'cost' is computed"),
        ({"outcomes": {"yield": Binary}}, "must map names to kinds"),
        ({"outcomes": ["yield"]}, "must map names to kinds"),
        ({"outcomes": {"n": Bounded(0, 9)}, "constraints": "n == 1"}, "Write an inequality"),
        ({"outcomes": {"n": Binary()}, "objective": Preference()}, "measures nothing"),
    ],
)
def test_wrong_declarations(keywords, message):
    with pytest.raises(InvalidInput, match=message):
        Study(SPACE, **{"objective": Minimize("cost", of="x / `yield`")} | keywords)


def test_a_misspelt_name_that_the_goal_does_not_read_shows_at_the_first_result():
    study = Study(SPACE, Maximize("y"), outcomes={"purty": Bounded(0, 1)})
    with pytest.raises(InvalidInput, match="Did you mean 'purity'"):
        study.tell({"x": 0}, {"y": 1, "purity": 0.5})
