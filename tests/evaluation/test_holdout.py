import numpy as np
import pandas as pd
import pytest

from t2sfast.data.panel import panel_of
from t2sfast.evaluation.holdout import Holdout
from t2sfast.forecasting.segments import find_contiguous_segments
from tests.support.forecasters import HORIZON, NOISY_SINE, ROW_COUNT, build_frame, load_forecaster


@pytest.fixture(scope="module")
def forecaster():
    return load_forecaster()


def test_holdout_splits_all_series_at_one_time(forecaster):
    frame = pd.concat(
        [
            build_frame().assign(unique_id="a"),
            build_frame(start="2024-01-02", y=1000 * NOISY_SINE).assign(unique_id="b"),
        ]
    )
    segments = find_contiguous_segments(panel_of(frame.iloc[np.arange(len(frame)) != 220]), False)
    holdout = Holdout(segments, 24, HORIZON)
    assert (frame["ds"] >= holdout.test_start).mean() == pytest.approx(0.2, abs=0.01)
    expected = [group["y"].tolist() for _, group in frame[frame["ds"] < holdout.test_start].groupby("unique_id")]
    assert [segment.series.tolist() for segment in holdout.training_segments] == expected
    scores = holdout.compute_scores(forecaster, 20, 0)
    assert scores["model"].tolist() in (["MR-CDM", f"seasonal-naive ({period})", "linear"] for period in (12, 24))
    assert scores["mae"].between(15, 60).all() and scores["coverage"].between(0.6, 0.97).all()


def test_compute_scores_passes_history_beyond_context(forecaster, monkeypatch):
    recorded_histories, sample_paths = [], forecaster.engine.sample_paths
    monkeypatch.setattr(
        forecaster.engine,
        "sample_paths",
        lambda histories, *args, **kwargs: (
            recorded_histories.extend(histories) or sample_paths(histories, *args, **kwargs)
        ),
    )
    Holdout(find_contiguous_segments(panel_of(build_frame()), False), 24, HORIZON).compute_scores(forecaster, 2, 0)
    expected = [NOISY_SINE[:end].tolist() for end in range(192, ROW_COUNT - HORIZON + 1)]
    assert [history.values[0].tolist() for history in recorded_histories] == expected
