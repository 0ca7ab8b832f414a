import pytest

from t2sfast.specification.series_spec import SeriesSpec
from tests.specification.support import create_spec


def test_json_round_trip_keeps_every_field():
    source = {
        "format_version": 1,
        "domain": "server",
        "start": "2025-03-03",
        "freq": "5min",
        "components": [
            {"kind": "shape", "text": 'a "W" in °C'},
            {"kind": "window", "flags": ["repeat", "up"], "to": [0.1, 95], "for": "1.5 hours", "every": 12},
            {"kind": "spike", "at": [-1, {"weekday": "Friday", "nth": -1, "time": "14:20:07"}, {"index": "3 days"}]},
        ],
    }
    assert SeriesSpec.from_json(SeriesSpec.from_dict(source).to_json()).to_dict() == source


def test_text_shows_one_line_per_setting_and_component():
    spike = {"kind": "spike", "flags": ["up"], "to": 95, "at": {"weekday": "Thursday", "time": "14:00"}}
    assert str(create_spec(spike, {"kind": "walk"}, freq="h")) == "freq: h\nspike (up): to 95; at Thursday 14:00\nwalk"


@pytest.mark.parametrize(
    ("component", "message"),
    [
        (3, r"components\[0\] must be an object"),
        ({"kind": ["spike"]}, '"kind" is one of'),
        ({"kind": "spike", "slope": 1}, "a spike has no 'slope'"),
        ({"kind": "spike", "flags": "up"}, "flags must be a list"),
        ({"kind": "spike", "flags": ["up", "down"]}, "both down and up"),
        ({"kind": "shape"}, 'must have a "text"'),
        ({"kind": "spike", "value": 9}, "a spike has no 'value'"),
        ({"kind": "walk", "from": 9}, "a walk has no 'from'"),
        ({"kind": "spike", "to": []}, r"\.to must have 1 to"),
        ({"kind": "spike", "to": "9"}, r"\.to must be a number"),
        ({"kind": "spike", "to": True}, r"\.to must be a number"),
        ({"kind": "spike", "to": float("nan")}, r"\.to must be a number"),
        ({"kind": "spike", "count": 0}, r"\.count must be positive"),
        ({"kind": "noise", "std": -1}, r"\.std cannot be negative"),
        ({"kind": "spike", "for": "two hours"}, r"\.for must be a number of steps"),
        ({"kind": "spike", "at": {}}, r"\.at is empty"),
        ({"kind": "spike", "at": {"hour": 3}}, r"\.at\.hour is unknown"),
        ({"kind": "spike", "at": {"month": 13}}, r"\.at\.month must be"),
        ({"kind": "spike", "at": {"time": "25:00"}}, r"\.at\.time must be"),
        ({"kind": "spike", "at": {"weekday": "Funday"}}, r"\.at\.weekday must be"),
        ({"kind": "spike", "at": {"step": 3, "weekday": "Monday"}}, r"\.at"),
    ],
)
def test_invalid_component_error_names_field(component, message):
    with pytest.raises(ValueError, match=message):
        create_spec(component)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "line 1"),
        ("[]", "must be an object"),
        ('{"components": [], "length": 3}', "no field 'length'"),
        ('{"components": [], "format_version": 2}', "format 2"),
        ('{"components": [], "domain": "moon"}', "domain must be"),
        ('{"components": [], "freq": 1}', "must be text"),
    ],
)
def test_invalid_document_is_rejected(text, message):
    with pytest.raises(ValueError, match=message):
        SeriesSpec.from_json(text)
