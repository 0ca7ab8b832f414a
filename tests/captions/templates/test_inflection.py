import pytest

from t2sfast.captions.templates.inflection import format_ordinal, inflect_verb


@pytest.mark.parametrize(
    "forms", ["drop drops dropped dropping", "rise rises rose rising", "rally rallies rallied rallying"]
)
def test_inflect_verb_returns_each_form(forms):
    assert [inflect_verb(forms.split()[0], form) for form in ("base", "s", "ed", "ing")] == forms.split()


@pytest.mark.parametrize("expected", ["1st", "2nd", "3rd", "4th", "11th", "12th", "13th", "21st", "112th", "122nd"])
def test_format_ordinal_appends_suffix(expected):
    assert format_ordinal(int(expected[:-2])) == expected
