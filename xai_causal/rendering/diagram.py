"""The view model of a page's diagram: each point's status and edges, and the effect of strikes."""

from functools import cached_property
from typing import NamedTuple

from xai_causal._utils.types import JsonObject
from xai_causal.argumentation.ablation import AblationOutcome
from xai_causal.argumentation.feature_attributions import Side
from xai_causal.argumentation.point_status import PointStatus, solve_point_statuses
from xai_causal.rendering.statements.base import Sentence
from xai_causal.rendering.statements.debate import DebateMove
from xai_causal.rendering.statements.findings import ValueCorrelation
from xai_causal.rendering.statements.points import has_printed_backing
from xai_causal.rendering.statements.sensitivity import AblatedPrediction
from xai_causal.rendering.strike_plan import is_printed_as_unbacked
from xai_causal.rendering.view_model import ExplanationViewModel, RenderedArgument

MAX_EDGES_PER_POINT = 2


class SupportEdge(NamedTuple):
    source: str
    target: str
    correlation: str


class StrikeOutcome(NamedTuple):
    sentence: Sentence
    statuses: dict[str, PointStatus]  # by side


class DiagramViewModel:
    """Templates get it as `story.diagram`. In a mask, the point numbered n has the bit n - 1."""

    def __init__(self, story: ExplanationViewModel, links: list[Sentence]) -> None:
        self._story = story
        self._explanation = story.explanation
        self._links = links
        self._index_by_number = {number: index for index, number in story.argument_numbers.items()}

    @property
    def statuses(self) -> dict[str, PointStatus]:
        """The status of each side while nothing is struck."""
        return solve_point_statuses("for")

    @property
    def original_sentence(self) -> Sentence:
        explanation = self._explanation
        move = DebateMove(
            "all_facts", (), explanation.verdict, explanation.scored, explanation.score
        )
        return self._story.render_sentence(move)

    @property
    def unbacked_mask(self) -> int:
        return sum(
            1 << (number - 1)
            for number, index in self._index_by_number.items()
            if is_printed_as_unbacked(self._explanation, index)
        )

    def is_confirmed(self, point: RenderedArgument) -> bool:
        explanation = self._explanation
        argument = explanation.arguments[self._index_by_number[point.number]]
        return point.backing == "confirmed" and has_printed_backing(explanation.context, argument)

    def list_edges(self, point: RenderedArgument) -> list[SupportEdge]:
        """Return the strongest supportive edges of the causal graph between the point's facts."""
        format_phrase = self._story.phrases.format_noun_phrase
        edges = [
            SupportEdge(
                format_phrase(link.source), format_phrase(link.target), f"{link.correlation:+.2f}"
            )
            for link in (sentence.statement for sentence in self._links)
            if isinstance(link, ValueCorrelation)
            and link.correlation > 0
            and link.source in point.facts
            and link.target in point.facts
        ]
        return edges[:MAX_EDGES_PER_POINT]

    def list_attackers(self, exception: Sentence) -> list[int]:
        """Return the numbers of the points that hold the facts which `exception` names."""
        facts = getattr(exception.statement, "facts", ())
        points = self._story.points
        return [point.number for point in points if any(fact in point.facts for fact in facts)]

    @cached_property
    def strike_table(self) -> JsonObject | None:
        """The script's data: `outcomes`, and the index of the outcome of each mask."""
        outcomes, index_by_mask = self._strikes
        if not index_by_mask:
            return None
        return {"outcomes": outcomes, "indexByMask": index_by_mask}

    def list_strike_sentences(self) -> list[Sentence]:
        return [outcome.sentence for outcome in self._strikes[0]]

    @cached_property
    def _strikes(self) -> tuple[list[StrikeOutcome], dict[int, int]]:
        """The distinct outcomes, of which many masks share one, and their indices by mask."""
        bit_by_index = {index: 1 << (number - 1) for number, index in self._index_by_number.items()}
        displayed = set(bit_by_index)
        outcomes: list[StrikeOutcome] = []
        index_by_key: dict[tuple[int, bool, str], int] = {}
        index_by_mask = {}
        for indices, ablation in self._explanation.get_ablations().items():
            if not displayed.issuperset(indices):
                continue
            figure = self._story.formatter.score(ablation.score)
            key = (ablation.class_index, ablation.is_certain, figure)
            if key not in index_by_key:
                index_by_key[key] = len(outcomes)
                outcomes.append(self._render_outcome(indices, ablation))
            index_by_mask[sum(map(bit_by_index.__getitem__, indices))] = index_by_key[key]
        return outcomes, index_by_mask

    def _render_outcome(self, indices: tuple[int, ...], ablation: AblationOutcome) -> StrikeOutcome:
        explanation = self._explanation
        claim = explanation.context.decision.class_labels[ablation.class_index]
        is_unchanged = claim == explanation.verdict
        statement = AblatedPrediction(
            features=tuple(
                name for index in indices for name in explanation.arguments[index].facts
            ),
            is_named=False,
            claim=claim if ablation.is_certain else None,
            is_unchanged=is_unchanged,
            scored=explanation.scored,
            score=ablation.score,
        )
        side: Side = "for" if is_unchanged else "against"
        statuses = solve_point_statuses(side if ablation.is_certain else None)
        return StrikeOutcome(self._story.render_sentence(statement), statuses)
