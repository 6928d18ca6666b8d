"""The statement oracle: it recomputes what an explanation prints from the table and the model.

Only `adapter.py` imports the product. It passes on each statement's kind, subjects and text, and
the checks read every figure and every claim from the text. To cover a new kind, add a function
with `@register_check("Kind")` to a module in `checks/`, and a case that prints it to `cases.py`.
"""
