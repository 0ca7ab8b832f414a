"""Load, run and save the pretrained forecaster in PyTorch."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from t2sfast.forecasting.features.inputs import NetworkInputs
from t2sfast.forecasting.pretrained import PretrainedEngine
from t2sfast.forecasting.serialization import (
    FORECASTER_FORMAT,
    PRETRAINED_KIND,
    WEIGHTS_FILE,
    read_weights,
    write_arrays,
)
from t2sfast.models.forecast.config import NetworkConfig
from t2sfast.models.forecast.model import ForecastModel
from t2sfast.ops import Runtime
from t2sfast.training.initialization import fork_seeded_rng
from t2sfast.utils.model_directory import PathLike


class TorchEngine(PretrainedEngine):
    def __init__(self, model: ForecastModel, context: int, device: torch.device) -> None:
        super().__init__(model.config, context, device.type == "cuda")
        self.model, self.device = model.to(device).requires_grad_(False), device
        self.runtime = Runtime.resolve(device, "fp32")

    @classmethod
    def load(cls, directory: Path, config: dict[str, Any], device: torch.device) -> Self:
        with fork_seeded_rng(0), torch.inference_mode(False):
            model = ForecastModel(NetworkConfig(**config["network"]))
            model.load_state_dict({name: torch.from_numpy(array) for name, array in read_weights(directory).items()})
            return cls(model, config["context"], device)

    def save(self, directory: PathLike, config: dict[str, Any], dtype: type = np.float32) -> None:
        weights = {name: tensor.cpu().numpy().astype(dtype) for name, tensor in self.model.state_dict().items()}
        with FORECASTER_FORMAT.write(directory, PRETRAINED_KIND, config | {"network": asdict(self.config)}) as path:
            write_arrays(path / WEIGHTS_FILE, weights)

    def _to_tensors(self, *arrays: np.ndarray) -> list[torch.Tensor]:
        return [torch.from_numpy(array).to(self.device) for array in arrays]

    @torch.inference_mode()
    def run_quantile_network(self, inputs: NetworkInputs) -> tuple[np.ndarray, np.ndarray]:
        quantiles, embedding = self.model.quantile_network(*self._to_tensors(*inputs), self.runtime)
        return quantiles.cpu().numpy(), embedding.cpu().numpy()

    @torch.inference_mode()
    def run_denoiser(self, features: np.ndarray, embedding: np.ndarray, z: np.ndarray, angle: float) -> np.ndarray:
        tensors = self._to_tensors(z, np.full((1, 1), angle, np.float32), features, embedding)
        return self.model.denoiser(*tensors, self.runtime.backend).cpu().numpy()
