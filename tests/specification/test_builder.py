import pytest

from tests.specification.support import build_from_markup


@pytest.mark.parametrize(
    ("markup", "length", "start", "freq"),
    [
        ("@calendar two weeks^for of hourly^every data", 336, None, "h"),
        ("@calendar monthly^every for three years^for", 36, None, "MS"),
        ("@calendar one day^for", 288, None, "5min"),
        ("@calendar sampled at 50 Hz^every", 500, None, "20ms"),
        ("@calendar daily^every from 2025-03-03^from", 30, "2025-03-03", "D"),
        ("@calendar from January 2022^from to December 2024^until", 36, "2022-01-01", "MS"),
    ],
)
def test_calendar_is_inferred_from_caption(markup, length, start, freq):
    spec, messages = build_from_markup(f"{markup} @level.constant exactly 5^value", length)
    assert (spec.start, spec.freq, messages) == (start, freq, [])


def test_call_calendar_overrides_caption():
    spec, _ = build_from_markup("@calendar daily^every from 2025-03-03^from @level at 5^value", 30, "2020-01-01", "h")
    assert (spec.start, spec.freq) == ("2020-01-01", "h")


def test_plain_caption_is_one_shape():
    spec, _ = build_from_markup("@trend.up rises @trend.down , then falls")
    assert spec.to_dict()["components"] == [{"kind": "shape", "flags": ["warped"], "text": "rises, then falls"}]


def test_caption_with_eight_facts_keeps_all():
    markup = (
        "@level around 40^value @trend.up , growing 10%^by @season , a daily^every cycle of amplitude 5^amplitude "
        "@window.down.repeat , 20%^by lower at weekends^at:weekend @spike.up , a spike to 95^to on Thursday^at at "
        "14:00^at @window.down.zero , an outage from step 20^from to step 25^until @noise , deviation 2^std "
        "@limit , capped at 100^high"
    )
    spec, messages = build_from_markup(markup, 168, "2025-03-03", "h")
    assert not messages
    assert [{key: x for key, x in item.items() if key != "flags"} for item in spec.to_dict()["components"]] == [
        {"kind": "level", "value": 40},
        {"kind": "trend", "times": 1.1},
        {"kind": "season", "every": "1 day", "amplitude": 5},
        {"kind": "window", "times": 0.8, "at": {"part": "weekend"}},
        {"kind": "spike", "to": 95, "at": {"weekday": "Thursday", "time": "14:00"}},
        {"kind": "window", "from": 20, "until": 25, "to": 0},
        {"kind": "noise", "std": 2},
        {"kind": "limit", "high": 100},
    ]


@pytest.mark.parametrize(
    ("prefix", "expected"), [("", ["'12', 'March 5' in the caption had no effect on the series"]), ("!prose", [])]
)
def test_unused_literals_are_quoted_except_in_long_prose(prefix, expected):
    subject = "@none The p99 that was reported for store 12 as of March 5, according to the summary by its operators,"
    assert build_from_markup(f"{prefix} {subject} @level stays at around 40^value")[1] == expected


@pytest.mark.parametrize(
    ("markup", "message"),
    [
        ("!invalid las ventas bajan", "not an English description"),
        ("@spike.up a spike on 03/04/2025^at", "'03/04/2025' can be read with the day or the month first"),
    ],
)
def test_unreadable_caption_is_rejected(markup, message):
    with pytest.raises(ValueError, match=message):
        build_from_markup(markup)


def test_time_of_a_limit_is_reported_as_unused():
    _, messages = build_from_markup("@trend.up rises to 100^to @limit , capped at 80^high from step 50^from")
    assert messages == ["'step 50' in the caption had no effect on the series"]


@pytest.mark.parametrize(
    ("end", "expected"), [("5", "17:00"), ("5:00", "17:00"), ("05:00", "05:00"), ("5 am", "05:00")]
)
def test_range_ends_after_noon_only_if_its_notation_allows(end, expected):
    spec, _ = build_from_markup(f"@window.repeat 80^to from 9:00^from to {end}^until", freq="h")
    assert spec.to_dict()["components"][0]["until"] == {"time": expected}


def test_duration_that_contradicts_the_length_gives_a_warning():
    markup = "@calendar {}^for days of hourly^every data @level around 40^value"
    assert build_from_markup(markup.format(4), length=96)[1] == []
    assert build_from_markup(markup.format(7), length=96)[1] == [
        "the caption's 7 days are 168 points, but the length is 96"
    ]
