from pathlib import Path

from nextbest import Maximize, Real, Study

SPACE = '[parameters]\nx = { low = 0, high = 1 }\nkind = { choices = ["<b>a</b>", "c"] }\n'


def test_report_writes_a_page_and_spares_the_sheet(nextbest):
    Path("runs.csv").write_text("x,kind,y\n0.1,<b>a</b>,1\n0.9,c,2\n")
    Path("runs.toml").write_text(f'sheet = "runs.csv"\nmaximize = "y"\n{SPACE}')
    assert "never overwritten" in nextbest("report", "runs.toml", "-o", "runs.csv", status=1).err
    nextbest("report", "runs.toml")
    assert "&lt;b&gt;a&lt;/b&gt;" in Path("report.html").read_text("utf-8")


def test_serve_takes_a_sheet_or_a_bare_database(nextbest, monkeypatch):
    served = []
    monkeypatch.setattr("nextbest.web.serve", lambda study, **options: served.append(study))
    Path("runs.csv").write_text("x,kind,y\n0.1,c,1\n")
    Path("runs.toml").write_text(f'sheet = "runs.csv"\nmaximize = "y"\n{SPACE}')
    for name in "ab":
        Study({name: Real(0, 1)}, Maximize("y"), storage="tune.db", name=name).close()
    nextbest("serve", "runs.toml")
    nextbest("serve", "tune.db", "--name", "b")
    assert [each.space.names for each in served] == [("x", "kind"), ("b",)]
    assert "'a', 'b'" in nextbest("serve", "tune.db", status=1).err
    for words in (["postgresql//me:secret@nowhere/db"], ["tune.db", "postgresql://me:secret@nowhere/db"]):
        assert "secret" not in nextbest("serve", *words, status=1).err
    monkeypatch.setattr(Study, "load", lambda where, name: where)
    nextbest("serve", "postgresql://me@nowhere/db")
    assert served[-1] == "postgresql://me@nowhere/db"
