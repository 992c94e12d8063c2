"""`Study.run` in local processes, on executors and on Dask."""

import operator
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from multiprocessing import get_context

import loky
import psutil
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from nextbest import InvalidInput, Minimize, RandomSearch, Real, RunError, Study
from nextbest.history.events import Queued

# Far longer than anything here takes, so that a fault fails a test and does not hang it.
FOREVER = 60


def quick(**options):
    return Study({"x": Real(0, 1)}, Minimize("loss"), seed=0, strategy=RandomSearch(), **options)


def states(study):
    return [trial.state for trial in study.trials]


def until(condition):
    for _ in range(FOREVER * 50):
        if condition():
            return True
        time.sleep(0.02)
    return False


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def release():
    return threading.Event()


@pytest.fixture
def threads(release):
    with ThreadPoolExecutor(2) as executor:
        yield executor
        release.set()


def test_no_worker_waits_for_another(threads, release):
    def function(trial):
        if trial.id == 9:
            release.set()
        return float(trial.id > 0 or release.wait(FOREVER))

    callers = set()
    study = quick(callbacks=lambda *_: callers.add(threading.current_thread()))
    study.run(function, 10, workers=2, executor=threads, pass_trial=True)
    assert [trial.outcomes["loss"] for trial in study.trials] == [1] * 10
    assert callers == {threading.current_thread()}
    assert threads.submit(int).result() == 0


def test_slow_searches_are_made_ahead_but_no_more_trials_run_at_once_than_there_are_workers():
    pending, running, at_once = [], set(), []

    def slow(request):
        pending.append(len(request.pending) + request.count)
        time.sleep(0.03)
        return RandomSearch()(request)

    def function(trial):
        running.add(trial.id)
        at_once.append(len(running))
        time.sleep(0.1 * trial.params["x"])
        running.remove(trial.id)
        return 1.0

    study = Study({"x": Real(0, 1)}, Minimize("loss"), seed=0, strategy=slow)
    with ThreadPoolExecutor(20) as plenty:
        study.run(function, 40, workers=8, executor=plenty, pass_trial=True)
    assert states(study) == ["done"] * 40
    assert max(at_once) <= 8 < max(pending) <= 10


def test_quick_failures_that_overtake_a_slow_result_are_no_bug(threads, release):
    def function(trial):
        if trial.id == 0:
            return release.wait(FOREVER)
        if trial.id == 8:
            release.set()
        raise ValueError("diverged")

    study = quick().run(function, 9, workers=2, executor=threads, pass_trial=True)
    assert states(study) == ["done"] + ["failed"] * 8


@contextmanager
def one_worker(kind):
    if kind == "dask":
        distributed = pytest.importorskip("distributed", reason="needs the dask extra")
        shape = {"n_workers": 1, "threads_per_worker": 1, "processes": False, "protocol": "tcp"}
        with distributed.Client(**shape, host="127.0.0.1", dashboard_address="127.0.0.1:0") as client:
            yield client.get_executor()
    else:
        with ThreadPoolExecutor(1) if kind == "thread" else loky.ProcessPoolExecutor(1) as executor:
            executor.submit(exec, "import nextbest").result()
            yield executor


@pytest.mark.parametrize("kind", ["thread", "process", "dask"])
def test_only_a_trial_that_began_times_out_and_its_late_result_is_kept(kind):
    told = []
    study = quick(callbacks=lambda study, event: event.kind == "tell" and told.append(event.trial))
    with one_worker(kind) as executor:
        options = {"executor": executor, "timeout": 0.6, "pass_trial": True}
        study.run(lambda trial: time.sleep(0 if trial.id else 1.7) or 1.0, 3, **options)
    assert [(trial.id, trial.error) for trial in told if trial.error] == [(0, "timed out after 0.6 s")]
    assert states(study) == ["done"] * 3


@pytest.mark.parametrize("kind", ["thread", "process", "dask", "local"])
def test_a_result_a_failure_and_a_stop_each_keep_their_real_duration(kind):
    def function(trial):
        time.sleep(0.1)
        if trial.id == 1:
            raise ValueError("diverged")
        yield from (2.0, 1.0)

    study = quick(steps=2, stopping=lambda trial, history: trial.id == 2)
    with nullcontext() if kind == "local" else one_worker(kind) as executor:
        study.run(function, 3, executor=executor, timeout=None if executor else FOREVER, pass_trial=True)
    assert states(study) == ["done", "failed", "stopped"]
    # The clocks of Windows tick every 16 ms.
    assert min(trial.duration for trial in study.trials) >= 0.08


def test_replicates_on_dask_are_each_evaluated(tmp_path):
    def function(params):
        (tmp_path / str(time.perf_counter_ns())).touch()
        return len(list(tmp_path.iterdir()))

    study = quick()
    for _ in range(4):
        study.add({"x": 0.5})
    with one_worker("dask") as executor:
        study.run(function, 4, workers=4, executor=executor)
    assert sorted(trial.outcomes["loss"] for trial in study.trials) == [1, 2, 3, 4]


def test_an_executors_worker_needs_no_nextbest():
    class Remote(Executor):
        def submit(self, call):
            program = "import pickle, sys; sys.modules['nextbest'] = None\n"
            program += "sys.stdout.buffer.write(pickle.dumps(pickle.load(sys.stdin.buffer)()))"
            answer = subprocess.check_output([sys.executable, "-c", program], input=pickle.dumps(call))
            (future := Future()).set_result(pickle.loads(answer))
            return future

    study = quick().run(operator.itemgetter("x"), 1, executor=Remote())
    assert study.best.outcomes["loss"] == study.best.params["x"]


def test_a_function_in_a_thread_never_sees_our_limit_on_blas(threads):
    searching, looked = threading.Event(), threading.Event()

    def strategy(request):
        if request.history.trials:
            searching.set()
            looked.wait(FOREVER)
        return RandomSearch()(request)

    def function(trial):
        if trial.id == 1:
            searching.wait(FOREVER)
        count = min(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        if trial.id == 1:
            looked.set()
        return count

    study = Study({"x": Real(0, 1)}, Minimize("threads"), strategy=strategy)
    with threadpool_limits(2):
        study.run(function, 3, workers=2, executor=threads, pass_trial=True)
    assert study.trials[1].outcomes == {"threads": 2}


@pytest.mark.parametrize(("kind", "workers"), [("process", 2), ("thread", 1)])
def test_a_search_keeps_its_limit_on_blas_where_no_function_can_see_it(kind, workers):
    seen = set()

    def strategy(request):
        seen.add(min(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"))
        return RandomSearch()(request)

    study = Study({"x": Real(0, 1)}, Minimize("loss"), strategy=strategy)
    pool = ProcessPoolExecutor(1, get_context("spawn")) if kind == "process" else ThreadPoolExecutor(1)
    with threadpool_limits(2), pool:
        study.run(operator.itemgetter("x"), 3, workers=workers, executor=pool)
    assert (states(study), seen) == (["done"] * 3, {1})


def test_a_spare_worker_goes_on_beside_trials_that_hang(release):
    with ThreadPoolExecutor(3) as three:
        options = {"executor": three, "timeout": 0.3, "pass_trial": True}
        study = quick().run(lambda trial: trial.id == 2 or release.wait(FOREVER), 3, **options)
        release.set()
    assert states(study) == ["failed", "failed", "done"]


def test_a_run_that_was_taken_for_dead_claims_its_trial_back_without_repeating_it(threads):
    study, evaluated = quick(), []

    def function(trial):
        evaluated.append(trial.id)
        study._session.record(Queued(trial.id, died=True))
        return until(lambda: trial.id in study._session.ledger.running)

    study.run(function, 1, workers=2, executor=threads, pass_trial=True)
    assert (evaluated, study.trials[0].outcomes) == ([0], {"loss": 1})


def test_a_result_that_is_in_when_the_run_is_interrupted_is_kept():
    submitted, interrupted = [], []

    class Immediate(Executor):
        def submit(self, function):
            submitted.append(Future())
            submitted[-1].set_result(function())
            return submitted[-1]

    def interrupt(study, event):
        # Any of the first three may end first.
        if event.kind == "tell" and not interrupted and until(lambda: len(submitted) == 3):
            interrupted.append(event)
            raise KeyboardInterrupt

    study = quick(callbacks=interrupt)
    with pytest.raises(KeyboardInterrupt):
        study.run(lambda params: 1.0, 9, workers=3, executor=Immediate())
    assert states(study) == ["done"] * 3


@pytest.mark.parametrize("odd", [2.0, "n.d.", [1, 2]])
def test_results_that_come_in_together_are_each_told_once(odd):
    told, returned = [], []

    def hold_up(study, event):
        if event.kind == "tell":
            told.append(event.trial.id)
            first_told.set()
            assert until(lambda: len(returned) == 4)
            time.sleep(0.05)

    def function(trial):
        assert trial.id == 0 or first_told.wait(FOREVER)
        returned.append(trial.id)
        return odd if trial.id == 2 else trial.id

    first_told = threading.Event()
    with ThreadPoolExecutor(4) as four:
        study = quick(callbacks=hold_up).run(function, 4, workers=4, executor=four, pass_trial=True)
    assert sorted(told) == [0, 1, 2, 3]
    assert [trial.outcomes.get("loss") for trial in study.trials] == [0, 1, 2 if odd == 2 else None, 3]
    assert odd == 2 or repr(odd) in study.trials[2].error


def test_an_executor_that_is_broken_or_shut_down_stops_the_run(threads):
    class Broken(Executor):
        def submit(self, function):
            future = Future()
            future.set_exception(BrokenExecutor("a process died"))
            return future

    threads.shutdown()
    study = quick()
    for executor in (Broken(), threads):
        with pytest.raises(RunError, match="executor has stopped working"):
            study.run(lambda params: 1.0, 4, workers=2, executor=executor)
    assert states(study.run(lambda params: 1.0, 4)) == ["done"] * 4


def test_each_mishap_of_a_process_costs_only_its_own_trial(tmp_path):
    class Unpicklable(Exception):
        def __init__(self, first, second):
            super().__init__(f"{first} {second}")

    def function(trial):
        mark = tmp_path / str(trial.id)
        first = not mark.exists()
        mark.write_text(str(os.getpid()))
        if trial.id == 2 or (trial.id == 1 and first):
            os._exit(1)
        if trial.id == 3:
            raise Unpicklable("no", "good")
        if trial.id == 4:
            sys.exit("usage")
        return threading.Lock() if trial.id == 5 else trial.params["x"]

    study = quick().run(function, 7, workers=2, pass_trial=True)
    assert states(study) == ["done", "done", "failed", "failed", "failed", "failed", "done"]
    errors = [trial.error for trial in study.trials[2:6]]
    assert errors[:3] == ["its process died twice", "Unpicklable: no good", "SystemExit: usage"]
    assert "pickle" in errors[3]
    assert all(is_gone(int(mark.read_text())) for mark in tmp_path.iterdir())


def test_a_timeout_ends_the_process_and_its_children_and_does_not_count_starting_it(tmp_path):
    class SlowToLoad:
        def __reduce__(self):
            return time.sleep, (0.8,)

    def function(trial, _=SlowToLoad()):  # noqa: B008
        if trial.id == 1:
            child = subprocess.Popen([sys.executable, "-S", "-c", f"import time; time.sleep({FOREVER})"])
            (tmp_path / "pids").write_text(f"{os.getpid()} {child.pid}")
            child.wait()
        return 1.0

    assert states(quick().run(function, 2, timeout=0.7, pass_trial=True)) == ["done", "failed"]
    assert until(lambda: all(is_gone(int(pid)) for pid in (tmp_path / "pids").read_text().split()))


def test_a_bug_in_a_process_is_shown_with_its_traceback():
    def misspelt(params):
        return params["X"]

    study = quick()
    with pytest.raises(RunError, match="KeyError: 'X'") as raised:
        study.run(misspelt, 20, timeout=FOREVER)
    assert "in misspelt" in str(raised.value.__cause__)
    assert states(study) == ["cancelled"] * 5


def test_a_function_that_cannot_reach_a_process_is_refused():
    class Unloadable:
        def __reduce__(self):
            return int, ("not there",)

    study, lock, unloadable = quick(), threading.Lock(), Unloadable()
    with pytest.raises(InvalidInput, match="cannot be sent"):
        study.run(lambda params: lock, 3, workers=2)
    with pytest.raises(RunError, match=r"could not load.*not there"):
        study.run(lambda params: unloadable, 3, timeout=FOREVER)
    assert states(study) == ["pending"]


SCRIPT = """
import os, pathlib, time
from nextbest import Minimize, Real, Study

def function(params):
    pathlib.Path(f"worker-{os.getpid()}").touch()
    time.sleep(60)

try:
    Study({"x": Real(0, 1)}, Minimize("loss"), storage="study.db").run(function, 3, timeout=60)
except KeyboardInterrupt:
    pass
"""


@pytest.mark.parametrize("how", ["Ctrl-C", "kill -9"])
def test_no_worker_outlives_its_run(how, tmp_path):
    if (how, sys.platform) == ("Ctrl-C", "win32"):
        pytest.skip("Windows cannot send a signal to a process group")
    command = [sys.executable, "-c", SCRIPT]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, start_new_session=True) as script:
        try:
            assert until(lambda: list(tmp_path.glob("worker-*")))
            family = psutil.Process(script.pid).children(recursive=True)
            if how == "Ctrl-C":
                os.killpg(script.pid, signal.SIGINT)
                assert (script.communicate(timeout=FOREVER)[1], script.returncode) == (b"", 0)
        finally:
            script.kill()
        assert until(lambda: all(is_gone(member.pid) for member in family))
    assert states(Study.load(tmp_path / "study.db").run(lambda params: 1.0, 3)) == ["done"] * 3


def test_a_dask_cluster_that_loses_a_worker_accounts_for_every_trial(tmp_path):
    distributed = pytest.importorskip("distributed", reason="needs the dask extra")

    def function(params):
        if len(list(tmp_path.iterdir())) >= 4 and not (killed := tmp_path / "killed").exists():
            killed.touch()
            os._exit(1)
        (tmp_path / str(params["x"])).touch()
        return params["x"]

    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with cluster, distributed.Client(cluster) as client:
        study = quick().run(function, 12, workers=2, executor=client.get_executor())
    assert (tmp_path / "killed").exists()
    assert states(study) == ["done"] * 12
    assert all(trial.outcomes["loss"] == trial.params["x"] for trial in study.trials)
