import pytest
import torch

from t2sfast.training.checkpoint import TrainingState, load_checkpoint, save_checkpoint
from tests.support.damaged_files import zero_second_half


@pytest.mark.parametrize("defect", ["weights", "step"])
def test_damaged_checkpoint_is_rejected(tmp_path, defect):
    module, path = torch.nn.Linear(32, 32), tmp_path / "flow.checkpoint"
    save_checkpoint(path, module, [], TrainingState(step=7))
    assert load_checkpoint(path, module, []).step == 7
    if defect == "weights":
        zero_second_half(path)
    else:
        path.write_bytes(path.read_bytes().replace(b'"step":"7"', b'"step":"3"'))
    with pytest.raises(ValueError, match=r"flow\.checkpoint is damaged"):
        load_checkpoint(path, module, [])
