"""Final estimates, in the user's units, with all that results report."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from regselect._kernels import newton
from regselect._kernels.tolerances import TINY
from regselect._threads import interruptible
from regselect._typing import Array, Matrix
from regselect.families.base import Family
from regselect.families.observations import Observations
from regselect.solvers.degrees import EffectiveDf
from regselect.solvers.factored import FactoredRoot
from regselect.solvers.likelihood import Fitter, Optimum, gradient_share
from regselect.solvers.linalg import MAX_COLUMNS, invert_upper
from regselect.solvers.path import Path
from regselect.solvers.penalized import FINAL_TOLERANCE, PenalizedSolver
from regselect.solvers.problem import Dataset, Problem
from regselect.solvers.sparse_basis import Independent
from regselect.solvers.sparse_fit import SparseFitter, fits_sparsely
from regselect.solvers.sparse_subsets import precise_fitter
from regselect.solvers.swept import SweptFit, fit_by_blocks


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
    shrunken: bool = False
    #: Times its transpose, the inverse information. What is not identified has a row of NaN.
    root: Array | FactoredRoot | None = None
    aliased: list[int] = field(default_factory=list)  # rows of ``coef``
    runaway: list[int] = field(default_factory=list)
    separated: bool = False
    spans_constant: bool = False
    #: Under clusters or sampling weights, the parameters that the criteria count, once known.
    effective: float | None = None

    @classmethod
    def of(
        cls, family: Family, obs: Observations, eta: Array, loss: float, df: float, **rest: Any
    ) -> "Estimate":
        """An estimate with the log-likelihood and the scale that its family gives it."""
        llf, scale = family.loglike(obs, eta, loss, df), family.scale(obs, eta, df)
        return cls(family, eta=eta, loss=loss, llf=llf, scale=scale, df=df, **rest)


def shrunken(dataset: Dataset, solver: PenalizedSolver, path: Path, k: int) -> Estimate:
    """The estimate at one alpha of a path."""
    return next(shrunken_fits(dataset, solver, path, [k]))


def shrunken_fits(
    dataset: Dataset, solver: PenalizedSolver, path: Path, places: list[int]
) -> Iterator[Estimate]:
    """The estimates at some alphas of a path. They cost least with the largest fit first."""
    problem, obs, degrees = solver.problem, dataset.obs, EffectiveDf(solver)
    levels, restored = problem.restore(path.coefs[places], path.columns)
    if problem.family.free_outputs.start:  # Only differences between the classes' intercepts count.
        levels = levels - levels.mean(axis=1, keepdims=True)
    for k, intercepts, own in zip(places, levels, restored):
        coef, residual = path.full(k, problem.width), path.residuals[k]
        df = degrees.at(path.alphas[k], coef, path.families[k])
        coef[: problem.first], coef[path.columns[problem.slopes]] = intercepts, own
        eta = (dataset.exog.combination(coef[problem.slopes]) + intercepts).T + obs.offset
        eta = problem.family.completed(obs, np.ascontiguousarray(eta))
        family = path.families[k].trained(obs, eta)
        yield Estimate.of(
            family,
            obs,
            eta,
            family.derivatives(obs, eta)[0],
            df,
            coef=coef,
            converged=bool(residual <= FINAL_TOLERANCE),
            residual=residual,
            shrunken=True,
            spans_constant=dataset.constants > 0,
        )


def unpenalized(dataset: Dataset) -> Estimate:
    """The maximum-likelihood fit of all of a dataset's columns."""
    if fits_sparsely(dataset):
        # Passes over the rows are short. Only the factorization of many columns can be long.
        return interruptible(lambda: _sparse_estimate(dataset), dataset.exog.width**3 / 1e4)
    if min(dataset.exog.rows, dataset.exog.width) > MAX_COLUMNS:
        raise ValueError(
            f"An unpenalized fit takes at most {MAX_COLUMNS:,} columns. Use a penalty."
        )
    if swept := fit_by_blocks(dataset):
        return _swept_estimate(dataset, swept)
    fitter, obs = precise_fitter(dataset), dataset.obs
    problem, everything = fitter.problem, np.arange(fitter.problem.width)
    best = fitter.fit_by_precedence(dataset.exog.precedence)
    _check_fitted(dataset, best.loss, len(best.columns))
    fit = fitter.finite(best)
    coef = np.zeros((problem.width, fit.family.outputs))
    coef[fit.columns] = fit.coef
    eta = fit.eta if obs.effects else problem.predictor(coef)
    residual = _relative_gradient(problem, fit, eta) if best is fit else np.nan
    df = len(fit.columns) * len(fit.family.free_outputs) + len(fit.family.extras) + obs.absorbed
    if fit.family.quadratic:
        eta = eta + problem.y_centre[:, None] + obs.offset
    eta = fit.family.completed(obs, eta)
    family, (intercepts, slopes) = fit.family.trained(obs, eta), problem.restore(coef, everything)
    # The information is taken on the centred columns, where it has the most digits.
    informed = replace(fit, family=family, eta=eta) if family.profiles_extras else fit
    root = _inverse_root(fitter, informed)
    if family.extra_shifts.any():
        family, eta = _shifted(family, eta, (problem.centre @ slopes).item())
    return Estimate.of(
        family,
        obs,
        eta,
        fit.loss,
        df,
        coef=np.vstack([intercepts, slopes]) if problem.intercept else slopes,
        converged=fit.status != newton.FAILED,
        residual=residual,
        root=root,
        aliased=np.delete(everything, fit.columns).tolist(),
        runaway=_runaway_columns(fitter, best) if best.status == newton.RUNAWAY else [],
        separated=best.status == newton.RUNAWAY,
        spans_constant=dataset.constants > 0 or _spans_constant(fitter, fit),
    )


def _shifted(family: Family, eta: Array, level: float) -> tuple[Family, Array]:
    """The same fit with a constant added to ``eta``, which the extra parameters take up."""
    extras = np.array(list(family.extras.values())) + level * family.extra_shifts
    return family.with_extras(extras), eta + level


def _swept_estimate(dataset: Dataset, fit: SweptFit) -> Estimate:
    family, obs, width, rank = dataset.family, dataset.obs, dataset.exog.width, len(fit.columns)
    _check_fitted(dataset, fit.loss, rank)
    df, root = rank + obs.absorbed, np.full((width, max(rank, 1)), np.nan)
    root[fit.columns, :rank] = fit.root
    return Estimate.of(
        family,
        obs,
        fit.eta,
        fit.loss,
        df,
        coef=fit.coef[:, None],
        converged=True,
        residual=fit.residual,
        root=root,
        aliased=np.setdiff1d(np.arange(width), fit.columns).tolist(),
        spans_constant=True,
    )


def _sparse_estimate(dataset: Dataset) -> Estimate:
    fitter, obs = SparseFitter(Independent(dataset)), dataset.obs
    best, basis = fitter.fit(), fitter.basis
    _check_fitted(dataset, best.loss, basis.width)
    fit = fitter.finite(best)
    eta, df = fitter.fitted(fit), basis.width + len(fit.family.extras)
    family, coef = fit.family.trained(obs, eta), basis.back @ fit.coef
    return Estimate.of(
        family,
        obs,
        eta,
        fit.loss,
        df,
        coef=coef[:, None],
        converged=fit.status != newton.FAILED,
        residual=fitter.relative_gradient(fit, eta) if best is fit else np.nan,
        root=fitter.root(fit, eta),
        aliased=np.setdiff1d(np.arange(len(coef)), basis.sources).tolist(),
        runaway=fitter.runaway(best) if best.status == newton.RUNAWAY else [],
        separated=best.status == newton.RUNAWAY,
        spans_constant=fitter.spans_constant,
    )


def _check_fitted(dataset: Dataset, loss: float, rank: int) -> None:
    absorbed = dataset.obs.absorbed
    if loss == np.inf:
        raise ValueError(
            f"No start was found at which the means of the family {dataset.family.name} are in "
            "range. Add an intercept, or use a link that keeps them there."
        )
    if dataset.exog.width + dataset.constants > (nobs := dataset.obs.nobs) <= rank + absorbed:
        raise ValueError(
            f"With {dataset.exog.width} columns and {nobs:g} rows an unpenalized fit is "
            "saturated. Use fit_regularized or a selector, with a penalty strong enough to "
            "leave fewer columns than rows."
        )


def null_loglike(dataset: Dataset, intercept: bool) -> tuple[float, float]:
    """The log-likelihood and the loss of the model with no columns, and no fixed effects."""
    if dataset.obs.effects:
        obs, intercept = replace(dataset.obs, effects=None), True
        dataset = replace(dataset, family=dataset.family.pooled(), obs=obs)
    family, obs = dataset.family, dataset.obs
    if family.has_profile:
        return profiled(dataset, np.ones((int(intercept), dataset.exog.rows)))
    if family.alternates or (intercept and obs.offset.any() and not family.quadratic):
        null = unpenalized(replace(dataset.select(np.arange(0)), intercept=intercept))
        return null.llf, null.loss
    eta = (family.start(obs) * intercept)[:, None] + obs.offset
    loss = obs.squares(obs.y, eta) / 2 if family.quadratic else family.derivatives(obs, eta)[0]
    return family.loglike(obs, eta, loss, int(intercept)), loss


def profiled(dataset: Dataset, columns: Matrix) -> tuple[float, float]:
    """The log-likelihood and the loss of some independent columns, from the family's profile."""
    peak = dataset.family.profile(dataset.obs, columns).maximum(np.arange(columns.shape[0]))
    return peak.family.best_loglike(dataset.obs, peak.loss), peak.loss


def _relative_gradient(problem: Problem, fit: Optimum, eta: Array) -> float:
    family = fit.family.pooled()
    null = family.start(problem.obs)[:, None] + problem.obs.offset
    scores = [family.score(problem.obs, at) for at in (eta, null)]
    scores[0] += fit.push
    left, initial = (np.abs(problem.values @ score.T).max(initial=0.0) for score in scores)
    squares = (scores[1] ** 2 / problem.obs.weights).sum()
    return gradient_share(problem.total_weight, left, initial, squares)


def _inverse_root(fitter: Fitter, fit: Optimum) -> Array:
    """A square root of the inverse information, in the user's units."""
    assert fit.root is not None
    problem, family, rank = fitter.problem, fit.family, len(fit.columns)
    # From the orthonormal basis to the user's coefficients.
    back: Array = np.zeros((problem.width, max(rank, 1)))
    back[fit.columns, :rank] = invert_upper(fit.root)
    back[problem.slopes] /= problem.scale[:, None]
    back[: problem.first] -= problem.centre @ back[problem.slopes]
    if not family.quadratic and rank + len(family.extras):
        information, free = fitter.information(fit), len(family.free_outputs)
        if fit.status == newton.RUNAWAY and not family.has_firth:
            information[: rank * free, : rank * free] += fitter.ridge(rank)
        if _rests_on_edges(fitter, fit):
            return np.full((problem.width, rank), np.nan)
        known = ~np.isnan(information.diagonal())
        sizes = np.sqrt(np.maximum(information.diagonal()[known], TINY))
        correlation = information[np.ix_(known, known)] / np.outer(sizes, sizes)
        curvatures, axes = np.linalg.eigh(correlation)
        real = curvatures > 1e-15 * curvatures.max(initial=0.0)
        back = _for_all_parameters(problem, family, back[:, :rank])
        back = back[:, known] / sizes @ (axes[:, real] / np.sqrt(curvatures[real]))
    elif family.scales > 1:
        back = np.kron(back, np.eye(family.scales))
    back[~back.any(axis=1)] = np.nan
    return back


def _for_all_parameters(problem: Problem, family: Family, back: Array) -> Array:
    """A map to one output's coefficients, extended to every output and the extra parameters."""
    free, extras = len(family.free_outputs), len(family.extras)
    rows, columns = back.shape[0] * free, back.shape[1] * free
    whole = np.zeros((rows + extras, columns + extras))
    for output in range(free):
        whole[output:rows:free, output:columns:free] = back
    levels = np.repeat(problem.centre @ back[problem.slopes], free)
    whole[rows:, :columns] = family.extra_shifts[:, None] * levels
    whole[rows:, columns:] = np.eye(extras)
    return whole


def _rests_on_edges(fitter: Fitter, fit: Optimum) -> bool:
    """Whether some direction has no information but from rows on the edge of their range."""
    if fitter.edges is None or not (reached := fitter.edges.reached(fit.eta)).any():
        return False
    others = fitter.products(fit, fitter.problem.obs.weights * ~reached)
    return bool(np.linalg.eigvalsh(others)[0] < 1e-12 * fitter.problem.total_weight)


def _runaway_columns(fitter: Fitter, fit: Optimum) -> list[int]:
    """The columns along which the likelihood has flattened out."""
    assert fit.root is not None
    problem, rank, free = fitter.problem, len(fit.columns), fit.family.free_outputs
    if fit.loss == 0:
        return fit.columns[problem.slopes].tolist()
    assert fit.hessian is not None
    curvatures, axes = np.linalg.eigh(fit.hessian)
    flat = axes[:, curvatures <= max(1e-7 * problem.total_weight, 2 * curvatures[0])]
    directions = invert_upper(fit.root) @ flat.reshape(rank, len(free) * flat.shape[1])
    sizes = np.linalg.norm(directions, axis=1) * (fit.columns >= problem.first)
    return fit.columns[sizes > 1e-3 * sizes.max()].tolist()


def _spans_constant(fitter: Fitter, fit: Optimum) -> bool:
    """Whether the columns hold an intercept between them, as those of ``0 + factor`` do."""
    problem = fitter.problem
    if not problem.family.has_intercept or not len(fit.columns):
        return False
    left = fitter.left_of_ones(fit)
    return bool(left @ left < 1e-20 * problem.total_weight)
