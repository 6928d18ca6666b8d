"""A value that is computed on first use."""

from collections.abc import Callable
from threading import Lock
from typing import Self


class Deferred[T]:
    """Calls `compute` once, even from several threads, and then releases what it refers to.

    If `compute` raises, the next call repeats it. A pickle holds the value and none of its inputs.
    """

    _value: T

    def __init__(self, compute: Callable[[], T]) -> None:
        self._compute: Callable[[], T] | None = compute
        self._lock = Lock()

    @classmethod
    def from_value(cls, value: T) -> Self:
        return cls(lambda: value)

    def get_value(self) -> T:
        with self._lock:
            if self._compute is not None:
                self._value = self._compute()
                self._compute = None
        return self._value

    def __reduce__(self) -> tuple[Callable[[T], Self], tuple[T]]:
        return self.from_value, (self.get_value(),)
