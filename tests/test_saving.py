"""Saved results come back whole, in another process and in later releases."""

import copy
import io
import json
import os
import pickle
import re
import runpy
import subprocess
import sys
import uuid
import zipfile
from datetime import date, time
from decimal import Decimal
from functools import partial
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from dateutil import tz
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit

import regselect as rs
from regselect.archive.format2 import RECORDS

SAVED = Path(__file__).with_name("saved")
MAKER = runpy.run_path(str(SAVED / "make.py"))
FRAME = MAKER["make_frame"]()
LINE = pd.DataFrame({"x": [1, 2, 3, 4], "y": [3, 5, 6, 9]})

DESCRIBE = """
import json, pathlib, pickle, pandas, regselect
new, found = pandas.read_pickle("new"), {}
for path in pathlib.Path().glob("*.*"):
    results = pickle.loads(path.read_bytes()) if path.suffix == ".pkl" else regselect.load(path)
    found[path.name] = [str(results.summary()), results.predict(new, "mean").to_numpy().tolist()]
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def fits():
    return MAKER["make_results"](FRAME)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "results.zip"


def test_a_new_process_gives_the_same_summaries_and_predictions(fits, tmp_path):
    new, expected = FRAME.iloc[5:9], {}
    new.to_pickle(tmp_path / "new")
    for name, results in fits.items():
        results.save(tmp_path / f"{name}.zip")
        (tmp_path / f"{name}.pkl").write_bytes(pickle.dumps(results))
        described = [str(results.summary()), results.predict(new, "mean").to_numpy().tolist()]
        expected |= {f"{name}.zip": described, f"{name}.pkl": described}
        if "kernel" not in name:
            results.save(tmp_path / f"{name}.bare", remove_data=True)
            expected[f"{name}.bare"] = described
    found = json.loads(subprocess.check_output([sys.executable, "-c", DESCRIBE], cwd=tmp_path))
    assert found.keys() == expected.keys()
    for name, (summary, predictions) in expected.items():
        assert found[name][0] == summary
        assert_allclose(found[name][1], predictions, rtol=1e-12)


def halve(values):
    return values / 2


@pytest.mark.parametrize(
    "right",
    [
        "center(a) + standardize(b) + np.log(hours)",
        "bs(a, df=5) + cc(b, df=3)",
        "te(cr(a, df=3), cr(b, df=3), constraints='center')",
        "C(g, Sum) * center(a)",
        "bs(a, knots=knots) + expit(b) + halve(hours) + g.isin(chosen)",
        "pd.cut(a, [0, 1.5, 2, 9])",
    ],
)
def test_transforms_keep_what_they_learnt(right, path):
    names = {"knots": np.array([1.7, 2.2]), "expit": expit, "halve": halve, "chosen": {"u"}}
    frame = FRAME.copy()
    results = rs.OLS.from_formula(f"y ~ {right}", frame, eval_env=names | {"pd": pd}).fit()
    frame.loc[:, ["a", "b"]] = 1.0
    results.save(path, remove_data=True)
    assert_allclose(rs.load(path).predict(FRAME[:3]), results.fittedvalues[:3])


@pytest.mark.parametrize("function", [lambda values: values, np.poly1d([1, 0]).__call__])
def test_a_function_that_cannot_be_imported_is_refused(function, path):
    results = rs.OLS.from_formula("y ~ f(a)", FRAME, eval_env={"f": function}).fit()
    with pytest.raises(ValueError, match="cannot be saved"):
        results.save(path)
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize(
    "labels",
    [
        pd.date_range("2020", periods=3, tz="Europe/Paris"),
        pd.period_range("2020", periods=3, freq="M"),
        pd.to_timedelta([1, 2, 3], "D"),
        pd.interval_range(0, 3),
        pd.CategoricalIndex(["b", "a", "c"]),
        pd.Index([date(2020, 1, k) for k in (1, 2, 3)]),
        pd.Index([time(k) for k in range(3)]),
        pd.Index([Decimal(k) for k in range(3)]),
        pd.Index([uuid.UUID(int=k) for k in range(3)]),
        pd.Index([b"a", b"b", b"c"]),
        pd.Index([1, "é", 2.5]),
    ],
    ids=lambda labels: labels.inferred_type,
)
@pytest.mark.parametrize("depth", [1, 2])
def test_labels_of_any_kind_come_back(labels, depth):
    labels = labels[np.arange(len(FRAME)) % 3]
    index = labels if depth == 1 else pd.MultiIndex.from_arrays([labels, FRAME.g])
    frame = FRAME.assign(g=labels).set_axis(index)
    results = rs.OLS.from_formula("y ~ a + C(g)", frame).fit()
    restored = pickle.loads(pickle.dumps(results))
    assert restored.fittedvalues.index.tolist() == index.tolist()
    assert_allclose(restored.predict(frame), results.fittedvalues)


def test_a_model_whose_formula_names_a_module_can_be_pickled():
    model = rs.OLS.from_formula("y ~ pd.cut(a, [0, 2, 9])", FRAME)
    assert_array_equal(
        pickle.loads(pickle.dumps(model)).fit().predict(FRAME), model.fit().predict(FRAME)
    )


def test_sparse_predictors_come_back():
    exog = sparse.csr_array(np.maximum(FRAME[["a", "b"]].to_numpy() - 2, 0))
    results = rs.OLS(FRAME.y.to_numpy(), exog).fit_regularized(alpha=0.1)
    assert_array_equal(pickle.loads(pickle.dumps(results)).fittedvalues, results.fittedvalues)


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def leaked(path, values):
    content = b"".join(members(path).values())
    return sum(v.tobytes() in content or repr(float(v)).encode() in content for v in values)


@pytest.mark.parametrize(
    "fit",
    [
        lambda model: model.fit("cluster", {"groups": FRAME.b.to_numpy().repeat(2)[:60]}),
        rs.Bruteforce(keep="a").fit,
        rs.Stepwise(keep="a").fit,
        rs.LassoCV(cv=3).fit,
    ],
)
def test_remove_data_leaves_no_training_rows(fit, path):
    frame = FRAME.set_axis([f"patient {k}" for k in range(len(FRAME))])
    formula, extra = "y ~ a * g + center(b) + offset(hours)", {"var_weights": "hours"}
    results = fit(rs.OLS.from_formula(formula, frame, **extra))
    values = np.concatenate([frame.y, frame.a, frame.b, frame.hours, results.fittedvalues])
    results.save(path)
    assert leaked(path, values) >= 2 * len(frame)
    summary, predictions = str(results.summary()), results.fittedvalues
    results.remove_data()
    results.save(path)
    assert leaked(path, values) == 0
    assert b"patient" not in b"".join(members(path).values())
    assert str(rs.load(path).summary()) == summary
    assert_allclose(rs.load(path).predict(frame), predictions)
    with pytest.raises(ValueError, match="remove_data"):
        results.predict()


def test_no_class_keeps_its_predictors_after_remove_data(fits, path):
    for name in (name for name in fits if "kernel" not in name):
        fits[name].save(path, remove_data=True)
        # A spline's boundary knots are the least and the greatest value.
        assert leaked(path, np.concatenate([FRAME.a, np.log(FRAME.b), FRAME.hours])) <= 2, name
        assert len(fits[name].predict()) == len(FRAME)


def test_a_file_holds_json_and_plain_arrays(fits, path):
    for results in fits.values():
        results.save(path)
        content = members(path)
        assert json.loads(content.pop("regselect.json"))["version"] == 2
        for data in content.values():
            assert np.load(io.BytesIO(data), allow_pickle=False).dtype != object


def test_a_failed_write_leaves_the_old_file(fits, path, monkeypatch):
    def disk_is_full(descriptor):
        raise OSError("No space left on device")

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", disk_is_full)
    with pytest.raises(OSError, match="No space"):
        fits["OLS"].save(path)
    assert path.read_bytes() == b"old"
    assert list(path.parent.iterdir()) == [path]


def test_replacing_a_private_file_keeps_it_private(fits, path):
    path.touch(mode=0o600)
    mode = path.stat().st_mode
    fits["OLS"].save(path)
    assert path.stat().st_mode == mode


def test_a_damaged_file_is_refused(fits, path):
    fits["OLS_arrays"].save(path)
    data = path.read_bytes()
    for damaged in (b"", b"a,b\n1,2\n", pickle.dumps([1]), data[:-30], data[: len(data) // 2]):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"):
            rs.load(path)


def test_a_changed_byte_never_changes_the_answer(fits, path):
    results = fits["OLS_arrays"]
    results.save(path)
    data = path.read_bytes()
    for place in range(0, len(data), 53):
        path.write_bytes(data[:place] + bytes([data[place] ^ 0x55]) + data[place + 1 :])
        try:
            restored = rs.load(path)
        except ValueError as error:
            assert "damaged" in str(error)
        else:
            assert_array_equal(restored.resid, results.resid)


def test_a_newer_file_asks_for_an_upgrade(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("regselect.json", json.dumps({"version": 99}))
    with pytest.raises(ValueError, match=r"newer format 99.*Upgrade"):
        rs.load(path)


def table_and_notes(summary):
    table, *notes = re.split(r"\n\[\d+\] ", summary)
    return table, sorted(note.strip() for note in notes if "format 1 lack" not in note)


def assert_same_figures(results, expected):
    found = MAKER["figures"](results)
    for name, numbers in expected["numbers"].items():
        assert_allclose(found["numbers"][name], numbers, rtol=1e-9, atol=1e-12, err_msg=name)
        assert found["text"][name] == expected["text"][name]
    assert table_and_notes(found["summary"]) == table_and_notes(expected["summary"])


@pytest.mark.parametrize(
    "file",
    sorted([*SAVED.glob("v*/*.zip"), *SAVED.glob("v*/*.pkl")]),
    ids=lambda file: f"{file.parent.name}-{file.name}",
)
def test_the_files_of_every_release_open_whole(file):
    expected = json.loads((SAVED / f"{file.parent.name}_figures.json").read_text())[file.name]
    results = pickle.loads(file.read_bytes()) if file.suffix == ".pkl" else rs.load(file)
    assert_same_figures(results, expected)
    assert_same_figures(pickle.loads(pickle.dumps(results)), expected)  # in today's format


def test_an_old_search_can_still_be_averaged():
    # The response as it was saved: the last digit of a generated one depends on the CPU.
    frame = FRAME.assign(y=rs.load(SAVED / "v1_more" / "HAC.zip").model.endog)
    model = rs.OLS.from_formula("y ~ a + b + g", frame)
    old = rs.average(rs.load(SAVED / "v1_more" / "bare_search.zip"), model=model)
    assert_allclose(old.params, rs.average(rs.Bruteforce(top=3).fit(model)).params)


def test_paths_and_assessments_come_back(path):
    for results in MAKER["make_assessments"](FRAME).values():
        expected = MAKER["figures"](results)
        assert_same_figures(pickle.loads(pickle.dumps(results)), expected)
        results.save(path)
        assert_same_figures(rs.load(path), expected)
        results.save(path, remove_data=True)
        assert str(MAKER["figures"](rs.load(path))["summary"]) == expected["summary"]
        assert leaked(path, np.concatenate([FRAME.y, FRAME.a])) == 0
        assert_same_figures(results, expected)


def test_the_names_in_the_format_are_fixed():
    names = {
        name: [entry.split("=")[0] for entry in entries.split()]
        for (name, _), entries in RECORDS.items()
    }
    assert names == json.loads((SAVED / "v2_records.json").read_text())


@pytest.mark.parametrize("zone", ["dateutil/Europe/London", tz.tzutc(), tz.tzoffset("IST", 19800)])
def test_dateutil_time_zones_come_back(zone, path):
    frame = LINE.set_axis(pd.date_range("2020-06-01", periods=4, tz=zone))
    rs.OLS.from_formula("y ~ x", frame).fit().save(path)
    assert_allclose(rs.load(path).params, [1, 1.9])
    pd.testing.assert_index_equal(rs.load(path).fittedvalues.index, frame.index)


@pytest.mark.parametrize(
    ("square", "duplicate"),
    [
        (lambda v: v**2, copy.copy),
        (lambda v: v**2, copy.deepcopy),
        (lambda v: v**2, lambda fit: pickle.loads(cloudpickle.dumps(fit))),
        (partial(pow, exp=2), lambda fit: pickle.loads(pickle.dumps(fit))),
    ],
)
def test_what_python_can_copy_is_copied(square, duplicate):
    fit = rs.OLS.from_formula("y ~ sq(x)", LINE, eval_env={"sq": square}).fit()
    fit.author = "Ada"
    other = duplicate(fit)
    assert other.author == "Ada"
    assert_allclose(other.params, [2.93023, 0.375969], rtol=1e-5)
    assert_allclose(other.predict(LINE), fit.fittedvalues)


def test_every_model_class_has_a_saved_file():
    public = {name: getattr(rs, name) for name in rs.__all__ if name != "Model"}
    models = {k for k, v in public.items() if isinstance(v, type) and issubclass(v, rs.Model)}
    assert models <= {file.stem for file in SAVED.glob("v*/*.zip")}
