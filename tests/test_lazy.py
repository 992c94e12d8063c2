import subprocess
import sys
from importlib import import_module

import pytest

import nextbest

HEAVY = {"pandas", "matplotlib", "fastapi", "openpyxl", "chardet", "psutil", "moocore", "loky"}
HEAVY |= {"scipy.stats", "scipy.optimize", "numpy.f2py", "numpy.testing", "ssl"}
HEAVY |= {"nextbest.study.running.dispatch", "nextbest.acquisition.entropy", "nextbest.gp.preference.model"}
ASK = """
from nextbest import Minimize, Real, Study
study = Study({"x": Real(0, 1)}, Minimize("y"), seed=0)
for x in range(8):
    study.tell({"x": x / 8}, (x - 3) ** 2)
study.ask()
"""


def loaded_by(code, folder):
    script = f"import atexit, sys\natexit.register(lambda: print(*sys.modules))\n{code}"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=folder, encoding="utf-8")
    return set(printed.splitlines()[-1].split())


def test_a_plain_ask_loads_nothing_heavy(tmp_path):
    loaded = loaded_by(ASK, tmp_path)
    assert "nextbest.surrogates.automatic" in loaded
    assert not loaded & {*HEAVY, "pydantic", "rich", "typer", "nextbest.gp.exact"}


def test_a_command_loads_only_what_it_uses(tmp_path):
    (tmp_path / "runs.csv").write_text("T /°C,y\n10,2\n20,5\n30,9\n40,8\n55,3\n60,1\n", "utf-8")
    for command, used, unused in [
        ("--help", "typer", "nextbest.space"),
        ("init runs.csv --maximize y", "nextbest.sheets", "nextbest.gp"),
        ("next runs.toml", "nextbest.surrogates.automatic", "nextbest.cli.init"),
    ]:
        loaded = loaded_by(f"from nextbest.cli import main; main({command.split()})", tmp_path)
        assert used in loaded
        assert not loaded & {*HEAVY, unused}


@pytest.mark.parametrize("name", ["", ".acquisition", ".gp", ".strategy", ".study", ".studyfile"])
def test_every_public_name_is_listed_and_loads(name):
    package = import_module(f"nextbest{name}")
    assert set(package.__all__) <= set(dir(package))
    assert [getattr(package, each).__name__ for each in package.__all__] == package.__all__


def test_a_subpackage_loads_as_an_attribute_and_a_slip_does_not(monkeypatch):
    monkeypatch.delitem(vars(nextbest), "problems", raising=False)
    assert nextbest.problems is sys.modules["nextbest.problems"]
    with pytest.raises(AttributeError, match="no attribute 'Studdy'"):
        nextbest.Studdy  # noqa: B018


def test_numpy_and_the_collector_are_left_as_they_were(tmp_path):
    check = """
import gc, numpy
from nextbest.lazy import quick_imports
with quick_imports():
    taken = numpy.testing
assert gc.isenabled()
assert numpy.testing is sys.modules["numpy.testing"]
assert taken.assert_allclose is numpy.testing.assert_allclose
"""
    assert "numpy.testing" in loaded_by(ASK + check, tmp_path)
