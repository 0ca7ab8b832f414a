import numpy as np
import pytest

from t2sfast.captions.corpus.real import DOMAIN_WEIGHTS, INTERVAL_NAMES, Window, caption_window, draw_window
from t2sfast.captions.templates.grammar import NARRATION_DIRECTORY, load_grammar
from t2sfast.data.public import (
    HOUR,
    MINUTE,
    MONASH_DATASETS,
    NAB_DOMAINS,
    TIME_MMD_DATASETS,
    WEATHER_DOMAINS,
    PublicData,
    PublicSeries,
)


def test_draw_window_skips_constant_spans_and_balances_domains() -> None:
    rng = np.random.default_rng(0)
    partly_constant = np.r_[np.zeros(50), rng.normal(size=150)]
    data = PublicData(
        [PublicSeries(rng.normal(size=50_000), "wind", 10 * MINUTE), PublicSeries(partly_constant, "taxi", HOUR)], []
    )
    windows = [window for _ in range(300) if (window := draw_window(data, 24, (10, 5), rng))]
    assert len(windows) == 300
    assert all(w.values.shape == (39,) and w.values.dtype == np.float64 and np.ptp(w.values[10:34]) for w in windows)
    assert 100 < sum(w.domain == "taxi" for w in windows) < 200
    assert {10 * MINUTE, HOUR} < {w.interval for w in windows if w.domain == "wind"}
    assert draw_window(data, 50_000, (1, 0), rng) is None


def test_caption_window_states_daily_period_only_for_periodic_span() -> None:
    rng = np.random.default_rng(0)
    periodic_window = Window(np.r_[np.full(9, 1e6), np.sin(np.arange(96) * np.pi / 12)], 9, 96, "traffic", HOUR)
    captions = [caption_window(periodic_window, rng) for _ in range(200)]
    assert any("daily" in text for text, _ in captions)
    assert all(period == pytest.approx(24, abs=0.1) for text, period in captions if period or "daily" in text)
    assert not any("1000000" in text for text, _ in captions)
    noise_window = Window(rng.normal(size=96), 0, 96, "traffic", HOUR)
    assert not any(
        period or "daily" in text for text, period in (caption_window(noise_window, rng) for _ in range(200))
    )


def test_narration_grammar_has_rule_for_every_domain_and_interval() -> None:
    domains = {
        *DOMAIN_WEIGHTS,
        *WEATHER_DOMAINS.values(),
        *NAB_DOMAINS.values(),
        *(domain for domain, _ in (MONASH_DATASETS | TIME_MMD_DATASETS).values()),
    }
    assert {f"domain-{domain}" for domain in domains} <= load_grammar(NARRATION_DIRECTORY).keys()
    assert {f"{kind}-{name}" for name in INTERVAL_NAMES.values() for kind in ("rate", "sampled")} <= load_grammar(
        NARRATION_DIRECTORY
    ).keys()
