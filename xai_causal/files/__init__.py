"""Parsing of data files, including malformed ones. docs/files.md describes the behavior."""
