"""The discriminant models."""

from typing import Any

from regselect._threads import with_serial_blas
from regselect._typing import Data
from regselect.discriminant.base import DiscriminantModel
from regselect.discriminant.kernel import FeatureMap, Kernel
from regselect.families.base import Family
from regselect.families.discriminant import Discriminant
from regselect.results.results import Results


class FDA(DiscriminantModel):
    """Fisher's linear discriminant, for two classes or more.

    Parameters
    ----------
    endog : array_like
        The class of each row.
    exog : array_like, DataFrame or sparse matrix
    priors : "equal", array_like or dict, optional
        The classes' prior probabilities. By default, their shares of the rows. ``"equal"``
        cuts midway between the projected class means, which is Fisher's rule.
    freq_weights, missing
        As in `Model`.

    Notes
    -----
    The log-likelihood is the joint normal one of the classes and of *all* candidate columns,
    in which a column that is left out says nothing more about the class. Up to a constant that
    all subsets share, it is ``-n/2`` times the log of Wilks' lambda. So AIC and BIC compare
    subsets and discriminants with each other, but not with a logistic model.

    Examples
    --------
    >>> results = rs.FDA.from_formula("diagnosis ~ .", rs.datasets.load_breast_cancer()).fit()
    >>> round(results.error_rate, 3)
    0.035
    """


class RDA(DiscriminantModel):
    """The regression discriminant: least squares on coded classes. See `FDA` for the parameters.

    Rows are classified by LDA on the fitted scores, so no class is masked by its neighbours,
    and the classifier is that of `FDA`.
    """


class _Penalized(DiscriminantModel):
    _L1_wt: float

    def fit(  # type: ignore[override]
        self,
        alpha: Data = None,
        cv: Data = 10,
        scoring: Data = None,
        refit: bool | str = False,
        **options: Any,
    ) -> Results:
        """Fit at ``alpha``, or at the one that cross-validation chooses.

        Parameters
        ----------
        alpha : float, optional
            The strength of the penalty, as in `Model.fit_regularized`.
        cv : int, "loo", Folds, array_like or splitter
            As in `PenalizedCV`. Folds are stratified by class.
        scoring : str or callable, optional
            By default the squared error of the coded classes. ``"error"`` is the error rate.
        refit : bool or "relaxed"
            Whether to return `FDA` on the selected columns. It is then what each fold scores.
        **options
            Other options of `PenalizedCV`, such as ``alphas``, ``rule`` and ``keep``.

        Returns
        -------
        DiscriminantResults
        """
        if "L1_wt" in options and self._L1_wt in (0, 1):
            raise TypeError(f"{type(self).__name__} has no option 'L1_wt'. ENDA has.")
        options.setdefault("L1_wt", self._L1_wt)
        return self._fit_penalized(alpha, cv, scoring, refit=refit, **options)


class RRDA(_Penalized):
    """`RDA` with a ridge on the standardized columns. See `FDA` for the parameters."""

    _L1_wt = 0.0


class LaDA(_Penalized):
    """`RDA` with the lasso, which selects a column for all classes at once.

    See `FDA` for the parameters.

    Examples
    --------
    >>> data = rs.datasets.load_breast_cancer()
    >>> lasso = rs.LaDA.from_formula("diagnosis ~ .", data).fit(alpha=0.2)
    >>> ridge = rs.RRDA.from_formula("diagnosis ~ .", data).restrict(lasso.selected).fit()
    >>> ridge.selected == lasso.selected
    True
    """

    _L1_wt = 1.0


class ENDA(_Penalized):
    """`RDA` with the elastic net. See `FDA` for the parameters.

    Unlike `LaDA`, it tends to select correlated columns together, and it can select more
    columns than there are rows. Its ``fit`` takes ``L1_wt``: the lasso's share of the penalty,
    which is 0.5 by default, or several for cross-validation to choose from.
    """

    _L1_wt = 0.5


class RFDA(DiscriminantModel):
    """`FDA` with ``S + alpha * I`` for the within-class covariance. See `FDA` for the parameters.

    The columns keep their units; `RRDA` standardizes them. Where there are more columns than
    rows, no matrix larger than the data is formed.
    """

    def _family(self, priors: Data = None) -> Family:
        return Discriminant(priors=priors, regularized=True)

    @with_serial_blas
    def fit(  # type: ignore[override]
        self,
        alpha: Data = None,
        cv: Data = 10,
        scoring: Data = None,
        refit: bool | str = False,
        *,
        kernel: str | None = None,
        gamma: float | None = None,
        degree: int | None = None,
        **options: Any,
    ) -> Results:
        """Fit at ``alpha``, or at the one that cross-validation chooses.

        Parameters
        ----------
        alpha : float, optional
            What is added to the diagonal of S, whose divisor is the rows less the classes.
        cv, scoring, refit, **options
            As in `LaDA.fit`.
        kernel : {"rbf", "poly"}, optional
            Discriminate in the feature space of ``exp(-gamma * |x - z|**2)`` or of
            ``(1 + gamma * x'z)**degree``, for at most 10,000 rows. The columns are standardized
            once, before any folds are made. The results keep the training rows.
        gamma : float, optional
            By default one over the number of columns that vary.
        degree : int, optional
            By default 3.

        Returns
        -------
        DiscriminantResults
        """
        if fixed := {"L1_wt", "standardize", "penalty_factor"} & set(options):
            raise TypeError(f"RFDA has no option {min(fixed)!r}. ENDA has.")
        if (gamma is not None and kernel is None) or (degree is not None and kernel != "poly"):
            raise ValueError("gamma needs a kernel, and degree needs kernel='poly'.")
        if kernel is None:
            # The ridge adds n * alpha to sums of squares that S divides by n - K.
            factor = 1 - len(self.family.classes) / self.nobs
            if factor <= 0:
                raise ValueError("RFDA needs the weights to sum to more than there are classes.")
            ridge = {"L1_wt": 0.0, "standardize": False, "penalty_factor": factor}
            return self._fit_penalized(alpha, cv, scoring, refit=refit, **ridge, **options)
        if refit or set(options) - {"alphas", "rule"}:
            raise ValueError("A kernel fit has no columns to refit, keep or bound.")
        mapped = FeatureMap(self, Kernel.of(self, kernel, gamma, 3 if degree is None else degree))
        linear = RFDA.assemble(*mapped.parts())
        return mapped.results(linear.fit(alpha, cv, scoring, **options))
