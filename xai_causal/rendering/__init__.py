"""Renders explanations as text, Markdown, HTML and JSON. The wording is in `templates/`."""
