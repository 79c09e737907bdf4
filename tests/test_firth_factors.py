"""Firth's tests beside a factor of many levels."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import regselect as rs


def test_ratios_are_those_of_the_penalized_likelihood():
    rng, levels = np.random.default_rng(0), np.arange(240) % 40
    frame = pd.DataFrame({"x": rng.normal(size=240), "g": pd.Categorical(levels)})
    y = 1.0 * (frame["x"] + rng.normal(size=40)[levels] + rng.logistic(size=240) > 1).to_numpy()
    design = np.c_[np.ones(240), frame["x"], np.eye(40)[levels, 1:]]

    def least(columns):
        def penalized(coef):
            eta = columns @ coef
            mean = special.expit(eta)
            weighted = design.T * mean * (1 - mean)
            information = weighted @ design
            hat = (design.T * np.linalg.solve(information, weighted)).sum(axis=0)
            value = (np.logaddexp(0, eta) - y * eta).sum() - np.linalg.slogdet(information)[1] / 2
            return value, -columns.T @ (y - mean + hat * (0.5 - mean))

        return optimize.minimize(penalized, np.zeros(columns.shape[1]), jac=True).fun

    table = rs.Logit.from_formula("y ~ x + g", frame.assign(y=y)).fit(firth=True).anova()
    for term, rest in {"x": np.delete(design, 1, axis=1), "g": design[:, :2]}.items():
        expected = 2 * (least(rest) - least(design))
        assert table.loc[term, "statistic"] == pytest.approx(expected, abs=1e-6)
