"""The saved form of results: a zip of one JSON document and its arrays.

JSON holds plain values as they are. Anything else is an object with one key, which names
its kind. A record's kind and fields are part of the format: to change one, raise
``FORMAT_VERSION`` and add a migration.
"""

import dataclasses
import io
import json
import os
import shutil
import uuid
import zipfile
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from regselect.design.expressions import Imported

FORMAT_VERSION = 1
#: For each older version, the function that turns its document into the next version's.
MIGRATIONS: dict[int, Callable[[Any], Any]] = {}
#: The classes that a file may name, by their names in it. Nothing else is ever built.
CLASSES: dict[str, Any] = {}


def register(*classes: type) -> None:
    CLASSES.update({kind.__name__: kind for kind in classes})


class _Writer:
    def __init__(self) -> None:
        self.arrays: list[Any] = []

    def write(self, value: Any) -> Any:
        value = (
            value.item() if isinstance(value, np.generic) and value.dtype.kind in "fiubU" else value
        )
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return [self.write(item) for item in value]
        kind, parts = self._split(value)
        return {kind: parts if kind == "array" else self.write(parts)}

    def _split(self, value: Any) -> tuple[str, Any]:
        if isinstance(value, np.ndarray) and value.dtype != object:
            self.arrays.append(value)
            return "array", len(self.arrays) - 1
        if isinstance(value, np.ndarray):
            return "objects", value.tolist()
        if isinstance(value, tuple | range):
            return "tuple", list(value)
        if isinstance(value, set | frozenset):
            return "set", list(value)
        if isinstance(value, dict):
            return "dict", [list(value), list(value.values())]
        if sparse.issparse(value):
            value = sparse.csc_array(value)
            return "sparse", [value.data, value.indices, value.indptr, value.shape]
        if CLASSES.get(type(value).__name__) is type(value):
            names = [
                field.name
                for field in dataclasses.fields(value)
                if field.metadata.get("saved", True)
            ]
            return "record", [type(value).__name__, {name: getattr(value, name) for name in names}]
        if callable(value) or isinstance(value, Imported):
            return "import", [value.path if isinstance(value, Imported) else _import_path(value)]
        return _split_pandas(value)


def _import_path(function: Any) -> str:
    """The name by which importing gives this very function."""
    name = getattr(function, "__qualname__", getattr(function, "__name__", ""))
    for module in ("numpy", "scipy.special", getattr(function, "__module__", "builtins")):
        with suppress(ValueError):
            if Imported(f"{module}:{name}").resolve() is function:
                return f"{module}:{name}"
    raise ValueError(
        f"The formula uses {function!r}, which cannot be saved. Define it as a function at the "
        "top level of a module."
    )


def _split_pandas(value: Any) -> tuple[str, Any]:
    if isinstance(value, pd.MultiIndex):
        return "multiindex", [
            [value.get_level_values(k) for k in range(value.nlevels)],
            list(value.names),
        ]
    if isinstance(value, pd.RangeIndex):
        return "range", [value.start, value.stop, value.step, value.name]
    if isinstance(value, pd.Index):
        return "index", [_values(value), value.name]
    if isinstance(value, pd.Series):
        return "series", [_values(value), value.index, value.name]
    if isinstance(value, pd.DataFrame):
        return "frame", [
            [_values(column) for _, column in value.items()],
            value.index,
            value.columns,
        ]
    if isinstance(value, pd.Categorical):
        return "categorical", [np.asarray(value.codes), value.categories, bool(value.ordered)]
    return _split_scalar(value)


def _split_scalar(value: Any) -> tuple[str, Any]:
    if value is pd.NA or value is pd.NaT:
        return "missing", []
    if isinstance(value, pd.Interval):
        return "interval", [value.left, value.right, value.closed]
    if isinstance(value, pd.Period):
        return "period", [str(value), value.freqstr]
    if isinstance(value, datetime | np.datetime64):
        stamp = pd.Timestamp(value)
        return "timestamp", [stamp.isoformat(), stamp.tz and str(stamp.tz)]
    if isinstance(value, timedelta | np.timedelta64):
        return "timedelta", [pd.Timedelta(value).value]
    if isinstance(value, bytes):
        return "bytes", [value.hex()]
    if type(value) in (date, time, Decimal, uuid.UUID):
        return type(value).__name__.lower(), [str(value)]
    raise ValueError(
        f"The results hold a {type(value).__name__}, {value!r}, which cannot be saved."
    )


def _values(column: Any) -> Any:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.array
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.tolist()


def _frame(columns: list[Any], index: pd.Index, names: pd.Index) -> pd.DataFrame:
    return pd.DataFrame(dict(enumerate(columns)), index=index).set_axis(names, axis=1)


def _timestamp(text: str, zone: str | None) -> Any:
    stamp: Any = pd.Timestamp(text)
    return stamp.tz_convert(zone) if zone else stamp


_READERS: dict[str, Callable[..., Any]] = {
    "objects": lambda *items: np.fromiter(items, dtype=object, count=len(items)),
    "tuple": lambda *items: items,
    "set": lambda *items: set(items),
    "dict": lambda keys, values: dict(zip(keys, values)),
    "sparse": lambda *parts: sparse.csc_array(parts[:3], shape=parts[3]),
    "record": lambda name, fields: CLASSES[name](**fields),
    "import": Imported,
    "multiindex": lambda levels, names: pd.MultiIndex.from_arrays(levels, names=names),
    "range": lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    "index": lambda values, name: pd.Index(values, name=name, tupleize_cols=False),
    "series": lambda values, index, name: pd.Series(values, index=index, name=name),
    "frame": _frame,
    "categorical": pd.Categorical.from_codes,
    "interval": pd.Interval,
    "period": pd.Period,
    "timestamp": _timestamp,
    "timedelta": pd.Timedelta,
    "time": time.fromisoformat,
    "decimal": Decimal,
    "uuid": uuid.UUID,
    "bytes": bytes.fromhex,
    "date": date.fromisoformat,
    "missing": lambda: None,
}


def _read(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return [_read(item, archive) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, parts),) = value.items()
    if kind == "array":
        return np.load(io.BytesIO(archive.read(f"{parts}.npy")), allow_pickle=False)
    return _READERS[kind](*_read(parts, archive))


def to_bytes(results: Any) -> bytes:
    results.report.settle()
    model, writer, buffer = results.model, _Writer(), io.BytesIO()
    known = next(kind for kind in type(model).__mro__ if CLASSES.get(kind.__name__) is kind)
    parts = [
        model.design,
        model.family,
        model.dataset.obs,
        results.estimate,
        results.context,
        results.report,
    ]
    document = {"version": FORMAT_VERSION, "model": known.__name__, "parts": writer.write(parts)}
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("regselect.json", json.dumps(document), zipfile.ZIP_DEFLATED)
        for k, array in enumerate(writer.arrays):
            with archive.open(f"{k}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return buffer.getvalue()


def from_bytes(data: bytes) -> Any:
    """Restore results. Pickles name this function, so it keeps its name and its module."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        document = json.loads(archive.read("regselect.json"))
        if (version := document["version"]) <= FORMAT_VERSION:
            for older in range(version, FORMAT_VERSION):
                document = MIGRATIONS[older](document)
            design, family, obs, *rest = _read(document["parts"], archive)
            model = CLASSES[document["model"]].assemble(design, family, obs)
            return model.results_class(model, *rest)
    except MemoryError:
        raise
    except Exception as error:  # Each decompressor and reader has errors of its own.
        raise ValueError(
            f"The file is damaged, or is not a saved regselect result ({error})."
        ) from error
    raise ValueError(
        f"The file has the newer format {version}, and this release reads up to "
        f"{FORMAT_VERSION}. Upgrade regselect."
    )


def save(results: Any, path: str | os.PathLike[str]) -> None:
    data, target = to_bytes(results), Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder {str(target.parent)!r} does not exist.")
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("xb") as file:
            if target.is_file():
                shutil.copymode(target, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> Any:
    """Read results that `Results.save` wrote.

    Loading runs no code from the file. Predicting does: it evaluates the saved formula, which
    is Python. So load only files that you trust.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    Results
    """
    return from_bytes(Path(path).read_bytes())
