"""Measure how well `review_model` finds planted faults, and its segments against sliceline.

Each real table is cut to 3,000 rows and split at random into earlier and later halves. LightGBM, a
random forest and a linear model are trained on the earlier half, the explainer is fitted on it, and
the later half is reviewed. The faults are:

- leak: an added column copies the outcome in the earlier half, and is shuffled in the later half.
- unstable: likewise, but the column is the outcome plus noise of the same variance.
- unconfirmed: the model of `unstable`, with the column shuffled in both halves.
- contradicted: one of the three leading features, with its near-duplicates, is trained reversed.
- drift: one of them rises by a standard deviation, or takes one level in 40% of the later rows.
- weak_segment: on a random conjunction of one to three conditions that holds 5% to 20% of the later
  rows, 60% of the labels are flipped, or the outcome moves by three mean absolute errors.

A fault costs accuracy if the squared error exceeds the sound model's by 2% and by two standard
errors. It is found if a finding of its kind names its feature or, for a segment, has a Jaccard
index of at least 0.5 with it.

sliceline gets each feature's levels or terciles, and tests nothing on held-out rows. Segments are
planted in two ways: with random thresholds, and exactly on its bins. Both searches return up to
three segments of up to three conditions, and their times include the binning. Evenly spread errors
are a random 15% of the rows, or normal noise; any segment that is found in them is false.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sliceline import Slicefinder

import xai_causal as xc
from benchmarks.cases import Dataset, convert_to_categories, load_dataset
from benchmarks.measurement import format_table, measure_cpu_time
from xai_causal.data.schema import infer_schema
from xai_causal.inspection.review.conditions import build_condition_index
from xai_causal.inspection.review.segment_search import find_weak_segments, get_min_segment_size

MAX_TABLE_ROWS = 3_000
MODEL_NAMES = ("boosted", "forest", "linear")
FEATURE_KINDS = ("leak", "contradicted", "unconfirmed", "unstable")
SEGMENT_DESIGNS = {"random thresholds": False, "on sliceline's bins": True}
SEGMENT_TRIAL_COUNT = 3  # per table, model and design
MIN_JACCARD_INDEX = 0.5
TIMED_ROW_COUNT = 10_000

type Record = dict[str, Any]


@dataclass(frozen=True)
class Split:
    X: pd.DataFrame
    y: pd.Series
    X_later: pd.DataFrame
    y_later: pd.Series

    @property
    def is_regression(self) -> bool:
        return self.y.nunique() > 2


def run_benchmark(data_directory: Path) -> str:
    with warnings.catch_warnings(action="ignore"):  # the faulty models fit their outcomes badly
        records = [
            record | {"table": name}
            for name, dataset in _iter_tables(data_directory)
            for record in _evaluate_table(*dataset)
        ]
        return "\n".join([*_format_results(records), _benchmark_speed(data_directory)])


def _iter_tables(data_directory: Path) -> Iterator[tuple[str, Dataset]]:
    for name in ("Titanic", "Adult", "German credit", "Telco", "bank"):
        X, y = load_dataset(name, data_directory)
        yield name, (X, y.astype("category").cat.codes)
    for name, target in (("abalone", "Rings"), ("seoul-bike", "RentedBikeCount")):
        frame = pd.read_csv(data_directory / "ordered" / f"{name}.txt", sep="\t")
        yield name, (frame.drop(columns=target), frame[target].astype(float))


def _evaluate_table(X: pd.DataFrame, y: pd.Series) -> Iterator[Record]:
    rng = np.random.default_rng([*X.shape])
    X = convert_to_categories(X.sample(min(len(X), MAX_TABLE_ROWS), random_state=0))
    y = y[X.index].rename("target")
    half = len(X) // 2
    split = Split(X[:half], y[:half], X[half:], y[half:])
    for model_name in MODEL_NAMES:
        model = _fit_model(model_name, split.X, split.y)
        explainer = _fit_explainer(model, split.X, split.y)
        kinds = explainer.review_model(split.X_later, split.y_later).findings.kind
        counts = {
            "feature findings": kinds.isin(FEATURE_KINDS).sum(),
            "drift findings": (kinds == "drift").sum(),
            "weak segments": (kinds == "weak_segment").sum(),
        }
        yield {"test": "sound", "model": model_name} | counts
        for record in _iter_fault_records(model_name, explainer, split, rng):
            yield record | {"test": "fault", "model": model_name}
        for record in _iter_segment_records(model, split, rng):
            yield record | {"test": "segment"}


def _fit_model(model_name: str, X: pd.DataFrame, y: pd.Series) -> Any:
    is_regression = y.nunique() > 2
    if model_name == "boosted":
        booster_class = LGBMRegressor if is_regression else LGBMClassifier
        return booster_class(n_estimators=60, num_leaves=10, verbose=-1, n_jobs=1).fit(X, y)
    estimator = Ridge() if is_regression else LogisticRegression(max_iter=1000)
    if model_name == "forest":
        forest_class = RandomForestRegressor if is_regression else RandomForestClassifier
        estimator = forest_class(20, max_depth=7, max_features=0.3, random_state=0)
    preprocessor = make_column_transformer(
        (
            make_pipeline(SimpleImputer(), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    return make_pipeline(preprocessor, estimator).fit(X, y)


def _fit_explainer(model: Any, X: pd.DataFrame, y: pd.Series) -> xc.Explainer:
    return xc.Explainer(model, discovery={"bootstrap": 0}).fit(X, y)


def _predict_scores(model: Any, X: pd.DataFrame) -> np.ndarray:
    return model.predict_proba(X)[:, 1] if hasattr(model, "predict_proba") else model.predict(X)


def _iter_fault_records(
    model_name: str, sound_explainer: xc.Explainer, split: Split, rng: np.random.Generator
) -> Iterator[Record]:
    X, y, X_later, y_later = split.X, split.y, split.X_later, split.y_later
    sound_errors = (y_later - _predict_scores(sound_explainer.model_, X_later)) ** 2

    def review_fault(
        kind: str, target: Any, explainer: xc.Explainer, rows: pd.DataFrame, outcomes: pd.Series
    ) -> Record:
        increases = (outcomes - _predict_scores(explainer.model_, rows)) ** 2 - sound_errors
        findings = explainer.review_model(rows, outcomes).findings
        matching = findings[findings.kind == kind]
        if kind == "weak_segment":
            masks = [_select_rows(rows, conditions) for conditions in matching.conditions]
            is_found = _has_match(masks, target)
        else:
            is_found = any(target in facts for facts in matching.facts)
        is_costly = increases.mean() > max(2 * increases.sem(), 0.02 * sound_errors.mean())
        return {"kind": kind, "is_costly": is_costly, "is_found": is_found}

    for kind, added in (("leak", y), ("unstable", y + rng.normal(0, y.std(), len(y)))):
        X_added = X.assign(added=added)
        model = _fit_model(model_name, X_added, y)
        rows = X_later.assign(added=rng.choice(added, len(X_later)))
        yield review_fault(kind, "added", _fit_explainer(model, X_added, y), rows, y_later)
    explainer = _fit_explainer(model, X.assign(added=rng.permutation(added)), y)
    yield review_fault("unconfirmed", "added", explainer, rows, y_later)

    leading_features = sound_explainer.shapley_values(X[:200]).abs().mean().nlargest(3).index
    name = rng.choice(leading_features)
    model = _fit_model(model_name, _reverse_feature(X, y, name), y)
    yield review_fault("contradicted", name, _fit_explainer(model, X, y), X_later, y_later)

    name = rng.choice(leading_features)
    rows = X_later.assign(**{name: _shift_feature(X_later[name], rng)})
    yield review_fault("drift", name, sound_explainer, rows, y_later)

    row_mask, outcomes = _plant_segment(sound_explainer.model_, split, rng)
    yield review_fault("weak_segment", row_mask, sound_explainer, X_later, outcomes)


def _reverse_feature(X: pd.DataFrame, y: pd.Series, name: str) -> pd.DataFrame:
    """Mirror a number and its near-duplicates, or reverse the order of levels by mean outcome."""
    if X[name].dtype == "category":
        levels = y.groupby(X[name], observed=True).mean().sort_values().index.tolist()
        values = X[name].astype(object).map(dict(zip(levels, levels[::-1], strict=True)))
        return X.assign(**{name: values.astype(X[name].dtype)})
    ranks = X.select_dtypes("number").rank()
    names = ranks.columns[ranks.corrwith(ranks[name]).abs() >= 0.9]
    return X.assign(**{other: 2 * X[other].mean() - X[other] for other in names})


def _shift_feature(values: pd.Series, rng: np.random.Generator) -> pd.Series:
    if values.dtype != "category" and values.nunique() > 5:
        return values + np.ceil(values.std()) if values.dtype.kind == "i" else values + values.std()
    return values.mask(rng.random(len(values)) < 0.4, rng.choice(values.dropna().unique()))


def _bin_features(X: pd.DataFrame) -> np.ndarray:
    """Return the level or the tercile of each value."""
    codes = [
        pd.qcut(values, 3, labels=False, duplicates="drop").fillna(-1)
        if values.dtype != "category" and values.nunique() > 5
        else values.astype("category").cat.codes
        for _, values in X.items()
    ]
    return np.column_stack(codes).astype(int)


def _draw_condition(values: pd.Series, anchor: int, rng: np.random.Generator) -> np.ndarray:
    """Return the rows with the level of row `anchor`, or on its side of a random quantile."""
    if values.dtype == "category" or values.nunique() <= 5:
        return (values == values.iloc[anchor]).to_numpy()
    threshold = values.quantile(rng.uniform(0.1, 0.9))
    is_below = values.iloc[anchor] <= threshold
    return (values <= threshold if is_below else values > threshold).to_numpy()


def _plant_segment(
    model: Any, split: Split, rng: np.random.Generator, *, on_bins: bool = False
) -> tuple[np.ndarray, pd.Series]:
    """Return the segment's rows, and the later outcomes with the segment's corrupted."""
    X = split.X_later
    codes = _bin_features(X)
    row_mask = np.zeros(len(X), bool)
    while not 0.05 <= row_mask.mean() <= 0.2:
        indices = rng.choice(X.shape[1], rng.integers(1, 4), replace=False)
        anchor = rng.integers(len(X))
        masks = [
            codes[:, index] == codes[anchor, index]
            if on_bins
            else _draw_condition(X.iloc[:, index], anchor, rng)
            for index in indices
        ]
        row_mask = np.all(masks, axis=0)
    y = split.y_later
    if split.is_regression:
        return row_mask, y + 3 * (y - model.predict(split.X_later)).abs().mean() * row_mask
    return row_mask, y.mask(row_mask & (rng.random(len(y)) < 0.6), 1 - y)


def _select_rows(X: pd.DataFrame, conditions: list[Record]) -> np.ndarray:
    row_mask = np.ones(len(X), bool)
    for condition in conditions:
        values = X[condition["fact"]]
        match condition["operator"]:
            case "equals":
                row_mask &= values == condition["value"]
            case "differs":
                row_mask &= values != condition["value"]
            case "interval":
                bounds = condition.get("above", -np.inf), condition.get("at_most", np.inf)
                row_mask &= values.between(*bounds, inclusive="right")
            case _:
                row_mask &= values.isna()
    return np.asarray(row_mask)


def _has_match(masks: list[np.ndarray], expected_mask: np.ndarray) -> bool:
    return any(
        (mask & expected_mask).sum() >= MIN_JACCARD_INDEX * (mask | expected_mask).sum()
        for mask in masks
    )


def _iter_segment_records(model: Any, split: Split, rng: np.random.Generator) -> Iterator[Record]:
    X = split.X_later
    predictions = _predict_scores(model, X)
    scores = predictions if split.is_regression else np.abs(predictions - 0.5)
    for design, on_bins in SEGMENT_DESIGNS.items():
        for _ in range(SEGMENT_TRIAL_COUNT):
            row_mask, outcomes = _plant_segment(model, split, rng, on_bins=on_bins)
            losses = outcomes.to_numpy() != (predictions > 0.5)
            if split.is_regression:
                losses = np.abs(outcomes.to_numpy() - predictions)
            masks, seconds = measure_cpu_time(partial(_search_segments, X, losses, scores))
            peer_masks, peer_seconds = measure_cpu_time(partial(_run_sliceline, X, losses))
            yield {
                "design": design,
                "is_found": _has_match(masks, row_mask),
                "is_found_by_peer": _has_match(peer_masks, row_mask),
                "time_ratio": seconds / peer_seconds,
            }
    losses = np.abs(rng.normal(size=len(X))) if split.is_regression else rng.random(len(X)) < 0.15
    yield {
        "design": "even errors",
        "is_found": bool(_search_segments(X, losses, scores)),
        "is_found_by_peer": bool(_run_sliceline(X, losses)),
    }


def _search_segments(X: pd.DataFrame, losses: np.ndarray, scores: np.ndarray) -> list[np.ndarray]:
    columns = list(infer_schema(X).values())
    matrix = np.column_stack([column.encode_values(X[column.name]) for column in columns])
    index = build_condition_index(columns, matrix)
    segments = find_weak_segments(index, losses, scores, is_isolated=np.zeros(len(columns), bool))
    return [
        _select_rows(X, [item.to_dict() for item in segment.conditions]) for segment in segments
    ]


def _run_sliceline(X: pd.DataFrame, losses: np.ndarray) -> list[np.ndarray]:
    min_size = 2 * get_min_segment_size(len(X))
    codes = _bin_features(X)
    finder = Slicefinder(alpha=0.95, k=3, max_l=3, min_sup=min_size, verbose=False)
    finder.fit(codes, losses.astype(float))
    return list(finder.transform(codes).T.astype(bool)) if len(finder.top_slices_) else []


def _format_results(records: list[Record]) -> Iterator[str]:
    sound, faults, segments = (
        pd.DataFrame([record for record in records if record["test"] == test])
        for test in ("sound", "fault", "segment")
    )

    def format_count(flags: pd.Series) -> str:
        return f"{flags.sum()} of {len(flags)}"

    costly = faults[faults.is_costly]
    rows = [
        [
            kind,
            *(format_count(group.is_found[group.model == name]) for name in MODEL_NAMES),
            f"{group.is_found.mean():.0%}",
        ]
        for kind, group in [*costly.groupby("kind", sort=False), ("all", costly)]
    ]
    yield format_table(["costly faults found", *MODEL_NAMES, "all"], rows)

    means = sound.drop(columns=["test", "table"]).groupby("model").mean()
    header = [f"mean per sound model, of {sound.table.nunique()}", *means]
    yield format_table(header, means.itertuples())

    def format_counts(group: pd.DataFrame, design: str) -> str:
        trials = group[group.design == design]
        return f"{trials.is_found.sum()} / {trials.is_found_by_peer.sum()} of {len(trials)}"

    designs = list(segments.design.unique())
    rows = [
        [name, *(format_counts(group, design) for design in designs), group.time_ratio.median()]
        for name, group in [*segments.groupby("table", sort=False), ("all", segments)]
    ]
    yield format_table(["segments found, ours / sliceline", *designs, "median time ratio"], rows)


def _benchmark_speed(data_directory: Path) -> str:
    X, y = load_dataset("Adult", data_directory)
    X = convert_to_categories(X.sample(2 * TIMED_ROW_COUNT, random_state=0))
    y = y[X.index].astype("category").cat.codes
    earlier = X[:TIMED_ROW_COUNT], y[:TIMED_ROW_COUNT]
    later = X[TIMED_ROW_COUNT:], y[TIMED_ROW_COUNT:]
    rows = []
    for model_name in MODEL_NAMES:
        explainer = _fit_explainer(_fit_model(model_name, *earlier), *earlier)
        explainer.overview(X[:100])  # builds the graph and the engine's tables
        seconds = [
            measure_cpu_time(lambda method=method: method(*later).to_text())[1]
            for method in (explainer.overview, explainer.review_model)
        ]
        rows.append([model_name, *seconds, seconds[1] / seconds[0]])
    return format_table(["10,000 rows of Adult", "overview (s)", "review (s)", "ratio"], rows)
