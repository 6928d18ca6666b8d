"""Utilities with no domain logic."""
