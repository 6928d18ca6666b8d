"""Aliases for the kinds of value that cross the public interface."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd


class ArrayConvertible(Protocol):
    """A container that numpy can read, such as a polars frame or a PyTorch tensor."""

    def __array__(self) -> np.ndarray: ...


type Scalar = bool | int | float | str | None
type JsonValue = Scalar | list[JsonValue] | dict[str, JsonValue]
type JsonObject = dict[str, Any]

type VectorLike = pd.Series | ArrayConvertible | Sequence[object]
type RowLike = pd.DataFrame | Mapping[str, object] | VectorLike
type TableLike = pd.DataFrame | ArrayConvertible | Mapping[str, VectorLike] | Sequence[RowLike]
