import time
from copy import deepcopy

import torch

from t2sfast.ops.runtime import Runtime
from t2sfast.training.stages import StageConfig, create_objective, run_stage


def test_resumed_stage_matches_uninterrupted_stage(tiny_model, batch_sampler, tmp_path):
    stage = StageConfig(name="flow", learning_rate=1e-2, steps=5, batch_size=12, echo_factor=2)

    def train_copy(file_name, deadline):
        """Return the final weights, or None if the stage stopped at `deadline`."""
        objective = create_objective(stage.name, deepcopy(tiny_model), Runtime(), 0)
        is_finished = run_stage(stage, objective, batch_sampler, tmp_path / file_name, deadline=deadline)
        return objective.state_dict() if is_finished else None

    expected, interruption_count = train_copy("uninterrupted", float("inf")), 0
    while not (actual := train_copy("resumed", time.monotonic())):
        interruption_count += 1
    assert interruption_count == 4
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-6)
