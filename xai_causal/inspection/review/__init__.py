"""The review of a model on held-out or later rows. `build.py` runs the tests of each kind."""
