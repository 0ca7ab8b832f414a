"""Run an exported forecaster. The host prepares the inputs and samples the noise, and the graphs run the networks."""

from pathlib import Path
from typing import Any

import numpy as np

from t2sfast.deploy.serialization import (
    EXPORT_HASH_KEY,
    FLOW_FILE,
    FORECASTER_KIND,
    MODEL_FILE,
    ONNX_FORMAT,
    PRETRAINED_FORECASTER_KIND,
    SCALER_FILE,
)
from t2sfast.deploy.session import OnnxSession, ProviderConfig, Providers
from t2sfast.forecasting.base import BaseForecaster
from t2sfast.forecasting.engine import Engine
from t2sfast.forecasting.features.inputs import NetworkInputs
from t2sfast.forecasting.legacy.engine import LegacyEngine
from t2sfast.forecasting.legacy.scaler import ForecastScaler
from t2sfast.forecasting.pretrained import PretrainedEngine
from t2sfast.models.forecast.config import TILE_LENGTH, NetworkConfig
from t2sfast.utils.model_directory import PathLike, read_kind


class OnnxPretrainedEngine(PretrainedEngine):
    def __init__(self, directory: Path, config: dict[str, Any], providers: ProviderConfig) -> None:
        super().__init__(NetworkConfig(**config["network"]), config["context"], providers.uses_cuda)
        self._quantile_session = OnnxSession(directory / MODEL_FILE, config[EXPORT_HASH_KEY], providers)
        self._flow_session = OnnxSession(
            directory / FLOW_FILE, config[EXPORT_HASH_KEY], providers, has_convolutions=True
        )

    def run_quantile_network(self, inputs: NetworkInputs) -> tuple[np.ndarray, np.ndarray]:
        outputs = self._quantile_session(inputs._asdict())
        return outputs["quantiles"], outputs["embedding"]

    def run_denoiser(self, features: np.ndarray, embedding: np.ndarray, z: np.ndarray, angle: float) -> np.ndarray:
        tiles, feature_tiles = (x.reshape(*x.shape[:2], -1, TILE_LENGTH) for x in (z, features))
        inputs = {
            "z": tiles,
            "angle": np.full((1, 1), angle, np.float32),
            "features": feature_tiles,
            "embedding": embedding,
        }
        return self._flow_session(inputs)["velocity"].reshape(z.shape)


class OnnxLegacyEngine(LegacyEngine):
    def __init__(self, directory: Path, config: dict[str, Any], providers: ProviderConfig) -> None:
        with open(directory / SCALER_FILE, "rb") as file:
            scaler = ForecastScaler.from_arrays(np.lib.npyio.NpzFile(file))
        super().__init__(scaler, config["horizon"], config["context"], providers.uses_cuda)
        self._session = OnnxSession(directory / MODEL_FILE, config[EXPORT_HASH_KEY], providers, has_convolutions=True)

    def _sample_paths(
        self, history: np.ndarray, lengths: np.ndarray, features: np.ndarray, noise: np.ndarray
    ) -> np.ndarray:
        return self._session({"history": history, "lengths": lengths, "features": features, "noise": noise})["paths"]


class OnnxForecaster(BaseForecaster):
    """Runs the output of `Forecaster.export_onnx`, with the same prediction methods and seeds.

    Args:
        folder, providers, threads: As in `OnnxGenerator`, with the same defaults.
    """

    def __init__(self, folder: PathLike, providers: Providers = None, threads: int | None = None) -> None:
        directory, provider_config = Path(folder).expanduser().absolute(), ProviderConfig(providers, threads)
        self._arguments = directory, providers, threads
        is_legacy = read_kind(directory) == FORECASTER_KIND
        with ONNX_FORMAT.read(directory, FORECASTER_KIND if is_legacy else PRETRAINED_FORECASTER_KIND) as config:
            super().__init__(config["horizon"], config["context"])
            self.columns = config["columns"]
            self._engine = (OnnxLegacyEngine if is_legacy else OnnxPretrainedEngine)(directory, config, provider_config)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments

    @property
    def engine(self) -> Engine:
        return self._engine
