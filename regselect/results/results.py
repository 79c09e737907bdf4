"""The results of every fit and every selector.

`Results` is built in layers: `Fitted`, `WithTests` and `WithPredictions`. This last one adds the
selector's findings, the summary and plots, the way to statsmodels, and saving.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from regselect import plots
from regselect._checks import listing
from regselect._threads import with_serial_blas
from regselect._typing import Axes, Data, Figure
from regselect.results.display import summaries
from regselect.results.display.framed import FramedSummary
from regselect.results.display.tables import Displayed, Summary, Table, facts_table, frame_table
from regselect.results.inference.covariance import Covariance
from regselect.results.interop import bridge, margins
from regselect.results.interop.pointers import PointsToStatsmodels
from regselect.results.profiles import Profiles
from regselect.results.selection import BUDGET, FINDINGS, Findings
from regselect.results.storage import Saveable
from regselect.results.with_predictions import WithPredictions


@dataclass(eq=False, repr=False)
class Results(WithPredictions, Findings, Saveable, Displayed, PointsToStatsmodels):
    """A fitted model, however it was chosen. Its figures are labelled as statsmodels' are.

    An unpenalized fit has ``params`` for its own columns, with standard errors and tests.
    A shrunken fit has ``params`` for every column, and no standard errors. The findings of
    the selector, such as ``history`` or ``cv_table``, are attributes too: those that it
    did not make are absent.

    Attributes
    ----------
    model : Model
        The model whose columns ``params`` has.
    selection : Selection
    nobs, llf, deviance, scale : float
    converged, shrunken : bool
    kkt_residual : float
        The violation of the optimality conditions, as a share of the null model's largest
        gradient.
    separated : bool
        Whether the maximum-likelihood estimate does not exist.
    """

    _counterpart_code = "results.to_statsmodels()"
    #: Whether the summary has the extra parameters in a table of their own.
    _extras_apart: ClassVar[bool] = False
    #: The title of the summary's coefficients, if they have one.
    _estimates_title: ClassVar[str] = ""

    def __repr__(self) -> str:
        chosen = f"{len(self.selected)} of {self._candidates} columns"
        return f"<{self.title}: {chosen} ({listing(self.selected, 6)}), AIC {self.aic:.2f}>"

    # The selector's findings

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name in FINDINGS and (finding := getattr(self.selection, name)) is not None:
                return finding
            return super().__getattr__(name)

    @property
    def by_size(self) -> pd.DataFrame:
        """The best model of each size. It is searched for when it is first read."""
        if (table := self.selection.finding("by_size")) is None:
            raise AttributeError(f"The results of {self.title} have no 'by_size'.")
        return table

    def __dir__(self) -> list[str]:
        return list(set(super().__dir__()) - {"by_size"} | set(self.selection.findings()))

    def _why_absent(self, name: str) -> str:
        if name in FINDINGS:
            return f"It is a finding of other selectors, and this fit is {self.title}."
        return super()._why_absent(name)

    # Summaries and plots

    def summary(self, alpha: float = 0.05, **labels: Data) -> Summary:
        """How the model was chosen, how it fits, and its coefficients, at the level ``alpha``."""
        _refuse_labels("summary", labels)
        chosen = f"{len(self.selected)} of {self._candidates}"
        left = summaries.model_facts(self.model, self.selection, chosen, self.nobs)
        left |= {"Covariance Type": self.cov_type} if self.has_tests and self.covariance else {}
        left |= {} if self.converged else {"Converged": "NO"}
        right = self._fit_facts() | {"AIC": self.aic, "BIC": self.bic}
        right |= summaries.degrees_of_freedom(self.df_model, self.df_resid, self.shrunken)
        tables = [facts_table(self.title, left, right), *self._tables(alpha)]
        tables += [frame_table(table, name) for name, table in self.selection.tables.items()]
        return Summary(tables, self._notes())

    def summary2(
        self, *, alpha: float = 0.05, float_format: str | None = None, **labels: Data
    ) -> FramedSummary:
        """`summary`, whose ``tables`` are frames. ``tables[1]`` has the coefficients."""
        _refuse_labels("summary2", labels)
        summary, estimates = self.summary(alpha), self._estimates(alpha)
        return FramedSummary(summary, estimates, self._estimates_title, float_format)

    def _fit_facts(self) -> dict[str, object]:
        """The figures of the summary's right-hand column."""
        likelihoods = {"Log-Likelihood": self.llf, "LL-Null": self.llnull}
        own = self.family.facts(self.deviance, self.scale)
        return {"Pseudo R-squ.": self.prsquared, **likelihoods, **own}

    def _tables(self, alpha: float) -> list[Table]:
        table = self._estimates(alpha)
        if self.shrunken:
            return [summaries.shrunken_table(table, self.params, self.model.schema)]
        return self._by_output(table)

    def _estimates(self, alpha: float) -> pd.DataFrame:
        table = self._coefficient_table(alpha)
        if (adjusted := self._adjusted()) and not adjusted.obstacle:
            return summaries.with_adjusted(table, self.model.schema, adjusted.pvalues)
        return table

    def _by_output(self, table: pd.DataFrame) -> list[Table]:
        return summaries.by_output(table, f"{self.model.schema.response}=")

    def _coefficient_table(self, alpha: float) -> pd.DataFrame:
        if self.shrunken or not self.has_tests:
            return summaries.non_zero(self.params)
        table = self._wald.table(alpha)
        if self._extras_apart:
            table = table.iloc[: len(self.layout.labels)]
        return table[["coef"]].copy() if self.tests_withheld else table

    def _notes(self) -> list[str]:
        said = self.family.notes(self.model.schema.response, self.shrunken)
        said += summaries.not_selected(self.context.terms, self.selected_terms)
        said += self._caveats() + summaries.troubles(self.estimate, self.layout)
        said += self.covariance.notes if self.covariance else []
        return said + self.selection.notes + self.model.rows.notes() + self.model.schema.notes()

    def plot(self, kind: str | None = None, ax: Axes = None) -> Figure:
        """Draw these results, and return the Figure.

        Parameters
        ----------
        kind : str, optional
            By default the most useful picture. ``regselect.plots.KINDS`` lists them all.
        ax : matplotlib Axes, optional
        """
        return plots.draw(self, kind or self.selection.picture, ax)

    def _profiles(self) -> Profiles:
        self._need_data()
        return Profiles(self)

    # statsmodels

    @with_serial_blas
    def to_statsmodels(self) -> Any:
        """statsmodels' own results for the selected model, for its tests and diagnostics."""
        covariance = self._need_counterpart()
        return bridge.refit(self.model, self.estimate, self._wald, covariance)

    @with_serial_blas
    def get_influence(self, **options: bool) -> Any:
        """statsmodels' leverages, Cook's distances and the like, for each training row."""
        covariance = self._need_counterpart()
        return bridge.influence(self.model, self.estimate, self._wald, covariance, options)

    def get_margeff(
        self,
        at: str = "overall",
        method: str = "dydx",
        atexog: Data = None,
        dummy: bool = False,
        count: bool = False,
    ) -> margins.MarginalEffects:
        """statsmodels' marginal effects, with this fit's covariance.

        Averages use the frequency or sampling weights, and any offset is zero. The keys of
        ``atexog`` may be the columns' names. Each column moves alone, so there is a warning
        if a variable is in several, as in a polynomial, a spline or an interaction.
        """
        return margins.marginal_effects(
            self, self.to_statsmodels(), at, method, atexog, dummy, count
        )

    @property
    def _results(self) -> Any:
        """What statsmodels' plots and ``OLSInfluence`` unwrap results into."""
        if self.estimate.aliased:  # They would take a column's position from our model.
            raise ValueError("This fit has aliased columns. Pass results.to_statsmodels().")
        theirs = self.to_statsmodels()
        return getattr(theirs, "_results", theirs)

    def _need_counterpart(self) -> Covariance:
        self._need_data()
        self._refuse_effects("statsmodels needs a dummy for each fixed effect")
        if self.shrunken or self.separated:
            reason = "shrunken; pass refit=True" if self.shrunken else "separated"
            raise ValueError(f"There is no counterpart in statsmodels: this fit is {reason}.")
        return self._need_covariance()

    # Saving

    def settle(self) -> None:
        self.selection.settle()
        self._adjusted()
        _ = self.k_params, self.fixed_effects

    def remove_data(self) -> None:
        """Forget the training rows. Summaries and predictions of new rows still work."""
        self.settle()
        self.evidence = replace(self.evidence)  # A copy of these results may share it.
        if self.has_tests:
            self.evidence.find_anova(self, BUDGET)
        self.selection = replace(self.selection, model=None, shrunken=None)
        self.covariance = self.covariance and replace(self.covariance, options={})
        self.estimate = replace(self.estimate, eta=self.estimate.eta[:, :0].copy())
        self.model, self.context = self.model.without_rows(), replace(self.context, has_data=False)


def _refuse_labels(method: str, labels: dict[str, Data]) -> None:
    for name in labels:
        raise TypeError(
            f"{method} has no option {name!r}. Labels come from the names of the data's columns. "
            f"For statsmodels' options, write results.to_statsmodels().{method}({name}=...)."
        )
