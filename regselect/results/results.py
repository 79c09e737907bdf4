"""The results of every fit and every selector."""

import copy
from dataclasses import replace
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd

from regselect import plots
from regselect._checks import check_choice
from regselect._typing import Array, Matrix, dense
from regselect.design import frames
from regselect.results import bridge, prediction, storage, summaries
from regselect.results.figures import Figures
from regselect.results.tables import Summary


class Results(Figures):
    """A fitted model, however it was chosen. Its figures are labelled as statsmodels' are.

    An unpenalized fit has ``params`` for its own columns, with standard errors and tests.
    A shrunken fit has ``params`` for every column, and no standard errors. A selector adds
    attributes of its own, such as ``history`` or ``cv_table``.

    Attributes
    ----------
    model : Model
        The model whose columns ``params`` has.
    nobs, llf, llnull, deviance, null_deviance, scale : float
    converged : bool
    kkt_residual : float
        The violation of the optimality conditions, as a share of the null model's largest
        gradient.
    separated : bool
        Whether the maximum-likelihood estimate does not exist.
    """

    # Robust errors, and statsmodels

    def with_covariance(self, cov_type: str, cov_kwds: dict[str, Any] | None = None) -> Self:
        """These results with other standard errors. See `Model.fit`."""
        if cov_type == "nonrobust" == self.cov_type and not cov_kwds:
            return self
        self._covariance()
        cov_kwds = bridge.read_covariance_options(self, cov_type, cov_kwds or {})
        cov, attributes = self._robust_covariance(cov_type, cov_kwds)
        attributes |= {"cov_type": cov_type, "cov_kwds": cov_kwds}
        report = replace(self.report, attributes=self.report.attributes | attributes)
        report.deferred = dict(report.deferred)
        return type(self)(self.model, replace(self.estimate, cov=cov), self.context, report)

    def _robust_covariance(
        self, cov_type: str, cov_kwds: dict[str, Any]
    ) -> tuple[Array, dict[str, Any]]:
        return bridge.robust_covariance(self, cov_type, cov_kwds)

    def _robust_options(self, cov_type: str, cov_kwds: dict[str, Any], rows: int) -> dict[str, Any]:
        """How the twin's fit is asked for these errors."""
        return {"cov_type": cov_type} | ({"cov_kwds": dict(cov_kwds)} if cov_kwds else {})

    def to_statsmodels(self) -> Any:
        """statsmodels' own results for the selected model, for its tests and diagnostics."""
        return bridge.twin(self, self.cov_type, self.report.attributes.get("cov_kwds", {}))

    # Prediction

    @property
    def fittedvalues(self) -> pd.Series | pd.DataFrame:
        """The fitted means. Under a link they are on the scale of the response."""
        return self.predict(which="mean")

    @property
    def resid(self) -> pd.Series | pd.DataFrame:
        """The response less the fitted mean. For a Cox model, martingale residuals."""
        self._need_data()
        residuals = self.family.residuals(self.model.dataset.obs, self.estimate.eta)
        return self._labelled(residuals, self.design.rows.index)

    def _need_data(self) -> None:
        if not self.context.has_data:
            raise ValueError("This needs the training rows, which remove_data() has removed.")

    def _new_rows(
        self, exog: Any, offset: Any, exposure: Any
    ) -> tuple[Matrix, Array, pd.Index | None]:
        """The selected columns, the offset and the index of new rows, or of the training rows."""
        if exog is None:
            self._need_data()
            if offset is not None or exposure is not None:
                raise ValueError("offset and exposure belong to new rows. Pass those rows too.")
            dataset = self.model.dataset
            return dataset.block(None, self._columns), dataset.obs.offset, self.design.rows.index
        exog = frames.as_rows(exog, self._candidates)
        matrix = self.design.encode(exog, self._columns)
        index = exog.index if isinstance(exog, pd.DataFrame) else None
        return matrix, self.design.offset_for(exog, matrix.shape[0], offset, exposure), index

    def _linear(self, matrix: Matrix) -> Array:
        """The linear predictor of the selected columns, by output and row, without the offset."""
        coef = self.estimate.coef
        return np.asarray(
            matrix @ coef[self._skip :][self._columns] + coef[: self._skip].sum(axis=0)
        ).T

    def _labelled(self, values: Array, index: pd.Index | None) -> Any:
        if len(values) == 1:
            return values[0] if index is None else pd.Series(values[0], index=index)
        return values.T if index is None else pd.DataFrame(values.T, index, self.family.classes)

    def predict(
        self, exog: Any = None, which: str = "mean", *, offset: Any = None, exposure: Any = None
    ) -> Any:
        """Predict new rows, or the training rows.

        Parameters
        ----------
        exog : DataFrame or array_like, optional
            A frame needs only the selected variables. A row that lacks one gives NaN.
        which : {"mean", "linear", "prob", "class"}
            ``"prob"`` has a column for each class.
        offset, exposure : array_like or str, optional
            For the new rows. By default they are read from the columns that training used.

        Returns
        -------
        Series, DataFrame or ndarray
            With the index of ``exog``, if it has one.
        """
        check_choice("which", which, ("mean", "linear", "prob", "class"))
        matrix, total, index = self._new_rows(exog, offset, exposure)
        eta, family = self._linear(matrix) + total, self.family
        if which == "class":
            return prediction.likeliest(family.classes, family.probabilities(eta), index)
        convert: Any = {"mean": family.mean, "prob": family.probabilities, "linear": np.asarray}
        return self._labelled(convert[which](eta), index)

    def get_prediction(
        self, exog: Any = None, *, offset: Any = None, exposure: Any = None
    ) -> prediction.Prediction:
        """Predicted means with standard errors and intervals. The arguments are `predict`'s."""
        self._covariance()
        matrix, total, index = self._new_rows(exog, offset, exposure)
        eta, family = self._linear(matrix) + total, self.family
        rows = np.hstack([np.ones((len(total), self._skip)), dense(matrix)])
        return prediction.predict(
            family, eta, rows, self.estimate.cov, self._df_tests, self.scale, index
        )

    # Output

    def summary(self, alpha: float = 0.05) -> Summary:
        """How the model was chosen, how it fits, and its coefficients, at the level ``alpha``."""
        return summaries.summarize(self, alpha)

    def plot(self, kind: str | None = None, ax: Any = None) -> Any:
        """Draw these results, and return the Figure.

        Parameters
        ----------
        kind : str, optional
            By default the most useful picture. ``regselect.plots.KINDS`` lists them all.
        ax : matplotlib Axes, optional
        """
        return plots.draw(self, kind or self.report.picture, ax)

    def remove_data(self) -> None:
        """Forget the training rows. Summaries and predictions of new rows still work."""
        self.report.settle()
        report = replace(self.report, candidates=None)
        report.attributes = {k: v for k, v in report.attributes.items() if k != "cov_kwds"}
        estimate = replace(self.estimate, eta=self.estimate.eta[:, :0].copy())
        model, context = self.model.without_rows(), replace(self.context, has_data=False)
        Results.__init__(self, model, estimate, context, report)

    def save(self, path: str | PathLike[str], remove_data: bool = False) -> None:
        """Write these results to a file, which `load` reads in this and every later release.

        Parameters
        ----------
        path : str or path
            It is replaced atomically.
        remove_data : bool
            Whether to leave the training rows out of the file.
        """
        saved = copy.copy(self)
        if remove_data:
            saved.remove_data()
        storage.save(saved, path)

    def __copy__(self) -> Self:
        return type(self)(self.model, self.estimate, self.context, self.report)

    def __reduce__(self) -> tuple[Any, ...]:
        return storage.from_bytes, (storage.to_bytes(self),)
