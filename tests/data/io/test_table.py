import numpy as np
import pandas as pd
import pytest

from t2sfast.data.cells import Source
from t2sfast.data.io.table import read_table

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("name", ["t.parquet", "t.jsonl"])
def test_read_table_preserves_list_cells(tmp_path, name):
    frame, path = pd.DataFrame({"text": ["up"], "series": [list(np.arange(2000) / 8)]}), tmp_path / name
    frame.to_parquet(path) if name == "t.parquet" else frame.to_json(path, orient="records", lines=True)
    assert list(read_table(Source(path)).frame["series"].iloc[0]) == frame["series"][0]
