"""Properties and fields that are computed once."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Generic, TypeVar, cast

T = TypeVar("T")


class cached_property(functools.cached_property[T]):
    """The standard one without Python 3.11's lock, which threads queue for and a fork inherits."""

    if not TYPE_CHECKING:

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))


class Deferred(Generic[T]):
    """A field that may be given as the call that computes it. That is made when it is read."""

    def __init__(self, default: T | Callable[[], T]) -> None:
        self.default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: object, owner: type) -> T:
        if instance is None:
            return cast(T, self.default)
        if callable(value := vars(instance)[self.name]):
            value = vars(instance)[self.name] = value()
        return cast(T, value)

    def __set__(self, instance: object, value: T | Callable[[], T]) -> None:
        vars(instance)[self.name] = value
