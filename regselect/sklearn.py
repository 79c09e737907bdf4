"""Any selector as a scikit-learn estimator. This needs the ``sklearn`` extra."""

from dataclasses import fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from regselect._checks import check_choice
from regselect._typing import Array, Data
from regselect.models.base import Model
from regselect.models.classes import OLS, Logit, MNLogit
from regselect.models.ordinal import OrderedModel
from regselect.selection.base import Selector
from regselect.selection.penalized_cv import LassoCV

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.feature_selection import SelectorMixin
    from sklearn.utils import Tags
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "regselect.sklearn needs scikit-learn 1.6 or later. Install the sklearn extra: "
        "pip install 'regselect[sklearn]'."
    ) from error

__all__ = ["SelectionClassifier", "SelectionRegressor"]

_NESTED = "selector__"


class _Selection(SelectorMixin, BaseEstimator):
    """What the regressor and the classifier share."""

    def __init__(self, selector: Selector | None = None, model: type[Model] | None = None) -> None:
        self.selector = selector
        self.model = model

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters. With ``deep``, also the selector's options, as ``selector__cv``."""
        params = super().get_params(deep=False)
        if deep and isinstance(self.selector, Selector):
            names = [option.name for option in fields(self.selector)]
            params |= {_NESTED + name: getattr(self.selector, name) for name in names}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A selector is immutable, so setting its options replaces it."""
        nested = {name: params.pop(name) for name in list(params) if name.startswith(_NESTED)}
        super().set_params(**params)
        current = self.get_params()
        changes = {
            name.removeprefix(_NESTED): value
            for name, value in nested.items()
            if name not in current or value is not current[name]
        }
        if changes:
            selector = self._selector()
            for name in changes:
                check_choice("A selector's option", name, [f.name for f in fields(selector)])
            self.selector = replace(selector, **changes)
        return self

    def _selector(self) -> Selector:
        if not isinstance(self.selector, Selector | None):
            raise TypeError(
                "selector must be a regselect selector, such as rs.Stepwise('bic'), "
                f"not {self.selector!r}."
            )
        return self.selector or LassoCV()

    def _validated(self, *data: Data, **checks: Any) -> Any:
        """The data as floats."""
        return validate_data(self, *data, accept_sparse=("csc", "csr"), dtype=np.float64, **checks)

    def _fit(self, default: type[Model], X: Data, y: Data, **weights: Data) -> Self:
        if hasattr(self, "feature_names_in_") and not sparse.issparse(X):
            X = pd.DataFrame(X, columns=self.feature_names_in_, copy=False)
        # scikit-learn matches rows by position, so a Series gives up its index.
        given: dict[str, Data] = {k: np.asarray(w) for k, w in weights.items() if w is not None}
        model = (self.model or default)(y, X, missing="raise", **given)
        self.results_ = self._selector().fit(model)
        self._read_coefficients(model)
        return self

    def _read_coefficients(self, model: Model) -> None:
        """Line the results up with the columns of X, of which a constant one is the intercept."""
        # A selector may have searched a restricted model, which lacks some of the columns.
        params = self.results_.params_full.reindex(model.exog_names, fill_value=0.0)
        constant = model.schema.intercept
        if model.family.free_outputs.start:
            params = params.reindex(columns=model.family.classes, fill_value=0.0)
        coef = params.to_numpy(copy=True).reshape(len(params), -1)
        intercept = np.zeros(coef.shape[1])
        if constant:
            intercept = coef[constant.position] * constant.value
            coef[constant.position] = 0.0
        added = len(coef) - self.n_features_in_
        self.support_ = params.index.isin(self.results_.selected)[added:]
        self.coef_, self.intercept_ = coef[added:].T, intercept

    def _predict(self, X: Data, which: str) -> Array:
        check_is_fitted(self)
        X = self._validated(X, reset=False)
        return np.asarray(self.results_.predict(X, which=which))

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class SelectionRegressor(RegressorMixin, _Selection):
    """A regressor that selects its features, and a transformer that keeps those.

    Parameters
    ----------
    selector : Selector, optional
        By default `LassoCV`. A grid search reaches its options as ``selector__rule``. They
        may name the columns of a frame, or an array's as ``"x1"``, ``"x2"``, and so on.
    model : callable, optional
        A model class, such as `Poisson`, or a ``functools.partial`` of one. By default `OLS`.

    Attributes
    ----------
    results_ : Results
        The selector's results, with their ``summary()`` and ``plot()``.
    support_ : ndarray of bool
    coef_ : ndarray
        For every feature, with zero for those dropped. With several responses, a row for each.
    intercept_ : float or ndarray

    Examples
    --------
    >>> from regselect.sklearn import SelectionRegressor
    >>> X = rs.datasets.load_diabetes()
    >>> y = X.pop("y")
    >>> SelectionRegressor(rs.Bruteforce("bic")).fit(X, y).get_feature_names_out().tolist()
    ['sex', 'bmi', 'map', 'hdl', 'ltg']
    """

    def fit(self, X: Data, y: Data, *, freq_weights: Data = None, var_weights: Data = None) -> Self:
        """Select features and fit them. The weights are those of `Model`."""
        X, y = self._validated(X, y, y_numeric=True, multi_output=True, ensure_min_samples=2)
        self._fit(OLS, X, y, freq_weights=freq_weights, var_weights=var_weights)
        if len(self.coef_) == 1:
            self.coef_, self.intercept_ = self.coef_[0], self.intercept_[0]
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self.model in (None, OLS)
        return tags

    def predict(self, X: Data) -> Array:
        """The predicted means."""
        return self._predict(X, "mean")


class SelectionClassifier(ClassifierMixin, _Selection):
    """A classifier that selects its features, and a transformer that keeps those.

    Parameters
    ----------
    selector : Selector, optional
        As in `SelectionRegressor`.
    model : callable, optional
        A model class, such as `LaDA`, or a ``functools.partial`` of one. By default `Logit`
        for two classes, and `MNLogit` for more.

    Attributes
    ----------
    results_ : Results
    support_ : ndarray of bool
    classes_ : ndarray
    coef_, intercept_ : ndarray
        With one row for two classes, and otherwise a row for each class or discriminant.
    """

    def fit(self, X: Data, y: Data, *, freq_weights: Data = None, var_weights: Data = None) -> Self:
        """Select features and fit them. The weights are those of `Model`."""
        given, (X, y) = y, self._validated(X, y, ensure_min_samples=2)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, and a classifier needs at least two.")
        labels = pd.Categorical.from_codes(codes, self.classes_)
        if self.model is OrderedModel:  # Validation forgets the order of a categorical.
            labels = pd.Categorical(given) if hasattr(getattr(given, "dtype", 0), "ordered") else y
        default = Logit if len(self.classes_) == 2 else MNLogit
        return self._fit(default, X, labels, freq_weights=freq_weights, var_weights=var_weights)

    def predict_proba(self, X: Data) -> Array:
        """The probabilities, with a column for each of ``classes_``."""
        shares = self._predict(X, "prob")
        return shares.take(pd.Index(self.results_.family.classes).argsort(), axis=1)

    def predict(self, X: Data) -> Array:
        """The most probable classes."""
        winners = self.predict_proba(X).argmax(axis=1)
        return self.classes_[winners]
