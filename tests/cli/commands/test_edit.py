import io

import numpy as np
import pandas as pd


def test_span_is_one_based_and_inclusive(cli, generator, history):
    stdout = cli("edit load.csv 'a dip' --span 5:12 --strength 0.9 --seed 1").stdout
    actual = pd.read_csv(io.StringIO(stdout), converters={"y": float}).y.to_numpy()
    assert np.array_equal(actual, generator.edit(history, "a dip", 0.9, (4, 12), seed=1))
    assert np.array_equal(np.delete(actual, slice(4, 12)), np.delete(history, slice(4, 12)))
