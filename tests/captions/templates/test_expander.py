from collections import Counter
from random import Random

import pytest

from t2sfast.captions.templates.expander import Expander, Number, RuleReference
from t2sfast.captions.templates.grammar import load_grammar
from t2sfast.tokenization.number_roles import Role


def build_expander(directory, rules):
    (directory / "rules.txt").write_text(f"<root>\n{rules}\n")
    return Expander(load_grammar(directory), Random(0))


def test_expand_fills_slots_with_text_numbers_and_rules(tmp_path):
    expander = build_expander(tmp_path, "{it} {move} to {v}, {move:ing}\n<up>\n*rise")
    values = {"it": "load", "move": RuleReference("up"), "v": Number(Role.VALUE, 2.5)}
    assert expander.expand("root", values, "ed") == "load rose to 2.5, rising"


def test_expand_template_orders_items_and_records_slot_scopes(tmp_path):
    expander = build_expander(tmp_path, "walk :: <a#2> after <b#1:ing>\n<a>\nup :: *rise to {v}\n<b>\ndown :: *fall")
    expansion = expander.expand_template("root")
    walk, down, up = expansion.items
    assert (expansion.text, walk.text, down.text, up.text) == ("rises to {v} after falling", "walk", "down", "up")
    assert [scope[:2] for scope in expansion.scopes] == [([up], [walk, down, up])]


def test_productions_follow_weights_and_choices_are_uniform(tmp_path):
    expander = build_expander(tmp_path, "3x [x|y]\nz")
    for texts in (
        [expander.expand("root", {}) for _ in range(2000)],
        [expander.expand_template("root").text for _ in range(2000)],
    ):
        assert dict(Counter(texts)) == pytest.approx({"x": 750, "y": 750, "z": 500}, abs=70)
