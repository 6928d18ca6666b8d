"""Jinja, and the filters that keep users' text inert. The wording is in `templates/`."""
