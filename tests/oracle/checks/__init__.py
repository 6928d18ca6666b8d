"""One check per kind of statement. Every module of this package is imported automatically."""

import pkgutil
from importlib import import_module

from tests.oracle.reading import require

CHECKS = {}


def register_check(*kinds):
    """Register `check(story, sentence)`, which raises FalseStatementError for a false sentence."""

    def register(check):
        CHECKS.update(dict.fromkeys(kinds, check))
        return check

    return register


def check_sentence(story, sentence):
    require(sentence.kind in CHECKS, f"the oracle has no check for the kind {sentence.kind}")
    CHECKS[sentence.kind](story, sentence)


for module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{module.name}")
