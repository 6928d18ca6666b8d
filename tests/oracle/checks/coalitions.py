"""The conclusion, the debate and interactions, against exact coalition values."""

import numpy as np

from tests.oracle.checks import register_check
from tests.oracle.checks.backing import require_unbacked
from tests.oracle.checks.effects import compute_support_bounds, require_strongest
from tests.oracle.checks.outcome import require_score_name
from tests.oracle.reading import (
    MAX_STANDARD_ERRORS,
    match_template,
    read_template,
    require,
    require_names,
)

MIN_UNDERCUT_FRACTION = 0.25  # of the effect of the attacked point
MOVE_TEMPLATES = {
    "presumption": "Knowing nothing[], the model would predict {claim} ({text}).",
    "opening": "Going by {points}, it would predict {claim} ({text}).",
    "first objection": "Objection: going by {points}, it would predict {claim} ({text}).",
    "objection": "Objection: adding {points} turns it to {claim} ({text}).",
    "answer": "Answer: adding {points} turns it to {claim} ({text}).",
    "final answer": "Answer: with all the facts[], it predicts {claim} ({text}).",
    "all facts": "With all the facts[], it predicts {claim} ({text}).",
    "failed objection": "Objection: {points}. Even with nothing else known, "
    "it would still predict {claim} ({text}).",
}


def read_named_points(story, names, points):
    """Return the entries of `points`, and require that `names` has the top feature of each."""
    entries = story.read_points(points)
    require_names(names, [entry.subjects.features[0] for entry in entries])
    return entries


def list_features(entries):
    return [name for entry in entries for name in entry.subjects.features]


def sum_printed_support(story, entries):
    return story.truth.sign * sum(story.read_effect(entry.text)[0] for entry in entries)


def require_against(story, entries):
    for entry in entries:
        require(sum_printed_support(story, [entry]) <= 0, "its figure is for the prediction")
        require_strongest(story, entry.subjects.features, [], sign=-1)


def require_overturned_without(story, points, claim):
    removed = story.read_point_features(points)
    require(story.read_claim(claim) != story.truth.claim, "that is the prediction")
    story.require_coalition_claim(claim, [n for n in story.truth.features if n not in removed])


def require_position(story, features, claim, score_text):
    """Require the claim and the score of v(`features`). A bare score must be the claim's own."""
    truth = story.truth
    name, _, figure = score_text.rpartition(": ")
    if name:
        require_score_name(story, name)
    elif story.case.classes:
        require(story.read_claim(claim) == truth.scored, f"{figure} is another class's score")
    if set(features) == set(truth.features):
        story.require_prediction(claim)
    else:
        story.require_coalition_claim(claim, features)
    scores, errors = truth.summarize_samples(truth.compute_coalition_scores(features))
    tolerance = MAX_STANDARD_ERRORS * errors[truth.output_index] if features else 0
    story.require_score(figure, scores[truth.output_index], tolerance)


def read_move(text):
    for role, template in MOVE_TEMPLATES.items():
        if groups := match_template(template, text):
            return role, *groups
    return require(False, f"{text!r} is no move")


@register_check("MainReasons")
def check_main_reasons(story, sentence):
    template = "In short, the main [reason is|reasons are] {text} ({points})."
    reasons = read_named_points(story, *read_template(template, sentence.text)[1:])
    named = set(list_features(reasons))
    rivals = [argument for argument in story.arguments if named.isdisjoint(argument)]
    for entry in reasons:
        require_strongest(story, entry.subjects.features, rivals)


@register_check("Outweighs")
def check_outweighs(story, sentence):
    template = "In short, the other facts together outweigh {text} ({points})."
    if groups := match_template(template, sentence.text):
        objections = read_named_points(story, *groups)
        reasons = [entry for entry in story.entries if entry not in objections]
    else:
        template = "In short, {text} ({points}) [outweigh|outweighs] {text} ({points})."
        groups = read_template(template, sentence.text)
        reasons = read_named_points(story, *groups[:2])
        objections = read_named_points(story, *groups[3:])
    require_against(story, objections)
    require(sum_printed_support(story, reasons + objections) > 0, "the figures say otherwise")
    _, upper_bound = compute_support_bounds(story, list_features(reasons + objections))
    require(upper_bound > 0, "the objections are heavier")


@register_check("DefaultHolds")
def check_default_holds(story, sentence):
    template = (
        "In short, the model starts out predicting {claim}, and {text} ({points}) [is|are] "
        "not enough to change that here."
    )
    claim, names, points, _ = read_template(template, sentence.text)
    story.require_prediction(claim)
    story.require_coalition_claim(claim, [])
    require_against(story, read_named_points(story, names, points))


@register_check("NotEnough")
def check_not_enough(story, sentence):
    points, _ = read_template("{points} [is|are] not enough to change the outcome.", sentence.text)
    require_against(story, story.read_points(points))


@register_check("Hinge")
def check_hinge(story, sentence):
    template = "If the model did not know the facts in {points}, it would predict {claim}."
    require_overturned_without(story, *read_template(template, sentence.text))


@register_check("UnbackedHinge")
def check_unbacked_hinge(story, sentence):
    template = (
        "The data does not back {points}, and without [it|them] the model would predict {claim}."
    )
    points, _, claim = read_template(template, sentence.text)
    require_overturned_without(story, points, claim)
    verdicts = [item for item in story.sentences if item.kind in ("Unconfirmed", "Contradicted")]
    doubted_entries = [story.find_entry(verdict) for verdict in verdicts]
    for entry in story.read_points(points):
        require(entry in doubted_entries, "the point prints no such verdict")
        require_unbacked(story, entry.subjects.features)


@register_check("DebateMove")
def check_debate_move(story, sentence):
    role, points, claim, score = read_move(sentence.text)
    earlier_moves = [read_move(move.text) for move in story.list_preceding(sentence, "DebateMove")]
    if role in ("answer", "final answer"):
        require(earlier_moves and "objection" in earlier_moves[-1][0], "it answers no objection")
    if role in ("objection", "answer"):
        require(earlier_moves and earlier_moves[-1][2] != claim, "the claim does not turn")
        points += "".join(f" {move[1]}" for move in earlier_moves)
    is_objection = role in ("objection", "first objection")
    if role != "presumption":
        require((story.read_claim(claim) != story.truth.claim) == is_objection, "wrong side")
    is_final = role in ("final answer", "all facts")
    features = story.truth.features if is_final else story.read_point_features(points)
    require_position(story, features, claim, score)


@register_check("OtherObjection")
def check_other_objection(story, sentence):
    template = (
        "Another objection: going by {points}, it would predict {claim} ({text}). "
        "Adding {text} answers that ({text})."
    )
    points, claim, score, answer, answer_score = read_template(template, sentence.text)
    require(story.read_claim(claim) != story.truth.claim, "that is the prediction")
    require_position(story, story.read_point_features(points), claim, score)
    features = story.read_point_features(f"{points} {answer}")
    if answer == "the other facts":
        features = story.truth.features
    require_position(story, features, story.format_prediction(), answer_score)


def find_point_features(story, top_feature):
    entries = [entry for entry in story.entries if entry.subjects.features[0] == top_feature]
    require(entries, f"no point is led by {top_feature}")
    return entries[0].subjects.features


@register_check("PointInteraction")
def check_point_interaction(story, sentence):
    template = (
        "The points led by {text} and {text} give {figure} together, beyond what each gives alone."
    )
    *names, figure = read_template(template, sentence.text)
    first, second = (find_point_features(story, name) for name in names)
    effect, error = story.truth.compute_interaction(first, second)
    story.require_effect(figure, effect, MAX_STANDARD_ERRORS * error)


@register_check("Undercut")
def check_undercut(story, sentence):
    (clauses,) = read_template("It counts for less because {text}.", sentence.text)
    attackers = [fact.column for fact in sentence.subjects.facts]
    require(not story.require_facts(clauses, attackers), "the exception says more")
    features = story.find_entry(sentence).subjects.features
    weight, _ = story.estimate_effect(features)
    for attacker in attackers:
        attacker_features = find_point_features(story, attacker)
        require(attacker_features != features, "the point attacks itself")
        effect, _ = story.truth.compute_interaction(features, attacker_features)
        reduction = -np.sign(weight) * effect
        require(
            reduction >= MIN_UNDERCUT_FRACTION * abs(weight), f"the interaction is {effect:.3g}"
        )
