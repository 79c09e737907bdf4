"""Tests of a fit against a smaller one."""

import math
import warnings
from typing import NamedTuple

from statsmodels.tools.sm_exceptions import InvalidTestWarning

from regselect.results.fitted import Fitted
from regselect.results.inference.term_tests import Test


class Comparison(NamedTuple):
    """A test of nested models, in the order of statsmodels' tuple."""

    statistic: float
    pvalue: float
    df_diff: float


def likelihood_ratio(full: Fitted, restricted: Fitted) -> Comparison:
    """Where a GLM's scale is estimated, the fall in deviance over the full model's scale."""
    family = full.family
    if family.estimates_scale and not (family.quadratic or family.scale_in_extras):
        return _by_deviance(full, restricted, None)
    df = _added_parameters(full, restricted, llf=True)
    return _test(df, 2 * (full.llf_ml - restricted.llf_ml), None)


def f_ratio(full: Fitted, restricted: Fitted) -> Comparison:
    if full.family.scales != 1 or full.family.scale_in_extras:
        raise ValueError("This model has no F test of deviances. Write compare_lr_test().")
    return _by_deviance(full, restricted, full.df_resid)


def _by_deviance(full: Fitted, restricted: Fitted, df_resid: float | None) -> Comparison:
    df, large = _added_parameters(full, restricted, llf=False), full.estimate
    gain = 2 * (restricted.estimate.loss - large.loss)
    return _test(df, gain / large.scale if large.scale > 0 else math.nan, df_resid)


def _test(df: int, chi2: float, df_resid: float | None) -> Comparison:
    if chi2 < -1e-6:  # more than rounding
        raise ValueError("The restricted model fits better, so it is not nested. See compare.")
    test = Test.of(df, chi2, df_resid)
    return Comparison(float(test.statistic), float(test.pvalue), float(df))


def _added_parameters(full: Fitted, restricted: Fitted, llf: bool) -> int:
    if not hasattr(restricted, "estimate"):
        raise TypeError(
            "restricted must be the results of a regselect model. To compare with statsmodels' "
            "results, call the method of to_statsmodels()."
        )
    kinds = {full._need_covariance().kind, restricted._need_covariance().kind}
    check_comparable(full, restricted, "the two models", llf)
    if full.family.name != restricted.family.name:
        raise ValueError("Models of different families are not nested. See compare.")
    if (df := round(full.estimate.df - restricted.estimate.df)) <= 0:
        raise ValueError(
            "The restricted model must have fewer parameters. Call the method of the larger one."
        )
    if kinds != {"nonrobust"}:
        message = "This test ignores the robust errors. wald_test() and anova() use them."
        warnings.warn(message, InvalidTestWarning, stacklevel=4)
    return df


def check_comparable(first: Fitted, second: Fitted, both: str, llf: bool = True) -> None:
    """Raise an error unless two fits are of the same data and, with ``llf``, on one scale."""
    one, other = first.context, second.context
    other_rows = one.rows_given == other.rows_given and one.rows_digest != other.rows_digest
    if not math.isclose(one.nobs, other.nobs, rel_tol=1e-12) or other_rows:
        raise ValueError(
            f"{both} were fitted to different rows ({one.nobs:g} and {other.nobs:g} observations). "
            "Drop the incomplete rows first, so that all models use the same ones."
        )
    if first.family.likelihood != second.family.likelihood:
        raise ValueError(f"{both} have different kinds of likelihood. Use cross_validate.")
    cause = first.family.mismatch(second.family) or second.family.mismatch(first.family)
    if llf and cause:
        raise ValueError(f"The criteria of {both} are not comparable: {cause}.")
    designs = {
        "groups": (one.groups_digest, other.groups_digest),
        "prob_weights": (one.weights_digest, other.weights_digest),
    }
    for option, digests in designs.items():
        if digests[0] != digests[1]:
            cause = f"they have different {option}" if all(digests) else f"only one has {option}"
            raise ValueError(
                f"The criteria of {both} are not comparable: {cause}. Give all models the same."
            )
    if one.response_digest != other.response_digest:
        raise ValueError(
            f"{both} were fitted to different responses, or to different rows or risk sets of one."
        )
