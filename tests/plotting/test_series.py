import numpy as np
import pytest

from t2sfast.plotting import series
from t2sfast.plotting.common import save_figure

pytestmark = pytest.mark.filterwarnings("error")


def test_title_is_not_parsed_as_tex(tmp_path):
    title = r"from $5 to $\frac 10 急"
    save_figure(series.plot_series([np.arange(5.0)], [title]), tmp_path / "out.svg")
    assert title in (tmp_path / "out.svg").read_text(encoding="utf-8")


def test_footer_reports_truncated_rows_and_samples(monkeypatch):
    monkeypatch.setattr(series, "MAX_SUBPLOTS", 1)
    figure = series.plot_series([np.zeros((20, 4))] * 3, ["flat"] * 3)
    assert figure.get_supxlabel() == "Showing the first 1 of 3 rows and 16 of 20 samples"


def test_decimation_preserves_single_point_spike():
    values = np.zeros(100_003)
    values[54_321] = 1
    x, y = series.plot_series([values], ["a spike"]).axes[0].lines[0].get_data()
    assert len(x) < 10_000 and x[y.argmax()] == 54_322 and x[-1] == len(values)
