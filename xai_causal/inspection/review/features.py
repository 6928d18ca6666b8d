"""Findings on the model's use of a feature: leak, contradicted, unconfirmed and unstable.

The backing's "unconfirmed" is an absence of evidence, which a short table gives to any feature.
A finding needs evidence as well. So the outcome is regressed on two terms, the Shapley values of a
block of near-duplicates and the rest of the score. The block is overweighted if its slope is
significantly below both 1 and the slope of the rest; the latter allows for a model that is
overconfident as a whole.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from xai_causal.argumentation.backing import FeatureBacking
from xai_causal.argumentation.feature_attributions import Backing
from xai_causal.inspection.review import statements
from xai_causal.inspection.review.finding import Finding, FindingKind, select_examples
from xai_causal.inspection.review.inputs import ReviewInputs
from xai_causal.inspection.review.significance import (
    DIRECTION_ALPHA,
    OVERWEIGHT_ALPHA,
    get_critical_z_score,
)

MIN_SHARE = 0.02  # of the model's effect; a block with less is not tested
MIN_EXCESS_ERROR = 0.02  # of the squared error; an overweighted block that costs less is no finding
WEAKENED_SLOPE = 0.5  # below this slope, the scores fit better without the block's effect
VERDICT_PRECEDENCE: tuple[Backing, ...] = ("contradicted", "confirmed", "redundant", "unconfirmed")


class FeatureReview(NamedTuple):
    findings: list[Finding]
    undecided: list[str]  # the features that the rows neither confirm nor reject


class _EffectFit(NamedTuple):
    """How the effect of one block fits the outcomes of the measured rows."""

    squared_error: float
    squared_error_without: float  # with the effect subtracted from every score
    overweight_z_score: float
    weakened_z_score: float  # as above, against `WEAKENED_SLOPE` times the reference slopes
    example_indices: list[int]


def review_features(inputs: ReviewInputs) -> FeatureReview:
    findings = list(_iter_leak_findings(inputs))
    leaking_features = {name for finding in findings for name in finding.features}
    blocks = [block for block in _list_blocks(inputs) if leaking_features.isdisjoint(block)]
    overweight_limit = get_critical_z_score(OVERWEIGHT_ALPHA, len(blocks))
    undecided: list[str] = []
    for block in blocks:
        effect_fit = _fit_effect(inputs, block)
        if classified := _classify_block(inputs, block, effect_fit, len(blocks)):
            findings.append(_build_finding(inputs, block, effect_fit, *classified))
        elif effect_fit is not None and effect_fit.overweight_z_score > overweight_limit:
            continue  # the rows suffice to judge it, and it costs too little to report
        elif inputs.has_tested_outcomes:
            verdict = _get_verdict(inputs.measured.pipeline.statistics.backing, block)
            undecided += block if verdict in ("unconfirmed", "contradicted") else ()
    return FeatureReview(findings, sorted(undecided, key=lambda name: -inputs.shares[name]))


def _iter_leak_findings(inputs: ReviewInputs) -> Iterator[Finding]:
    """Yield the leaks that the model uses."""
    statistics = inputs.measured.pipeline.statistics
    for leak in statistics.context.leaks:
        if inputs.sum_shares(leak) < MIN_SHARE:
            continue
        is_leak_here = None
        if inputs.has_tested_outcomes:
            is_leak_here = all(statistics.backing[name].leak for name in leak)
        is_leak_at_fit = leak in inputs.fit_pipeline.statistics.context.leaks
        if inputs.measured.pipeline is inputs.fit_pipeline and inputs.has_tested_outcomes:
            is_leak_here = True  # these are the rows of the fit
        statement = statements.LeakFound(leak, is_leak_at_fit, is_leak_here)
        yield _build_finding(inputs, leak, None, "leak", statement)


def _list_blocks(inputs: ReviewInputs) -> list[tuple[str, ...]]:
    """Return the blocks of near-duplicates that have a material effect, without unused members."""
    schema = inputs.fit_pipeline.space.schema
    members_by_label = defaultdict(list)
    for name, label in zip(
        schema, inputs.fit_pipeline.statistics.clusters.block_labels, strict=True
    ):
        if inputs.shares[name] > 0:
            members_by_label[label].append(name)
    return [
        tuple(sorted(members, key=lambda name: -inputs.shares[name]))
        for members in members_by_label.values()
        if inputs.sum_shares(members) >= MIN_SHARE
    ]


def _classify_block(
    inputs: ReviewInputs,
    block: tuple[str, ...],
    effect_fit: _EffectFit | None,
    block_count: int,
) -> tuple[FindingKind, statements.ReviewStatement] | None:
    # Each block's direction is tested twice: on the rows kept from fit, and on these.
    direction_limit = -get_critical_z_score(DIRECTION_ALPHA, 2 * block_count)
    critical_z_score = get_critical_z_score(OVERWEIGHT_ALPHA, block_count)

    def is_contradicted(backing: Mapping[str, FeatureBacking]) -> bool:
        return any(
            item.verdict == "contradicted"
            and min(item.direction_statistic, item.adjusted_direction_statistic) < direction_limit
            for item in map(backing.__getitem__, block)
        )

    fit_backing = inputs.fit_pipeline.statistics.backing
    backing = inputs.measured.pipeline.statistics.backing
    verdict = _get_verdict(backing, block)
    was_confirmed = _get_verdict(fit_backing, block) == "confirmed"
    if inputs.has_tested_outcomes and is_contradicted(backing):
        if was_confirmed:
            return "unstable", statements.BackingLost(block, "contradicted")
        return "contradicted", statements.DirectionContradicted(block, "given")
    if is_contradicted(fit_backing) and verdict != "confirmed":
        return "contradicted", statements.DirectionContradicted(block, "fitted")

    if effect_fit is None:
        return None
    if effect_fit.squared_error_without >= (1 - MIN_EXCESS_ERROR) * effect_fit.squared_error:
        return None
    is_overweighted = effect_fit.overweight_z_score > critical_z_score
    if was_confirmed and backing is not fit_backing:
        if verdict != "confirmed" and is_overweighted:
            return "unstable", statements.BackingLost(block, "unconfirmed")
        if effect_fit.weakened_z_score > critical_z_score and _has_weakened(inputs, block[0]):
            return "unstable", statements.BackingLost(block, "weakened")
    elif verdict != "confirmed" and is_overweighted:
        return "unconfirmed", statements.EffectUnconfirmed(block)
    return None


def _has_weakened(inputs: ReviewInputs, name: str) -> bool:
    """Return whether the feature's standardized effect on the outcomes has halved since fit."""
    fit_pipeline = inputs.fit_pipeline
    fit_z_score = fit_pipeline.statistics.backing[name].direction_statistic
    z_score = inputs.measured.pipeline.statistics.backing[name].direction_statistic
    row_ratio = inputs.measured.backing_source.rows / len(fit_pipeline.sample.data)
    return fit_z_score > 0 and z_score < WEAKENED_SLOPE * fit_z_score * np.sqrt(row_ratio)


def _get_verdict(backing: Mapping[str, FeatureBacking], block: Sequence[str]) -> Backing:
    return min((backing[name].verdict for name in block), key=VERDICT_PRECEDENCE.index)


def _fit_effect(inputs: ReviewInputs, block: Sequence[str]) -> _EffectFit | None:
    """Return None if the measured rows have too few outcomes."""
    measured = inputs.measured
    if measured.table.true_outcomes is None or not inputs.has_tested_outcomes:
        return None
    outcomes = measured.table.true_outcomes[measured.sample_indices]
    is_labeled = ~np.isnan(outcomes[:, 0])
    if is_labeled.sum() < measured.backing_source.min_rows:
        return None
    outcomes = outcomes[is_labeled]
    outputs = measured.attributions.outputs[is_labeled]
    predictions = inputs.to_outcome_scale(outputs)
    remainders = inputs.to_outcome_scale(outputs - inputs.sum_effects(block)[is_labeled])
    z_scores = _test_slope(outcomes, predictions - remainders, remainders)
    if inputs.decision.task != "regression":
        remainders = remainders.clip(0, 1)
    errors = ((outcomes - predictions) ** 2).sum(axis=1)
    errors_without = ((outcomes - remainders) ** 2).sum(axis=1)
    return _EffectFit(
        squared_error=float(errors.mean()),
        squared_error_without=float(errors_without.mean()),
        overweight_z_score=z_scores[0],
        weakened_z_score=z_scores[1],
        example_indices=select_examples(
            measured.sample_indices[is_labeled], errors - errors_without
        ),
    )


def _test_slope(outcomes: np.ndarray, effects: np.ndarray, remainders: np.ndarray) -> list[float]:
    """Return the z-scores of the two tests of `_EffectFit`. Arrays are (rows, outputs).

    Each variance is the larger of the classical estimate and the sandwich estimate by row.
    """
    design = np.stack([effects, remainders], axis=-1)
    design = design - design.mean(axis=0)
    response = outcomes - outcomes.mean(axis=0)
    gram = np.einsum("rot,rou->tu", design, design)
    inverse_gram = np.linalg.pinv(gram, rcond=1e-10, hermitian=True)
    slopes = inverse_gram @ np.einsum("rot,ro->t", design, response)
    residuals = response - design @ slopes
    influences = np.einsum("rot,ro->rt", design, residuals) @ inverse_gram
    covariances = (influences.T @ influences, inverse_gram * (residuals**2).mean())

    def compute_z_score(contrast: np.ndarray, null_value: float) -> float:
        variance = max(contrast @ covariance @ contrast for covariance in covariances)
        return float((null_value - contrast @ slopes) / np.sqrt(max(variance, 1e-12)))

    z_scores = []
    for fraction in (1.0, WEAKENED_SLOPE):
        z_score = compute_z_score(np.array([1.0, 0.0]), fraction)
        if gram[1, 1] > gram[0, 0]:  # the slope of a smaller remainder is too noisy a reference
            z_score = min(z_score, compute_z_score(np.array([1.0, -fraction]), 0.0))
        z_scores.append(z_score)
    return z_scores


def _build_finding(
    inputs: ReviewInputs,
    features: tuple[str, ...],
    effect_fit: _EffectFit | None,
    kind: FindingKind,
    statement: statements.ReviewStatement,
) -> Finding:
    share = inputs.sum_shares(features)
    all_statements = [statement, statements.EffectShare(features, share)]
    if effect_fit is None:
        magnitudes = np.abs(inputs.sum_effects(features)).sum(axis=1)
        examples = select_examples(inputs.measured.sample_indices, magnitudes)
        return Finding(kind, features, share, None, tuple(all_statements), examples)

    errors = np.array([effect_fit.squared_error, effect_fit.squared_error_without])
    excess_error = float(1 - errors[1] / errors[0]) if errors[0] else None
    if not inputs.decision.has_margin_scores:  # a margin has no Brier score
        figures = np.sqrt(errors) if inputs.decision.task == "regression" else errors
        all_statements.append(statements.ErrorWithoutEffect(features, *figures.tolist()))
    return Finding(
        kind, features, share, excess_error, tuple(all_statements), effect_fit.example_indices
    )
