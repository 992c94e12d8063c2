import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from nextbest import Study
from nextbest.cli.program import WATCHDOG

WINDOWS = sys.platform == "win32"

STUDY = """
storage = "tune.db"
minimize = "loss"
seed = 0
[parameters]
x = { low = 1, high = 1000, integer = true }
kind = { choices = ["a b; touch hacked", "$(touch hacked)"] }
"""
PRELUDE = "import os, sys, time; x, kind = sys.argv[1:]; trial = int(os.environ['NEXTBEST_TRIAL'])\n"
# One descendant stays in the group, one leaves it, and one is orphaned. The program itself ignores SIGINT.
FAMILY = """
import signal, subprocess
signal.signal(signal.SIGINT, signal.SIG_IGN)
sleeper = [sys.executable, "-Sc", "import time; time.sleep(60)"]
family = [os.getpid(), subprocess.Popen(sleeper).pid, subprocess.Popen(sleeper, start_new_session=True).pid]
if os.name == "posix":
    subprocess.run("sleep 60 & echo $! >> pids", shell=True)
with open("pids", "a") as file:
    print(*family, file=file)
time.sleep(60)
"""
COMMAND = ["--", sys.executable, "-S", "train.py", "{x}", "{kind}"]


@pytest.fixture
def run(nextbest):
    Path("tune.toml").write_text(STUDY)

    def run(script, *options, status=0):
        Path("train.py").write_text(PRELUDE + script)
        return nextbest("run", "tune.toml", *options, *COMMAND, status=status)

    return run


def trials():
    with Study.load("tune.db") as study:
        return study.trials


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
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
    script = "print(kind, os.environ['NEXTBEST_PARAMS'], f'loss {x}', sep='\\n'); print(7, file=sys.stderr)"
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
    script = "print(1)\nif trial == 1: print('[/in] step\\nno memory', file=sys.stderr); sys.exit(3)"
    finished = run(script, "--budget", "3")
    assert [trial.state for trial in trials()] == ["done", "failed", "done"]
    assert trials()[1].error == "The program exited with status 3: no memory"
    assert "| [/in] step" in finished.err
    assert finished.err.count("Trial 1 failed") == 1


def test_a_program_that_never_works_costs_no_budget(run):
    assert "looks like a bug" in run("print('done')", "--budget", "20", status=1).err
    assert {trial.state for trial in trials()} == {"cancelled"}


def test_a_line_of_json_may_repeat_the_parameters(run):
    run("""print('{"x": 5, "loss": 2, "seconds": 3}')""", "--budget", "1")
    assert trials()[0].outcomes == {"loss": 2, "seconds": 3}


def test_a_pattern_reads_standard_error_too(run):
    run("print(f'loss={x} step=9', file=sys.stderr); print(5)", "--budget", "1", "--pattern", r"loss=(\S+)")
    assert trials()[0].outcomes == {"loss": trials()[0].params["x"]}


def test_a_programs_real_time_is_stored(run):
    run("time.sleep(0.3); print(x); sys.exit(trial == 1)", "--budget", "3")
    assert [trial.state for trial in trials()] == ["done", "failed", "done"]
    assert min(trial.duration for trial in trials()) >= 0.28


def test_a_tried_setting_is_confirmed_by_fixing_it(run):
    run("print(x)", "--budget", "1")
    setting = trials()[0].params
    fixed = [f"--fixed={name}={value}" for name, value in setting.items()]
    run("print(x)", "--budget", "3", "-j", "2", *fixed)
    assert [(trial.params, trial.state) for trial in trials()] == [(setting, "done")] * 3
    assert "give --budget 4" in " ".join(run("print(x)", "--budget", "2", *fixed).err.split())


def test_a_missing_program_is_refused_before_any_trial(nextbest, run):
    assert "not a program" in nextbest("run", "tune.toml", "--budget", "1", "--", "./no.sh", status=1).err
    assert not Path("tune.db").exists()


def test_a_timeout_ends_the_whole_family(run, monkeypatch):
    monkeypatch.setattr("nextbest.cli.program.GRACE_SECONDS", 0.1)
    run(FAMILY, "--budget", "1", "--timeout", "8" if WINDOWS else "1", status=1)
    assert "stopped after" in trials()[0].error and pids()
    wait_until(lambda: all(map(is_gone, pids())))


@pytest.mark.skipif(WINDOWS, reason="Windows cannot send these signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGHUP"])
def test_an_interruption_leaves_no_process_and_loses_no_trial(run, name):
    number = signal.Signals[name]
    run("print(x)", "--budget", "1")
    Path("train.py").write_text(PRELUDE + FAMILY)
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
    run("print(x)", "--budget", "4", "-j", "2")
    assert [trial.state for trial in trials()] == ["done"] * 4


def test_a_run_that_is_killed_outright_leaves_no_process(run):
    Path("train.py").write_text(PRELUDE + FAMILY)
    command = [sys.executable, "-m", "nextbest", "run", "tune.toml", "--budget", "2", "-j", "2", *COMMAND]
    with subprocess.Popen(command) as process:
        try:
            wait_until(lambda: len(pids()) == (6 if WINDOWS else 8))
            children = [child.pid for child in psutil.Process(process.pid).children()]
        finally:
            process.kill()
    wait_until(lambda: all(map(is_gone, pids() + children)), seconds=30)  # They would sleep for 60.


def test_a_program_that_outlives_a_killed_run_cannot_write_into_the_next_attempt(run):
    """Each attempt goes on when the other has left its mark."""
    script = """
def meet(ours, theirs):
    open(ours, "w").close()
    for _ in range(3000):
        time.sleep(0 if os.path.exists(theirs) else 0.02)
if os.path.exists("first"):
    print(0.31, flush=True)
    meet("second", "written")
else:
    meet("first", "second")
    print("\\n" * 9, 7, flush=True)
    meet("written", "first")
"""
    Path("train.py").write_text(PRELUDE + script)
    with subprocess.Popen(
        [sys.executable, "-m", "nextbest", "run", "tune.toml", "--budget", "1", *COMMAND]
    ) as first:
        try:
            wait_until(Path("first").exists)
            children = psutil.Process(first.pid).children(recursive=True)
            for keeper in [child for child in children if WATCHDOG in child.cmdline()]:
                keeper.kill()
        finally:
            first.kill()
    run(script, "--budget", "1")
    assert [trial.outcomes for trial in trials()] == [{"loss": 0.31}]
    assert [Path(f"tune.logs/{name}.out").read_text().strip() for name in ("0", "0-2")] == ["7", "0.31"]


@pytest.mark.skipif(not WINDOWS, reason="Only Windows looks beside the running Python first, and has cmd.exe")
def test_the_program_is_the_one_on_the_path_and_cmd_gets_no_command_in_a_value(nextbest, monkeypatch):
    Path("tune.toml").write_text(STUDY)
    Path("venv").mkdir()
    Path("venv/python.bat").write_text("@echo 0.31")
    monkeypatch.setenv("PATH", str(Path("venv").resolve()), prepend=os.pathsep)
    nextbest("run", "tune.toml", "--budget", "1", "--", "python", "{x}")
    nextbest("run", "tune.toml", "--budget", "2", "--", "python", "{x}&mkdir", "hacked")
    assert (trials()[0].outcomes, trials()[1].state) == ({"loss": 0.31}, "failed")
    assert not Path("hacked").exists()


@pytest.mark.skipif(WINDOWS, reason="Windows has no #! lines")
def test_a_script_that_names_no_interpreter_is_explained(nextbest):
    Path("tune.toml").write_text(STUDY)
    Path("train.sh").write_text("echo 1\n")
    Path("train.sh").chmod(0o755)
    assert "#!/bin/sh" in nextbest("run", "tune.toml", "--budget", "1", "--", "./train.sh", status=1).err


def test_a_run_ends_with_the_recommendation_and_not_only_the_luckiest_result(run):
    shown = run("print(abs(int(x) - 400) + 300 * (trial % 2))", "--budget", "4").out
    assert shown.index("Expect on a") < shown.index("Best so far")
