"""A table model on PyTorch, and its files in a model directory."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save

from t2sfast.models.table.config import WEIGHT_FILE
from t2sfast.models.table.dit import TableDiT
from t2sfast.ops import Packing, Runtime
from t2sfast.synthesis.sampler import CPU_BATCH_TOKENS, GPU_BATCH_TOKENS
from t2sfast.synthesis.statistics import TableStatistics
from t2sfast.training.initialization import fork_seeded_rng
from t2sfast.utils.model_directory import prefix_errors


def create_network(statistics: TableStatistics, seed: int) -> TableDiT:
    """Return an untrained network on the CPU, without advancing the global random number generator."""
    with fork_seeded_rng(seed):
        return TableDiT(statistics.config, torch.tensor(statistics.coloring, dtype=torch.float32))


class TorchTableModel:
    """Implements `synthesis.sampler.TableModel`."""

    def __init__(self, statistics: TableStatistics, network: TableDiT, runtime: Runtime) -> None:
        self.statistics, self.network, self.runtime = statistics, network, runtime
        self.max_batch_tokens = GPU_BATCH_TOKENS if network.basis.is_cuda else CPU_BATCH_TOKENS

    @classmethod
    def load(cls, directory: Path, runtime: Runtime, device: torch.device) -> "TorchTableModel":
        """Read what `save` wrote into `directory`, to run with `runtime` on `device`."""
        statistics = TableStatistics.load(directory)
        with prefix_errors(WEIGHT_FILE), torch.inference_mode(False):
            network = create_network(statistics, 0)
            network.load_state_dict(load_file(directory / WEIGHT_FILE))
            return cls(statistics, network.to(device), runtime)

    def save(self, directory: Path) -> None:
        """Write the table's files into the staged model `directory`."""
        self.statistics.save(directory)
        tensors = {key: value.cpu().contiguous() for key, value in self.network.state_dict().items()}
        (directory / WEIGHT_FILE).write_bytes(save(tensors))

    def compute_velocity(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        device = self.network.basis.device
        with torch.inference_mode(), torch.autocast(device.type, enabled=False):
            tensors = {name: torch.from_numpy(array).to(device) for name, array in inputs.items()}
            packing = Packing([self.statistics.config.token_count] * len(inputs["z"]), device)
            return self.network(**tensors, packing=packing, runtime=self.runtime).cpu().numpy()
