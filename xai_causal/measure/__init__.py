"""The import path that pickled built-in models refer to."""
