"""The files of a forecaster directory. docs/mr-cdm.md specifies the format."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from t2sfast.utils.model_directory import DirectoryFormat

PRETRAINED_KIND, PAPER_KIND, LEGACY_KIND = "mr-cdm-pretrained", "mr-cdm-paper", "mr-cdm"
SCALER_FILE, WEIGHTS_FILE = "profile.safetensors", "model.safetensors"
FORECASTER_FORMAT = DirectoryFormat(
    "forecaster", (PRETRAINED_KIND, PAPER_KIND, LEGACY_KIND), 1, {SCALER_FILE, WEIGHTS_FILE}
)
BUNDLED_DIRECTORY = Path(__file__).parents[1] / "weights" / "forecaster"


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    path.write_bytes(save({key: np.ascontiguousarray(array) for key, array in arrays.items()}))


def read_weights(directory: Path) -> dict[str, np.ndarray]:
    weights = load_file(directory / WEIGHTS_FILE)
    if not all(np.isfinite(array).all() for array in weights.values()):
        raise ValueError(f"some weights in {WEIGHTS_FILE} are not finite")
    return weights
