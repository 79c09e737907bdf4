"""Compiling ahead reaches everything, and its cache serves a read-only image."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import regselect as rs
from regselect import ahead
from regselect._kernels import compiler, losses

needs_internals = pytest.mark.skipif(not compiler.TESTED_NUMBA, reason="needs numba's internals")


def run(code, **environment):
    command = [sys.executable, "-c", f"import regselect as rs\n{code}"]
    options = {"capture_output": True, "text": True, "check": True}
    return subprocess.run(command, env=os.environ | environment, **options).stdout


def classes_with(method):
    """The kernels' named tuples that have a method."""
    sources = [path.read_text("utf-8") for path in Path(compiler.__file__).parent.glob("*.py")]
    return {
        node.name
        for source in sources
        for node in ast.parse(source).body
        if isinstance(node, ast.ClassDef) and "NamedTuple" in map(ast.unparse, node.bases)
        if method in [getattr(member, "name", None) for member in node.body]
    }


def test_every_model_class_has_a_case():
    public = [getattr(rs, name) for name in rs.__all__ if name != "Model"]
    models = {kind for kind in public if isinstance(kind, type) and issubclass(kind, rs.Model)}
    assert models == {case.kind for case in ahead._CASES}


REACHED = """
from regselect._kernels.compiler import KERNELS
rs.precompile()
print({name: str(kernel.signatures) for name, kernel in KERNELS.items()})
"""


@needs_internals
def test_every_kernel_loss_and_matrix_is_reached():
    signatures = ast.literal_eval(run(REACHED))
    assert [name for name, found in signatures.items() if found == "[]"] == []
    solved = "".join(
        signatures[f"regselect._kernels.{k}"] for k in ("boxes.enter", "path.follow_path")
    )
    kinds, matrices = classes_with("evaluate"), classes_with("square") - {"View"}
    assert "CoxLoss" in kinds and "Dense" in matrices
    expected = kinds | matrices | {f"View({matrix}" for matrix in matrices}
    assert {name for name in expected if f"{name}(" not in solved} == set()


def test_some_classes_can_be_chosen(monkeypatch):
    class Mine(rs.NegativeBinomial):
        pass

    chosen = []
    monkeypatch.setattr(ahead, "_rehearsals", lambda case: [lambda: chosen.append(case.kind)])
    rs.precompile(Mine, rs.OLS)
    assert chosen == [rs.OLS, rs.NegativeBinomial] and rs.options.progress
    for wrong in ("OLS", rs.LassoCV, [rs.OLS]):
        with pytest.raises(TypeError, match="model classes"):
            rs.precompile(wrong)


@needs_internals
def test_a_further_loss_or_matrix_compiles_no_solver():
    rng = np.random.default_rng(0)
    solver = compiler.KERNELS["regselect._kernels.path.follow_path"]
    exog, y = rng.normal(size=(60, 3)), rng.integers(3, size=60)
    rs.OLS(y, exog).fit_path()
    before = list(solver.signatures)
    rs.MNLogit(y, exog).fit_path()
    tall = sparse.random_array((11_000, 100), density=0.03, random_state=rng)
    rs.Poisson(rng.poisson(1, 11_000), tall).fit_path(alphas=[0.001])
    assert solver.signatures == before


def test_a_boxed_loss_gives_what_the_loss_gives():
    rng = np.random.default_rng(0)
    y, weights, etas = rng.normal(size=(2, 9)), rng.random(18)[::2], rng.normal(size=(3, 2, 9))
    y.flags.writeable = False
    loss, out = losses.SquaredLoss(y, weights), np.empty(3)
    losses.evaluate_each(loss, etas, losses.new_derivatives(loss), out)
    np.testing.assert_allclose(out, ((y - etas) ** 2 @ weights).sum(axis=1) / 2)


FIT = """
from regselect._kernels.compiler import KERNELS
rs.OLS([3, 5, 6, 9], [1, 2, 3, 4]).fit().ssr
print(sum(len(kernel.stats.cache_misses) for kernel in KERNELS.values()))
"""
# File modes do not bind root, so the refusal is put where numba tries each folder.
READ_ONLY = """
import tempfile
def refuse(**options):
    raise PermissionError
tempfile.TemporaryFile = refuse
"""


@needs_internals
def test_a_read_only_cache_is_read(tmp_path):
    assert int(run(FIT, NUMBA_CACHE_DIR=str(tmp_path))) > 0
    command = [sys.executable, "-c", f"{READ_ONLY}\nimport regselect as rs\n{FIT}"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert int(subprocess.check_output(command, env=environment)) == 0
