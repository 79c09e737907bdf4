"""What a selector has to say about how it chose a model."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ConvergenceWarning


@dataclass
class Report:
    """Facts, tables and notes for the summary, and attributes for the results."""

    title: str = ""  # empty where nothing was selected
    picture: str = "coefficients"  # what ``plot()`` draws
    attributes: dict[str, Any] = field(default_factory=dict)
    facts: dict[str, str] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    #: Attributes that are computed when first read. Each function takes a limit in seconds.
    deferred: dict[str, Callable[[float], Any]] = field(
        default_factory=dict, metadata={"saved": False}
    )
    #: The model that was searched, where the report refers to its columns.
    candidates: Any = field(default=None, metadata={"saved": False})

    def get(self, name: str, seconds: float = np.inf) -> Any:
        if name in self.deferred:
            self.attributes[name] = self.deferred[name](seconds)
            self.deferred.pop(name, None)
        return self.attributes[name]

    def settle(self) -> None:
        """Compute what was deferred, briefly, so that the report no longer holds any data."""
        for name in list(self.deferred):
            self.get(name, seconds=2.0)

    def show(self, title: str, table: pd.DataFrame, columns: list[str]) -> None:
        self.tables[title] = table[columns]

    def warn(self, message: str) -> None:
        self.notes.append(message)
        warnings.warn(message, ConvergenceWarning, stacklevel=5)
