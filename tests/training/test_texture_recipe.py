from dataclasses import replace

import pytest
import torch

from t2sfast.models.t2s.texture_model import WEIGHT_FILE
from t2sfast.training import texture_recipe
from t2sfast.training.texture_losses import compute_energy_score


def test_resumed_run_without_real_data_matches_uninterrupted_run(tmp_path, monkeypatch):
    stages = tuple((replace(stage, batch_size=2), objective) for stage, objective in texture_recipe.STAGES)
    monkeypatch.setattr(texture_recipe, "STAGES", stages)
    monkeypatch.setattr(texture_recipe, "POOL_SIZE", texture_recipe.OBSERVATION_COUNT)
    options = ["--flow-steps", "2", "--score-steps", "1"]
    texture_recipe.main([str(tmp_path / "resumed"), *options, "--minutes", "0"])
    assert not (tmp_path / "resumed" / "flow").exists()
    for name in ("resumed", "uninterrupted"):
        texture_recipe.main([str(tmp_path / name), *options])
    paths = "resumed/score", "uninterrupted/score", "resumed/flow"
    resumed, uninterrupted, first_stage = ((tmp_path / path / WEIGHT_FILE).read_bytes() for path in paths)
    assert resumed == uninterrupted != first_stage


def test_data_directory_without_data_sets_is_rejected(tmp_path):
    with pytest.raises(FileNotFoundError, match="none of the public data sets"):
        texture_recipe.build_training_pool(tmp_path, 0)


@pytest.mark.parametrize(("scale", "offset"), [(0.7, 0), (1.4, 0), (1, 0.4)])
def test_energy_score_is_lowest_for_true_distribution(scale, offset):
    generated, observed = torch.randn(2000, 36, 3, generator=torch.Generator().manual_seed(0)).split([4, 32], 1)
    assert compute_energy_score(generated, observed) < compute_energy_score(scale * generated + offset, observed)
