import numpy as np
import pytest

from t2sfast.data.windows import extract_windows


@pytest.mark.parametrize("seed", range(20))
def test_splits_are_disjoint_in_time_across_series_and_lengths(seed):
    rng = np.random.default_rng(seed)
    times = [rng.integers(200) + rng.integers(1, 3) * np.arange(rng.integers(400, 900)) for _ in range(3)]
    series = [
        np.where(rng.random(len(series_times)) < 0.005, np.nan, series_times) for series_times in times
    ]  # each value equals its time
    windows = extract_windows(series, [7, 24, 50], int(rng.integers(1, 9)), times)
    values = windows.get_values(series)
    times_by_split = [
        np.concatenate([values[row] for row in np.flatnonzero(windows.split_index == split)]) for split in range(3)
    ]
    assert (
        times_by_split[0].max() < times_by_split[1].min() and times_by_split[1].max() < times_by_split[2].min()
    )  # also fails on a NaN
    assert len(set(zip(windows.split_index, map(len, values), strict=True))) == 9


def test_split_ratios_and_default_stride_determine_window_counts():
    windows = extract_windows([np.arange(1000.0)], [10])
    assert np.bincount(windows.split_index).tolist() == [691, 91, 191]
    assert np.bincount(extract_windows([np.arange(1000.0)], [10], target_count=1).split_index).tolist() == [70, 10, 20]
    assert set(extract_windows([np.arange(100.0)], [96], split_ratios=(100, 0, 0)).split_names) == {"train"}


def test_short_series_gives_each_split_a_window_or_raises():
    assert extract_windows([np.arange(288.0)], [96]).start.tolist() == [0, 96, 192]
    with pytest.raises(ValueError, match="too short for a window of 96"):
        extract_windows([np.arange(287.0)], [96])
    windows = extract_windows([np.arange(150.0)], [24, 96, 500])
    assert set(windows.split_index[windows.length == 24]) == {0, 1, 2} and set(
        windows.split_index[windows.length > 24]
    ) == {0}
    with pytest.raises(ValueError, match="longest run, of 50"):
        extract_windows([np.r_[np.ones(50), np.nan, np.ones(49)]], [96])
