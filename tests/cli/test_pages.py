import re
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

SPACE = '[parameters]\nx = { low = 0, high = 1 }\nkind = { choices = ["<b>a</b>", "c"] }\n'


def test_report_writes_a_page_and_spares_the_sheet(nextbest):
    Path("runs.csv").write_text("x,kind,y\n0.1,<b>a</b>,1\n0.9,c,2\n")
    Path("runs.toml").write_text(f'sheet = "runs.csv"\nmaximize = "y"\n{SPACE}')
    assert "never overwritten" in nextbest("report", "runs.toml", "-o", "runs.csv", status=1).err
    assert "has a sheet" in nextbest("serve", "runs.toml", status=1).err
    nextbest("report", "runs.toml")
    assert "&lt;b&gt;a&lt;/b&gt;" in Path("report.html").read_text("utf-8")


def test_serve_shows_what_the_named_function_renders(tmp_path):
    pytest.importorskip("fastapi")
    (tmp_path / "words.py").write_text("def describe(params):\n    return 'a rendered option'\n")
    study = tmp_path / "taste.toml"
    study.write_text(f'storage = "taste.db"\npreference = true\nrender = "words:describe"\n{SPACE}')
    command = [sys.executable, "-m", "nextbest", "serve", study, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            link, token = re.search(
                r"(http://127\.0\.0\.1:\d+/)#token=(\S+)", server.stderr.readline()
            ).groups()
            request = urllib.request.Request(
                link + "page/study", method="POST", headers={"Authorization": f"Bearer {token}"}
            )
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
                assert b"a rendered option" in reply.read()
        finally:
            server.send_signal(signal.SIGTERM)
