"""Writes named_groups.json. Run it in this folder, with adelie installed."""

import json
from pathlib import Path

import adelie
import numpy as np

DATA = np.loadtxt("../../regselect/datasets/breast_cancer.csv", str, delimiter=",", skiprows=1)
X, Y = DATA[:, :30].astype(float), 1.0 * (DATA[:, 30] == "malignant")
X = (X - X.mean(axis=0)) / X.std(axis=0)
# Each of ten features has its mean, its error and its worst value, ten columns apart.
GROUPS = [np.arange(k, 30, 10) for k in range(10)]
ALPHAS = np.array([0.2, 0.05, 0.02, 0.005])


def slopes(glm, orthonormal):
    basis = np.eye(30)
    for own in GROUPS if orthonormal else ():
        basis[np.ix_(own, own)] = np.linalg.inv(np.linalg.cholesky(np.corrcoef(X[:, own].T))).T
    basis = basis[:, np.concatenate(GROUPS)]
    limits = {"tol": 1e-18, "irls_tol": 1e-16, "max_iters": 10**7, "early_exit": False}
    state = adelie.grpnet(
        np.asfortranarray(X @ basis), glm, groups=np.arange(0, 30, 3), lmda_path=ALPHAS, **limits
    )
    return (state.betas.toarray() @ basis.T).round(8).tolist()


output = {"adelie": adelie.__version__, "alphas": ALPHAS.tolist()}
for name, glm in {"OLS": adelie.glm.gaussian(Y), "Logit": adelie.glm.binomial(Y)}.items():
    output[name] = {"orthonormal": slopes(glm, True), "plain": slopes(glm, False)}
Path("named_groups.json").write_text(json.dumps(output) + "\n")
