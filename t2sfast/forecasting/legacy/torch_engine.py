"""Load, run and save a forecaster of release 0.1.0 in PyTorch."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors.numpy import load_file

from t2sfast.forecasting.legacy.engine import LegacyEngine
from t2sfast.forecasting.legacy.sampler import PathSampler
from t2sfast.forecasting.legacy.scaler import ForecastScaler
from t2sfast.forecasting.serialization import (
    FORECASTER_FORMAT,
    LEGACY_KIND,
    SCALER_FILE,
    WEIGHTS_FILE,
    read_weights,
    write_arrays,
)
from t2sfast.models.mrcdm.config import Architecture, MRCDMConfig
from t2sfast.models.mrcdm.model import MRCDM
from t2sfast.training.initialization import fork_seeded_rng
from t2sfast.utils.model_directory import CONFIG_FILE, PathLike

# The name in WEIGHTS_FILE of each `MRCDM` tensor or submodule whose attribute path differs from it.
STORED_NAMES = {
    "linear.whitening_matrix": "linear.whiten",
    "linear.coefficients": "linear.readout",
    "linear.log_scale": "linear.spread",
    "linear.log_window_std": "linear.deviation",
    "phase_head.layers": "phases.layers",
    "phase_head.length_weight": "phases.shortness",
    "encoder.input_projection": "encoder.read",
    "encoder.feature_projection": "encoder.cues",
    "encoder.variable_embedding": "encoder.variable",
    "encoder.mixing_weight": "encoder.voice",
    "calibration.log_width": "calibration.width",
    "calibration.log_shape": "calibration.shape",
    "calibration.log_growth": "calibration.growth",
    "calibration.exponent_logits": "calibration.powers",
    "calibration.tail_logit": "calibration.tail",
    "calibration.phase_blend_weight": "calibration.phase_share",
    "calibration.encoder_blend_weights": "calibration.share",
    "calibration.scale_blend_offsets": "calibration.scale_shares",
    "denoiser.token_projection": "denoiser.guides",
    "denoiser.pooled_projection": "denoiser.summary",
    "denoiser.time_embedding": "denoiser.clock",
    "denoiser.component_std": "denoiser.size",
    "denoiser.blend_weights": "denoiser.share",
    "denoiser.unet.downsample": "denoiser.unet.down",
    "denoiser.unet.upsample": "denoiser.unet.up",
    "denoiser.unet.output_projection": "denoiser.unet.out",
    "denoiser.reconstructor.scale_mixing": "denoiser.reconstructor.inherited",
    "denoiser.reconstructor.scale_embedding": "denoiser.reconstructor.identity",
    "denoiser.reconstructor.attention_gate": "denoiser.reconstructor.attended",
    "denoiser.reconstructor.output_gate": "denoiser.reconstructor.weights",
}
ATTRIBUTE_NAMES = {stored_name: name for name, stored_name in STORED_NAMES.items()}


class LegacyTorchEngine(LegacyEngine):
    def __init__(self, model: MRCDM, scaler: ForecastScaler, device: torch.device) -> None:
        super().__init__(scaler, model.config.horizon, model.config.context, device.type == "cuda")
        self.model, self.device = model.to(device), device

    @classmethod
    def load(cls, directory: Path, config: dict[str, Any], device: torch.device) -> Self:
        scaler, weights = ForecastScaler.from_arrays(load_file(directory / SCALER_FILE)), read_weights(directory)
        variable_count, horizon = len(scaler.reference_statistics), scaler.temporal_cholesky.shape[-1]
        if (variable_count, horizon) != (config["variables"], config["horizon"]):
            raise ValueError(f"{SCALER_FILE} does not match {CONFIG_FILE}")
        architecture = Architecture(**config["architecture"] | {"windows": tuple(config["architecture"]["windows"])})
        with fork_seeded_rng(0):
            model = MRCDM(MRCDMConfig(horizon, config["context"], variable_count, architecture)).requires_grad_(False)
        model.load_state_dict(
            {_replace_prefix(key, ATTRIBUTE_NAMES): torch.from_numpy(weights[key]) for key in weights}
        )
        return cls(model, scaler, device)

    def save(self, directory: PathLike, config: dict[str, Any]) -> None:
        config = config | {"architecture": asdict(self.model.config.architecture)}
        tensors = self.model.state_dict()
        weights = {_replace_prefix(name, STORED_NAMES): tensor.cpu().numpy() for name, tensor in tensors.items()}
        with FORECASTER_FORMAT.write(directory, LEGACY_KIND, config) as path:
            write_arrays(path / SCALER_FILE, self.scaler.to_arrays())
            write_arrays(path / WEIGHTS_FILE, weights)

    @torch.inference_mode()
    def _sample_paths(
        self, history: np.ndarray, lengths: np.ndarray, features: np.ndarray, noise: np.ndarray
    ) -> np.ndarray:
        tensors = (torch.from_numpy(array).to(self.device) for array in (history, lengths, features, noise))
        return PathSampler(self.model)(*tensors).cpu().numpy()


def _replace_prefix(key: str, replacements: Mapping[str, str]) -> str:
    prefix = next((prefix for prefix in replacements if f"{key}.".startswith(f"{prefix}.")), "")
    return replacements.get(prefix, "") + key.removeprefix(prefix)
