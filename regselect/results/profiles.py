"""What a fit predicts along each term's variables, with the others at typical values."""

from collections.abc import Hashable, Iterator
from itertools import islice, product

import numpy as np
import pandas as pd

from regselect._typing import Array, dense
from regselect.design.predictors import Predictors
from regselect.design.variables import Variable, read_variables, variables_of
from regselect.plots.canvas import MOST_NAMES, short
from regselect.plots.effects import MOST_PANELS, Effects, Panel
from regselect.results.prediction import NewRows
from regselect.results.with_predictions import WithPredictions

#: The combinations of an interaction's other variables that are aimed at, and the most shown.
SETTINGS, MOST_SETTINGS = 6, 8


class Profiles:
    """The predictions of a fit around its typical row."""

    def __init__(self, fit: WithPredictions) -> None:
        self.fit, self.family, model = fit, fit.estimate.family, fit.model
        self.schema, obs = model.schema, model.dataset.obs
        terms = self.schema.terms_of(fit._columns)
        self.variables = read_variables(
            self.schema, terms, model.rows, model.dataset.exog, obs.frequency
        )
        self.typical = {name: variable.typical for name, variable in self.variables.items()}
        self.offset = Variable("offset", pd.Series(obs.offset), obs.frequency, False).typical
        #: Without an intercept or cut points, only differences between rows are estimated.
        self.relative = not (self.family.has_intercept or self.family.classes)
        self.tested = fit.covariance is not None and not fit.tests_withheld

    def effects(self) -> Effects:
        """The panels of as many terms as fit. Terms of the same variables share theirs."""
        strengths = self._strengths()
        strongest = sorted(strengths, key=lambda names: -strengths[names])
        drawn = ((names, panel) for names in strongest for panel in self._panels(names))
        shown = list(islice(drawn, MOST_PANELS))
        order = {names: k for k, names in enumerate(strengths)}
        panels = [panel for _, panel in sorted(shown, key=lambda pair: order[pair[0]])]
        logarithmic = self.relative and bool(self.family.ratio_name)
        return Effects(panels, len(dict(shown)), len(strengths), logarithmic)

    def _strengths(self) -> dict[tuple[str, ...], float]:
        """For the variables of each term, about how much its columns move the predictor."""
        fit, dataset, columns = self.fit, self.fit.model.dataset, self.fit._columns
        sizes, slopes = np.ones(len(columns)), fit.layout.split(fit.estimate.coef)[1]
        if len(slopes) == len(self.schema.names):  # A kernel fit has none for the columns.
            spread = dataset.exog.moments(dataset.obs.frequency / dataset.obs.nobs)[1]
            sizes = ((slopes**2).sum(axis=1) * spread**2)[columns]
        found: dict[tuple[str, ...], float] = {}
        for term, size in zip(self.schema.term_of[columns], sizes):
            names = tuple(sorted(variables_of(self.schema, self.schema.term_names[term])))
            found[names] = found.get(names, 0.0) + size
        return found

    def _panels(self, names: tuple[str, ...]) -> Iterator[Panel]:
        """One panel, or one for each response, or for each setting if the lines are classes."""
        variables = (self.variables[name] for name in names)
        along, *others = sorted(variables, key=lambda v: (v.discrete, -len(v.totals)))
        grid = along.commonest(MOST_NAMES) if along.discrete else along.grid()
        settings = _settings(others)
        values = np.stack([self._predict({along.name: grid, **s}, len(grid)) for s in settings], 1)
        labels = [", ".join(f"{short(k, 16)} = {_text(v)}" for k, v in s.items()) for s in settings]
        if len(self.family.classes) == 2:  # The second says it all.
            values = values[:, :, -1:]
        if values.shape[2] == 1 or not self.family.classes:
            for k, scale in enumerate(self._scales(values.shape[2])):
                yield Panel(along, grid, values[:, :, k], labels, scale)
            return
        classes = [str(label) for label in self.family.classes]
        for k, label in enumerate(labels):
            yield Panel(along, grid, values[:, k], classes, self._scales(1)[0], label)

    def _scales(self, count: int) -> list[str]:
        """What the predictions of each response are."""
        family, response = self.family, short(self.schema.response, 22)
        if count > 1:
            return [str(name) for name in family.headings]
        if self.relative:
            return [family.ratio_name or f"Difference in {response}"]
        if len(family.classes) == 2:
            return [f"P({response} = {short(family.classes[1], 14)})"]
        return [f"P({response})" if family.classes else response]

    def _encode(self, changes: dict[str, object], length: int) -> Array:
        frame = pd.DataFrame(self.typical | changes, pd.RangeIndex(length))
        for name, variable in self.variables.items():
            if variable.values.dtype.kind not in "fiu":
                frame[name] = frame[name].astype(variable.values.dtype)
        return dense(self.schema.encode(frame, self.fit._columns))

    def _predict(self, changes: dict[str, object], length: int) -> Array:
        """The means, and their lower and upper limits, each by output and row."""
        exog, offset = self._encode(changes, length), np.full(length, self.offset)
        if self.relative:
            exog, offset = exog - self._encode({}, 1), np.zeros(length)
        rows = NewRows(Predictors.of(exog), offset, None)
        means = self.family.mean(self.fit._eta(rows))
        if not self.tested:
            return np.array([means, np.nan * means, np.nan * means])
        limits = self.fit._means(rows).conf_int().reshape(length, -1, 2)
        return np.array([means, *limits.T])


def _settings(variables: list[Variable]) -> list[dict[str, Hashable]]:
    """Combinations of a few values of each of some variables."""
    most = max(2, int(SETTINGS ** (1 / max(len(variables), 1))))
    values = [v.commonest(most) if v.discrete else v.landmarks(most) for v in variables]
    names = [variable.name for variable in variables]
    return [dict(zip(names, setting)) for setting in islice(product(*values), MOST_SETTINGS)]


def _text(value: Hashable) -> str:
    return f"{value:.4g}" if isinstance(value, float) else short(value, 20)
