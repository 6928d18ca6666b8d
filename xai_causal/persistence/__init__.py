"""Saving and loading of fitted explainers."""
