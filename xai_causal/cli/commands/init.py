"""`xai-causal init`: write a config in which each inferred setting is a commented-out line."""

import re
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from xai_causal._utils.templating.environment import render_template
from xai_causal.attribution.importance import compute_feature_importance
from xai_causal.cli.inputs import load_explainer
from xai_causal.cli.output import check_output_path, write_output
from xai_causal.cli.settings import load_config
from xai_causal.errors import XaiCausalError
from xai_causal.explain.components import Components
from xai_causal.graph.structure import Edge

MAX_QUESTIONS = 5
MAX_QUESTIONS_PER_COLUMN = 2
MAX_LABELED_LEVELS = 8  # a column with more levels gets no per-level labels
_PROTECTED_WORDS = frozenset(
    [
        "age",
        "birth",
        "birthdate",
        "born",
        "citizenship",
        "disability",
        "disabled",
        "dob",
        "ethnic",
        "ethnicity",
        "foreign",
        "gender",
        "marital",
        "nationality",
        "native",
        "orientation",
        "pregnancy",
        "pregnant",
        "race",
        "religion",
        "senior",
        "sex",
    ]
)


def run_command(args: Namespace) -> None:
    check_output_path(args, args.output)
    if args.output and Path(args.output).exists():
        raise XaiCausalError(f"--output must be a new file, but {args.output} exists.")
    config = load_config(args)
    components = load_explainer(args).components
    space = components.space
    target_name = components.fit_result.graph.target
    levels_to_label = {
        name: column.get_disclosable_levels() if len(column.levels) <= MAX_LABELED_LEVELS else ()
        for name, column in space.schema.items()
        if column.is_usable
    }
    column_kinds = {name: column.kind for name, column in space.columns.items()}
    text = render_template(
        "config.toml.jinja",
        space=space,
        id_column=components.naming.column,
        rules=components.fit_result.rules,
        decision=components.predictor.decision,
        target_name=target_name,
        target=config.target and target_name,
        file={name: value for name, value in vars(config.file).items() if value is not None},
        kinds={**column_kinds, **space.left_out},
        questions=select_edges_to_confirm(components),
        worded=levels_to_label,
        protected=propose_protected_columns(space.all_columns),
    )
    write_output(text, args.output)


def propose_protected_columns(columns: Iterable[str]) -> list[str]:
    """Return the columns whose names have a word for a commonly protected characteristic."""
    proposed = []
    for column in columns:
        words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", column)
        if _PROTECTED_WORDS.intersection(map(str.lower, words)):
            proposed.append(column)
    return proposed


def select_edges_to_confirm(components: Components) -> list[Edge]:
    """Return the unconfirmed edges whose direction affects attributions most, strongest first."""
    graph = components.fit_result.graph
    importance = compute_feature_importance(
        components.attributor.main_effects, components.sample.knot_coordinates
    )
    constrained_feature_sets = [
        set(rule.facts) for rule in components.fit_result.rules if rule.kind != "order"
    ]

    def compute_impact(edge: Edge) -> float:
        max_correlation = max((abs(value) for row in edge.r for value in row), default=0)
        return max_correlation * (importance[edge.source] + importance[edge.target])

    def is_candidate(edge: Edge) -> bool:
        if edge.confirmed or edge.target == graph.target:
            return False
        endpoints = {edge.source, edge.target}
        is_constrained = any(endpoints <= features for features in constrained_feature_sets)
        return not is_constrained and compute_impact(edge) != 0

    selected_edges = []
    question_counts: Counter[str] = Counter()
    for edge in sorted(filter(is_candidate, graph.edges), key=compute_impact, reverse=True):
        endpoints = (edge.source, edge.target)
        if all(question_counts[name] < MAX_QUESTIONS_PER_COLUMN for name in endpoints):
            selected_edges.append(edge)
            question_counts.update(endpoints)
    return selected_edges[:MAX_QUESTIONS]
