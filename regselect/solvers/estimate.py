"""Final estimates, in the user's units, with all that results report."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import linalg, sparse

from regselect._kernels import newton
from regselect._typing import Array
from regselect.families.base import Family, places_of
from regselect.families.negative_binomial import EstimatedDispersion
from regselect.solvers.likelihood import Fitter, Optimum
from regselect.solvers.linalg import invert_upper
from regselect.solvers.penalized import FINAL_TOLERANCE
from regselect.solvers.problem import Dataset, Problem, standardized

#: The most columns that an unpenalized fit may have.
MAX_COLUMNS = 10_000


@dataclass
class Estimate:
    """Coefficients, with the intercept in the first row if there is one, and their fit."""

    family: Family
    coef: Array
    eta: Array
    loss: float
    llf: float
    scale: float
    df: float  # the parameters that AIC counts
    converged: bool
    residual: float  # of the optimality conditions, relative to the null model's gradient
    #: Over the free outputs of each row of ``coef`` in turn, and then any dispersion.
    cov: Array | None = None
    aliased: list[int] = field(default_factory=list)  # rows of ``coef``
    runaway: list[int] = field(default_factory=list)
    separated: bool = False
    spans_constant: bool = False


def shrunken(dataset: Dataset, family: Family, coef: Array, df: float, residual: float) -> Estimate:
    """The estimate at some penalized coefficients."""
    obs, skip = dataset.obs, int(dataset.intercept)
    if family.free_outputs.start:  # Only differences between the classes' intercepts count.
        coef[:skip] -= coef[:skip].mean(axis=1, keepdims=True)
    used = np.flatnonzero(coef[skip:].any(axis=1))
    eta = (dataset.block(None, used) @ coef[skip:][used] + coef[:skip].sum(axis=0)).T + obs.offset
    family = family if family.nuisances else family.given(obs, eta)
    loss = family.derivatives(obs, eta)[0]
    llf, scale = family.loglike(obs, eta, loss, df), family.scale(obs, eta, df)
    estimate = Estimate(
        family, coef, eta, loss, llf, scale, df, residual <= FINAL_TOLERANCE, residual
    )
    return replace(estimate, spans_constant=dataset.intercept)


def unpenalized(dataset: Dataset) -> Estimate:
    """The maximum-likelihood fit of all of a dataset's columns."""
    if dataset.exog.shape[1] > MAX_COLUMNS and dataset.exog.shape[0] > MAX_COLUMNS:
        raise ValueError(
            f"An unpenalized fit takes at most {MAX_COLUMNS:,} columns. Use a penalty."
        )
    if sparse.issparse(dataset.exog):
        dataset = replace(dataset, exog=dataset.exog.toarray())
    problem, obs = standardized(dataset), dataset.obs
    fitter, everything = Fitter(problem, precise=True), np.arange(problem.width)
    best = fitter.fit(everything)
    if best.loss == np.inf:
        raise ValueError(
            f"No start was found at which the means of the family {dataset.family.name} are in "
            "range. Add an intercept, or use a link that keeps them there."
        )
    if problem.width > obs.nobs <= len(best.columns):
        raise ValueError(
            f"With {dataset.exog.shape[1]} columns and {obs.nobs:g} rows an unpenalized fit is "
            "saturated. Use fit_regularized or a selector, with a penalty strong enough to "
            "leave fewer columns than rows."
        )
    fit = fitter.finite(best)
    coef = np.zeros((problem.width, fit.family.outputs))
    coef[fit.columns] = fit.coef
    eta = problem.predictor(coef)
    residual = _relative_gradient(problem, fit.family, eta) if best is fit else np.nan
    df = len(fit.columns) * len(fit.family.free_outputs) + fit.family.nuisances
    if fit.family.quadratic:
        eta = eta + problem.y_centre[:, None] + obs.offset
    family = fit.family if fit.family.nuisances else fit.family.given(obs, eta)
    scale = family.scale(obs, eta, df)
    return Estimate(
        family=family,
        coef=problem.restored(coef),
        eta=eta,
        loss=fit.loss,
        llf=family.loglike(obs, eta, fit.loss, df),
        scale=scale,
        df=df,
        converged=fit.status != newton.FAILED,
        residual=residual,
        cov=scale * _covariance(fitter, fit),
        aliased=np.setdiff1d(everything, fit.columns).tolist(),
        runaway=_runaway_columns(fitter, best) if best is not fit else [],
        separated=best is not fit,
        spans_constant=dataset.intercept or _spans_constant(fitter, fit),
    )


def null_loglike(dataset: Dataset, intercept: bool) -> tuple[float, float]:
    """The log-likelihood and the loss of the model with no columns."""
    family, obs = dataset.family, dataset.obs
    if family.nuisances or (intercept and obs.offset.any() and not family.quadratic):
        null = unpenalized(Dataset(family, np.empty((len(obs.offset), 0)), obs, intercept))
        return null.llf, null.loss
    eta = (family.start(obs) * intercept)[:, None] + obs.offset
    loss = family.derivatives(obs, eta)[0]
    return family.loglike(obs, eta, loss, int(intercept)), loss


def _relative_gradient(problem: Problem, family: Family, eta: Array) -> float:
    null = family.start(problem.obs)[:, None] + problem.obs.offset
    scores = [family.derivatives(problem.obs, at)[1].score for at in (eta, null)]
    left, initial = (np.abs(problem.values @ score.T).max(initial=0.0) for score in scores)
    floor = 1e-6 * np.sqrt(problem.total_weight * (scores[1] ** 2 / problem.obs.weights).sum())
    return float(left / max(initial, floor, 1e-300))


def _covariance(fitter: Fitter, fit: Optimum) -> Array:
    """The inverse information in the user's units, with NaN for aliased columns."""
    assert fit.root is not None
    problem, family, rank = fitter.problem, fit.family, len(fit.columns)
    skip, free = int(problem.intercept), len(family.free_outputs)
    # From the orthonormal basis to the user's coefficients.
    back = np.full((problem.width, rank), np.nan)
    back[fit.columns] = invert_upper(fit.root)
    back[skip:] /= problem.scale[:, None]
    back[:skip] -= problem.centre @ np.nan_to_num(back[skip:])
    if family.quadratic:
        return back @ back.T
    basis = fitter.basis(problem.dense(fit.columns), fit.root)
    places, back = places_of(np.arange(rank), family.free_outputs), np.kron(back, np.eye(free))
    if not isinstance(family, EstimatedDispersion):
        information = family.expected_information(problem.obs, fit.eta, basis, places)
    else:
        information = linalg.block_diag(
            family.information(problem.obs, fit.eta, basis, places), 1.0
        )
        back = linalg.block_diag(back, 1.0 if family.dispersion else np.nan)
        if family.dispersion:
            mixed, information[-1, -1] = family.dispersion_information(problem.obs, fit.eta)
            information[-1, :-1] = information[:-1, -1] = basis @ mixed
    if fit.status == newton.RUNAWAY and not family.has_firth:
        information[: rank * free, : rank * free] += fitter.ridge(rank)
    sizes = np.sqrt(np.maximum(information.diagonal(), 1e-300))
    inverse = np.linalg.pinv(information / np.outer(sizes, sizes), hermitian=True)
    return (back / sizes) @ inverse @ (back / sizes).T


def _runaway_columns(fitter: Fitter, fit: Optimum) -> list[int]:
    """The columns along which the likelihood has flattened out."""
    assert fit.root is not None
    problem, rank, free = fitter.problem, len(fit.columns), fit.family.free_outputs
    if fit.loss == 0:
        return fit.columns[int(problem.intercept) :].tolist()
    assert fit.hessian is not None
    curvatures, axes = np.linalg.eigh(fit.hessian)
    flat = axes[:, curvatures <= max(1e-7 * problem.total_weight, 2 * curvatures[0])]
    directions = invert_upper(fit.root) @ flat.reshape(rank, len(free) * flat.shape[1])
    sizes = np.linalg.norm(directions, axis=1) * (fit.columns >= problem.intercept)
    return fit.columns[sizes > 1e-3 * sizes.max()].tolist()


def _spans_constant(fitter: Fitter, fit: Optimum) -> bool:
    """Whether the columns hold an intercept between them, as those of ``0 + factor`` do."""
    problem = fitter.problem
    if not problem.family.has_intercept or not len(fit.columns):
        return False
    weighted = (problem.dense(fit.columns) * fitter.root_weights).T
    left = fitter.root_weights - weighted @ np.linalg.lstsq(weighted, fitter.root_weights)[0]
    return bool(left @ left < 1e-20 * problem.total_weight)
