"""The saved form of results: a zip of one JSON document and its arrays.

`regselect.archive` says what the document holds, and fills in the tables here.
"""

import copy
import io
import json
import os
import shutil
import uuid
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

import numpy as np

from regselect._typing import Array
from regselect.results import values

FORMAT_VERSION = 2
#: For each class that the format has a record for, the record's name and how to fill it in.
WRITERS: dict[type, tuple[str, Callable[[Any], dict[str, object]]]] = {}
#: For each record, of this format or an older one, what builds its object. Nothing else is built.
READERS: dict[str, Callable[..., Any]] = {}


@dataclass
class _Writer:
    #: Where a pickle collects the values that the format cannot name.
    beside: list[object] | None
    arrays: list[Array] = field(default_factory=list)

    def write(self, value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "fiubU":
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return [self.write(item) for item in value]
        if isinstance(value, np.ndarray) and value.dtype != object:
            self.arrays.append(value)
            return {"array": len(self.arrays) - 1}
        if isinstance(value, Saveable):
            value.settle()
        for kind in filter(WRITERS.__contains__, type(value).__mro__):
            name, describe = WRITERS[kind]
            return {name: {key: self.write(part) for key, part in describe(value).items()}}
        try:
            name, parts = values.take_apart(value)
        except values.Unnamed:
            if self.beside is None:
                raise
            self.beside.append(value)
            return {"beside": len(self.beside) - 1}
        return {name: self.write(parts)}


def _read(value: Any, archive: zipfile.ZipFile, beside: Sequence[object]) -> Any:
    if isinstance(value, list):
        return [_read(item, archive, beside) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, parts),) = value.items()
    if kind == "array":
        return np.load(io.BytesIO(archive.read(f"{parts}.npy")), allow_pickle=False)
    if kind == "beside":
        return beside[parts]
    if isinstance(parts, dict):
        return READERS[kind](**{key: _read(part, archive, beside) for key, part in parts.items()})
    return (READERS.get(kind) or values.KINDS[kind][2])(*_read(parts, archive, beside))


def to_bytes(results: object, beside: list[object] | None = None) -> bytes:
    writer, buffer = _Writer(beside), io.BytesIO()
    document = {"version": FORMAT_VERSION, "content": writer.write(results)}
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("regselect.json", json.dumps(document), zipfile.ZIP_DEFLATED)
        for k, array in enumerate(writer.arrays):
            with archive.open(f"{k}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return buffer.getvalue()


def from_bytes(data: bytes, beside: Sequence[object] = ()) -> Any:
    """Restore results. Pickles name this function, so it keeps its name and its module."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        document = json.loads(archive.read("regselect.json"))
        if (version := document.pop("version")) <= FORMAT_VERSION:
            return _read({f"format {version}": document}, archive, beside)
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


def load(path: str | os.PathLike[str]) -> Any:
    """Read results that their ``save`` wrote.

    Loading runs no code from the file. Predicting does: it evaluates the saved formula, which
    is Python. So load only files that you trust.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    Results, or the path or the assessment that was saved
    """
    return from_bytes(Path(path).read_bytes())


@dataclass(eq=False, repr=False)
class Saveable:
    """Results that have a record in the format. Their pickles wrap it, and so outlive a release."""

    def settle(self) -> None:
        """Work out, briefly, the figures that were put off, so that no data is needed for them."""

    def remove_data(self) -> None:
        """Forget the training rows."""

    def save(self, path: str | os.PathLike[str], remove_data: bool = False) -> None:
        """Write these results to a file, which `load` reads in this and every later release.

        Parameters
        ----------
        path : str or path
            It is replaced atomically.
        remove_data : bool
            Whether to leave the training rows out of the file.
        """
        data, target = to_bytes(self._bare() if remove_data else self), Path(path).resolve()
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

    def _bare(self) -> Self:
        """A copy without the training rows."""
        bare = copy.copy(self)
        bare.remove_data()
        return bare

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        other = memo[id(self)] = object.__new__(type(self))
        vars(other).update(copy.deepcopy(vars(self), memo))
        return other

    def __reduce__(self) -> tuple[object, ...]:
        beside: list[object] = []
        ours = {item.name for item in fields(self)}.union(dir(type(self)))
        added = {name: value for name, value in vars(self).items() if name not in ours}
        return from_bytes, (to_bytes(self, beside), beside), added
