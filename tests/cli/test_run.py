import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from nextbest import Study

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="The programs here are POSIX shell scripts.")

STUDY = """
storage = "tune.db"
minimize = "loss"
seed = 0
[parameters]
x = { low = 1, high = 1000, integer = true }
kind = { choices = ["a b; touch hacked", "$(touch hacked)"] }
"""
# One descendant stays in the group, one is orphaned, and one leaves it. The program itself ignores SIGINT.
FAMILY = f"""
trap '' INT
sleep 60 & echo $! >> pids
(sleep 60 & echo $! >> pids)
{sys.executable} -Sc 'import os, time; os.setsid(); time.sleep(60)' & echo $! >> pids
echo $$ >> pids
wait
"""
COMMAND = ["--", "sh", "train.sh", "{x}", "{kind}"]


@pytest.fixture
def run(nextbest):
    Path("tune.toml").write_text(STUDY)

    def run(script, *options, status=0):
        Path("train.sh").write_text(script)
        return nextbest("run", "tune.toml", *options, *COMMAND, status=status)

    return run


def trials():
    with Study.load("tune.db") as study:
        return study.trials


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def pids():
    return [int(word) for word in Path("pids").read_text().split()] if Path("pids").exists() else []


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_parameters_arrive_as_arguments_and_a_rerun_ends_at_the_budget(run):
    script = 'echo "$2"; echo "$NEXTBEST_PARAMS"; echo "loss $1"; echo "warning 7" >&2'
    run(script, "--budget", "3")
    finished = run(script, "--budget", "6", "-j", "2")
    assert len(trials()) == 6
    for trial in trials():
        assert trial.outcomes == {"loss": trial.params["x"]}
        kind, params, _ = Path(f"tune.logs/{trial.id}.out").read_text().splitlines()
        assert (kind, json.loads(params)) == (trial.params["kind"], trial.params)
    assert str(min(trial.params["x"] for trial in trials())) in finished.out.split()
    assert not Path("hacked").exists()


def test_a_crash_fails_its_trial_and_shows_its_last_lines(run):
    script = 'echo 1; [ "$NEXTBEST_TRIAL" != 1 ] || { echo "[/in] step" >&2; echo "no memory" >&2; exit 3; }'
    finished = run(script, "--budget", "3")
    assert [trial.state for trial in trials()] == ["done", "failed", "done"]
    assert "status 3: no memory" in trials()[1].error
    assert "| [/in] step" in finished.err
    assert finished.err.count("Trial 1 failed") == 1


def test_a_program_that_never_works_costs_no_budget(run):
    assert "looks like a bug" in run("echo done", "--budget", "20", status=1).err
    assert {trial.state for trial in trials()} == {"cancelled"}


def test_a_line_of_json_may_repeat_the_parameters(run):
    run("""echo '{"x": 5, "loss": 2, "seconds": 3}'""", "--budget", "1")
    assert trials()[0].outcomes == {"loss": 2, "seconds": 3}


def test_a_pattern_reads_standard_error_too(run):
    run('echo "loss=$1 step=9" >&2; echo 5', "--budget", "1", "--pattern", r"loss=(\S+)")
    assert trials()[0].outcomes == {"loss": trials()[0].params["x"]}


def test_a_missing_program_is_refused_before_any_trial(nextbest, run):
    assert "not a program" in nextbest("run", "tune.toml", "--budget", "1", "--", "./no.sh", status=1).err
    assert not Path("tune.db").exists()


def test_a_timeout_ends_the_whole_family(run):
    run(FAMILY, "--budget", "1", "--timeout", "0.5", status=1)
    assert "stopped after 0.5 s" in trials()[0].error
    wait_until(lambda: all(map(is_gone, pids())))


@pytest.mark.parametrize("name", ["SIGINT", "SIGHUP"])
def test_an_interruption_leaves_no_process_and_loses_no_trial(run, name):
    number = signal.Signals[name]
    run("echo $1", "--budget", "1")
    Path("train.sh").write_text(FAMILY)
    command = [sys.executable, "-m", "nextbest", "run", "tune.toml", "--budget", "4", "-j", "2", *COMMAND]
    # A test run in the background would pass on that it ignores these signals.
    previous = signal.signal(number, lambda *_: None)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        signal.signal(number, previous)
        try:
            wait_until(lambda: len(pids()) == 8)
        finally:
            process.send_signal(number)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 128 + number
    assert all(map(is_gone, pids()))
    run("echo $1", "--budget", "4", "-j", "2")
    assert [trial.state for trial in trials()] == ["done"] * 4


def test_a_script_that_names_no_interpreter_is_explained(nextbest):
    Path("tune.toml").write_text(STUDY)
    Path("train.sh").write_text("echo 1\n")
    Path("train.sh").chmod(0o755)
    assert "#!/bin/sh" in nextbest("run", "tune.toml", "--budget", "1", "--", "./train.sh", status=1).err
