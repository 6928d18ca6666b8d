"""The typed statements of a comparison of two models."""

from dataclasses import dataclass

from xai_causal._utils.templating.filters import format_number
from xai_causal._utils.types import Scalar
from xai_causal.inspection.diff.change_data import Role
from xai_causal.inspection.diff.wording import DiffStatement, DiffWording
from xai_causal.inspection.output import format_fraction
from xai_causal.rendering.formatting import append_unit


@dataclass(frozen=True)
class FlipCount(DiffStatement):
    flip_count: int
    row_count: int

    def render_text(self, wording: DiffWording) -> str:
        fraction = format_fraction(self.flip_count / self.row_count)
        return wording.messages.flip_count(self.flip_count, self.row_count, fraction)


@dataclass(frozen=True)
class FlipDirection(DiffStatement):
    champion_class: Scalar
    challenger_class: Scalar
    flip_count: int

    def render_text(self, wording: DiffWording) -> str:
        claims = map(wording.phrases.claim, (self.champion_class, self.challenger_class))
        return wording.messages.flip_direction(*claims, self.flip_count)


@dataclass(frozen=True)
class FlipWinners(DiffStatement):
    champion_count: int
    challenger_count: int
    neither_count: int

    def render_text(self, wording: DiffWording) -> str:
        return wording.messages.flip_winners(
            self.champion_count, self.challenger_count, self.neither_count
        )


@dataclass(frozen=True)
class FlipDrivers(DiffStatement):
    features: tuple[str | None, ...]  # strongest first; None is the baseline

    def render_text(self, wording: DiffWording) -> str:
        names = [
            wording.messages.baseline_noun() if name is None else wording.formatter.name(name)
            for name in self.features
        ]
        return wording.messages.flip_drivers(wording.phrases.join_phrases(names))


@dataclass(frozen=True)
class Accuracies(DiffStatement):
    champion: float
    challenger: float

    def render_text(self, wording: DiffWording) -> str:
        return wording.messages.accuracies(f"{self.champion:.1%}", f"{self.challenger:.1%}")


@dataclass(frozen=True)
class PredictionGap(DiffStatement):
    mean_absolute_difference: float

    def render_text(self, wording: DiffWording) -> str:
        return wording.messages.prediction_gap(
            _format_amount(self.mean_absolute_difference, wording)
        )


@dataclass(frozen=True)
class MeanErrors(DiffStatement):
    champion: float
    challenger: float

    def render_text(self, wording: DiffWording) -> str:
        return wording.messages.mean_errors(
            _format_amount(self.champion, wording), _format_amount(self.challenger, wording)
        )


@dataclass(frozen=True)
class BetterModel(DiffStatement):
    winner: Role | None  # None if the difference is not significant

    def render_text(self, wording: DiffWording) -> str:
        return wording.messages.better_model(self.winner)


@dataclass(frozen=True)
class WeightMoved(DiffStatement):
    features: tuple[str, ...]
    has_gained: bool

    def render_text(self, wording: DiffWording) -> str:
        return wording.messages.weight_moved(wording.phrases.names(self.features), self.has_gained)


@dataclass(frozen=True)
class ReadByOneModel(DiffStatement):
    role: Role
    features: tuple[str, ...]

    def render_text(self, wording: DiffWording) -> str:
        return wording.messages.read_by_one(self.role, wording.phrases.names(self.features))


@dataclass(frozen=True)
class BackingDiffers(DiffStatement):
    features: tuple[str, ...]
    champion: str | None  # None if the model does not read the features
    challenger: str | None

    def render_text(self, wording: DiffWording) -> str:
        champion, challenger = (
            verdict and wording.backing_messages.label(verdict)
            for verdict in (self.champion, self.challenger)
        )
        names = wording.phrases.names(self.features, max_count=6)
        return wording.messages.backing_differs(names, champion, challenger)


@dataclass(frozen=True)
class LeakRead(DiffStatement):
    role: Role
    features: tuple[str, ...]

    def render_text(self, wording: DiffWording) -> str:
        names = wording.phrases.names(self.features)
        return wording.messages.leak_read(self.role, names, len(self.features))


def _format_amount(amount: float, wording: DiffWording) -> str:
    return append_unit(format_number(amount), wording.formatter.labels.unit)
