import numpy as np
import pytest

from xai_causal.data.bins import compute_quantile_cuts


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        ([0, 10, np.nan], {}, [2.5, 5, 7.5]),
        ([0, 10], {"include_min": True, "include_max": True}, [0, 2.5, 5, 7.5, 10]),
        ([0, 10], {"method": "lower"}, [0]),
        ([0, 10], {"method": "lower", "unique": False}, [0, 0, 0]),
    ],
)
def test_quartile_cuts(values, options, expected):
    assert compute_quantile_cuts(np.array(values), 4, **options).tolist() == expected
