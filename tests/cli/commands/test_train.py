import os
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from t2sfast.generator import Generator
from t2sfast.models.t2s.serialization import load_model
from tests.support.mock_mounts import simulate_mount_point

COMMAND = "train pairs.parquet --steps 1 -o "


@pytest.fixture(autouse=True)
def mock_fit(cli, monkeypatch):
    """Replaces `Generator.fit`, and only writes a checkpoint."""
    series = list(np.random.default_rng(0).normal(size=(4, 8)))
    pd.DataFrame({"caption": "rises", "series": series, "split": "train"}).to_parquet("pairs.parquet")
    fit = Mock(side_effect=lambda *_, checkpoint, **__: (checkpoint / "flow.checkpoint").touch())
    monkeypatch.setattr(Generator, "fit", fit)
    return fit


@pytest.mark.parametrize("has_read_only_parent", [False, True])
def test_mounted_output_receives_checkpoints_and_model(cli, mock_fit, tmp_path, monkeypatch, has_read_only_parent):
    (volume := tmp_path / "volume").mkdir()
    (volume / "lost+found").mkdir()
    simulate_mount_point(monkeypatch, volume, has_read_only_parent)
    assert cli(COMMAND + "volume").status == 0
    assert mock_fit.call_args.kwargs["checkpoint"] == volume / ".checkpoints"
    assert [path.name for path in volume.glob("*/")] == ["lost+found"] and load_model(volume)


def test_unwritable_output_fails_before_training(cli, mock_fit, tmp_path, monkeypatch):
    simulate_mount_point(monkeypatch, tmp_path / "volume", has_read_only_parent=True)
    for output in "model", "pairs.parquet/model", "x" * 300:
        status, _, stderr = cli(COMMAND + output)
        assert status == 1 and "cannot write there" in stderr and not mock_fit.called


def test_second_run_to_same_output_is_refused(cli, mock_fit):
    second_results = []
    mock_fit.side_effect = lambda *_, **__: mock_fit.call_count > 1 or second_results.append(cli(COMMAND + "model"))
    assert cli(COMMAND + "model").status == 0 and "another run is writing model" in second_results[0].stderr
    assert sorted(os.listdir()) == ["model", "pairs.parquet"]


def test_revision_is_downloaded(cli, monkeypatch):
    download = Mock(side_effect=OSError("unknown revision"))
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    assert "unknown revision" in cli(COMMAND + "model --model acme/gen --revision v9").stderr
    assert download.call_args.kwargs["revision"] == "v9" and not Path("model").exists()
    assert "--scratch or --revision" in cli(COMMAND + "model --scratch --revision v9").stderr
