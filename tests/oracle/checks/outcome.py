"""The prediction, its score, the baseline and the unit."""

import numpy as np

from tests.oracle.checks import register_check
from tests.oracle.reading import match_template, parse_figure, read_template, require

NARROW_ODDS_RATIO = 1.3


def strip_row_name(text):
    return "The model" + text.partition("he model")[2]


def require_score_name(story, text):
    """Require that a phrase such as "chance of outcome = 1" names what the score measures."""
    noun, claim = read_template("[chance of|score for] {claim}", text)
    require((noun == "score for") == story.case.has_margins, f"the score is not a {noun}")
    require(story.read_claim(claim) == story.truth.scored, f"{story.truth.scored} is scored")


def require_baseline(story, figure, noun, group):
    story.require_score(figure, story.truth.baseline)
    require(bool(group) == (story.case.reference is not None), "the comparison group is wrong")
    if "average" in noun:
        case = story.case
        predictions = case.to_natural_scale(story.truth.compute_coalition_scores(()))
        mean = case.background_weights @ predictions[:, story.truth.output_index]
        parse_figure(figure).require_within(mean, mean)


def require_baseline_phrase(story, text):
    template = "{figure} [on average|at baseline][| for the comparison group]"
    require_baseline(story, *read_template(template, text))


@register_check("PredictedClass")
def check_predicted_class(story, sentence):
    text = strip_row_name(sentence.text)
    claim, is_narrow = read_template("The model predicts {claim}[|, narrowly].", text)
    story.require_prediction(claim)
    if is_narrow:
        case = story.case
        scores = story.truth.scores
        if case.score_threshold is None:
            pair = np.sort(case.to_natural_scale(scores))[-2:]
        else:
            probabilities = case.to_natural_scale(np.array([scores[0], case.score_threshold]))
            pair = probabilities / (1 - probabilities)
        require(pair.max() < NARROW_ODDS_RATIO * pair.min(), "the margin is not narrow")


@register_check("PredictedValue")
def check_predicted_value(story, sentence):
    text = strip_row_name(sentence.text)
    figure, _ = read_template("The model predicts {figure}[| for outcome].", text)
    story.require_score(figure, story.truth.score)


@register_check("ClassScore")
def check_class_score(story, sentence):
    name, figure, comparison = read_template(
        "It puts the {text} at {figure}, {text}.", sentence.text
    )
    if name == "chance of that":
        require(story.truth.scored == story.truth.claim, "the score is another class's")
    else:
        require_score_name(story, name)
    story.require_score(figure, story.truth.score)
    if groups := match_template("which is about the [|comparison group's ]average", comparison):
        require_baseline(story, figure, "average", *groups)
    else:
        require_baseline_phrase(story, *read_template("against {text}", comparison))


@register_check("LabelShare")
def check_label_share(story, sentence):
    template = (
        "It gives only labels, so a chance here is the share of rows that get {claim}: {text}."
    )
    claim, baseline = read_template(template, sentence.text)
    require(story.case.outputs_labels_only, "the model gives scores")
    require(story.read_claim(claim) == story.truth.scored, f"{story.truth.scored} is scored")
    require_baseline_phrase(story, baseline)


@register_check("SideOfBaseline")
def check_side_of_baseline(story, sentence):
    template = (
        "That is [above|below|about] the [average|baseline] of {figure}"
        "[| for the comparison group]."
    )
    side, noun, figure, group = read_template(template, sentence.text)
    require_baseline(story, figure, noun, group)
    if side == "about":
        story.require_score(figure, story.truth.score)
    else:
        require(side == story.truth.claim, f"it is {story.truth.claim}")


@register_check("SideOfThreshold")
def check_side_of_threshold(story, sentence):
    template = "That is {claim}, the threshold. It predicts {text}."
    claim, baseline = read_template(template, sentence.text)
    story.require_prediction(claim)
    require_baseline_phrase(story, baseline)


@register_check("Threshold")
def check_threshold(story, sentence):
    (figure,) = read_template("The decision turns at {figure}.", sentence.text)
    story.require_score(figure, story.case.score_threshold)


@register_check("LabelDisagrees")
def check_label_disagrees(story, sentence):
    template = "Here the model's label disagrees with its own probability, and the label counts."
    read_template(template, sentence.text)
    margins = story.case.compute_claim_margins(story.truth.scores)
    require(margins[story.truth.claim] < 0, "the label follows the probability")


@register_check("EffectUnit")
def check_effect_unit(story, sentence):
    case = story.case
    if not case.classes:
        unit = "changes in {text}, which multiply" if case.has_link else "amounts added to {text}"
        read_template(f"Figures are {unit}.", sentence.text)
        return
    unit = "log-odds added to" if case.has_link else "percentage points on"
    if case.has_margins:
        unit = "amounts added to"
    require_score_name(story, *read_template(f"Figures are {unit} the {{text}}.", sentence.text))


@register_check("TableTotal")
def check_table_total(story, sentence):
    name, figure = read_template("[Average|Baseline|This row] {figure}", sentence.text)
    if name == "This row":
        story.require_score(figure, story.truth.score)
    else:
        require_baseline(story, figure, name.lower(), story.case.reference is not None)


@register_check("LetterDecision")
def check_letter_decision(story, sentence):
    template = "We used an automated model to assess your case. Its result is {claim}."
    story.require_prediction(*read_template(template, sentence.text))


@register_check("LetterEstimate")
def check_letter_estimate(story, sentence):
    template = "We used an automated model to assess your case. Its estimate of {text} is {figure}."
    story.require_score(read_template(template, sentence.text)[1], story.truth.score)


@register_check("LetterEstimateSide")
def check_letter_estimate_side(story, sentence):
    template = "The main reasons that it is {claim}, most important first:"
    story.require_prediction(*read_template(template, sentence.text))
