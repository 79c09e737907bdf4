"""Pictures of results. They need matplotlib, the ``plot`` extra."""

from typing import Any


def draw(results: Any, kind: str, ax: Any = None) -> Any:
    raise NotImplementedError
