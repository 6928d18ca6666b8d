"""Check the direction of trusted edges on real tables whose columns have a known causal order."""

from pathlib import Path

import numpy as np
import pandas as pd

import xai_causal as xc
from benchmarks.measurement import format_table, measure_cpu_time
from tests.simulators import simulate_factor_table

SERVICES = ["PhoneService", "MultipleLines", "InternetService", "OnlineSecurity", "OnlineBackup"]
SERVICES += ["DeviceProtection", "TechSupport", "StreamingTV", "StreamingMovies"]
WEATHER = ["Temperature", "Humidity", "WindSpeed", "Visibility", "DewPointTemperature"]
WEATHER += ["SolarRadiation", "Rainfall", "Snowfall"]
SIZES = ["Length", "Diam", "Height", "Shucked", "Viscera", "Shell"]
# The tiers are model-labelled from what the columns mean.
DATASETS = {
    "ordered/forest-fires.txt": (
        "Fire",
        [
            ["Region", "month", "day"],
            ["Temperature", "RH", "Ws", "Rain"],
            ["FFMC", "DMC", "DC"],
            ["ISI", "BUI"],
            ["FWI"],
        ],
    ),
    "ordered/seoul-bike.txt": ("RentedBikeCount", [["Hour", "Season"], WEATHER]),
    "ordered/cover-type.txt": (
        "Type",
        [["Elevation", "Aspect", "Slope"], ["Shade9", "Shade12", "Shade3"]],
    ),
    "ordered/abalone.txt": ("Whole", [["Sex", "Rings"], SIZES]),
    "telco-churn.csv": (
        "Churn",
        [["gender", "SeniorCitizen"], SERVICES, ["MonthlyCharges"], ["TotalCharges"]],
    ),
}


def run_benchmark(data_directory: Path) -> str:
    counts = {
        name: _count_trusted_edges(xc.read_table(data_directory / name), target, tiers)
        for name, (target, tiers) in DATASETS.items()
    }
    counts["all"] = np.sum(list(counts.values()), axis=0).tolist()
    tier_table = format_table(
        ["table", "trusted arrows between tiers", "right", "of those, from rules"],
        [[name, *values] for name, values in counts.items()],
    )
    factor_table = format_table(
        ["columns from four factors", "seconds", "trusted arrows"],
        [[column_count, *_evaluate_factor_model(column_count)] for column_count in (30, 100, 300)],
    )
    return f"{tier_table}\n{factor_table}"


def _count_trusted_edges(frame: pd.DataFrame, target: str, tiers: list[list[str]]) -> list[int]:
    """Count the trusted edges between tiers: all, forward, and forward edges from a rule."""
    tier_indices = {name: index for index, names in enumerate(tiers) for name in names}
    edges = [
        edge
        for edge in xc.discover(frame, target).edges
        if edge.trusted
        and {edge.source, edge.target} <= tier_indices.keys()
        and tier_indices[edge.source] != tier_indices[edge.target]
    ]
    forward_edges = [
        edge for edge in edges if tier_indices[edge.source] < tier_indices[edge.target]
    ]
    return [len(edges), len(forward_edges), sum(edge.origin == "rule" for edge in forward_edges)]


def _evaluate_factor_model(column_count: int) -> list[float]:
    frame = simulate_factor_table(column_count)
    graph, seconds = measure_cpu_time(lambda: xc.discover(frame, "y"))
    return [seconds, sum(edge.trusted and edge.target != "y" for edge in graph.edges)]
