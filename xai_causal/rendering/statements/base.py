"""A statement is a claim about the model or the data: a kind, its subjects and its figures.

Functions named `build_*` decide which statements hold. `Statement.render_text` then formats the
fields and passes them to a macro, which only words them.

To add a kind, subclass `Statement` as a frozen dataclass in any module of `rendering`, write its
macro, and register a check of the same name in `tests/oracle/checks/`. The tests fail for a kind
that has no check.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from xai_causal.rendering.phrases import PhraseFormatter


class Statement(ABC):
    """The base class of all kinds. The fields of a subclass are its subjects and its figures."""

    @property
    def kind(self) -> str:
        return type(self).__name__

    @abstractmethod
    def render_text(self, phrases: PhraseFormatter) -> str:
        """Return the statement as one line of unescaped text."""


class Sentence(str):
    """The text of a statement. Templates use it as a string."""

    statement: Statement


def render_statement(statement: Statement, phrases: PhraseFormatter) -> Sentence:
    sentence = Sentence(statement.render_text(phrases))
    sentence.statement = statement
    return sentence


def render_statements(statements: Iterable[Statement], phrases: PhraseFormatter) -> list[Sentence]:
    return [render_statement(statement, phrases) for statement in statements]


def count_words(texts: Iterable[str]) -> int:
    """Return the word count of texts whose words are separated by single spaces."""
    return sum(text.count(" ") + 1 for text in texts)
