import numpy as np

from t2sfast.plotting.fan_chart import INTERVAL_COLORS
from tests.support.forecasters import NOISY_SINE, load_forecaster


def test_fan_chart_plots_history_mean_and_intervals():
    forecast = load_forecaster().predict(NOISY_SINE)
    (axes,) = forecast.plot().axes
    expected_lines = [NOISY_SINE[-96:].tolist(), [NOISY_SINE[-1], *forecast.mean]]
    assert [line.get_ydata().tolist() for line in axes.lines] == expected_lines
    for polygon, percent in zip(axes.collections, INTERVAL_COLORS, strict=True):
        assert np.isin(forecast.quantile(0.5 + percent / 200), polygon.get_paths()[0].vertices).all()
