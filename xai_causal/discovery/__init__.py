"""Causal discovery: learn a graph over the columns of a table, with the outcome as a sink."""
