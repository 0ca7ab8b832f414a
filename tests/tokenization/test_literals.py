from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from t2sfast.tokenization.holiday_names import HOLIDAYS, get_holiday_dates
from t2sfast.tokenization.literals import find_literals


@pytest.mark.parametrize(
    ("text", "value", "unit", "is_index"),
    [
        ("two hours", 2, "hour", False),
        ("3-day", 3, "day", False),
        ("250ms", 0.25, "second", False),
        ("5m", 5, "minute", False),
        ("half an hour", 0.5, "hour", False),
        ("two and a half weeks", 2.5, "week", False),
        ("10 business days", 10, "day", False),
        ("step 40", 40, "step", True),
        ("t=12", 12, "step", True),
        ("day 3", 3, "day", True),
        ("third day", 3, "day", True),
        ("last week", -1, "week", True),
        ("30%", 30, "percent", False),
        ("30 per cent", 30, "percent", False),
        ("3x", 3, "times", False),
        ("two thirds", 2 / 3, "fraction", False),
        ("3/4", 0.75, "fraction", False),
        ("72 bpm", 1.2, "hertz", False),
        ("4 standard deviations", 4, "sigma", False),
        ("fortnightly", 2, "week", False),
        ("halves", 0.5, "", False),
    ],
)
def test_quantity_has_value_and_unit(text, value, unit, is_index):
    (literal,) = find_literals(text)
    assert literal.value * literal.unit_factor == pytest.approx(value)
    assert (literal.start, literal.end, literal.unit, literal.is_index) == (0, len(text), unit, is_index)


@pytest.mark.parametrize(
    ("text", "hours"),
    [("14:30", 14.5), ("2 pm", 14), ("2:15 p.m.", 14.25), ("12am", 0), ("12 pm", 12), ("noon", 12), ("six pm", 18)],
)
def test_clock_time_is_in_hours(text, hours):
    assert [(x.kind, x.value) for x in find_literals(text)] == [("clock", hours)]


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("2025-03-05", {"year": 2025, "month": 3, "day": 5}),
        ("March 5th, 2025", {"year": 2025, "month": 3, "day": 5}),
        ("5 Mar", {"month": 3, "day": 5}),
        ("April 2022", {"year": 2022, "month": 4}),
        ("25/12/2024", {"year": 2024, "month": 12, "day": 25}),
        ("12/25/2024", {"year": 2024, "month": 12, "day": 25}),
        ("Q4 2023", {"year": 2023, "quarter": 4}),
        ("Black Friday", {"holiday": "Black Friday"}),
        ("xmas eve", {"holiday": "Christmas Eve"}),
    ],
)
def test_date_has_fields(text, fields):
    assert [(x.fields, x.error) for x in find_literals(text)] == [(fields, "")]


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        ("p99 latency", ["identifier"]),
        ("on wensday", ["weekday"]),
        ("2025-03-05T14:00", ["date", "clock"]),
        ("in March 20% lower", ["date", "number"]),
        ("a steady rise today", []),
    ],
)
def test_literal_kinds(text, kinds):
    assert [x.kind for x in find_literals(text)] == kinds


@pytest.mark.parametrize("name", HOLIDAYS)
def test_holiday_is_found_by_its_name_and_has_a_date(name):
    assert [x.fields for x in find_literals(name)] == [{"holiday": name}]
    assert {day.year for day in get_holiday_dates(name, 2025)} == {2025}


@settings(deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([*"  0135:/-.,%xİ", "step", "March", "pm", "half", "day", "two", "th"])).map("".join))
def test_literals_are_ordered_and_disjoint(text):
    bounds = [0, *(bound for x in find_literals(text) for bound in (x.start, x.end)), len(text)]
    assert all(first <= second for first, second in pairwise(bounds))


def test_quarter_mark_is_not_fraction_of_step():
    literal = find_literals("the three-quarter mark")[0]
    assert (literal.value, literal.unit) == (3, "quarter")
