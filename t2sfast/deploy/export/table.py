"""Export the model that `fit_df` trained."""

import copy
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from t2sfast.deploy.export import graph_transforms, tracing
from t2sfast.deploy.serialization import TABLE_FILE
from t2sfast.deploy.session import CPU_PROVIDER, ProviderConfig
from t2sfast.deploy.table import OnnxTableModel
from t2sfast.models.table.config import CALENDAR_FEATURE_COUNT
from t2sfast.models.table.dit import TableDiT
from t2sfast.ops.padded import PaddedBatch
from t2sfast.ops.runtime import Runtime
from t2sfast.synthesis.model import TorchTableModel

TEST_WINDOW_COUNT = 2


class TableWrapper(nn.Module):
    """Maps the inputs of `TableDiT` to the output `velocity`."""

    def __init__(self, network: TableDiT) -> None:
        super().__init__()
        self.network = network

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        token_count = self.network.config.token_count
        packing = PaddedBatch(torch.full_like(inputs["angle"], token_count, dtype=torch.int64), token_count)
        return {"velocity": self.network(**inputs, packing=packing, runtime=Runtime("torch", "fp32"))}


def write_table_model(model: TorchTableModel, directory: Path, export_hash: str) -> tuple[np.ndarray, np.ndarray]:
    """Write `model` into the staged `directory`. Return the outputs of the graph and of PyTorch for one input."""
    with torch.inference_mode(False):
        network = copy.deepcopy(model.network).cpu()
    window_shape = network.config.window_length, network.config.column_count
    shapes = {"z": window_shape, "angle": (), "profile": window_shape}
    shapes["calendar"] = network.config.window_length, CALENDAR_FEATURE_COUNT
    signature: tracing.Signature = {name: (torch.float32, "windows", *shape) for name, shape in shapes.items()}
    traced = tracing.trace_module(TableWrapper(network), signature)
    graph_transforms.save_optimized_model(traced, directory / TABLE_FILE, export_hash)
    model.statistics.save(directory)

    rng = np.random.default_rng(0)
    inputs = {name: rng.standard_normal((TEST_WINDOW_COUNT, *shape), np.float32) for name, shape in shapes.items()}
    exported = OnnxTableModel(directory, export_hash, ProviderConfig(CPU_PROVIDER, 1))
    reference = TorchTableModel(model.statistics, network, Runtime("torch", "fp32"))
    return exported.compute_velocity(inputs), reference.compute_velocity(inputs)
