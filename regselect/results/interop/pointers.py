"""Errors for what statsmodels has and this package lacks, which show what to write."""

from typing import TYPE_CHECKING, ClassVar


class PointsToStatsmodels:
    """An object whose missing attributes say where statsmodels' own are."""

    #: The code that gives statsmodels' counterpart of the object.
    _counterpart_code: ClassVar[str]

    def _why_absent(self, name: str) -> str:
        return f"If statsmodels has it, write {self._counterpart_code}.{name}."

    if not TYPE_CHECKING:  # Type checkers go on catching misspelt names.

        def __getattr__(self, name):
            if name.startswith("_") or hasattr(type(self), name):
                return object.__getattribute__(self, name)  # A property keeps its own error.
            kind = type(self).__name__
            raise AttributeError(f"{kind} has no attribute {name!r}. {self._why_absent(name)}")
