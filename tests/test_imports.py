import ast
import compileall
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import nextbest

HEAVY = {"pandas", "matplotlib", "fastapi", "openpyxl", "psutil", "moocore", "loky"}
HEAVY |= {"scipy.stats", "scipy.optimize", "ssl"}
HEAVY |= {"nextbest.study.running.dispatch", "nextbest.acquisition.lookahead", "nextbest.gp.preference.model"}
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
    assert not loaded & {
        *HEAVY,
        "pydantic",
        "rich",
        "typer",
        "nextbest.gp.multitask.model",
        "nextbest.advice",
    }


def test_a_command_loads_only_what_it_uses(tmp_path):
    (tmp_path / "runs.csv").write_text("T /°C,y\n10,2\n20,5\n30,9\n40,8\n55,3\n60,1\n", "utf-8")
    for command, used, unused in [
        ("--help", "typer", "numpy"),
        ("init runs.csv --maximize y", "nextbest.sheets", "nextbest.gp"),
        ("next runs.toml", "nextbest.surrogates.automatic", "nextbest.cli.init"),
    ]:
        loaded = loaded_by(f"from nextbest.cli import main; main({command.split()})", tmp_path)
        assert used in loaded
        assert not loaded & {*HEAVY, unused, "nextbest.front.messages"}


@pytest.mark.parametrize("name", ["", ".acquisition", ".gp", ".strategy", ".studyfile"])
def test_every_public_name_is_listed_and_is_what_type_checkers_see(name):
    package = import_module(f"nextbest{name}")
    assert set(package.__all__) <= set(dir(package))
    tree = ast.parse(Path(package.__file__).read_text("utf-8"))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    homes = {alias.name: node.module for node in imports for alias in node.names}
    assert set(package.__all__) == homes.keys() - {"TYPE_CHECKING"}
    for each in package.__all__:
        assert getattr(package, each) is getattr(import_module(homes[each]), each)


def test_a_subpackage_loads_as_an_attribute_and_a_slip_does_not(monkeypatch):
    monkeypatch.delitem(vars(nextbest), "problems", raising=False)
    assert nextbest.problems is sys.modules["nextbest.problems"]
    with pytest.raises(AttributeError, match="attribute Studdy"):
        nextbest.Studdy  # noqa: B018


def test_imports_leave_the_garbage_collector_alone(tmp_path):
    loaded_by("import gc\ngc.disable = gc.freeze = gc.set_threshold = None" + ASK, tmp_path)


def test_an_install_with_bytecode_only(tmp_path):
    copy = tmp_path / "nextbest"
    shutil.copytree(Path(nextbest.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    assert compileall.compile_dir(copy, legacy=True, quiet=1)
    for source in [*copy.rglob("*.py"), *copy.rglob("*.pyi")]:
        source.unlink()
    check = """
import nextbest
from nextbest.acquisition import *
from nextbest.gp import *
from nextbest.studyfile import *
study.run(lambda params: params["x"], 10)
assert nextbest.__file__.endswith(".pyc")
"""
    loaded_by("sys.path.insert(0, '.')" + ASK + check, tmp_path)
