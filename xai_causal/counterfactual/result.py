"""A counterfactual row, with its edits and its prediction."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import pandas as pd

from xai_causal._utils.types import JsonObject, Scalar
from xai_causal.errors import XaiCausalError


class ValueRange(NamedTuple):
    """The values, ends included, for which the real model confirms a counterfactual."""

    low: Any
    high: Any
    open_ended: bool  # whether the end that is far from the row is the end of the data


class _EditFields(NamedTuple):
    column: str
    before: Any
    after: Any
    follows: bool  # whether it is a side effect, through a constraint or a causal edge


class Edit(_EditFields):
    """The change of one feature. The value of a named group is a dict of its columns.

    It is a tuple of four fields. `valid_range` is an attribute only.
    """

    valid_range: ValueRange | None = None

    def add_range(self, valid_range: ValueRange | None) -> Edit:
        """Return a copy that has `valid_range`."""
        edit = Edit(*self)
        edit.valid_range = valid_range
        return edit

    def to_dict(self) -> JsonObject:
        return self._asdict() | {"valid_range": self.valid_range and self.valid_range._asdict()}


class ChangeRenderer(Protocol):
    """Words a change. The implementation is in `rendering`, which this layer cannot import."""

    def render_change(self, change: Change, template_name: str) -> str: ...


@dataclass(frozen=True, eq=False)
class Change:
    """A counterfactual. `score` is the probability of class `scored`, or the predicted value."""

    row: pd.Series = field(repr=False)
    edits: tuple[Edit, ...]
    prediction: Scalar
    score: float
    scored: Scalar = None
    advice: bool = False  # whether it is recourse that sets only actionable features
    doubtful: tuple[str, ...] = ()  # the side effects that rely on an unconfirmed edge
    held: tuple[str, ...] = ()  # the side effects that the option `fixed` prevented
    renderer: ChangeRenderer | None = field(default=None, repr=False)

    def to_dict(self) -> JsonObject:
        """Return every field but `row` and `renderer`, as JSON-compatible values."""
        return {
            "edits": [edit.to_dict() for edit in self.edits],
            "prediction": self.prediction,
            "score": self.score,
            "scored": self.scored,
            "advice": self.advice,
            "doubtful": list(self.doubtful),
            "held": list(self.held),
        }

    def to_text(self) -> str:
        """Return one sentence with the edits and the prediction that they lead to."""
        return self._render_template("change.txt")

    def to_html(self) -> str:
        """Return a self-contained page with that sentence and a table of the edits."""
        return self._render_template("change.html")

    def _repr_html_(self) -> str:
        return self._render_template("change_fragment.html")

    def _render_template(self, template_name: str) -> str:
        if self.renderer is None:
            raise XaiCausalError("Only a Change that an Explainer returned can be rendered.")
        return self.renderer.render_change(self, template_name)
