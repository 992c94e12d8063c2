"""A sheet behind the API, and several writers on each kind of source."""

import os
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import openpyxl
import pytest

from nextbest import InvalidInput, Maximize, Real, Study
from nextbest.sheets.writing import append_rows
from nextbest.studyfile import StudyFile, load_study
from nextbest.web.desk import Desk
from nextbest.web.server import source_of

LIMITS = 'maximize = "yield"\noutcome_constraints = ["stable == 1"]'


def test_changes_reach_only_their_cells_of_the_sheet(sheet, connect):
    file = sheet('note;heat;yield;stable\r\n"a;b";30,5;50%;pass\r\nc;40;;\r\nd;50;failed;\r\n', LIMITS)
    client, runs = connect(file), file.sheet.table.grid.path
    for route, body in [
        ("tell", {"id": 1, "result": {"yield": 61.5, "stable": "fail"}}),
        ("edit", {"id": 2, "result": {"yield": 7}, "params": {"heat": 55}}),
        ("tell", {"id": 2, "cancelled": "withdrawn", "correct": True}),
        ("tell", {"params": {"heat": 70}, "result": {"yield": "<0.5"}}),
        ("ask", {"fixed": {"heat": 21}}),
    ]:
        assert client.post(f"/api/{route}", json=body).status_code == 200
    rows = ['"a;b";30,5;50%;pass', "c;40;61,5%;fail", "d;55;7%;cancelled", ';70;"<0,5";', ";21;;", ""]
    assert runs.read_bytes().decode().split("\r\n")[1:] == rows
    assert sorted(each.name for each in runs.parent.iterdir()) == [
        "runs.csv",
        "runs.suggested.jsonl",
        "runs.toml",
    ]
    holds = client.post("/page/trial", json={"text": "4"}).json()["holds"].splitlines()
    assert holds[1:] == [
        "Before that, it had yield = 7, stable = –.",
        "Before that, at heat = 50, it had failed.",
        "To bring that back, press Save changes.",
    ]


def test_after_each_change_the_study_is_the_one_that_its_sheet_gives(sheet):
    bounds = 'maximize = "yield"\noutcomes.yield = {low = 0, high = 100, loose = true}'
    file = sheet("heat,yield\n30,101\n40,\n50,\n60,\n", bounds)
    desk = Desk(source_of(file), {}, ())
    for change, is_kept in [
        (lambda study: study.tell(1, 5), True),
        (lambda study: study.tell(0, 99, correct=True), False),  # The bound holds again.
        (lambda study: study.tell(2, 6, duration=3), False),
        (lambda study: study.fail(3, "spilt"), False),
        (lambda study: study.ask(fixed={"heat": 21}), False),
    ]:
        before = desk.study
        desk.change(lambda source, change=change: change(source.study))
        fresh = load_study(file.path)
        assert (repr(desk.study.trials), desk.study.goal.kinds) == (repr(fresh.trials), fresh.goal.kinds)
        assert (desk.study is before) == is_kept
    desk.change(lambda source: source.study.tell(4, 7))
    file.sheet.table.grid.path.write_text("heat,yield\n70,1\n")
    assert [trial.params for trial in desk.study.trials] == [{"heat": 70}]


def test_a_withdrawn_row_is_restored_unless_its_cells_were_edited_since(sheet, connect):
    file = sheet("heat,yield,stable\n30,5,1\n40,6,1\n", LIMITS)
    client, runs = connect(file), file.sheet.table.grid.path
    for number in (0, 1):
        client.post("/api/tell", json={"id": number, "cancelled": "withdrawn", "correct": True})
    client.get("/api/trials")
    runs.write_text(runs.read_text().replace("40,cancelled,1", "40,cancelled,0"))
    assert [client.post("/api/edit", json={"id": number}).status_code for number in (0, 1)] == [200, 422]
    assert runs.read_text() == "heat,yield,stable\n30,5,1\n40,cancelled,0\n"


def test_a_blank_outcome_is_no_change_by_someone_else(sheet, connect):
    client = connect(sheet("heat,yield,mass\n30,,\n", 'maximize = "yield"\noutcomes.mass = {low = 0}'))
    seen = client.post("/api/tell", json={"id": 0, "result": {"yield": 1}}).json()
    client.post("/api/add", json={"params": {"heat": 50}})
    correction = {"id": 0, "result": {"yield": 2}, "correct": True, "replaces": seen}
    assert client.post("/api/tell", json=correction).status_code == 200


def test_what_a_sheet_cannot_hold_changes_nothing(sheet, connect):
    file = sheet(text := "heat,yield\n30,\n")
    client, runs = connect(file), file.sheet.table.grid.path
    lock = runs.with_name("~$runs.csv")
    for body, words in [
        ({"params": {"heat": 600}, "result": 1}, "far outside"),
        ({"id": 0, "result": {"yield": 1, "mass": 2}}, "not 'mass'"),
        ({"id": 0, "result": 1, "noise": 0.1}, "known noise"),
        ({"id": 0, "result": 1}, "open in a spreadsheet"),
    ]:
        if "open" in words:
            lock.touch()
        assert words in client.post("/api/tell", json=body).json()["error"]
        assert (runs.read_text(), len(client.get("/api/trials?state=pending").json())) == (text, 1)


def test_a_workbook_and_an_edited_study_file_are_followed(sheet, connect):
    path = sheet("heat,yield\n30,1\n").path
    client, book = connect(StudyFile(path)), openpyxl.Workbook()
    for row in [("heat", "yield"), (40, 2), (50, None)]:
        book.active.append(row)
    book.save(path.with_name("runs.xlsx"))
    path.write_text(path.read_text().replace(".csv", ".xlsx"))
    assert [trial["params"]["heat"] for trial in client.get("/api/trials").json()] == [40, 50]
    assert "Edit it in a spreadsheet" in client.post("/api/tell", json={"id": 1, "result": 1}).json()["error"]
    client.post("/api/ask", json={"fixed": {"heat": 21}})
    assert list(openpyxl.load_workbook(path.with_name("runs.xlsx")).active.values)[2:] == [
        (50, None),
        (21, None),
    ]


def test_columns_that_follow_from_the_settings_are_filled_in(sheet, connect):
    file = sheet("heat,rig,yield\n" + "".join(f"{heat},B,{heat % 7}\n" for heat in range(30, 40)))
    connect(file).post("/api/add", json={"params": {"heat": 50}})
    assert file.sheet.table.grid.path.read_text().endswith("\n50,B,\n")


def test_a_save_just_before_the_write_is_kept(sheet, connect, monkeypatch):
    file = sheet("heat,yield\n30,\n")
    runs, client, tell = file.sheet.table.grid.path, connect(file), Study.tell

    def tell_while_another_saves(*arguments, **keywords):
        monkeypatch.undo()
        runs.write_text("heat,yield\n30,\n40,2\n")
        return tell(*arguments, **keywords)

    monkeypatch.setattr(Study, "tell", tell_while_another_saves)
    client.post("/api/tell", json={"id": 0, "result": 1})
    assert runs.read_text() == "heat,yield\n30,1\n40,2\n"


@pytest.mark.parametrize("kind", ["sheet", "sqlite", "postgres"])
def test_two_people_and_a_script_lose_nothing(kind, sheet, connect, tmp_path):
    """Each person has a server of their own, and sends results in pairs."""
    rounds = int(os.environ.get("NEXTBEST_TEST_ROUNDS", "4"))
    if kind == "sheet":
        path = sheet("heat,yield\n20,0\n").path

        def opened():
            return StudyFile(path)

        def script(value):
            while True:  # `--append` refuses a sheet that has changed, and is run again.
                with suppress(InvalidInput):
                    return append_rows(opened().sheet.table, [{"heat": 50, "yield": value}])
    else:
        storage = tmp_path / "study.db" if kind == "sqlite" else os.environ.get("NEXTBEST_TEST_POSTGRES")
        if not storage:
            pytest.skip("no PostgreSQL: set NEXTBEST_TEST_POSTGRES, as `. .ci/postgres` does")
        name = uuid.uuid4().hex
        own = Study({"heat": Real(20, 80)}, Maximize("yield"), storage=storage, name=name)
        own.tell({"heat": 20}, 0)

        def opened():
            return Study.load(storage, name=name)

        def script(value):
            own.tell({"heat": 50}, value)

    clients, start = [connect(opened()), connect(opened())], threading.Barrier(3)

    def work(who):
        for first in range(1, 5 * rounds, 5):
            start.wait(60)
            if who == 2:
                script(first + 4)
                continue
            pair = [{"params": {"heat": 50}, "result": first + 2 * who + each} for each in (0, 1)]
            clients[who].post("/api/tell-all", json={"messages": pair}).raise_for_status()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    stored = sorted(trial["outcomes"]["yield"] for trial in clients[0].get("/api/trials").json())
    assert stored == list(range(5 * rounds + 1))


def test_a_block_is_written_to_its_column_and_needs_one(sheet, connect):
    message = {"id": 0, "result": 1, "block": "Tue"}
    client = connect(sheet("day,heat,yield\n,30,\n"))
    assert "no blocks" in client.post("/api/tell", json=message).json()["error"]
    client = connect(
        file := sheet("day,heat,yield\n,30,\n", 'maximize = "yield"\nblock = "day"\nworthwhile = 7')
    )
    assert client.post("/api/tell", json=message).json()["block"] == "Tue"
    assert file.sheet.table.grid.path.read_text() == "day,heat,yield\nTue,30,1\n"
    assert client.get("/api/best").json()["decision"]["worthwhile"] == {"yield": 7}


def test_in_a_list_of_candidates_only_what_is_asked_for_is_pending(sheet, connect):
    keys = 'maximize = "yield"\ncandidates = "runs.csv"\nrun_name = "id"\ndetails = "note"'
    file = sheet("id,heat,yield,note\nA,30,5,<b>wet\nB,40,PENDING,\nC,50,,\n", keys)
    client = connect(file)
    assert [trial["state"] for trial in client.get("/api/trials").json()] == ["done"]
    assert "&lt;b&gt;wet" in client.post("/page/study", json={}).json()["html"]
    client.post("/api/ask", json={"fixed": {"heat": 40}}).raise_for_status()
    assert file.sheet.table.grid.path.read_text().endswith("C,50,,\n,40,running,\n")
    client.post("/api/tell", json={"id": 1, "result": 7}).raise_for_status()
    assert [trial.outcomes for trial in load_study(file.path).trials] == [{"yield": 5}, {"yield": 7}]
