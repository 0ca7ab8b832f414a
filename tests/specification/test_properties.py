from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from t2sfast.specification.moments import SpecError
from t2sfast.specification.renderer import create_plan
from t2sfast.specification.series_spec import MOMENT_ROLES, SPEC_ROLES_BY_KIND, SeriesSpec, is_duration_role
from t2sfast.specification.timeline import Timeline
from t2sfast.tokenization.clause_labels import DOMAINS, FLAG_GROUPS, NAME_ROLES, SENSES
from tests.specification.support import create_spec, render_spec

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SETTINGS = settings(max_examples=120, deadline=None, derandomize=True, suppress_health_check=[HealthCheck.too_slow])
LEVELS = st.sampled_from([20, 0, -4, 0.5, 100, 1e9])
SIZES = st.sampled_from([2, 1, 0.5, 0.01, 3])
DURATIONS = st.sampled_from([4, 1, 2.5, "2 hours", "1 day", "1 week", "1 month", "0.25 length", "2 cycles"])
CALENDAR_MOMENTS = [{"weekday": "Friday"}, {"time": "14:30"}, {"month": 6}, {"day": -1}, {"index": "2 days"}]
MOMENTS = st.sampled_from([2, 1, -1, 20, *CALENDAR_MOMENTS]) | st.sampled_from([{"part": x} for x in SENSES[1:]])
FLAG_CHOICES = [*FLAG_GROUPS.values(), "repeat", "previous", "multiplicative", "then", "relative", "heavy reverting"]
HOURLY = {"start": "2024-01-01", "freq": "h"}


def select_value_strategy(kind, role):
    if role in MOMENT_ROLES:
        return MOMENTS
    if is_duration_role(kind, role):
        return DURATIONS
    return LEVELS if role in ("value", "initial", "to", "low", "high", "threshold") else SIZES


@st.composite
def draw_component(draw, kinds):
    kind = draw(st.sampled_from(kinds))
    groups = draw(st.lists(st.sampled_from(FLAG_CHOICES), max_size=2, unique=True))
    roles = draw(
        st.lists(st.sampled_from([x for x in SPEC_ROLES_BY_KIND[kind] if x not in NAME_ROLES]), max_size=3, unique=True)
    )
    flags = [draw(st.sampled_from(group.split())) for group in groups]
    return {"kind": kind, "flags": flags} | {role: draw(select_value_strategy(kind, role)) for role in roles}


def draw_components(*excluded_kinds):
    return st.lists(
        draw_component([x for x in SPEC_ROLES_BY_KIND if x not in ("shape", "relation", *excluded_kinds)]), max_size=3
    )


@SETTINGS
@given(draw_components(), st.sampled_from([96, 24, 3, 2]), st.sampled_from(["h", "B", "ME"]), st.sampled_from(DOMAINS))
@example([{"kind": "point", "value": 1, "at": {"month": 6}}], 96, "h", "")
@example([{"kind": "season", "at": {"month": 6}}], 96, "h", "")
@example([{"kind": "shift", "count": 3, "at": {"month": 6}}], 96, "h", "")
def test_any_specification_gives_finite_values_or_spec_error(components, length, freq, domain):
    spec = create_spec(*components, start="2024-01-01", freq=freq, domain=domain or None)
    assert SeriesSpec.from_json(spec.to_json()) == spec
    with suppress(SpecError):
        values = render_spec(spec, length)
        assert values.shape == (length,)
        assert np.isfinite(values).all()


@settings(SETTINGS, max_examples=60)
@given(draw_components("point", "limit"), st.integers(1, 96), st.floats(-3, 50))
@example([{"kind": "stuck", "from": 10, "until": 30}], 20, 7.0)
def test_stated_point_and_limits_hold_beside_any_components(components, step, value):
    point, limit = {"kind": "point", "at": step, "value": round(value, 2)}, {"kind": "limit", "low": -3, "high": 50}
    with suppress(SpecError):
        values = render_spec(create_spec(*components, point, limit, **HOURLY))
        assert values[step - 1] == round(value, 2)
        assert -3 <= values.min() <= values.max() <= 50


@pytest.mark.parametrize(
    "components",
    [
        [{"kind": "shift", "count": 1e30, "at": 5}],
        [{"kind": "spike", "count": 1e30, "at": {"part": "middle"}}],
        [{"kind": "volatility", "count": 1e30}],
        [{"kind": "season", "count": 1e30}],
        [{"kind": "season", "every": 1e-30}],
        [{"kind": "spike", "every": "1e-30 seconds"}],
        [{"kind": "spike", "every": 2}] * 1000,
        [{"kind": "level"}] * 1001,
    ],
)
def test_absurd_specification_is_rejected_before_rendering(components):
    with pytest.raises(SpecError):
        create_plan(create_spec(*components), Timeline(100, **HOURLY))


@pytest.mark.parametrize(
    ("components", "length"),
    [
        ([{"kind": "states", "for": 1e-30}], 96),
        ([{"kind": "states", "for": 1e30}], 96),
        ([{"kind": "volatility", "count": 96}], 96),
        ([{"kind": "spike", "at": 5, "to": 3}] * 1000, 96),
        *(([{"kind": kind}], length) for kind in SPEC_ROLES_BY_KIND if kind != "shape" for length in (2, 16_384)),
    ],
)
def test_extreme_specification_is_rendered(components, length):
    values = render_spec(create_spec(*components), length)
    assert values.shape == (length,)
    assert np.isfinite(values).all()
