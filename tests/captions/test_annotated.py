import pytest

from t2sfast.captions.annotated import AnnotationError, parse_markup
from tests.specification.support import load_tokenizer


def test_markup_is_separated_into_caption_and_labels():
    markup = "@none !server CPU @level around 40^value @window.up , then high for two^for hours at night^at:night"
    annotated = parse_markup(markup, load_tokenizer())
    parsed, caption = annotated.parsed, "CPU around 40, then high for two hours at night"
    assert (parsed.caption, parsed.domain, parsed.mode, annotated.problems) == (caption, "server", "request", [])
    assert [(x.kind, caption[x.start :].split()[0]) for x in parsed.clauses] == [
        ("none", "CPU"),
        ("level", "around"),
        ("window", "high"),
    ]
    duration, night = parsed.clauses[2].arguments
    assert parsed.clauses[2].flags == {"up", "then"}
    assert (duration.role, duration.literal.value, duration.literal.unit) == ("for", 2, "hour")
    assert (night.role, night.sense, night.literal) == ("at", "night", None)


def test_labels_do_not_depend_on_position_of_connective_or_tag():
    markups = "@trend.up rises, and @spike peaks at step^at 40", "@trend.up rises @spike , and peaks at step 40^at"
    first, second = (parse_markup(markup, load_tokenizer()).parsed for markup in markups)
    assert first == second


@pytest.mark.parametrize("markup", ["@zigzag x", "@trend.sideways x", "!moon x", "@trend 5^height", "@trend x^at:dusk"])
def test_unknown_name_is_rejected(markup):
    with pytest.raises(AnnotationError, match="unknown"):
        parse_markup(markup, load_tokenizer())


@pytest.mark.parametrize(
    ("markup", "problem"), [("@trend rises^to", "is no literal"), ("@level around 5^slope", "has no role 'slope'")]
)
def test_unusable_tag_is_dropped_and_reported(markup, problem):
    annotated = parse_markup(markup, load_tokenizer())
    assert not annotated.parsed.clauses[0].arguments
    assert problem in annotated.problems[0]
