"""Run the table model of an export."""

from pathlib import Path

import numpy as np

from t2sfast.deploy.serialization import TABLE_FILE
from t2sfast.deploy.session import OnnxSession, ProviderConfig
from t2sfast.synthesis.sampler import CPU_BATCH_TOKENS, GPU_BATCH_TOKENS
from t2sfast.synthesis.statistics import TableStatistics


class OnnxTableModel:
    """Implements `synthesis.sampler.TableModel`."""

    def __init__(self, directory: Path, export_hash: str, config: ProviderConfig) -> None:
        self.statistics = TableStatistics.load(directory)
        self.session = OnnxSession(directory / TABLE_FILE, export_hash, config)
        self.max_batch_tokens = GPU_BATCH_TOKENS if config.uses_cuda else CPU_BATCH_TOKENS

    def compute_velocity(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        return self.session(inputs)["velocity"]
