"""Find the failing rows by bisection, so that the other rows still share model calls."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from xai_causal._utils.types import Scalar
from xai_causal.errors import ModelError, XaiCausalError
from xai_causal.models.predictor import Predictor


@dataclass(frozen=True)
class Failure:
    """A row that could not be explained.

    Attributes:
        id: The row's id.
        message: A description that is safe to show to a client.
        column: The column with the invalid value, if known.
        cause: The original error's text, which may quote other rows.
    """

    id: Scalar
    message: str
    column: str | None
    cause: str

    @classmethod
    def from_error(cls, error: Exception, row_id: Scalar = None) -> Self:
        if isinstance(error, ModelError):
            return cls(row_id, "The model failed on this row.", column=None, cause=str(error))
        if isinstance(error, XaiCausalError):
            return cls(row_id, str(error), column=getattr(error, "column", None), cause=str(error))
        cause = f"{type(error).__name__}: {error}"
        return cls(row_id, "This row could not be explained.", column=None, cause=cause)


def bisect_failures[T](
    process_rows: Callable[[np.ndarray], T], indices: np.ndarray
) -> Iterator[tuple[np.ndarray, T | Exception]]:
    """Yield consecutive subsets of `indices`, each with its result or, for one index, its error."""
    if not len(indices):
        return
    outcome: T | Exception
    try:
        outcome = process_rows(indices)
    except MemoryError:
        raise
    except Exception as error:
        outcome = error
    if isinstance(outcome, Exception) and len(indices) > 1:
        for half in np.array_split(indices, 2):
            yield from bisect_failures(process_rows, half)
    else:
        yield indices, outcome


def iter_row_errors(predictor: Predictor, rows: pd.DataFrame) -> Iterator[tuple[int, Exception]]:
    """Yield the index and the error of each row that has an invalid value or fails in the model."""

    def check_values(indices: np.ndarray) -> None:
        predictor.conform_rows(rows.iloc[indices])

    def check_model_call(indices: np.ndarray) -> None:
        conformed_rows = predictor.conform_rows(rows.iloc[indices])
        with predictor.diagnose_missing_values(conformed_rows):
            predictor.model(conformed_rows)

    is_valid = np.ones(len(rows), dtype=bool)
    for check_rows in (check_values, check_model_call):  # the cheaper check runs first
        for indices, outcome in bisect_failures(check_rows, np.flatnonzero(is_valid)):
            if isinstance(outcome, Exception):
                is_valid[indices] = False
                yield indices.item(), outcome
