"""Builds phrases for outcomes and features from the macros in `words/explanation.jinja`."""

from collections.abc import Sequence

from xai_causal._utils.templating.environment import TemplateDirectory
from xai_causal._utils.templating.messages import get_message_catalog
from xai_causal.argumentation.feature_attributions import Fact
from xai_causal.fitting.row_ids import RowIdentifier
from xai_causal.rendering.formatting import (
    ValueFormatter,
    capitalize_first,
    format_config_key,
    get_value_label,
)


class PhraseFormatter:
    """Chooses the message macro for each phrase, and applies the user's labels."""

    def __init__(self, formatter: ValueFormatter, template_directory: TemplateDirectory) -> None:
        self.formatter = formatter
        self.context = formatter.context
        self.labels = formatter.labels
        self.messages = get_message_catalog("explanation", template_directory)
        self.subject = self.labels.subject or self.messages.row()

    def join_phrases(self, items: Sequence[str]) -> str:
        return items[0] if len(items) == 1 else self.messages.all(tuple(items))

    def names(self, columns: Sequence[str], max_count: int = 3) -> str:
        """Return `max_count` names and a count of the rest. A single remaining column is named."""
        names = [self.formatter.name(column) for column in columns]
        if len(names) > max_count + 1:
            names[max_count:] = [self.messages.more(len(names) - max_count)]
        return self.join_phrases(names)

    def format_row_identifier(self, identifier: RowIdentifier) -> str | None:
        """Return a phrase such as "Passenger 25", or None if the row has no id and no title."""
        if identifier.id is None:
            return identifier.title
        noun = capitalize_first(self.subject)
        if identifier.kind and not self.labels.subject:
            noun = identifier.kind
        name = f"{noun} {format_config_key(identifier.id)}"
        return self.messages.titled(name, identifier.title) if identifier.title else name

    def format_target(self) -> str:
        if self.labels.score:
            return self.labels.score
        if self.context.has_named_target:
            return self.context.target
        return self.messages.the_prediction()

    def claim(self, label: object) -> str:
        """Return the phrase for a class, such as “survives”, "Survived = 1" or "above average"."""
        messages = self.messages
        decision = self.context.decision
        if outcome_label := get_value_label(self.labels.outcomes, label):
            return messages.quoted(outcome_label)
        if decision.task == "regression":
            threshold = messages.baseline() if self.formatter.has_link else messages.average()
            if decision.has_user_threshold:
                threshold = self.formatter.score(decision.threshold or 0)
            return messages.above(threshold) if label == "above" else messages.below(threshold)
        text = format_config_key(label)
        if self.context.has_named_target:
            return messages.outcome(self.context.target, self._quote_if_ambiguous(text))
        if isinstance(label, str | bool):
            return messages.quoted(text)
        return messages.numbered_class(text)

    def score_name(self, scored_class: object) -> str:
        """Return the name of the score, such as "chance of survival"."""
        task = self.formatter.task
        if task == "regression" or (task == "binary" and self.labels.score):
            return self.format_target()
        if self.context.decision.has_margin_scores:
            return self.messages.margin_for(self.claim(scored_class))
        return self.messages.chance_of(self.claim(scored_class))

    @property
    def has_generic_score_name(self) -> bool:
        """Whether a class's score is a probability for which the user gave no name."""
        has_label = self.formatter.task == "binary" and self.labels.score
        return not (has_label or self.context.decision.has_margin_scores)

    def format_claim_score(self, claim: object, scored_class: object, score: float) -> str:
        """Return the score to print beside `claim`, with its name unless it is that class's own."""
        figure = self.formatter.score(score)
        is_own_score = claim == scored_class and self.has_generic_score_name
        if self.formatter.task == "regression" or is_own_score:
            return figure
        return self.messages.named_score(self.score_name(scored_class), figure)

    def format_point_numbers(self, numbers: Sequence[int]) -> str:
        """Return a phrase such as "points 1 and 2"."""
        series = self.join_phrases([str(number) for number in sorted(numbers)])
        return self.messages.points(series, len(numbers))

    def unit(self, scored_class: object) -> str:
        """Return the phrase for the unit of the effects."""
        decision = self.context.decision
        score_name = self.score_name(scored_class)
        if decision.scale == "log":
            return self.messages.unit_log(score_name)
        if decision.scale == "log-odds":
            return self.messages.unit_log_odds(score_name)
        if decision.has_margin_scores:
            return self.messages.unit_margin(score_name)
        if decision.task == "regression":
            return self.messages.unit_value(score_name)
        return self.messages.unit_points(score_name)

    def format_value(self, column: str, value: object, *, exact: bool = False) -> str:
        text = self.formatter.value(column, value, exact=exact)
        if text is None:
            return self.messages.missing()
        return text.strip() or self.messages.blank()

    def shown(self, attribution: Fact) -> str:
        """Return the feature's value, or a placeholder if it was imputed."""
        if not attribution.known:
            return self.messages.not_known()
        return self.format_value(attribution.column, attribution.value)

    def format_noun_phrase(self, attribution: Fact) -> str:
        """Return a phrase such as "low fare (£7.25)"."""
        macro = getattr(self.messages, f"noun_{self._get_quartile_variant(attribution)}")
        value = self.format_value(attribution.column, attribution.value)
        return macro(self.formatter.name(attribution.column), value)

    def format_clause(self, attribution: Fact) -> str:
        """Return a clause such as "the passenger is female" or "Fare is low (7.25)"."""
        if predicate := self._get_custom_predicate(attribution):
            return self.messages.predicate(self.subject, predicate)
        value = self.format_value(attribution.column, attribution.value)
        variant = self._get_quartile_variant(attribution)
        if value == attribution.value and variant == "plain":
            value = self._quote_if_ambiguous(value)
        macro = getattr(self.messages, f"statement_{variant}")
        return macro(self.formatter.name(attribution.column), value)

    def format_clauses(self, attributions: Sequence[Fact]) -> str:
        """Join the clauses, with one shared subject if all features have a custom predicate."""
        predicates = [self._get_custom_predicate(item) or "" for item in attributions]
        if all(predicates):
            return self.messages.predicate(self.subject, self.join_phrases(predicates))
        return self.join_phrases([self.format_clause(item) for item in attributions])

    def format_argument_clause(self, attributions: Sequence[Fact], omitted_count: int = 0) -> str:
        """Return one clause that names an argument's features and counts those omitted."""
        if all(self._get_custom_predicate(item) for item in attributions):
            clause = self.format_clauses(attributions)
            nouns = []
        else:
            clause = self.format_clause(attributions[0])
            nouns = [self.format_noun_phrase(item) for item in attributions[1:]]
        if omitted_count:
            nouns.append(self.messages.related(omitted_count))
        return self.messages.along_with(clause, self.join_phrases(nouns)) if nouns else clause

    def format_sentence(self, clause: str, first_column: str) -> str:
        """Capitalize and punctuate `clause`. A leading raw column name keeps its letter case."""
        has_label = self.formatter.get_column_label(first_column).label
        if has_label or not clause.startswith(first_column):
            clause = capitalize_first(clause)
        return self.messages.sentence(clause)

    def _get_custom_predicate(self, attribution: Fact) -> str | None:
        """Return the user's `says` text for this value, if there is one."""
        value = attribution.value
        wording = self.formatter.get_column_label(attribution.column).says
        if wording is None or isinstance(value, dict):
            return None
        if isinstance(wording, dict):
            fallback = None if value is None else wording.get("other")
            wording = get_value_label(wording, value) or fallback
        elif value is None:
            return None
        return wording and wording.replace("{}", self.format_value(attribution.column, value))

    def _get_quartile_variant(self, attribution: Fact) -> str:
        """Return the macro suffix "low", "high" or "plain". Zero and labeled values are plain."""
        if self.formatter.get_column_label(attribution.column).values or attribution.value == 0:
            return "plain"
        return attribution.standing or "plain"

    def _quote_if_ambiguous(self, text: str) -> str:
        """Quote `text` unless it is a single word."""
        is_single_word = text.replace("-", "").replace("_", "").isalnum()
        return text if is_single_word else self.messages.quoted(text)
