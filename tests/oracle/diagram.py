"""Checks what only a page shows: statuses, edges, ranges, and the outcome of every strike."""

import json
from types import SimpleNamespace

from tests.oracle.checks import check_sentence
from tests.oracle.checks.coalitions import require_position
from tests.oracle.checks.sensitivity import require_ablation, require_stable_range
from tests.oracle.data_truth import compute_direction, find_near_duplicates
from tests.oracle.reading import Sentence, read_template, require

STATUSES_BY_UNCHANGED = {
    True: {"for": "stands", "against": "defeated"},
    False: {"for": "defeated", "against": "stands"},
    None: {"for": "undecided", "against": "undecided"},
}
MIN_BACKED_STATISTIC = -4


def find_by_class(root, name):
    return [element for element in root.iter() if name in element.get("class", "").split()]


def remove_content(element):
    tail = element.tail
    element.clear()
    element.tail = tail


def check_and_remove_diagram(story, body):
    """Check the page's own parts, and remove them, which leaves the sentences of the text."""
    for diagram in find_by_class(body, "argument"):
        for section in diagram.iter("section"):
            for point in section.iter("li"):
                _check_point(story, point, section.get("data-side"))
        if diagram.get("data-strikes"):
            _check_strikes(story, diagram)
    if not any(sentence.kind.startswith("Stable") for sentence in story.sentences):
        for ranges in find_by_class(body, "ranges"):
            for item in ranges.iter("li"):
                require_stable_range(story, item.text)
            remove_content(ranges)
    for name in ("revised", "standing", "support-edge", "toolbar", "guide"):
        for element in find_by_class(body, name):
            remove_content(element)
    for script in body.iter("script"):
        remove_content(script)


def _check_point(story, point, side):
    entry = story.entries[int(point.get("data-number")) - 1]
    features = entry.subjects.features
    support = story.truth.sign * story.read_effect(entry.text)[0]
    require(support >= 0 if side == "for" else support <= 0, f"{entry.text} is not {side}")
    status = point.get("data-status")
    require(status == STATUSES_BY_UNCHANGED[True][side], f"a point {side} is {status}")
    if find_by_class(point, "backed"):
        require(story.case.y is not None, "there are no outcomes")
        block = find_near_duplicates(story.case, features[0])
        require(compute_direction(story.case, block) > MIN_BACKED_STATISTIC, "it is contradicted")
    for edge in find_by_class(point, "support-edge"):
        source, correlation, target = (element.text for element in edge)
        source_fact, target_fact = (
            SimpleNamespace(column=_find_named_feature(text, features)) for text in (source, target)
        )
        text = f"{source} goes with {target}: {correlation}."
        subjects = SimpleNamespace(source=source_fact, target=target_fact)
        check_sentence(story, Sentence("ValueCorrelation", text, subjects))


def _find_named_feature(text, features):
    """Return the longest match, since one name can be a suffix of another."""
    return max((name for name in features if f"{name} (" in text), key=len)


def _check_strikes(story, diagram):
    table = json.loads(diagram.get("data-strikes"))
    for mask, outcome_index in table["indexByMask"].items():
        struck = [entry for bit, entry in enumerate(story.entries) if int(mask) >> bit & 1]
        features = [name for entry in struck for name in entry.subjects.features]
        text, statuses = table["outcomes"][outcome_index]
        is_unchanged = require_ablation(story, text, features)
        require(statuses == STATUSES_BY_UNCHANGED[is_unchanged], f"{text} has {statuses}")
    original = find_by_class(diagram, "revised")[0][1].text
    claim, score = read_template("With all the facts, it predicts {claim} ({text}).", original)
    require_position(story, story.truth.features, claim, score)
