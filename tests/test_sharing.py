"""Fits that share one matrix, against separate fits on copies of their own rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from statsmodels.genmod import families

import regselect as rs
from regselect._kernels.views import View
from regselect.design import predictors
from regselect.design.draws import Partitions
from regselect.design.sampling import Part, Split
from regselect.selection import fold_paths
from regselect.solvers import sharing
from regselect.solvers.penalized import PenalizedSolver
from regselect.solvers.problem import standardized

ALPHAS = [0.3, 0.1, 0.03, 0.01]
LOG = families.links.Log()


@pytest.fixture(autouse=True)
def everything_is_large(monkeypatch):
    monkeypatch.setattr(sharing, "SMALL_ENTRIES", 0)
    monkeypatch.setattr(predictors, "SMALL_ENTRIES", 0)
    monkeypatch.setattr(fold_paths, "LONG_JOB", 0)
    monkeypatch.setattr(fold_paths, "PREDICTIONS", 100)


def table(kind):
    """Columns, a count, weights and an offset. Fold 0 alone has the last column."""
    rng = np.random.default_rng(3)
    rows = 50 if kind == "wide" else 600
    if kind == "wide":
        x = rng.normal(3, 1, size=(rows, 70))
    else:
        dummies = [np.eye(levels)[rng.integers(levels, size=rows), 1:] for levels in (25, 20)]
        x = np.c_[rng.normal(1, 1, size=(rows, 5)), *dummies]
    if kind == "uneven":
        x[:, 5:] *= rng.normal(size=(rows, 43)) * (rng.random((rows, 43)) < 0.6)
    y = rng.poisson(np.exp(0.5 * (x[:, 0] - x[:, 0].mean()) + 0.4 * (x[:, 7] - x[:, 7].mean())))
    x[:, 1] += 1e7 * (kind == "far")
    x = np.c_[x, np.arange(rows) % 15 == 0]
    return x, y, rng.integers(1, 3, rows) / 1.5, rng.normal(0, 0.1, rows)


def model(kind, x, y, weights, offset, **options):
    exog = x if kind == "wide" else sparse.csc_array(x)
    return rs.Poisson(y, exog, var_weights=weights, offset=offset, **options)


@pytest.mark.parametrize("kind", ["dummies", "uneven", "far", "wide"])
@pytest.mark.parametrize("options", [{}, {"standardize": False}, {"lower": 0.0}])
def test_shared_folds_equal_separate_fits(kind, options, monkeypatch):
    data = x, y, weights, offset = table(kind)
    folds, views, view = np.arange(len(y)) % 5, [], sharing.Shared.view
    monkeypatch.setattr(sharing.Shared, "view", lambda *a: views.append(view(*a)) or views[-1])
    shared = rs.LassoCV(alphas=ALPHAS, cv=folds, **options).fit(model(kind, *data))
    assert sum(own is not None for own in views) >= 5

    monkeypatch.setattr(sharing, "SMALL_ENTRIES", np.inf)
    for fold in range(5):
        test = folds == fold
        path = model(kind, *(own[~test] for own in data)).fit_path(alphas=ALPHAS, **options)
        params = path.params.to_numpy()
        means = np.exp(params[:, :1] + params[:, 1:] @ x[test].T + offset[test])
        counts = y[test]
        deviances = 2 * (counts * np.log(np.maximum(counts, 1) / means) - counts + means)
        assert_allclose(shared.fold_scores[fold], deviances @ weights[test] / test.sum(), rtol=1e-6)
    alone = model(kind, *data).fit_regularized(alpha=shared.alpha, **options)
    assert_allclose(shared.params, alone.params, rtol=1e-6, atol=1e-7)
    assert shared.df_model == alone.df_model


@pytest.mark.parametrize(
    "selector",
    [
        rs.PostLassoCV(alphas=ALPHAS, cv=5),
        rs.RidgeCV(cv=5),
        rs.PenalizedCV(method="adaptive", cv=5, alphas=[*ALPHAS, 0.0]),
        rs.PenalizedIC(method="mcp"),
    ],
    ids=repr,
)
@pytest.mark.parametrize("options", [{}, {"intercept": False}, {"groups": np.arange(600) // 6}])
def test_selectors_find_what_they_do_on_copies(selector, options, monkeypatch):
    own = model("dummies", *table("dummies"), **options)
    shared = selector.fit(own)
    monkeypatch.setattr(sharing, "SMALL_ENTRIES", np.inf)
    copied = selector.fit(own)
    assert_allclose(shared.alpha, copied.alpha)
    assert_allclose(shared.params, copied.params, atol=1e-7)
    assert_allclose(shared.aic, copied.aic)


@pytest.mark.parametrize("options", [{"L1_wt": 0.05}, {"L1_wt": [0.5, 1.0]}, {"method": "mcp"}])
def test_wide_folds_share_under_other_penalties(options, monkeypatch):
    x, y, *_ = table("wide")
    views, view = [], sharing.Shared.view
    monkeypatch.setattr(sharing.Shared, "view", lambda *a: views.append(view(*a)) or views[-1])
    selector = rs.PenalizedCV(cv=np.arange(len(y)) % 5, alphas=np.geomspace(3, 0.1, 30), **options)
    shared = selector.fit(rs.OLS(y, x))
    assert sum(own is not None for own in views) >= 5
    monkeypatch.setattr(sharing, "SMALL_ENTRIES", np.inf)
    copied = selector.fit(rs.OLS(y, x))
    assert_allclose(shared.fold_scores, copied.fold_scores, rtol=1e-6)
    assert_allclose(shared.params, copied.params, atol=1e-7)


@pytest.mark.parametrize("kind", ["dummies", "wide"])
@pytest.mark.parametrize("outlier", [50.0, 1e12, 1e100])
def test_held_out_values_do_not_reach_a_view(kind, outlier):
    x, *rest = table(kind)
    x[0, 2] = outlier
    dataset, part = model(kind, x, *rest).dataset, Part(np.arange(1, len(x)))
    copy = standardized(dataset, part)
    view = sharing.share(dataset, True)[0].view(part)
    if kind == "wide" and outlier > 1e6:  # The shared copy has lost the other rows' digits.
        assert view is None
        return
    every = np.arange(copy.width)
    assert_allclose(view.dense(every), copy.dense(every), atol=1e-12)
    assert_allclose(view.norm, copy.norm)


def test_a_sparse_matrix_is_neither_copied_nor_changed():
    x, *rest = table("dummies")
    own = model("dummies", x, *rest)
    view = sharing.share(own.dataset, True)[1].matrix
    assert isinstance(view, View)
    assert np.shares_memory(view.stored.by_column.values, own.dataset.exog.values.data)
    own.fit_path(alphas=ALPHAS)
    assert (own.dataset.exog.values.toarray() == x).all()


@pytest.mark.parametrize("L1_wt", [1.0, 0.5, 0.0])
@pytest.mark.parametrize(
    "family",
    [families.Poisson(), families.Binomial(families.links.Probit()), families.Gaussian(LOG)],
    ids=["poisson", "probit", "log-normal"],
)
def test_a_fold_in_a_lean_workspace_is_optimal(family, L1_wt):
    """Correlated columns leave the factor on the way, and the Hessian grows beside it."""
    x, y, weights, offset = table("dummies")
    x[:, 2:5] = x[:, :1] + 0.3 * x[:, 2:5] - x[:, 7:8]
    y = y + 0.5 if family.link is LOG else y if isinstance(family, families.Poisson) else y > 0
    own = rs.GLM(1.0 * y, sparse.csc_array(x), family=family, var_weights=weights, offset=offset)
    part, (penalty,) = Part(np.arange(60, len(y))), rs.LassoCV(L1_wt=L1_wt).resolve(own.schema)
    solver = PenalizedSolver(sharing.share(own.dataset, True)[0].view(part), penalty)
    path, copy = solver.path(solver.grid()), standardized(own.dataset, part)
    assert np.shares_memory(solver.workspace.hessian, solver.workspace.factor)

    for k, alpha in enumerate(path.alphas):
        coef = path.full(k, copy.width)
        score = copy.family.score(copy.obs, copy.predictor(coef))
        gradient, slopes = copy.products(score)[1:] / copy.nobs, coef[1:]
        gradient -= alpha * (1 - L1_wt) * slopes + alpha * L1_wt * np.sign(slopes)
        left = np.abs(gradient) - alpha * L1_wt * (slopes == 0)
        assert (left[:, 0] <= 1e-5 * solver.gradient_scale * copy.norm[1:]).all()


def test_partitions_hold_out_each_label_in_turn():
    labellings = [np.arange(13) % 3, np.arange(13) // 5]
    splits = [Split.testing(labels == label) for labels in labellings for label in range(3)]
    np.testing.assert_equal(list(Partitions(labellings, 3)), splits)
