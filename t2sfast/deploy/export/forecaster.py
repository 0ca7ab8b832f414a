"""Export a forecaster to ONNX. The destination is replaced only after the export matches PyTorch."""

import copy
import hashlib
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from t2sfast.deploy.export.exporter import check_outputs, graph_transforms, tracing
from t2sfast.deploy.forecaster import OnnxForecaster, OnnxLegacyEngine, OnnxPretrainedEngine
from t2sfast.deploy.serialization import (
    EXPORT_HASH_KEY,
    FLOW_FILE,
    FORECASTER_KIND,
    MODEL_FILE,
    ONNX_FORMAT,
    PRETRAINED_FORECASTER_KIND,
    SCALER_FILE,
)
from t2sfast.deploy.session import CPU_PROVIDER
from t2sfast.forecasting.engine import Engine
from t2sfast.forecasting.features.inputs import Histories, build_features
from t2sfast.forecasting.history import History
from t2sfast.forecasting.legacy.sampler import PathSampler
from t2sfast.forecasting.legacy.torch_engine import LegacyTorchEngine
from t2sfast.forecasting.paths import build_path_features, pad_to_tiles
from t2sfast.forecasting.pretrained import PretrainedEngine
from t2sfast.forecasting.torch_engine import TorchEngine
from t2sfast.models.forecast import config as sizes
from t2sfast.models.mrcdm.config import FEATURE_COUNT
from t2sfast.ops import Runtime
from t2sfast.utils.model_directory import PathLike

CPU = torch.device("cpu")


class GraphWrapper(nn.Module):
    """Names the inputs and outputs of `function`, which calls `module`."""

    def __init__(self, module: nn.Module, function: Callable[..., dict[str, Tensor]]) -> None:
        super().__init__()
        self.module, self.function = module, function

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        return self.function(self.module, **inputs)


def _run_quantile_network(network: nn.Module, **inputs: Tensor) -> dict[str, Tensor]:
    return dict(zip(("quantiles", "embedding"), network(**inputs, runtime=Runtime()), strict=True))


def _run_denoiser(
    denoiser: nn.Module, z: Tensor, angle: Tensor, features: Tensor, embedding: Tensor
) -> dict[str, Tensor]:
    return {"velocity": denoiser(z.flatten(2), angle, features.flatten(2), embedding, "torch").view(z.shape)}


def _trace_pretrained(engine: TorchEngine) -> dict[str, Any]:
    quantile_signature = {
        "recent": (torch.float32, "series", 3, sizes.RECENT_LENGTH),
        "blocks": (torch.float32, "series", 2, 3 * sizes.BLOCK_COUNT),
        "statistics": (torch.float32, "series", sizes.STATISTIC_COUNT),
        "step_features": (torch.float32, "series", "steps", sizes.STEP_FEATURE_COUNT),
    }
    denoiser_signature = {
        "z": (torch.float32, 1, "samples", "tiles", sizes.TILE_LENGTH),
        "angle": (torch.float32, 1, 1),
        "features": (torch.float32, 1, sizes.PATH_FEATURE_COUNT, "tiles", sizes.TILE_LENGTH),
        "embedding": (torch.float32, 1, engine.config.width),
    }
    return {
        MODEL_FILE: tracing.trace_module(
            GraphWrapper(engine.model.quantile_network, _run_quantile_network), quantile_signature
        ),
        FLOW_FILE: tracing.trace_module(GraphWrapper(engine.model.denoiser, _run_denoiser), denoiser_signature),
    }


def _trace_legacy(engine: LegacyTorchEngine) -> dict[str, Any]:
    signature = {
        "history": (torch.float32, "series", engine.variable_count, "time"),
        "lengths": (torch.int64, "series", engine.variable_count),
        "features": (torch.float32, "series", engine.variable_count, FEATURE_COUNT),
        "noise": (torch.float32, "series", engine.variable_count, "samples", engine.max_horizon),
    }
    wrapper = GraphWrapper(PathSampler(engine.model, "torch"), lambda sampler, **inputs: {"paths": sampler(**inputs)})
    return {MODEL_FILE: tracing.trace_module(wrapper, signature)}


def _compute_pretrained_outputs(engine: PretrainedEngine) -> list[np.ndarray]:
    """Sample paths are not compared, because a rounding error can swap the ranks of two samples."""
    rng, steps = np.random.default_rng(0), np.tile(np.arange(1, 61), (2, 1))
    values = rng.normal(size=(2, 100)).cumsum(1)
    inputs, _, unit = build_features(Histories(values, 0 * values, np.full(2, np.nan), steps, 0.0 * steps))
    quantiles, embedding = engine.run_quantile_network(inputs)
    features, z = build_path_features(quantiles[:1], unit[:1]), pad_to_tiles(rng.normal(size=(1, 4, 60)))
    return [quantiles, embedding, engine.run_denoiser(features, embedding[:1], z, 0.7)]


def _compute_outputs(engine: Engine) -> list[np.ndarray]:
    if isinstance(engine, TorchEngine | OnnxPretrainedEngine):
        return _compute_pretrained_outputs(engine)
    assert isinstance(engine, LegacyTorchEngine | OnnxLegacyEngine)
    statistics = engine.scaler.reference_statistics
    random_walk = np.random.default_rng(0).normal(size=(len(statistics), engine.context + 2)).cumsum(1) / 4
    values = statistics[:, :1] + statistics[:, 2:] * random_walk
    histories = [History(values), History(values[:, : 2 + engine.context // 2])]
    return engine.sample_paths(histories, engine.max_horizon, 4, 0, marginals_only=False)


def export_forecaster(engine: Engine, config: dict[str, Any], directory: PathLike) -> None:
    """`config` has the entries of `config.json` that all forecasters share."""
    if not isinstance(engine, TorchEngine | LegacyTorchEngine):
        raise ValueError("a forecaster with config='paper' cannot be exported to ONNX; use save_pretrained")
    ONNX_FORMAT.check_destination(directory)  # fail before the slow tracing
    with torch.inference_mode(False):
        if isinstance(engine, TorchEngine):
            engine = TorchEngine(copy.deepcopy(engine.model), engine.context, CPU)
            kind, graphs, config = (
                PRETRAINED_FORECASTER_KIND,
                _trace_pretrained(engine),
                config | {"network": asdict(engine.config)},
            )
        else:
            engine = LegacyTorchEngine(copy.deepcopy(engine.model), engine.scaler, CPU)
            kind, graphs = FORECASTER_KIND, _trace_legacy(engine)
    export_hash = hashlib.sha256(b"".join(graph.SerializeToString() for graph in graphs.values())).hexdigest()
    with ONNX_FORMAT.write(directory, kind, {EXPORT_HASH_KEY: export_hash, **config}) as path:
        for name, graph in graphs.items():
            graph_transforms.save_optimized_model(graph, path / name, export_hash)
        if isinstance(engine, LegacyTorchEngine):
            np.savez(path / SCALER_FILE, allow_pickle=False, **engine.scaler.to_arrays())
        exported = OnnxForecaster(path, CPU_PROVIDER, torch.get_num_threads())
        check_outputs(_compute_outputs(exported.engine), _compute_outputs(engine))
