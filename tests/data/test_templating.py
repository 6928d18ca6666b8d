from xai_causal._utils.templating.environment import render_template
from xai_causal._utils.templating.messages import get_message_catalog


def test_edit_to_a_transitively_imported_template_is_reloaded(tmp_path):
    (tmp_path / "page.txt").write_text('{% from "outer.txt" import text %}{{ text }}')
    (tmp_path / "outer.txt").write_text('{% import "inner.txt" as a %}{% set text = a.text %}')
    for expected in ("first", "second"):
        (tmp_path / "inner.txt").write_text(f'{{% set text = "{expected}" %}}')
        assert render_template("page.txt", tmp_path) == f"{expected}\n"


def test_added_edited_and_removed_messages_are_reloaded(tmp_path):
    def render_message():
        return get_message_catalog("explanation", tmp_path).letter_reasons()

    built_in_message = render_message()
    path = tmp_path / "words" / "explanation.jinja"
    path.parent.mkdir()
    for expected in ("first", "second"):
        path.write_text(f"{{% macro letter_reasons() %}}{expected}{{% endmacro %}}")
        assert render_message() == expected
    path.unlink()
    assert render_message() == built_in_message


def test_unchanged_catalog_is_cached(tmp_path):
    assert get_message_catalog("audit", tmp_path) is get_message_catalog("audit", tmp_path)
