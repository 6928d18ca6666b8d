"""Decides what a comparison of two models states."""

from collections import Counter, defaultdict

import numpy as np
import pandas as pd
from scipy.special import bdtr, stdtr

from xai_causal.inspection.diff import comparison_statements as kinds
from xai_causal.inspection.diff.change_statements import list_threshold_differences
from xai_causal.inspection.diff.comparison_data import ModelComparisonData
from xai_causal.inspection.diff.model_pair import ROLES
from xai_causal.inspection.diff.wording import DiffStatement

SIGNIFICANCE_LEVEL = 0.05  # two-sided
MIN_SHARE = 0.02  # of a model's effect; smaller shares and changes of share are not stated
MAX_FLIP_DIRECTIONS = 6
MAX_DRIVERS = 3
MIN_DRIVER_FRACTION = 0.25  # of the strongest driver


def list_summary(comparison: ModelComparisonData) -> list[DiffStatement]:
    """Return how far the predictions differ, and which model is right."""
    statements: list[DiffStatement] = []
    if comparison._decision.task == "regression":
        statements += _compare_values(comparison)
    if comparison._has_decisions:
        statements += _compare_decisions(comparison)
    decisions = (pipeline.predictor.decision for pipeline in comparison._pair.pipelines)
    return statements + list_threshold_differences(*decisions)


def list_flip_details(comparison: ModelComparisonData) -> list[DiffStatement]:
    labels = comparison._decision.class_labels
    class_indices = (table.class_indices[comparison._is_flipped] for table in comparison._tables)
    counts = Counter(zip(*class_indices, strict=True))
    statements: list[DiffStatement] = [
        kinds.FlipDirection(labels[champion_index], labels[challenger_index], count)
        for (champion_index, challenger_index), count in counts.most_common(MAX_FLIP_DIRECTIONS)
    ]
    if counts and (drivers := _find_flip_drivers(comparison)):
        statements.append(kinds.FlipDrivers(drivers))
    return statements


def list_weight_changes(comparison: ModelComparisonData) -> list[DiffStatement]:
    table = comparison.importance
    gains = (table.challenger_share - table.champion_share).sort_values(key=abs, ascending=False)
    statements: list[DiffStatement] = []
    for has_gained, changes in ((True, gains), (False, -gains)):
        if names := tuple(changes.index[changes >= MIN_SHARE]):
            statements.append(kinds.WeightMoved(names, has_gained))
    for role in ROLES:
        if names := tuple(table.index[table.read_by == role]):
            statements.append(kinds.ReadByOneModel(role, names))
    return statements


def list_backing_changes(comparison: ModelComparisonData) -> list[DiffStatement]:
    """Return the differing verdicts of the features with `MIN_SHARE` in either model."""
    if not all(source.on for source in comparison._backing_sources):
        return []
    table = comparison.importance
    table = table[np.maximum(table.champion_share, table.challenger_share) >= MIN_SHARE]
    names_by_verdicts = defaultdict(list)
    for name, *verdicts in table[["champion_backing", "challenger_backing"]].itertuples():
        champion, challenger = (None if pd.isna(verdict) else verdict for verdict in verdicts)
        if champion != challenger:
            names_by_verdicts[champion, challenger].append(name)
    return [
        kinds.BackingDiffers(tuple(names), *verdicts)
        for verdicts, names in names_by_verdicts.items()
    ]


def list_leaks(comparison: ModelComparisonData) -> list[DiffStatement]:
    return [
        kinds.LeakRead(role, leak)
        for role, pipeline in zip(ROLES, comparison._backed_pipelines, strict=True)
        for leak in pipeline.statistics.context.leaks
        if (comparison.importance[role].reindex(leak) > 0).all()
    ]


def compute_metrics(comparison: ModelComparisonData) -> dict[str, float] | None:
    """Return each model's accuracy or mean absolute error, and the p-value of the difference."""
    losses = _compute_losses(comparison)
    if not losses.size:
        return None
    champion, challenger = losses.mean(axis=1).tolist()
    differences = losses[0] - losses[1]
    if comparison._decision.task == "regression":
        return {"champion": champion, "challenger": challenger, "p_value": _test_mean(differences)}
    p_value = _test_signs(differences)
    return {"champion": 1 - champion, "challenger": 1 - challenger, "p_value": p_value}


def _compute_losses(comparison: ModelComparisonData) -> np.ndarray:
    """Return the absolute errors or the 0-1 losses, (models, rows with a known outcome)."""
    outcomes = comparison._tables[0].true_outcomes
    if outcomes is None:
        return np.empty((2, 0))
    if comparison._decision.task == "regression":
        losses = np.abs(comparison.predictions[list(ROLES)].to_numpy() - outcomes).T
    else:
        class_indices = np.array([table.class_indices for table in comparison._tables])
        losses = (class_indices != comparison._true_class_indices).astype(float)
    return losses[:, ~np.isnan(outcomes[:, 0])]


def _test_signs(differences: np.ndarray) -> float:
    """Return the p-value of McNemar's exact test."""
    counts = int((differences > 0).sum()), int((differences < 0).sum())
    return min(1.0, 2 * float(bdtr(min(counts), sum(counts), 0.5)))


def _test_mean(differences: np.ndarray) -> float:
    """Return the p-value of a paired t-test, or of the sign test if there is no variance."""
    if not np.ptp(differences):
        return _test_signs(differences)
    statistic = differences.mean() / differences.std(ddof=1) * np.sqrt(len(differences))
    return 2 * float(stdtr(len(differences) - 1, -abs(statistic)))


def _compare_values(comparison: ModelComparisonData) -> list[DiffStatement]:
    predictions = comparison.predictions
    gap = kinds.PredictionGap(float((predictions.challenger - predictions.champion).abs().mean()))
    metrics = compute_metrics(comparison)
    if metrics is None:
        return [gap]
    errors = kinds.MeanErrors(metrics["champion"], metrics["challenger"])
    return [gap, errors, _select_winner(errors.challenger < errors.champion, metrics["p_value"])]


def _compare_decisions(comparison: ModelComparisonData) -> list[DiffStatement]:
    statements: list[DiffStatement] = [kinds.FlipCount(len(comparison.flips), comparison.rows)]
    counts = Counter(comparison.flips.right.dropna())
    if counts:
        statements.append(
            kinds.FlipWinners(counts["champion"], counts["challenger"], counts["neither"])
        )
    if comparison._decision.task != "regression" and (metrics := compute_metrics(comparison)):
        statements.append(kinds.Accuracies(metrics["champion"], metrics["challenger"]))
        if counts:
            is_challenger_ahead = counts["challenger"] > counts["champion"]
            statements.append(_select_winner(is_challenger_ahead, metrics["p_value"]))
    return statements


def _select_winner(is_challenger_ahead: bool, p_value: float) -> DiffStatement:
    if p_value >= SIGNIFICANCE_LEVEL:
        return kinds.BetterModel(None)
    return kinds.BetterModel("challenger" if is_challenger_ahead else "champion")


def _find_flip_drivers(comparison: ModelComparisonData) -> tuple[str | None, ...]:
    """Return the features that move flipped rows most toward the challenger's class.

    None stands for the baseline, which recalibration or class weights move.
    """
    champion, challenger = comparison._measured
    row_indices = np.flatnonzero(champion.class_indices != challenger.class_indices)
    feature_shifts = challenger.values - champion.values
    baseline_shifts = np.tile(comparison._pair.baseline_shift, (len(feature_shifts), 1, 1))
    shifts = comparison._decision.to_class_effects(np.hstack([feature_shifts, baseline_shifts]))
    toward_challenger = shifts[row_indices, :, challenger.class_indices[row_indices]]
    toward_champion = shifts[row_indices, :, champion.class_indices[row_indices]]
    totals = (toward_challenger - toward_champion).sum(axis=0)
    # Smaller totals are rounding or sampling errors, as between two thresholds on one model.
    noise_floor = MIN_SHARE * np.abs(champion.values[row_indices]).sum(axis=0).max()
    min_total = max(noise_floor, MIN_DRIVER_FRACTION * totals.max())
    names = [*comparison._pair.readers, None]
    strongest_indices = np.argsort(-totals, kind="stable")[:MAX_DRIVERS]
    return tuple(names[index] for index in strongest_indices if totals[index] > min_total)
