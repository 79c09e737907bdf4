"""The options of statsmodels' ``fit``. Those that only steer an optimizer are checked and dropped.

Fits run to convergence from a start of their own, so none of these can change the answer.
"""

from collections.abc import Mapping
from numbers import Real

import numpy as np

from regselect._checks import check_choice, check_count, listing
from regselect._typing import Data
from regselect.results.inference.covariance import with_use_t
from regselect.results.selection import ModelLike

_DECOMPOSITIONS = ("pinv", "qr")
_OPTIMIZERS = ("newton", "bfgs", "lbfgs", "nm", "cg", "ncg", "powell", "basinhopping", "minimize")
_METHODS = (*_DECOMPOSITIONS, "irls", *_OPTIMIZERS)
_TOLERANCES = ("tol", "atol", "rtol", "gtol", "pgtol", "xtol", "ftol", "cnvrg_tol")
_SWITCHES = ("disp", "full_output", "skip_hessian", "warn_convergence")
_INSTEAD = {
    "callback": "A fit has no iterations to watch: read converged and kkt_residual of the results.",
    "groups": "Pass groups= to the model, or write fit('cluster', {'groups': labels}).",
    "weights": "Pass freq_weights, var_weights or prob_weights to the model.",
}
#: A lower ``maxiter`` asks for a fit that is stopped early.
FEWEST_ITERATIONS = 5


def read(
    model: ModelLike, cov_type: Data, cov_kwds: Data, options: dict[str, Data]
) -> tuple[str | None, dict[str, Data]]:
    """Check the arguments of a ``fit``. Returns its ``cov_type`` and ``cov_kwds``.

    statsmodels' first argument is ``method`` for least squares, and otherwise ``start_params``.
    Neither can be mistaken for a ``cov_type``.
    """
    if not isinstance(cov_kwds, Mapping | None):
        raise TypeError(
            f"cov_kwds must be a dict, not {cov_kwds!r}. Name statsmodels' arguments, as in "
            "fit(method='bfgs', cov_type='HC1')."
        )
    if not isinstance(cov_type, str | None):
        _check_start(model, cov_type)
        cov_type = None
    rest = without_steering(options)
    _check_start(model, rest.pop("start_params", None))
    _check_method(rest.pop("method", None))
    cov_kwds = with_use_t(cov_kwds, rest.pop("use_t", None))
    for name in rest:
        known = listing(["start_params", "method", "maxiter", "tol", *_SWITCHES[:2], "use_t"])
        advice = _INSTEAD.get(name, f"Of statsmodels' options it takes {known}.")
        raise TypeError(f"fit has no option {name!r}. {advice}")
    return None if cov_type in _DECOMPOSITIONS else cov_type, cov_kwds


def without_steering(options: dict[str, Data]) -> dict[str, Data]:
    """Some options, less the limits, tolerances and switches of an optimizer."""
    rest = {name: value for name, value in options.items() if name not in _SWITCHES}
    if (most := rest.pop("maxiter", None)) is not None:
        check_count("maxiter", most)
        if most < FEWEST_ITERATIONS:
            raise ValueError(
                f"maxiter={most} would stop the fit early, and fits always run to convergence. "
                "Leave it out. For the likelihood at given values, write model.loglike(params)."
            )
    for name in _TOLERANCES:
        if not isinstance(value := rest.pop(name, 0), Real) or not float(value) >= 0:
            raise ValueError(f"{name} must be a number of at least 0, not {value!r}.")
    return rest


def check_penalty(method: Data) -> None:
    """Refuse the ``fit_regularized`` of statsmodels' discrete models, whose alpha differs."""
    if not isinstance(method, str):
        raise TypeError("fit_regularized's first argument is method. Write start_params=.")
    if method.startswith("l1") and method != "l1_half":
        raise ValueError(
            f"statsmodels' method={method!r} has alpha on another scale. Write "
            "fit_regularized(alpha=alpha / model.nobs, standardize=False), which leaves the "
            "intercept unpenalized."
        )


def _check_method(method: Data) -> None:
    if str(method).startswith(("l1", "elastic_net")):
        raise ValueError(f"method={method!r} is a penalty. Write fit_regularized(alpha=...).")
    if method is None:
        return
    for name in method if isinstance(method, list) else [method]:
        check_choice("method", str(name).lower(), _METHODS)


def _check_start(model: ModelLike, params: Data) -> None:
    if params is None:
        return
    layout = model.dataset.family.layout(model.schema)
    values, count = np.asarray(params, dtype=float), len(layout.index)
    if values.size not in (count, count - len(layout.extras)) or not np.isfinite(values).all():
        raise ValueError(
            f"start_params needs a finite value for each of {listing(layout.index)}. "
            "It can be left out."
        )
