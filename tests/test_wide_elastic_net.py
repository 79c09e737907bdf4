"""Elastic nets with more active columns than rows, against their optimality conditions."""

import numpy as np
import pytest
from statsmodels.genmod import families

import regselect as rs
from regselect.design.sampling import Part
from regselect.solvers import sharing
from regselect.solvers.penalized import PenalizedSolver
from regselect.solvers.problem import standardized

ROWS, WIDTH, ROUNDING = 30, 300, 1e-16
FAMILIES = {
    "normal": families.Gaussian(),
    "logit": families.Binomial(),
    "probit": families.Binomial(families.links.Probit()),
    "poisson": families.Poisson(),
}
OPTIONS = {
    "plain": {},
    "unscaled": {"standardize": False},
    "bounded": {"lower": -0.002, "upper": 0.02},
    "factors": {"penalty_factor": np.r_[0, 0, np.geomspace(0.1, 10, WIDTH - 2)]},
}


def model(family, seed=0):
    """Correlated columns in several units, of which one is repeated and one is empty."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(ROWS, WIDTH)) + rng.normal(size=(ROWS, 1))
    x[:, 5], x[:, 6] = x[:, 4], 0.0
    y = rng.poisson(np.exp(0.4 * (x[:, 3] + x[:, 4] - x[:, 7]))) * 1.0
    y = np.minimum(y, 1) if isinstance(family, families.Binomial) else y
    weights, offset = rng.uniform(0.5, 2, ROWS), rng.normal(0, 0.1, ROWS)
    x *= rng.uniform(0.3, 3, WIDTH)
    return rs.GLM(y, x, family=family, var_weights=weights, offset=offset)


def largest_violation(solver, problem, path):
    groups, worst = solver.groups, 0.0
    for k, alpha in enumerate(path.alphas):
        coef = path.full(k, problem.width)
        score = problem.family.score(problem.obs, problem.predictor(coef))
        coef, l1 = coef[:, 0], alpha * groups.l1
        pull = problem.products(score)[:, 0] / problem.nobs - alpha * groups.l2 * coef
        up = (pull - np.where(coef < 0, -l1, l1)) * (coef < groups.upper - ROUNDING)
        down = (-pull - np.where(coef > 0, -l1, l1)) * (coef > groups.lower + ROUNDING)
        assert np.maximum(groups.lower - coef, coef - groups.upper).max() <= ROUNDING
        worst = max(worst, (np.maximum(up, down) / np.where(problem.norm, problem.norm, 1)).max())
    return worst / solver.gradient_scale


@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
@pytest.mark.parametrize("L1_wt", [0.5, 0.05, 0.001])
def test_paths_and_final_fits_are_optimal(L1_wt, family, options):
    own = model(family)
    (penalty,) = rs.PenalizedCV(L1_wt=L1_wt, **options).resolve(own.schema)
    problem = standardized(own.dataset, unit_scale=penalty.standardize)
    solver = PenalizedSolver(problem, penalty)
    grid = solver.grid(1e-4)
    for alphas in (grid, grid[[3, 40, 41, 99]]):
        assert largest_violation(solver, problem, solver.path(alphas)) <= 1e-5
    assert largest_violation(solver, problem, solver.solve(grid[60])) <= 1e-8


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_a_view_of_a_fold_is_solved_by_rows(family):
    own, part = model(family, seed=1), Part(np.arange(3, ROWS))
    (penalty,) = rs.PenalizedCV(L1_wt=0.05).resolve(own.schema)
    solver = PenalizedSolver(sharing.share(own.dataset, True)[0].view(part), penalty)
    path = solver.path(solver.grid())
    assert solver.workspace.state["dual"]
    assert largest_violation(solver, standardized(own.dataset, part), path) <= 1e-5
