import numpy as np
import pandas as pd
import pytest

from t2sfast.data.panel import panel_of

CYCLE = 50 + 10 * np.sin(np.arange(60))


def read_with_values(values, baseline=CYCLE, dtype=np.float64):
    series = baseline.astype(dtype)
    series[10 : 10 + 5 * len(values) : 5] = values
    panel = panel_of(pd.Series(series))
    return panel.series[0].filled.sum(), panel.notes


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "values",
    [
        [-9999, -999],
        [-99, -999, -9999, 9999, 99999.9],
        [-99999.9],
        [-9999.99, -9998, -8888],
        [32767, 65535, -2147483648],
        [9.96921e36, -3.4e38, 1e20],
        [-1e6],
        [-12345, -12345],
    ],
)
def test_sentinels_are_masked(values, dtype):
    masked_count, notes = read_with_values(values, dtype=dtype)
    assert masked_count == len(values) and "treated as missing" in notes[0]


@pytest.mark.parametrize("values", [[1500], [100_000], [1e6, 1e6], [98765.4], [-500], [-1000], [-25_431.7], [900, 999]])
def test_spikes_are_kept(values):
    assert read_with_values(values) == (0, [])


def test_sentinel_is_masked_beside_a_spike_and_at_a_high_level():
    assert read_with_values([1500, -999])[0] == 1
    assert read_with_values([9999.9], CYCLE + 1000)[0] == 1


@pytest.mark.parametrize("baseline", [CYCLE * 1e22, 10.0 ** np.arange(60)])
def test_large_values_are_kept(baseline):
    assert read_with_values([], baseline) == (0, [])
