"""Checks that a text, a Markdown document and a page print the checked sentences, and no others."""

import re
from collections import Counter
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

from markdown_it import MarkdownIt

from tests.oracle.diagram import check_and_remove_diagram
from tests.oracle.reading import FIGURE_PATTERN, require, require_value

# The fixed phrases of the layouts. None says anything about the row.
LAYOUT_PHRASES = (
    "For",
    "Against",
    "Raising it",
    "Lowering it",
    "What would change it",
    "How far it can move",
    "One fact moves at a time. The model was asked at values throughout each range.",
    "The debate",
    "Each figure is the model's mean score when only the points named so far are known.",
    "Every fact",
    "Fact Value Effect Error Note",
    "Links in the data (r is the correlation)",
    "How this was made",
    "About your result",
    "The main reasons, most important first:",
    "What you can do:",
    "If any detail here is wrong or out of date, tell us,",
    "since a correction may change the result.",
    "You can also ask for a person to review the result.",
)
PROVENANCE_PATTERN = r"xai-causal \S+ · explainer \S+ · model \S+"
TABLE_KINDS = ("TableTotal", "FeatureEffect")
VOID_TAGS = ("meta", "link", "br", "hr", "input", "img")
MARKDOWN_PARSER = MarkdownIt().enable("table")


class _ElementParser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.builder = TreeBuilder()

    def handle_starttag(self, tag, attrs):
        if tag not in VOID_TAGS:
            self.builder.start(tag, dict(attrs))

    def handle_endtag(self, tag):
        if tag not in VOID_TAGS:
            self.builder.end(tag)

    def handle_data(self, data):
        self.builder.data(data)


def parse_html(html):
    parser = _ElementParser()
    parser.feed(f"<div>{html}</div>")
    return parser.builder.close()


def get_text(element):
    return " ".join(" ".join(element.itertext()).split())


def split_words(text):
    """Return the words, without the punctuation that differs between layouts."""
    return re.sub("[():]", " ", text).split()


def require_same_words(story, text, allowed_words=()):
    """Require each sentence in `text`, which may otherwise hold only words of the layout."""
    words = Counter(split_words(text))
    flat_text = " ".join(text.split())
    for sentence in story.sentences:
        if sentence.kind not in (*TABLE_KINDS, "Effect"):
            require(sentence.text in flat_text, f"{sentence.text!r} is not printed")
        words.subtract(split_words(sentence.text))
    require(not -words, f"{list(-words)} are not printed")
    layout_words = {*split_words(" ".join(LAYOUT_PHRASES)), *allowed_words}
    unknown_words = set(+words) - layout_words
    require(not unknown_words, f"{unknown_words} are printed outside any statement")


def require_heading(story, heading, effect_text):
    effect, _ = story.read_effect(effect_text)
    sign = story.truth.sign
    signs = {"For": sign, "Against": -sign, "Raising it": 1, "Lowering it": -1}
    require(effect * signs[heading] >= 0, f"{effect_text} is listed under {heading!r}")


def require_sum(story, effect_texts, expected):
    effects = [story.read_effect(text) for text in effect_texts]
    step = max(step for _, step in effects)
    # Percentages on the log scale are rounded after they are added up.
    tolerance = step * (len(effects) if story.case.scale == "log" else 1)
    total = sum(effect for effect, _ in effects)
    require(abs(total - expected) <= 1.001 * tolerance, f"{effect_texts} do not sum to {expected}")


def check_text(story, text, style):
    if style in ("brief", "letter"):
        require_same_words(story, text, ["-"])
        return
    opening, table_heading, table = text.partition("\nEvery fact\n")
    lines = []
    figures = []
    heading = None
    for line in opening.splitlines():
        heading = line if line in LAYOUT_PHRASES else heading
        if match := re.fullmatch(rf"(?:  (\d+)\. )?(.*\S) +({FIGURE_PATTERN})", line):
            is_entry = len(line) >= 94 and (match[1] or "  " in line[-12:])
            if is_entry:
                line = match[2]
                figures.append(match[3])
            if is_entry and match[1]:
                require(int(match[1]) == len(figures), f"point {match[1]} is out of order")
                require_heading(story, heading, match[3])
        lines.append(line)
    require(figures == [entry.text for entry in story.entries], f"the figures are {figures}")
    require_sum(story, figures, story.truth.score - story.truth.baseline)
    require_same_words(story, "\n".join([*lines, table_heading, table, *figures]), ["-"])


def check_markdown(story, markdown):
    require_same_words(story, get_text(parse_html(MARKDOWN_PARSER.render(markdown))))


def check_page(story, html):
    body = parse_html(html).find(".//body")
    check_and_remove_diagram(story, body)
    cards = [card for card in body.iter("div") if "point" in card.get("class", "").split()]
    require(len(cards) == len(story.entries), f"the page has {len(cards)} points")
    for card, entry in zip(cards, story.entries, strict=True):
        require(card.findtext(".//strong") == entry.text, f"{entry.text} is on another card")
        if (details := card.find("details")) is not None:
            _check_fact_table(story, details, entry)
            details.clear()
    for section in body.iter("section"):
        for figure in section.iter("strong"):
            require_heading(story, section.findtext("h2"), figure.text)
    for paragraph in body.iter("p"):
        if re.fullmatch(PROVENANCE_PATTERN, get_text(paragraph)):
            paragraph.clear()
        if match := re.fullmatch(r"The dashed line marks (\S+), where .*", get_text(paragraph)):
            story.require_score(match[1], story.case.score_threshold)
            paragraph.clear()
    point_numbers = map(str, range(1, len(cards) + 1))
    require_same_words(story, get_text(body), point_numbers)


def _check_fact_table(story, details, entry):
    features = entry.subjects.features
    count = "fact" if len(features) == 1 else f"{len(features)} facts"
    require(details.findtext("summary") == f"Show the {count}", f"the point has {count}")
    rows = list(details.iter("tr"))
    for row, feature in zip(rows, features, strict=True):
        name, value = (element.text for element in row.iter("bdi"))
        require(name == feature, f"{name} is listed in place of {feature}")
        require_value(value, story.truth.get_value(feature))
        story.require_effect(row.findtext("td"), *story.estimate_effect([feature]))
    figures = [row.findtext("td") for row in rows]
    require_sum(story, figures, story.read_effect(entry.text)[0])
