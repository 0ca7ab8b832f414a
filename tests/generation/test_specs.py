import numpy as np
import pytest

import t2sfast
from t2sfast.specification.series_spec import Component
from tests.specification.support import NO_NOISE, create_spec

LEVEL = {"kind": "level", "value": 100}
NOISY = create_spec(LEVEL, {"kind": "noise", "std": 2}, {"kind": "spike", "to": 200})
WEEKEND_OUTAGE = {"kind": "window", "flags": ["repeat"], "to": 0, "at": {"part": "weekend"}}


def continue_history(spec, history, length, **options):
    known = np.append(history, np.full(length, np.nan))
    values = t2sfast.generate(spec, len(known), seed=0, known=known, **options)
    np.testing.assert_array_equal(values[: len(history)], history)
    return values[len(history) :]


def test_row_does_not_depend_on_batch():
    batch = t2sfast.generate(["rises", create_spec({"kind": "walk"}), NOISY], [24, 500, 96], 3, seed=1)
    assert t2sfast.generate(NOISY, 96, 2, seed=1, first_row=2) == pytest.approx(batch[2][:2], abs=0.01)


def test_stream_matches_generate():
    streamed = list(t2sfast.Generator.from_pretrained().stream([(NOISY, 48), (NOISY, 96)], seed=1))
    for actual, expected in zip(streamed, t2sfast.generate(NOISY, [48, 96], seed=1), strict=True):
        assert actual == pytest.approx(expected, abs=0.01)


def test_samples_differ_only_in_what_is_left_open():
    values = t2sfast.generate(NOISY, 96, 16, seed=0)
    assert (values.max(1) == 200).all()
    assert len(set(values.argmax(1))) > 8
    assert np.abs(np.corrcoef(np.where(values == 200, 100, values)) - np.eye(16)).max() < 0.5
    assert np.array_equal(values, t2sfast.generate(NOISY, 96, 16, seed=0))
    assert not np.array_equal(values, t2sfast.generate(NOISY, 96, 16, seed=1))


def test_points_and_limits_hold_on_free_form_shape():
    shape, point = {"kind": "shape", "text": "rises from 0 to 20"}, {"kind": "point", "at": 12, "value": 9.17}
    values = t2sfast.generate(create_spec(shape, point, {"kind": "limit", "high": 15}), 48, 4, seed=0)
    assert (values[:, 11] == np.float32(9.17)).all()
    assert values.max() == 15


def test_small_variation_on_large_level_is_resolved():
    values = t2sfast.generate(create_spec({"kind": "level", "value": 1e9}, {"kind": "noise", "std": 1}), 200, seed=0)
    assert values.std() == pytest.approx(1)


def test_call_calendar_overrides_spec_calendar_without_modifying_spec():
    spec = create_spec(LEVEL, WEEKEND_OUTAGE, start="2025-03-03", freq="D")
    text = spec.to_json()
    assert np.flatnonzero(t2sfast.generate(spec, 7, seed=0) == 0).tolist() == [5, 6]
    assert np.flatnonzero(t2sfast.generate(spec, 7, seed=0, start="2025-03-07") == 0).tolist() == [1, 2]
    assert spec.to_json() == text


def test_call_start_keeps_time_zone_suffix():
    spec = create_spec(LEVEL, {"kind": "spike", "to": 200, "at": {"weekday": "Sunday", "time": "09:00"}})
    assert t2sfast.generate(spec, 48, seed=0, start="2025-03-29[Europe/Paris]", freq="h").argmax() == 24 + 8


def test_error_in_edited_spec_names_row_and_field():
    spec = create_spec(LEVEL)
    spec.components.append(Component("noise", arguments={"std": [-1]}))
    with pytest.raises(ValueError, match=r"row 1.*components\[1\]\.std"):
        t2sfast.generate([NOISY, spec], 96)


def test_relative_shift_refers_to_known_level():
    history = 40 + np.random.default_rng(0).normal(0, 0.5, 100)
    values = continue_history(create_spec({"kind": "shift", "times": 1.5}), history, 100)
    assert values.mean() == pytest.approx(60, abs=1)
    assert values.std() == pytest.approx(0.5, rel=0.4)


def test_known_cycle_continues_in_phase_around_event():
    cycle = 50 + 20 * np.sin(np.arange(168) * np.pi / 12)
    values = continue_history(create_spec({"kind": "spike", "to": 200, "at": 10}), cycle[:120], 48)
    assert values[9] == 200
    assert np.delete(values, 9) == pytest.approx(np.delete(cycle[120:], 9), abs=1.5)


def test_calendar_starts_at_first_known_point():
    values = continue_history(create_spec(WEEKEND_OUTAGE), np.full(10, 30.0), 7, start="2025-03-03", freq="D")
    assert values.tolist() == [30, 30, 0, 0, 30, 30, 30]


def test_limit_holds_in_gap_between_known_values():
    known = np.concatenate([np.full(20, 10.0), np.full(20, np.nan), np.full(20, 1.0)])
    spec = create_spec({"kind": "noise", "std": 3}, {"kind": "limit", "flags": ["positive", "integer"]})
    values = t2sfast.generate(spec, 60, 4, seed=0, known=known)
    assert values.min() >= 0
    assert not (values % 1).any()


def test_compose_applies_ratio_to_preceding_fragment():
    halving = create_spec({"kind": "trend", "times": 0.5}, NO_NOISE)
    values = t2sfast.compose([(create_spec(LEVEL, NO_NOISE), 20), (halving, 20)], seed=0)
    assert values[[0, 19, 39]] == pytest.approx([100, 100, 50])


def test_compose_continues_calendar_across_fragments():
    spec = create_spec(LEVEL, WEEKEND_OUTAGE)
    values = t2sfast.compose([(spec, 4), (spec, 10)], seed=0, start="2025-03-03", freq="D")
    assert np.flatnonzero(values == 0).tolist() == [5, 6, 12, 13]


def test_edit_adds_event_and_keeps_other_points():
    original = 50 + np.random.default_rng(0).normal(size=60)
    edited = t2sfast.edit(original, create_spec({"kind": "spike", "to": 90, "at": 30}), 1, seed=0)
    assert edited[29] == pytest.approx(90)
    assert np.delete(edited, 29) == pytest.approx(np.delete(original, 29))


def test_edit_applies_ratio_to_original_values():
    original = 50 + 10 * np.random.default_rng(0).normal(size=60)
    edited = t2sfast.edit(original, create_spec({"kind": "window", "times": 2, "from": 11, "until": 20}), 1, seed=0)
    assert edited / original == pytest.approx([1] * 10 + [2] * 10 + [1] * 40)


def test_parsed_spec_generates_same_series_as_caption():
    caption = "around 40 with a spike to 95 at step 30"
    spec = t2sfast.SeriesSpec.from_json(t2sfast.parse_caption(caption, 96).to_json())
    np.testing.assert_array_equal(t2sfast.generate(spec, 96, seed=0), t2sfast.generate(caption, 96, seed=0))


def test_assumed_start_is_reported_as_warning():
    with pytest.warns(UserWarning, match="there is no start"):
        t2sfast.generate("around 40, and zero on Sundays", 28, seed=0, freq="D")


def test_growth_beyond_float_range_is_rejected():
    with pytest.raises(ValueError, match="range"):
        t2sfast.generate(create_spec({"kind": "trend", "initial": 1, "times": 10, "every": 1}), 400, seed=0)
