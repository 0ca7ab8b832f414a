import json
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest

NOTEBOOK = Path(__file__).parents[2] / "examples" / "tables.ipynb"


@pytest.mark.filterwarnings("error::t2sfast.utils.validation.RowWarning")
def test_notebook_scores_a_detector_and_reports_on_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    variables = {}
    for cell in json.loads(NOTEBOOK.read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), variables)
    plt.close("all")
    assert variables["average_precision"] > 0.8 and variables["hosts"].is_event.mean() < 0.05
    synthetic, real = pd.read_csv("synthetic.csv"), pd.read_csv("plant.csv")
    assert synthetic.power.corr(synthetic.temperature) == pytest.approx(real.power.corr(real.temperature), abs=0.05)
    assert variables["result"].verdict.split(":")[0] in Path("report.html").read_text()
