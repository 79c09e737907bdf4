"""An exact search that runs out of time, is interrupted, or meets an error."""

import signal
import threading
from itertools import count

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from threadpoolctl import threadpool_limits

import regselect as rs
from regselect.selection.bruteforce import SearchInterrupted
from regselect.selection.explorers import CompiledExplorer
from regselect.selection.likelihood_explorer import LikelihoodExplorer
from regselect.selection.walk import Walk

rng = np.random.default_rng


@pytest.fixture(scope="module")
def hard():
    r = rng(0)
    X = r.normal(size=(200, 120)) + r.normal(size=(200, 1))
    return rs.OLS(X @ r.normal(size=120) * 0.1 + r.normal(size=200), X)


def before_call(monkeypatch, owner, name, number, action):
    """Do something just before one call of a function."""
    calls, original = count(1), getattr(owner, name)

    def patched(*arguments, **options):
        if next(calls) == number:
            action()
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, patched)


def ctrl_c():
    raise KeyboardInterrupt


def test_no_time_at_all_gives_the_stepwise_logit():
    X, y = load_breast_cancer(return_X_y=True)
    fit = rs.Bruteforce("bic", time_limit=0).fit(rs.Logit(y, X))
    assert not fit.exact
    assert fit.bic < 117.137


@pytest.mark.parametrize("options", [{}, {"keep": ["x1", "x2"]}, {"max_size": 12}], ids=str)
@pytest.mark.parametrize("criterion", ["aic", "bic", "ebic"])
def test_never_worse_than_stepwise(hard, criterion, options):
    fit = rs.Bruteforce(criterion, time_limit=0, **options).fit(hard)
    walk = rs.Stepwise(criterion, **options).fit(hard)
    assert fit.models[criterion].iloc[0] <= walk.history[criterion].iloc[-1] + 1e-8
    assert set(options.get("keep", ())) <= set(fit.selected)
    assert len(fit.selected) <= options.get("max_size", 120)


def test_no_time_at_all_still_reaches_min_size(hard):
    assert len(rs.Bruteforce("bic", min_size=70, time_limit=0).fit(hard).selected) >= 70


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_carries_the_best_model(hard, threads, monkeypatch):
    # The signal comes from another thread, and so most likely while compiled code runs.
    timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    before_call(monkeypatch, CompiledExplorer, "explore", 50, timer.start)
    with threadpool_limits(threads), pytest.raises(SearchInterrupted) as caught:
        rs.Bruteforce().fit(hard, cov_type="HC1")
    fit = caught.value.results
    assert not fit.exact and fit.cov_type == "HC1"
    assert fit.aic <= rs.Stepwise().fit(hard).aic + 1e-8
    assert ", ".join(fit.selected) in str(caught.value)
    assert "interrupted" in str(fit.summary())


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_in_a_compiled_logistic_search(threads, monkeypatch):
    model = rs.Logit(*load_breast_cancer(return_X_y=True)[::-1])
    timer = threading.Timer(0.01, signal.raise_signal, [signal.SIGINT])
    before_call(monkeypatch, LikelihoodExplorer, "explore", 40, timer.start)
    with threadpool_limits(threads), pytest.raises(SearchInterrupted) as caught:
        rs.Bruteforce().fit(model)
    assert not caught.value.results.exact
    assert caught.value.results.aic <= rs.Stepwise().fit(model).aic + 1e-8


def test_ctrl_c_during_the_walk_keeps_its_steps(hard, monkeypatch):
    model = rs.Logit(hard.endog > 0, hard.exog[:, 1:])
    expected = rs.Stepwise(direction="forward", max_size=3).fit(model).selected
    before_call(monkeypatch, Walk, "step", 4, ctrl_c)
    with pytest.raises(SearchInterrupted) as caught:
        rs.Bruteforce().fit(model)
    assert caught.value.results.selected == expected


def test_ctrl_c_just_stops_a_resampled_search(hard, monkeypatch):
    before_call(monkeypatch, Walk, "step", 4, ctrl_c)
    with pytest.raises(KeyboardInterrupt) as caught:
        rs.cross_validate(hard, rs.Bruteforce(time_limit=0), cv=3, n_jobs=1)
    assert not isinstance(caught.value, SearchInterrupted)


def test_by_size_is_right_after_an_interrupted_reading(monkeypatch):
    r = rng(0)
    X = r.normal(size=(30, 10)) + 2 * r.normal(size=(30, 1))
    y = X @ r.normal(size=10) + 3 * r.normal(size=30)
    X[:, 3] = X[:, 2] + 1e-6 * X[:, 3]
    fit = rs.Bruteforce("bic").fit(rs.OLS(y, X))
    before_call(monkeypatch, np.linalg, "qr", 1, ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        _ = fit.by_size
    row = fit.by_size.loc[4]
    assert row["exact"] and row["terms"] == ("x2", "x8", "x9", "x10")
    assert row["bic"] == pytest.approx(163.035, abs=1e-3)


def test_an_error_in_one_thread_ends_the_search(hard, monkeypatch):
    def fail():
        raise MemoryError

    before = set(threading.enumerate())
    before_call(monkeypatch, CompiledExplorer, "explore", 50, fail)
    with threadpool_limits(2), pytest.raises(MemoryError):
        rs.Bruteforce().fit(hard)
    for thread in set(threading.enumerate()) - before:
        if not thread.daemon:
            thread.join(30)
            assert not thread.is_alive()
