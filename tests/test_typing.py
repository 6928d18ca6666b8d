"""The exports that a type checker sees are those that exist at run time."""

import ast
from pathlib import Path

import xai_causal as xc


def test_each_export_is_imported_for_type_checkers():
    module = ast.parse(Path(xc.__file__).read_text(encoding="utf-8"))
    (type_checking_block,) = (node for node in module.body if isinstance(node, ast.If))
    modules = {alias.name: node.module for node in type_checking_block.body for alias in node.names}
    assert modules == {name: getattr(xc, name).__module__ for name in xc.__all__}
