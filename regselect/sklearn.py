"""Any selector as a scikit-learn estimator. This needs the ``sklearn`` extra."""

from dataclasses import fields, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse

from regselect._checks import check_choice
from regselect._typing import Array, Data
from regselect.design.encoders import ArrayEncoder
from regselect.design.rows import each_way
from regselect.models.base import Model
from regselect.models.classes import OLS, Logit, MNLogit, Probit
from regselect.models.matched import ConditionalLogit
from regselect.models.ordinal import OrderedModel
from regselect.selection.base import Selector
from regselect.selection.penalized_cv import LassoCV
from regselect.selection.predictions import log_odds

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.feature_selection import SelectorMixin
    from sklearn.utils import Tags, check_array
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "regselect.sklearn needs scikit-learn 1.6 or later. Install the sklearn extra: "
        "pip install 'regselect[sklearn]'."
    ) from error

__all__ = ["SelectionClassifier", "SelectionRegressor"]

_NESTED = "selector__"
#: The models whose linear predictor decides the class.
_DECIDED_LINEARLY = (Logit, Probit, MNLogit, ConditionalLogit)
#: The intercept of a class that has no weight. It is finite, since metrics refuse infinities.
_NEVER = -1e30


def _frequencies(sample_weight: Data, rows: int) -> Array:
    """Weights that average less than one have been normalized, and are scaled back."""
    weights = np.full(rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weights = check_array(weights, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight must have the shape ({rows},), not {weights.shape}.")
    if (weights < 0).any() or not weights.any():
        raise ValueError("sample_weight can be neither negative, nor zero for every row.")
    return weights / min(weights[weights > 0].mean(), 1.0)


def _row_arguments(
    rows: int, sample_weight: Data, groups: Data, **weights: Data
) -> dict[str, Data]:
    """The model's keywords. scikit-learn matches rows by position, so a Series loses its index."""
    given: dict[str, Data] = {k: np.asarray(w) for k, w in weights.items() if w is not None}
    if sample_weight is not None:
        if "freq_weights" in given:
            raise ValueError("sample_weight and freq_weights both count rows. Pass one of them.")
        given["freq_weights"] = _frequencies(sample_weight, rows)
    if groups is not None:
        ways = [np.asarray(way) for way in each_way(groups)]
        if any(way.shape != (rows,) for way in ways):
            raise ValueError(f"groups must have a label for each of the {rows} rows.")
        given["groups"] = ways if len(ways) > 1 else ways[0]
    return given


class _Selection(SelectorMixin, BaseEstimator):
    """What the regressor and the classifier share."""

    # As group splitters do. Inner folds that ignored the outer ones' groups would leak.
    __metadata_request__fit: ClassVar = {"groups": True}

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

    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        *,
        groups: Data = None,
        freq_weights: Data = None,
        var_weights: Data = None,
    ) -> Self:
        """Select features and fit them.

        Parameters
        ----------
        X, y : array_like
        sample_weight : array_like, optional
            How many observations each row stands for. If the positive weights average less
            than one, as AdaBoost's do, they are rescaled to average one.
        groups, freq_weights, var_weights : array_like, optional
            As in `Model`.
        """
        X, y, default = self._read_training(X, y)
        if hasattr(self, "feature_names_in_") and not sparse.issparse(X):
            X = pd.DataFrame(X, columns=self.feature_names_in_, copy=False)
        weights = {"freq_weights": freq_weights, "var_weights": var_weights}
        given = _row_arguments(len(y), sample_weight, groups, **weights)
        model = (self.model or default)(y, X, missing="raise", **given)
        self.results_ = self._selector().fit(model)
        self._read_coefficients(model)
        return self

    def _read_training(self, X: Data, y: Data) -> tuple[Data, Data, type[Model]]:
        """The validated features and response, and the default model for them."""
        raise NotImplementedError

    def _shaped(self, coef: Array, intercept: Array) -> tuple[Array, Any]:
        """``coef_`` and ``intercept_``, from a row for each of the model's outputs."""
        raise NotImplementedError

    def _read_coefficients(self, model: Model) -> None:
        """Line the results up with the columns of X, of which a constant one is the intercept."""
        assert isinstance(model.schema.encoder, ArrayEncoder)
        features, constant = pd.Index(model.schema.encoder.inputs), model.schema.intercept
        params = pd.DataFrame(self.results_.params_full)
        if model.family.free_outputs.start:
            classes = model.family.classes  # An unpenalized fit lacks the first.
            params = params.set_axis(classes[-params.shape[1] :], axis=1)
            params = params.reindex(columns=classes, fill_value=0.0)
        intercept = np.zeros(params.shape[1])
        if constant and constant.name in params.index:
            intercept = params.loc[constant.name].to_numpy() * constant.value
        # The model, or a selector that restricted it, may have left some of the columns out.
        slopes = params[params.index.isin(model.schema.names)]
        coef = slopes.reindex(features, fill_value=0.0).to_numpy(copy=True).T
        self.coef_, self.intercept_ = self._shaped(coef, intercept)
        self.support_ = features.isin(self.results_.selected)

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

    def _read_training(self, X: Data, y: Data) -> tuple[Data, Data, type[Model]]:
        X, y = self._validated(X, y, y_numeric=True, multi_output=True, ensure_min_samples=2)
        return X, y, OLS

    def _shaped(self, coef: Array, intercept: Array) -> tuple[Array, Any]:
        return (coef[0], intercept[0]) if len(coef) == 1 else (coef, intercept)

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

    def _read_training(self, X: Data, y: Data) -> tuple[Data, Data, type[Model]]:
        given = y
        X, y = self._validated(X, y, ensure_min_samples=2)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, and a classifier needs at least two.")
        labels = pd.Categorical.from_codes(codes, self.classes_)
        if issubclass(self._model_class(), OrderedModel):  # Validation forgets the classes' order.
            labels = pd.Categorical(given) if hasattr(getattr(given, "dtype", 0), "ordered") else y
        return X, labels, Logit if len(self.classes_) == 2 else MNLogit

    def _model_class(self) -> type:
        """The class that ``model`` is, or is a partial of. It is `Model` if that is not known."""
        kind = self.model.func if isinstance(self.model, partial) else self.model
        return kind if isinstance(kind, type) else Model

    def _shaped(self, coef: Array, intercept: Array) -> tuple[Array, Any]:
        if not isinstance(self.results_.model, MNLogit):
            return coef, intercept
        return self._by_class(coef.T, 0.0).T, self._by_class(intercept[None], _NEVER)[0]

    def _by_class(self, values: Array, absent: float) -> Array:
        """The model's columns in the order of ``classes_``, of which some may have no weight."""
        places = pd.Index(self.results_.family.classes).get_indexer(self.classes_)
        return np.where(places >= 0, values[:, places], absent)

    def decision_function(self, X: Data) -> Array:
        """A column for each class or, with two, one that is positive where the second is likelier.

        It is the linear predictor of a logit or a probit. Other models give the log-odds of
        two classes, and the log-probabilities of more.
        """
        check_is_fitted(self)
        if not isinstance(self.results_.model, _DECIDED_LINEARLY):
            return log_odds(self.predict_proba(X))
        linear = self._validated(X, reset=False) @ self.coef_.T + self.intercept_
        if linear.shape[1] == 2:
            return linear[:, 1] - linear[:, 0]
        return linear[:, 0] if linear.shape[1] == 1 else linear

    def predict_proba(self, X: Data) -> Array:
        """The probabilities, with a column for each of ``classes_``."""
        check_is_fitted(self)
        if not self.results_.family.classes:
            raise ValueError(
                f"{type(self.results_.model).__name__} gives a single row no probability or class. "
                "Use decision_function, or a score that ranks, such as 'roc_auc'."
            )
        return self._by_class(self._predict(X, "prob"), 0.0)

    def predict(self, X: Data) -> Array:
        """The most probable classes."""
        winners = self.predict_proba(X).argmax(axis=1)
        return self.classes_[winners]
