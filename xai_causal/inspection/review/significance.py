"""Control of the family-wise error rate over a review's whole list of findings.

Each family of tests has a part of `FAMILY_ALPHA`, which is divided equally among its tests
(Bonferroni). A leak is a near-perfect match, which needs no test.
"""

from statistics import NormalDist

DIRECTION_ALPHA = 0.01
OVERWEIGHT_ALPHA = 0.01
DRIFT_ALPHA = 0.01
SEGMENT_ALPHA = 0.02  # these tests have only half of the rows
FAMILY_ALPHA = DIRECTION_ALPHA + OVERWEIGHT_ALPHA + DRIFT_ALPHA + SEGMENT_ALPHA


def get_critical_z_score(alpha: float, test_count: int = 1) -> float:
    """Return the limit for each of `test_count` one-sided z-tests that share `alpha`."""
    return -NormalDist().inv_cdf(alpha / max(1, test_count))
