"""Explain many rows: a whole file, in several processes or on a cluster, or a Dask DataFrame."""

from xai_causal.batch.cluster import explain_dask
from xai_causal.batch.row_errors import Failure
from xai_causal.batch.run import Summary, explain_file

__all__ = ["Failure", "Summary", "explain_dask", "explain_file"]
