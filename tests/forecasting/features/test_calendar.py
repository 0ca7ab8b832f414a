import numpy as np
import pytest
from dateutil.easter import easter

from t2sfast.forecasting.features.calendar import compute_aligned_times, get_easter


def test_get_easter_matches_dateutil():
    years = np.arange(1900, 2200)
    assert get_easter((years - 1970) * 12).astype("M8[D]").tolist() == [easter(year) for year in years.tolist()]


@pytest.mark.parametrize(
    ("date", "expected"),
    [
        ("2024-12-25", ["2023-12-25", "2023-12-27", "2024-11-25"]),
        ("2025-04-18", ["2024-03-29", "2024-03-29", "2025-03-18"]),  # Good Friday
        ("2023-03-31", ["2022-03-31", "2022-04-01", "2023-02-28"]),
    ],
)
def test_compute_aligned_times_gives_date_weekday_and_month(date, expected):
    aligned = compute_aligned_times(np.array([date], "M8[D]").astype(float))
    assert aligned[0, :, 0].astype(int).astype("M8[D]").astype(str).tolist() == expected
