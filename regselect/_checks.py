"""Checks of options, with errors that name the option."""

from collections.abc import Collection, Iterable, Mapping
from numbers import Integral, Real
from typing import Any


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_count(name: str, value: Any, least: int = 0) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def check_between(name: str, value: Any, low: float, high: float) -> None:
    if not isinstance(value, Real) or not low <= float(value) <= high:
        raise ValueError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}.")


def as_tuple(value: Any) -> tuple[Any, ...]:
    """Read None as nothing, and a lone name or number as a list of one."""
    if value is None:
        return ()
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def by_name(items: Mapping[Any, Any] | Iterable[Any], describe: Any) -> dict[Any, Any]:
    """A mapping as it is, or a list under its items' descriptions, made distinct."""
    if isinstance(items, Mapping):
        return dict(items)
    named: dict[Any, Any] = {}
    for item in items:
        name = describe(item)
        named[f"{name} ({len(named) + 1})" if name in named else name] = item
    return named


def listing(names: Iterable[Any], most: int = 12) -> str:
    """Join names for a message, and cut a long list short."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest
