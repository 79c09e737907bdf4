"""A fit leaves the process as it found it: after Ctrl-C, an error, a fork, or a damaged cache."""

import io
import os
import subprocess
import sys
import threading
from itertools import count

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import regselect as rs
from regselect import _threads


@pytest.fixture
def model():
    return rs.OLS.from_formula("y ~ .", rs.datasets.load_diabetes())


@pytest.fixture
def two_blas_threads():
    with threadpool_limits(2, "blas"):
        yield blas_threads()


def blas_threads():
    return [lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"]


def run(code, **environment):
    command = [sys.executable, "-c", f"import regselect as rs\n{code}"]
    options = {"capture_output": True, "text": True, "timeout": 300, "check": True}
    return subprocess.run(command, env=os.environ | environment, **options)


def test_a_fit_that_outlasts_the_users_limit_does_not_restore_it(model, two_blas_threads):
    started, left = threading.Event(), threading.Event()

    def criterion(fit):
        started.set()
        left.wait(30)
        return fit.aic

    thread = threading.Thread(target=rs.Stepwise(criterion).fit, args=[model])
    with threadpool_limits(1):
        thread.start()
        started.wait(60)
    left.set()
    thread.join()
    assert blas_threads() == two_blas_threads


def test_ctrl_c_at_any_call_leaves_no_limit_and_no_worker(two_blas_threads):
    def work():
        return _threads.as_worker(_threads.new_stop_flag(), _threads.thread_count)

    def interrupt_at(moment, calls):
        def profile(frame, event, argument):
            if next(calls) == moment:
                raise KeyboardInterrupt

        return profile

    work()
    for moment in count():
        try:
            sys.setprofile(interrupt_at(moment, count()))
            work()
            sys.setprofile(None)
            break
        except KeyboardInterrupt:
            assert blas_threads() == two_blas_threads
            assert not _threads.in_worker()
    assert moment > 20


def test_an_error_in_one_thread_does_not_wait_for_the_others(two_blas_threads):
    if _threads.thread_count() < 2:
        pytest.skip("needs two cores")
    reported = threading.Event()

    def work(item):
        if item:
            raise MemoryError
        assert reported.wait(30), "the caller waited"

    with pytest.raises(MemoryError):
        _threads.thread_map(work, [0, 1], _threads.LONG_JOB)
    reported.set()


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError, SystemError, AttributeError])
def test_only_errors_of_the_fit_count_as_failed_resamples(model, error, n_jobs):
    calls = count()

    def criterion(fit):
        if not next(calls):
            raise error
        return fit.aic

    with pytest.raises(error):
        rs.cross_validate(model, rs.Stepwise(criterion), cv=3, n_jobs=n_jobs)


FORKS = """
import os, signal, threading, threadpoolctl
def threads():
    return [lib["num_threads"] for lib in threadpoolctl.threadpool_info()]
model = rs.OLS.from_formula("y ~ .", rs.datasets.load_diabetes().head(30))
before, done = threads(), threading.Event()
def fit():
    return str(rs.Stepwise().fit(model).summary())
def loop():
    while not done.is_set():
        fit()
threading.Thread(target=loop).start()
statuses = []
for _ in range(25):
    if not (child := os.fork()):
        signal.alarm(120)
        fit()
        os._exit(threads() != before)
    statuses.append(os.waitpid(child, 0)[1])
done.set()
print(set(statuses))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forking with threads is safe only there")
def test_a_child_forked_during_a_fit_can_fit_and_has_its_threads():
    assert run(FORKS).stdout.strip() == "{0}"


def test_compiling_is_announced_once_and_a_damaged_cache_is_rebuilt(tmp_path):
    code = "rs.options.progress_delay = 0.05\nprint(rs.OLS([3, 5, 6, 9], [1, 2, 3, 4]).fit().ssr)"
    cold = run(code, NUMBA_CACHE_DIR=str(tmp_path))
    assert cold.stderr.count("compiling") == 1
    assert run(code, NUMBA_CACHE_DIR=str(tmp_path)).stderr == ""
    index, *_ = sorted(tmp_path.rglob("*.nbi"))
    for path in [index, *tmp_path.rglob("*.nbc")]:
        path.write_bytes(path.read_bytes()[:40])
    assert float(run(code, NUMBA_CACHE_DIR=str(tmp_path)).stdout) == pytest.approx(0.7)


@pytest.mark.parametrize("terminal", [True, False])
def test_a_terminal_gets_a_bar_and_a_log_one_line(model, terminal, monkeypatch):
    rs.Stepwise().fit(model)  # It compiles here.
    stream = type("Stream", (io.StringIO,), {"isatty": lambda self: terminal})()
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(rs.options, "progress_delay", 0.0)
    rs.cross_validate(model, rs.Stepwise(), cv=np.arange(442) % 5)
    if terminal:
        assert "\rValidation" in stream.getvalue()
    else:
        assert stream.getvalue() == "Validation: running.\n"
