import pytest
import torch

from t2sfast.models.t2s.config import PAPER_CONFIG
from t2sfast.models.t2s.model import T2S
from t2sfast.ops.runtime import Runtime
from t2sfast.training.loop import TrainingConfig, run_training_loop
from t2sfast.training.losses import AutoencoderObjective
from t2sfast.training.stages import create_objective


@torch.no_grad()
def compute_losses(objective, batch):
    return {name: loss.item() for name, loss in objective(batch, torch.Generator().manual_seed(0)).items()}


@pytest.mark.parametrize("stage_name", ["vae", "flow", "distil"])
def test_training_reduces_loss(stage_name, tiny_model, batch_sampler, tmp_path):
    objective = create_objective(stage_name, tiny_model, Runtime(), 0)
    for name, parameter in tiny_model.named_parameters():  # an unperturbed autoencoder or student is already optimal
        if name.startswith(("vae.up2.bias", "flow.unembed")):
            torch.nn.init.normal_(parameter, std=0.05)
    batch, config = objective.prepare_batch(batch_sampler(0), 0), TrainingConfig(3e-3, 30, warmup_steps=2)
    initial_loss = sum(compute_losses(objective, batch).values())
    assert run_training_loop(objective, lambda steps: [batch] * len(steps), config, tmp_path / "checkpoint")
    assert sum(compute_losses(objective, batch).values()) < 0.95 * initial_loss


def test_fixed_grid_has_positive_consistency_loss(batch_sampler):
    objective = AutoencoderObjective(T2S(PAPER_CONFIG), Runtime())
    corpus, tokenizer, *_ = batch_sampler.args
    batch = batch_sampler.func(corpus, tokenizer, PAPER_CONFIG.grid, 4, 0, 0)
    assert compute_losses(objective, objective.prepare_batch(batch, 0))["consistency"] > 0
