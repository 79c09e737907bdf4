"""Refusals past the limits, Ctrl-C, threads, and an install that cannot write."""

import _thread
import os
import shutil
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_info

import regselect as rs


def noise(rows, columns):
    values = np.random.default_rng(0).normal(size=(rows, columns + 1))
    return pd.DataFrame(values, columns=["y", *(f"x{j}" for j in range(columns))])


def blas_threads():
    return {lib["filepath"]: lib["num_threads"] for lib in threadpool_info()}


@pytest.mark.parametrize(
    ("formula", "shape", "message"),
    [
        ("y ~ .**2", (20, 7000), "terms, and the limit is 200,000"),
        ("y ~ .:.", (20, 7000), "terms, and the limit is 200,000"),
        ("y ~ .**9", (20, 100), "terms, and the limit is 200,000"),
        ("y ~ .**2", (100_000, 150), "limit is 1,000,000,000 entries"),
        ("y ~ " + ":".join(f"x{j}" for j in range(30)), (20, 30), "30 factors, and the limit"),
        ("y ~ C(x0, Helmert)", (10_001, 1), "past 10,000 levels it must be Treatment or Sum"),
        ("y ~ C(x0):C(x1)", (9000, 2), "columns, and the limit is 1,000,000"),
    ],
)
def test_a_huge_formula_is_refused_before_it_takes_memory(formula, shape, message):
    frame = noise(*shape)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            rs.OLS.from_formula(formula, frame)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 20e6


@pytest.mark.parametrize(("rows", "message"), [(600, "time_limit"), (100, "max_size")])
def test_an_endless_search_is_refused(rows, message):
    with pytest.raises(ValueError, match=message):
        rs.Bruteforce().fit(rs.OLS.from_formula("y ~ .", noise(rows, 500)))


def test_a_limit_on_size_or_time_makes_a_wide_search_possible():
    frame = noise(600, 500)
    model = rs.OLS.from_formula("y ~ .", frame)
    closest = frame.drop(columns="y").corrwith(frame.y).abs().idxmax()
    assert rs.Bruteforce(max_size=1).fit(model).selected == [closest]
    assert not rs.Bruteforce(time_limit=0.1).fit(model).exact


def test_ctrl_c_stops_a_search_and_leaves_the_model_usable():
    model = rs.OLS.from_formula("y ~ .", noise(300, 150))
    quick = rs.Bruteforce(max_size=2)
    before, limits, threads = quick.fit(model).params, blas_threads(), set(threading.enumerate())
    timer = threading.Timer(0.5, _thread.interrupt_main)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            rs.Bruteforce(min_size=40, max_size=40, time_limit=60).fit(model)
    finally:
        timer.cancel()
    for thread in set(threading.enumerate()) - threads:
        if not thread.daemon:
            thread.join(20)
            assert not thread.is_alive()
    assert blas_threads() == limits
    assert_array_equal(quick.fit(model).params, before)


def test_ctrl_c_inside_the_folds_leaves_the_model_usable():
    def interrupt(*arguments):
        raise KeyboardInterrupt

    model = rs.OLS.from_formula("y ~ .", noise(1000, 30))
    before = rs.LassoCV(cv=3).fit(model).cv_table
    with pytest.raises(KeyboardInterrupt):
        rs.LassoCV(cv=3, scoring=interrupt).fit(model)
    pd.testing.assert_frame_equal(rs.LassoCV(cv=3).fit(model).cv_table, before, check_exact=True)


@pytest.mark.parametrize("kind", [rs.OLS, rs.Logit])
def test_threads_that_share_a_model_agree_with_serial_fits(kind):
    frame = noise(400, 8).assign(y=lambda f: 1.0 * (f.y + f.x0 - f.x3 > 0))
    selectors = [rs.Bruteforce(), rs.Stepwise(), rs.LassoCV(cv=3), rs.PostLassoCV(cv=3)]
    formula = "y ~ . + center(x0):x1"
    serial = [s.fit(kind.from_formula(formula, frame)).predict(frame) for s in selectors]
    shared, limits = kind.from_formula(formula, frame), blas_threads()
    with ThreadPoolExecutor(4) as pool:
        threaded = list(pool.map(lambda s: s.fit(shared).predict(frame), selectors * 3))
    assert_array_equal(threaded, serial * 3)
    assert blas_threads() == limits


def test_the_package_runs_with_no_writable_cache(tmp_path):
    # A file where each cache folder would go stops even a user whom permissions do not.
    package, blocked = tmp_path / "regselect", tmp_path / "blocked"
    shutil.copytree(Path(rs.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for path in [blocked, *(p.with_name("__pycache__") for p in package.rglob("__init__.py"))]:
        path.touch()
    files = set(tmp_path.rglob("*"))
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked / "cache"))
    code = (
        "import regselect as rs; print(rs.__file__); "
        "print(rs.OLS([7, 9, 11, 13], [-1, -1, 1, 1]).fit().params.round(9).tolist())"
    )
    environment = os.environ | folders | {"PYTHONPATH": str(tmp_path)}
    output = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True
    )
    assert output.splitlines() == [str(package / "__init__.py"), "[10.0, 2.0]"]
    assert set(tmp_path.rglob("*")) == files


@pytest.mark.parametrize("kind", [rs.OLS, partial(rs.PHReg, status=1)])
def test_a_shrunken_fit_leaves_its_sparse_columns_sparse(kind):
    rng = np.random.default_rng(0)
    x = sparse.random_array((5000, 300), density=0.004, random_state=rng)
    y = np.exp(x @ rng.normal(size=300) + rng.normal(size=5000))
    expected = kind(y, x.toarray()).fit_regularized(alpha=0.002, L1_wt=0.5)
    kind(y, x).fit_regularized(alpha=0.002, L1_wt=0.5)  # It compiles here.
    tracemalloc.start()
    results = kind(y, x).fit_regularized(alpha=0.002, L1_wt=0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert results.df_model == pytest.approx(expected.df_model, rel=1e-6)
    assert peak < 8 * 5000 * len(results.selected) / 2
