"""A pickled built-in model refers only to an import path that never moves."""

import pickle
import pickletools

import numpy as np
import pandas as pd

from tests import zoo
from xai_causal.measure.builtin import encode


def test_the_pickle_refers_only_to_the_pinned_module():
    case, explainer, _, _ = zoo.explain_case("built in")
    content = pickle.dumps(explainer.model_)
    strings = {value for _, value, _ in pickletools.genops(content) if isinstance(value, str)}
    assert {text for text in strings if "xai_causal" in text} == {"xai_causal.measure.builtin"}
    expected = explainer.model_.predict_proba(case.X)
    np.testing.assert_array_equal(pickle.loads(content).predict_proba(case.X), expected)


def test_encode_reads_the_parameters_that_model_files_store():
    frame = pd.DataFrame({"age": [30, None], "job": ["a", "c"], "mass": [1e60, 2e60]})
    columns = {
        "age": {"kind": "number"},
        "job": {"kind": "category", "levels": ("a", "b")},
        "mass": {"kind": "number", "date_format": None, "knots": [1e60, 3e60]},
    }
    np.testing.assert_allclose(encode(frame, columns), [[30, 1, 0, 0], [np.nan, 0, 0, 0.5]])
