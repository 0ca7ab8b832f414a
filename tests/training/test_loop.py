import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import nn

from t2sfast.training.loop import TrainingConfig, run_training_loop


class LinearObjective(nn.Module):
    """For a positive batch, each optimizer step increases `x` by about the learning rate."""

    def __init__(self):
        super().__init__()
        self.x = nn.Parameter(torch.zeros(1))

    def forward(self, batch, generator):
        return {"loss": -batch * self.x.sum()}


def iterate_constant_batches(steps):
    return (1.0 for _ in steps)


def test_best_weights_survive_interruption_and_rerun(tmp_path):
    config, path = TrainingConfig(0.1, 10, warmup_steps=1, validation_count=10), tmp_path / "checkpoint"

    def train_objective(**options):
        objective = LinearObjective()
        is_finished = run_training_loop(
            objective, iterate_constant_batches, config, path, validate=lambda: abs(objective.x.item() - 0.1), **options
        )
        with safe_open(path, "pt") as file:
            return is_finished, int(file.metadata()["step"]), float(file.metadata()["score"]), objective.x.item()

    assert train_objective(deadline=0)[:2] == (False, 1)
    result = train_objective()
    assert result == (True, 10, pytest.approx(0, abs=1e-6), pytest.approx(0.1))
    assert train_objective() == result


def test_time_based_schedule_finishes():
    assert run_training_loop(LinearObjective(), iterate_constant_batches, TrainingConfig(0.1, seconds=0.05))


def test_divergence_writes_no_checkpoint(tmp_path):
    with pytest.raises(FloatingPointError):
        run_training_loop(LinearObjective(), lambda _: [float("nan")], TrainingConfig(0.1, 1), tmp_path / "checkpoint")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("defect", ["truncated", "no metadata", "newer format"])
def test_invalid_checkpoint_is_rejected(tmp_path, defect):
    path = tmp_path / "checkpoint"
    save_file({"x": torch.tensor([5.0])}, path, {"format_version": "2"} if defect == "newer format" else None)
    if defect == "truncated":
        path.write_bytes(path.read_bytes()[:10])
    with pytest.raises(ValueError, match="is not a checkpoint of format 1"):
        run_training_loop(LinearObjective(), iterate_constant_batches, TrainingConfig(0.1, 3), path)
