"""Find the factors of a balanced design, such as the hours of a log or the arms of a trial.

The contingency table of two such columns is closer to independence than random sampling allows,
as when every season has each hour equally often. No other column can then cause either of them.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from xai_causal.discovery.sample import Variable

BALANCE_ALPHA = 1e-4  # The probability that any pair of a table is this balanced by chance.
MIN_ROWS_PER_CELL = 1  # Balance cannot be detected below this mean count.
MAX_COUNT_VARIATION = 0.2  # The coefficient of variation of a uniform column's level counts.


def find_design_factors(features: Sequence[Variable]) -> list[str]:
    """Return the sorted names of the features that are balanced against another feature."""
    from scipy.special import chdtr

    row_count = len(features[0].codes) if features else 0
    codes = {}
    counts = {}
    for feature in features:
        feature_codes, unique_values = pd.factorize(feature.unbinned_values)
        if 1 < len(unique_values) <= row_count / 2 and feature_codes.min() >= 0:
            codes[feature.name] = feature_codes
            counts[feature.name] = np.bincount(feature_codes)

    # In a balanced design, at least one factor of a pair has nearly uniform level counts.
    uniform_names = {
        name for name in counts if counts[name].std() < MAX_COUNT_VARIATION * counts[name].mean()
    }
    pairs = [pair for pair in combinations(codes, 2) if uniform_names.intersection(pair)]
    factors = set()
    for first, second in pairs:
        height = len(counts[first])
        width = len(counts[second])
        if height * width * MIN_ROWS_PER_CELL > row_count + height + width:
            continue
        expected = np.outer(counts[first], counts[second]).ravel() / row_count
        observed = np.bincount(codes[first] * width + codes[second], minlength=len(expected))
        # Counts are integers, so a deviation below half a row in one cell is no further evidence.
        chi_square = max(((observed - expected) ** 2 / expected).sum(), 0.25 / expected.min())
        lower_tail_probability = chdtr((height - 1) * (width - 1), chi_square)
        if lower_tail_probability * len(pairs) < BALANCE_ALPHA:
            factors |= {first, second}
    return sorted(factors)
