"""Kinds of outcome and limits, through study files, sheets, messages and programs."""

import json
from pathlib import Path

import pytest
from openpyxl import Workbook

from nextbest import Above, Below, Binary, Bounded, Study
from nextbest.cli.output import by_convention, by_patterns, compile_patterns
from nextbest.studyfile import load_study

KINDS = "outcomes = { y = { low = 0, high = 100 }, ok = { binary = true } }"


def write(source, kinds=KINDS, name="s.toml"):
    Path(name).write_text(f'{source}\nmaximize = "y"\n{kinds}\n[parameters]\nx = {{ low = 0, high = 9 }}\n')


def readings(name="s.toml"):
    return [trial.readings or trial.state for trial in load_study(name).trials]


def test_limits_go_from_messages_to_a_table_and_back(nextbest):
    write('storage = "s.db"')
    message = {"params": {"x": 1}, "result": {"y": ">90", "ok": "pass"}}
    told = json.loads(nextbest("tell", "s.toml", json.dumps(message)).out)
    assert (told["outcomes"], told["censored"]) == ({"y": 90, "ok": 1}, {"y": "above"})
    nextbest("tell", "s.toml", '{"params": {"x": 2}, "result": {"y": "<0.125", "ok": false}}')
    assert ">90" in nextbest("best", "s.toml").out
    for table in ("runs.csv", "runs.xlsx"):
        nextbest("export", "s.toml", "-o", table)
        write(f'sheet = "{table}"', name="copy.toml")
        assert readings("copy.toml") == [{"y": Above(90), "ok": 1}, {"y": Below(0.125), "ok": 0}]

    correction = {"id": 0, "result": 95, "correct": True}
    stale = json.dumps(correction | {"replaces": told | {"censored": {}}})
    assert '">90"' in nextbest("tell", "s.toml", stale, status=1).err
    nextbest("tell", "s.toml", json.dumps(correction | {"replaces": told}))


def test_kinds_that_are_added_to_a_file_are_stored_by_an_ask_and_not_by_reading(nextbest):
    write('storage = "s.db"', kinds="")
    nextbest("tell", "s.toml", '{"params": {"x": 1}, "result": 5}')
    write('storage = "s.db"')
    before = Path("s.db").read_bytes()
    nextbest("export", "s.toml")
    assert Path("s.db").read_bytes() == before
    nextbest("ask", "s.toml")
    assert Study.load("s.db").goal.kinds == {"y": Bounded(0, 100), "ok": Binary()}


@pytest.mark.parametrize(
    ("kinds", "message"),
    [("y = {}", "outcomes.y needs either"), ("y = { low = 2, high = 1 }", "outcomes.y: Bounded's low")],
)
def test_a_wrong_kind_in_a_study_file(nextbest, kinds, message):
    write('storage = "s.db"', f"outcomes = {{ {kinds} }}")
    assert message in nextbest("ask", "s.toml", status=1).err


@pytest.mark.parametrize(
    "kinds", [KINDS, 'outcome_constraints = "ok == 1"', 'outcome_constraints = "ok >= 1"']
)
def test_fail_is_a_result_and_failed_is_none(nextbest, kinds):
    write('sheet = "runs.csv"', kinds)
    Path("runs.csv").write_text("x;y;ok\n1;≤ 0,05;Pass\n2;≥90%;fail\n3;;failed\n4;90;YES\n", encoding="utf-8")
    expected = [{"y": Below(0.05), "ok": 1}, {"y": Above(90), "ok": 0}, "failed", {"y": 90, "ok": 1}]
    assert readings() == expected


def test_a_workbook_s_own_truth_values(nextbest):
    write('sheet = "runs.xlsx"')
    workbook = Workbook()
    for row in (["x", "y", "ok"], [1, "<2", True], [2, 3, False]):
        workbook.active.append(row)
    workbook.save("runs.xlsx")
    assert readings() == [{"y": Below(2), "ok": 1}, {"y": 3, "ok": 0}]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,101,pass", "is outside its bounds"),
        ("1,5,2", "is not one pass"),
        ("1,<LOD,pass", "Give the limit's value"),
        ("1,trace,pass", "write the limit"),
        ("1,5,pass\n2,fail,pass", "For no result, write 'failed'"),
        ("1,5,passed\n2,6,failed", "may be a test that was not passed"),
    ],
)
def test_a_cell_that_does_not_fit(nextbest, rows, message):
    write('sheet = "runs.csv"')
    Path("runs.csv").write_text(f"x,y,ok\n{rows}\n")
    assert message in " ".join(nextbest("export", "s.toml", status=1).err.split())


@pytest.mark.parametrize(
    ("output", "reading"),
    [
        *((text, Below(0.05)) for text in ("<0.05", "y <0.05", "y: < 0.05", "y=<0.05", "level: ≤0.05")),
        *((text, Above(90)) for text in ("step 3\n>90", "y > 90", "y >= 90", "y >90\ntook 3 s")),
        *((text, 0.3) for text in ("> 0.3", "y => 0.3", "y -> 0.3", ">>>0.3", "y=>0.3", "<b>0.3")),
    ],
)
def test_a_limit_in_a_program_s_output(output, reading):
    assert by_convention(iter(output.splitlines()), ["y"]) == {"y": reading}


def test_a_pass_or_a_fail_in_a_program_s_output():
    kinds = {"ok": Binary()}
    assert by_convention(iter(["3 checks", "ok: FAIL"]), ["ok"], kinds) == {"ok": 0}
    assert by_convention(iter(["pass"]), ["ok"], kinds) == {"ok": 1}
    patterns = compile_patterns([r"y=y (\S+)", r"ok=ok (\S+)"], ["y", "ok"])
    assert by_patterns(iter(["y <2 ok yes"]), patterns, kinds) == {"y": Below(2), "ok": 1}
