"""Linear mixed models."""

from typing import Any, Self

from regselect._checks import check_choice
from regselect._threads import with_serial_blas
from regselect._typing import Data
from regselect.design import frames
from regselect.design.expressions import capture_names
from regselect.design.random import RandomColumns
from regselect.families.base import Family
from regselect.families.mixed import Mixed
from regselect.models import fit_options
from regselect.models.base import Model
from regselect.results.mixed import MixedResults

_REFUSED = {
    "prob_weights": "its errors and criteria are the model's own. Use OLS with groups",
    "vc_formula": "it has one grouping, with a full covariance of its effects",
    "exog_vc": "it has one grouping, with a full covariance of its effects",
    "re_formula": "that needs from_formula. Pass exog_re",
}


class MixedLM(Model):
    """A linear model with random effects for one grouping. See `Model` for the other parameters.

    Selectors choose among the fixed effects. They estimate the variances again for each
    candidate, and report their choice, by maximum likelihood.

    Parameters
    ----------
    groups : array_like or str
        Each row's group. It is required.
    exog_re : array_like, optional
        The columns that have a random coefficient in each group, to which no intercept is
        added. By default there is a random intercept alone.
    var_weights : array_like, optional
        The precisions of the residuals, which are lme4's ``weights``.
    """

    arguments = ("freq_weights", "var_weights", "groups", "offset", "exog_re")
    results_class = MixedResults

    def __init__(
        self,
        endog: Data,
        exog: Data = None,
        groups: Data = None,
        exog_re: Data = None,
        **options: Any,
    ) -> None:
        super().__init__(endog, exog, groups=groups, exog_re=exog_re, **options)

    @classmethod
    def from_formula(  # type: ignore[override]
        cls,
        formula: str,
        data: Data,
        re_formula: str | None = None,
        *,
        subset: Data = None,
        eval_env: int | dict[str, object] = 0,
        **options: Any,
    ) -> Self:
        """Build a model from a formula of the fixed effects. See `Model.from_formula`.

        Parameters
        ----------
        re_formula : str, optional
            The random effects: ``"~ x"`` for a correlated intercept and slope, and ``"~ 0 + x"``
            for a slope alone. By default there is a random intercept.
        """
        if re_formula is not None and not frames.is_dask(data):
            if options.get("exog_re") is not None:
                raise ValueError("Pass re_formula or exog_re, and not both.")
            data, group = frames.as_frame(data), _intercept_name(options.get("groups"))
            visible = capture_names(eval_env, depth=1)
            options["exog_re"] = RandomColumns.of_formula(re_formula, data, visible, subset, group)
        if isinstance(eval_env, int) and eval_env >= 0:
            eval_env += 1  # for this call
        return super().from_formula(formula, data, subset, eval_env=eval_env, **options)

    def _family(self) -> Family:
        return Mixed()

    def _read_options(self, options: dict[str, Any]) -> tuple[Family, dict[str, Data]]:
        for name, reason in _REFUSED.items():
            if options.pop(name, None) is not None:
                raise ValueError(f"MixedLM takes no {name}: {reason}.")
        given = super()._read_options(options)[1]
        if given.get("groups") is None:
            raise ValueError(
                "MixedLM needs groups. Write lme4's y ~ x + (1 | g) as 'y ~ x' with groups='g', "
                "and for (x | g) add re_formula='~ x'."
            )
        if (random := given.pop("exog_re", None)) is None:
            random = RandomColumns({_intercept_name(given["groups"]): None})
        elif not isinstance(random, RandomColumns):
            random = RandomColumns.of_matrix(random)
        family = Mixed(effects=tuple(random.columns), design=random.schema)
        return family, given | random.arguments()

    @with_serial_blas
    def fit(
        self,
        cov_type: str | None = None,
        cov_kwds: dict[str, Any] | None = None,
        *,
        reml: bool = True,
        **options: Data,
    ) -> MixedResults:
        """Fit every column.

        Parameters
        ----------
        cov_type, cov_kwds
            Only the model's own errors, ``"nonrobust"``, are accepted.
        reml : bool
            Whether the estimates and ``llf`` are those of restricted maximum likelihood.
            The criteria always use the plain likelihood.
        **options
            ``method``, ``maxiter`` and statsmodels' other options, as in `Model.fit`.

        Returns
        -------
        MixedResults
        """
        cov_type, cov_kwds = fit_options.read(self, cov_type, cov_kwds, options)
        check_choice("reml", reml, (True, False))
        results = MixedResults.by_reml(self) if reml else super().fit()
        assert isinstance(results, MixedResults)
        return results.with_covariance(cov_type, cov_kwds)


def _intercept_name(groups: Data) -> str:
    return groups if isinstance(groups, str) else "Group"
