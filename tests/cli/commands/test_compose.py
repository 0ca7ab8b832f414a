from pathlib import Path

import numpy as np
import pytest


@pytest.mark.parametrize("arguments", ["stable 20 collapses 7", "stable 20 collapses --length 7", "--input in.csv"])
def test_output_matches_library(cli, generator, arguments):
    Path("in.csv").write_text("caption,length\nstable,20\ncollapses,7\n")
    actual = np.array(cli(f"compose {arguments} --seed 2").stdout.split(), np.float32)
    assert np.array_equal(actual, generator.compose([("stable", 20), ("collapses", 7)], seed=2))
