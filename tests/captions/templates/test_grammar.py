import pytest

from t2sfast.captions.preview import iterate_referenced_rules
from t2sfast.captions.templates.grammar import NARRATION_DIRECTORY, load_grammar


def test_narration_grammar_defines_every_referenced_rule():
    grammar = load_grammar(NARRATION_DIRECTORY)
    symbols = [
        symbol for productions, _ in grammar.values() for production in productions for symbol in production.symbols
    ]
    assert set() < set(iterate_referenced_rules(symbols)) <= grammar.keys()


@pytest.mark.parametrize("line", ["[a|b", "a|b", "a]"])
def test_syntax_error_reports_file_and_line(tmp_path, line):
    (tmp_path / "rules.txt").write_text(f"<root>\n{line}\n")
    with pytest.raises(ValueError, match=r"^rules\.txt:2: "):
        load_grammar(tmp_path)
