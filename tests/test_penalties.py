"""Penalized fits against the objective, which is written out again here."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse, special
from sklearn.linear_model import ElasticNet

import regselect as rs

ROWS = 120
FAMILIES = ["OLS", "Logit", "probit", "Poisson", "gamma", "NegativeBinomial", "MNLogit", "PHReg"]
METHODS = ["elastic_net", "l1_half", "mcp", "scad"]
GAMMAS = {"mcp": 3.0, "scad": 3.7}


def penalty(method, t, level):
    gamma = GAMMAS.get(method)
    if method == "mcp":
        return np.where(t < gamma * level, level * t - t**2 / (2 * gamma), gamma * level**2 / 2)
    if method == "scad":
        middle = (2 * gamma * level * t - t**2 - level**2) / (2 * (gamma - 1))
        outer = np.where(t < gamma * level, middle, (gamma + 1) * level**2 / 2)
        return np.where(t <= level, level * t, outer)
    return level * (np.sqrt(t) if method == "l1_half" else t)


def penalty_slope(method, t, level):
    """The derivative from the right, by a complex step."""
    return penalty(method, np.maximum(t, 1e-100) + 1e-200j, level).imag * 1e200


class Problem:
    """Data from one family, with its own account of the score."""

    def __init__(self, family, width=8, density=1.0):
        rng = np.random.default_rng(3)
        z = rng.normal(size=(ROWS, width)) + 0.6 * rng.normal(size=(ROWS, 1))
        z *= rng.random(z.shape) < density
        signal = z[:, :3] @ [0.7, -0.5, 0.3]
        self.family, self.x = family, z * np.geomspace(0.5, 3, width) + (density == 1)
        self.weights = rng.integers(1, 4, ROWS).astype(float)
        self.offset = rng.normal(size=ROWS) * 0.2 * (family != "MNLogit")
        self.status = rng.random(ROWS) < 0.8
        self.y = {
            "OLS": 3 + 2 * signal + rng.normal(size=ROWS),
            "Logit": rng.binomial(1, special.expit(1.5 * signal)),
            "probit": rng.binomial(1, special.ndtr(signal)),
            "Poisson": rng.poisson(np.exp(signal)),
            "gamma": rng.gamma(4, np.exp(signal)),
            "NegativeBinomial": rng.poisson(rng.gamma(2, np.exp(signal))),
            "MNLogit": np.digitize(signal + rng.normal(size=ROWS), [-0.5, 0.5]),
            "PHReg": np.ceil(20 * rng.exponential(np.exp(-signal))),
        }[family]

    def model(self, exog=None):
        links = sm.families.links
        options = {
            "probit": {"family": sm.families.Binomial(links.Probit())},
            "gamma": {"family": sm.families.Gamma(links.Log())},
            "PHReg": {"status": self.status, "ties": "breslow"},
        }.get(self.family, {})
        options |= {"offset": self.offset} if self.offset.any() else {}
        kind, exog = getattr(rs, self.family, rs.GLM), self.x if exog is None else exog
        return kind(self.y, exog, freq_weights=self.weights, **options)

    def sd(self, values):
        centred = values - np.average(values, 0, self.weights)
        return np.sqrt(np.average(centred**2, 0, self.weights))

    def slopes(self, fit):
        return fit.params.to_numpy()[-self.x.shape[1] :].reshape(self.x.shape[1], -1)

    def row_scores(self, eta, fit):
        """The derivative of the log-likelihood by each row's linear predictor, unweighted."""
        y, mean = self.y[:, None], np.exp(eta)
        if self.family == "PHReg":
            at_risk = y >= self.y
            hazards = self.status * self.weights / (self.weights @ (at_risk * mean))
            return self.status[:, None] - mean * (at_risk @ hazards)[:, None]
        if self.family == "probit":
            side = 2 * y - 1
            return side * np.exp(-(eta**2) / 2 - special.log_ndtr(side * eta)) / np.sqrt(2 * np.pi)
        return {
            "OLS": lambda: y - eta,
            "Logit": lambda: y - special.expit(eta),
            "Poisson": lambda: y - mean,
            "gamma": lambda: y / mean - 1,
            "NegativeBinomial": lambda: (y - mean) / (1 + fit.dispersion * mean),
            "MNLogit": lambda: (y == np.arange(3)) - special.softmax(eta, axis=1),
        }[self.family]()

    def gradient(self, fit):
        """Of loglike / n, by the intercept and then each slope."""
        intercept = 0 if self.family == "PHReg" else fit.params.to_numpy()[0]
        eta = intercept + self.x @ self.slopes(fit) + self.offset[:, None]
        scores = self.row_scores(eta, fit) * self.weights[:, None] / self.weights.sum()
        return np.vstack([scores.sum(axis=0), (self.x - self.x.mean(axis=0)).T @ scores])

    def violation(self, fit, standardize=True, factor=1.0, lower=-np.inf, upper=np.inf):
        """The largest failure of the first-order conditions."""
        scale = (self.sd(self.x) if standardize else np.ones(self.x.shape[1]))[:, None]
        raw, gradient = self.slopes(fit), self.gradient(fit)
        alpha, coef = fit.alpha * np.reshape(factor, (-1, 1)), raw * scale
        ridge = alpha * (1 - fit.L1_wt)
        if standardize and self.family == "OLS":
            ridge = ridge / self.sd(self.y - self.offset) ** (1.5 if fit.method == "l1_half" else 1)
        pull = gradient[1:] / scale - ridge * coef
        slope = penalty_slope(fit.method, np.abs(coef), alpha * fit.L1_wt)
        rising = (pull - np.where(coef < 0, -slope, slope)) * (raw < upper - 1e-12)
        falling = (-pull - np.where(coef > 0, -slope, slope)) * (raw > lower + 1e-12)
        return max(np.abs(gradient[0]).max(), rising.max(), falling.max())


@pytest.mark.parametrize("curvature", [0.1, 0.3, 1.0, 4.0])
@pytest.mark.parametrize("method", METHODS)
def test_one_column_reaches_the_minimum_of_a_grid(method, curvature):
    """Below a curvature of 1 / gamma, MCP and SCAD have two local minima too."""
    x, grid = np.array([-1, -1, 1, 1]) * np.sqrt(curvature), np.linspace(-7, 7, 14001)
    for slope in np.linspace(-6.01, 5.9, 12):
        model = rs.OLS(slope * x + [1, -1, 1, -1], x)
        for level, upper in [(0.25, np.inf), (1.0, np.inf), (0.5, 2.0)]:
            fit = model.fit_regularized(method, level, standardize=False, upper=upper)
            points = np.append(grid[grid <= upper], [0.0, fit.params.iloc[1]])
            values = curvature * (points - slope) ** 2 / 2 + penalty(method, abs(points), level)
            assert points[-1] <= upper
            assert values[-1] <= values.min() + 1e-12


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("family", FAMILIES)
def test_optimality_conditions(family, method, standardize):
    problem = Problem(family)
    model, sizes = problem.model(), set()
    for alpha, mix in [(0.3, 1.0), (0.08, 1.0), (0.01, 1.0), (0.1, 0.5), (0.1, 0.0)]:
        fit = model.fit_regularized(method, alpha, mix, standardize=standardize)
        assert fit.converged
        assert problem.violation(fit, standardize) < 2e-8
        sizes.add(len(fit.selected))
    assert len(sizes) > 1


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("family", FAMILIES)
def test_optimality_with_factors_and_bounds(family, method):
    problem = Problem(family)
    factor, bounds = np.array([1, 0.5, 2, 0, 1, 1, 0.1, 1]), {"lower": -0.1, "upper": 0.3}
    fit = problem.model().fit_regularized(method, 0.02, 0.8, penalty_factor=factor, **bounds)
    assert problem.violation(fit, factor=factor, **bounds) < 2e-8
    assert problem.slopes(fit).min() == pytest.approx(-0.1)
    assert problem.slopes(fit).max() == pytest.approx(0.3)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("family", FAMILIES)
def test_optimality_with_more_columns_than_rows(family, method):
    problem = Problem(family, width=200)
    fit = problem.model().fit_regularized(method, 0.1, 0.7)
    assert fit.selected
    assert problem.violation(fit) < 2e-8


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("family", FAMILIES)
def test_optimality_of_groups(family, method):
    """A block is penalized by the root mean square of its centred linear predictor."""
    problem, rng = Problem(family, width=3), np.random.default_rng(0)
    data = pd.DataFrame({"a": problem.x[:, 1], "noise": rng.choice(list("pqrs"), ROWS)})
    data["g"] = pd.qcut(problem.x[:, 0], 3, labels=list("uvw"))
    model = problem.model(data)
    alpha = 0.3 * model.fit_path(method, grouped=True).alphas[0]
    fit = model.fit_regularized(method, alpha, grouped=True)
    problem.x, names = model.exog[:, model.k_constant :], model.exog_names[model.k_constant :]
    for term in data:
        block = np.char.startswith(names, term)
        columns = problem.x[:, block].T
        root = np.linalg.cholesky(np.atleast_2d(np.cov(columns, ddof=0, aweights=problem.weights)))
        coef = root.T @ problem.slopes(fit)[block]
        pull, size = np.linalg.solve(root, problem.gradient(fit)[1:][block]), np.linalg.norm(coef)
        slope = penalty_slope(method, size, alpha * np.sqrt(block.sum()))
        if size:
            assert_allclose(pull, slope * coef / size, atol=5e-8)
        else:
            assert np.linalg.norm(pull) <= slope
    assert fit.selected


@pytest.mark.parametrize("family", FAMILIES)
def test_the_adaptive_lasso_divides_by_a_ridge_fit(family):
    problem = Problem(family)
    model = problem.model()
    fit = model.fit_regularized("adaptive", 0.01)
    scale = problem.sd(problem.x)[:, None]
    active, pull = problem.slopes(fit) != 0, problem.gradient(fit)[1:] / scale
    assert active[0].any() and not active.all()
    assert (np.sign(pull) == np.sign(problem.slopes(fit)))[active].all()
    assert np.abs(pull[active]).min() == pytest.approx(0.01)  # The largest has a factor of one.


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("family", ["OLS", "Logit", "probit", "Poisson", "MNLogit", "PHReg"])
def test_the_objective_never_ends_above_its_start(family, method):
    problem, rng = Problem(family), np.random.default_rng(5)
    model = problem.model()

    def objective(params):
        if family == "OLS":
            loss = problem.weights @ (problem.y - problem.offset - model.exog @ params) ** 2 / 2
        else:
            loss = -model.loglike(params)
        sizes = np.abs(params[-8:].T * problem.sd(problem.x))
        return loss / model.nobs + penalty(method, sizes, 0.05).sum()

    best = model.fit_regularized(method, 0.05).params.to_numpy()
    for spread in (0, 0.01, 0.1, 0.5):
        start = best + spread * rng.normal(size=best.shape)
        fit = model.fit_regularized(method, 0.05, start_params=start)
        assert objective(fit.params.to_numpy()) <= objective(start) + 1e-12
        assert problem.violation(fit) < 2e-8


@pytest.mark.parametrize("method", [*METHODS, "adaptive"])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_path_starts_where_the_first_column_enters(family, method):
    path = Problem(family).model().fit_path(method)
    assert path.converged
    assert path.sizes[0] == 0 < path.sizes[1]


@pytest.mark.parametrize("mix", [1.0, 0.3])
def test_unstandardized_fits_equal_scikit_learn(mix):
    problem = Problem("OLS")
    peer = ElasticNet(alpha=0.2, l1_ratio=mix, tol=1e-14, max_iter=10**5)
    peer.fit(problem.x, problem.y - problem.offset, problem.weights)
    fit = problem.model().fit_regularized(alpha=0.2, L1_wt=mix, standardize=False)
    assert_allclose(fit.params, [peer.intercept_, *peer.coef_], atol=1e-7)


def test_a_vector_alpha_and_keep_are_penalty_factors():
    problem = Problem("OLS")
    model, factor = problem.model(), np.array([1, 1, 1, 1, 1, 1, 1, 0.0])
    expected = model.fit_regularized(alpha=0.3, penalty_factor=factor).params
    for options in (
        {"alpha": 0.3 * factor},
        {"alpha": [0, *0.3 * factor]},
        {"alpha": 0.3, "keep": model.exog_names[-1]},
    ):
        assert_allclose(model.fit_regularized(**options).params, expected, atol=1e-7)
    assert expected.iloc[-1] != 0
    excluded = model.fit_regularized(alpha=0.01, penalty_factor=[np.inf] + [1] * 7)
    assert excluded.params.iloc[1] == 0


def test_effective_degrees_of_freedom():
    problem = Problem("OLS")
    model = rs.OLS(problem.y, problem.x)
    values = np.linalg.eigvalsh(np.cov(problem.x.T, ddof=0))
    ridge = model.fit_regularized(alpha=2.0, L1_wt=0, standardize=False)
    assert ridge.df_model == pytest.approx((values / (values + 2)).sum())
    lasso = model.fit_regularized(alpha=0.2)
    assert lasso.df_model == pytest.approx(len(lasso.selected))
    assert not hasattr(lasso, "pvalues")


@pytest.mark.parametrize("grouped", [False, True])
def test_multinomial_penalties_favour_no_class(grouped):
    problem = Problem("MNLogit")
    first, second = (
        rs.MNLogit(labels, problem.x).fit_regularized(alpha=0.03, grouped=grouped).predict()
        for labels in (problem.y, 2 - problem.y)
    )
    assert_allclose(first, np.asarray(second)[:, ::-1], atol=1e-7)


@pytest.mark.parametrize("family", ["OLS", "Logit", "PHReg"])
def test_sparse_equals_dense(family):
    problem = Problem(family, width=20, density=0.3)
    matrix = sparse.csr_array(problem.x)
    dense, thin = problem.model(), problem.model(matrix)
    for options in ({}, {"L1_wt": 0.5}, {"L1_wt": 0}, {"standardize": False}, {"refit": True}):
        expected, fit = (model.fit_regularized(alpha=0.03, **options) for model in (dense, thin))
        assert_allclose(fit.params, expected.params, atol=1e-6)
        assert fit.df_model == pytest.approx(expected.df_model)
        assert_allclose(fit.predict(matrix, offset=problem.offset), expected.predict(), rtol=1e-6)
    for method in METHODS:
        assert problem.violation(thin.fit_regularized(method, 0.03)) < 2e-8
    assert_allclose(thin.fit_path().alphas, dense.fit_path().alphas)
    for selector in (rs.LassoCV, rs.PostLassoCV):
        tuned = selector(cv=3, alphas=[0.1, 0.05, 0.02])
        assert_allclose(tuned.fit(thin).cv_table, tuned.fit(dense).cv_table, rtol=1e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"alpha": [1, 0.5]},
        {"alpha": 0.5, "penalty_factor": [2, 1]},
        {"alpha": 0.5, "penalty_factor": {"Intercept": 2}},
        {"alpha": 0.5, "upper": [1, 9]},
    ],
)
def test_a_penalty_or_bound_on_the_intercept_is_refused_and_not_ignored(options):
    model = rs.OLS.from_formula("y ~ x", {"x": [-1, -1, 1, 1], "y": [1, 3, 5, 7]})
    with pytest.raises(ValueError, match="intercept is never penalized"):
        model.fit_regularized(**options)
    assert_allclose(model.fit_regularized(alpha=[0, 0.5], upper=[np.inf, 9]).params, [4, 1.5])


@pytest.mark.parametrize("options", [{}, {"keep": ["x1", "x9"]}, {"upper": 0.5}, {"L1_wt": 0.5}])
def test_criteria_along_a_path_are_those_of_single_fits(options):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(ROWS, 8))
    y = x @ np.linspace(1, 0, 8) + rng.normal(size=ROWS)
    model = rs.OLS(y, np.column_stack([x, x[:, 0]]))
    table = rs.PenalizedIC(**options).fit(model).ic_table.iloc[5::10]
    fits = [model.fit_regularized(alpha=alpha, **options) for alpha in table["alpha"]]
    assert_allclose(table["df_model"], [fit.df_model for fit in fits], rtol=1e-6)
    assert_allclose(table["bic"], [fit.bic for fit in fits], rtol=1e-5)
