"""Save and load a T2S model as a directory of JSON, text and safetensors files. docs/models.md gives the format."""

import re
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import nn

from t2sfast.models.t2s.config import T2SConfig
from t2sfast.models.t2s.model import T2S, build_empty_model
from t2sfast.models.t2s.stored_names import from_stored_keys, to_stored_key, to_stored_keys
from t2sfast.models.t2s.word_embedding import WordEmbedding
from t2sfast.models.table.config import MODEL_FILES as TABLE_FILES
from t2sfast.utils.model_directory import (
    CHECKPOINT_SUFFIX,
    CONFIG_FILE,
    DirectoryFormat,
    PathLike,
    prefix_errors,
    read_kind,
)

MODEL_KIND = "t2s"
WEIGHT_FILES = {
    name: f"{to_stored_key(name)}.safetensors"
    for name in ("vae", "encoder", "flow", "distilled", "pooled_encoder", "scale_prior")
}
# Format 2 lacks only the checksums of format 3. Format 1 also omits settings that have defaults.
MODEL_FORMAT = DirectoryFormat(
    "model", (MODEL_KIND,), 3, {"words.txt", "words.safetensors", *WEIGHT_FILES.values(), *TABLE_FILES}
)
BUNDLED_DIRECTORY = Path(__file__).parents[2] / "weights"


def resolve_model_directory(source: PathLike | None, revision: str | None = None) -> Path:
    """Return the directory of `source`: a path, a Hugging Face id, which is downloaded, or None for the bundled one.

    `revision` is a branch, tag or commit on the Hub. If it is set, `source` is an id even if that path exists.
    """
    is_hub_id = isinstance(source, str) and re.fullmatch(r"\w[\w.-]*/[\w.-]+", source)
    if revision is not None and not is_hub_id:
        raise ValueError(f"a revision applies only to a Hugging Face id, not to {source or 'the bundled model'}")
    if source is None:
        return BUNDLED_DIRECTORY
    if revision is None:
        if (path := Path(source).expanduser()).is_dir():
            return path
        if not is_hub_id or _is_local_model_path(path):
            hint = "; if it is a Hugging Face id, specify a revision, such as main" if is_hub_id else ""
            raise ValueError(f"there is no model directory at {source}{hint}")
    from huggingface_hub import snapshot_download  # slow to import

    try:
        file_names = sorted({CONFIG_FILE, *MODEL_FORMAT.files})
        return Path(snapshot_download(str(source), revision=revision, allow_patterns=file_names))
    except Exception as error:  # the hub client raises its HTTP library's exceptions, which differ by version
        subject = f"{source} is not a directory, and" if revision is None else f"revision {revision!r} of {source}"
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise ValueError(f"{subject} could not be fetched from Hugging Face: {cause}") from error


def _is_local_model_path(path: Path) -> bool:
    """Return whether `path` is a file, has an unfinished training run, or is in or next to a t2sfast model."""
    return (
        path.is_symlink()
        or path.exists()
        or Path(f"{path}{CHECKPOINT_SUFFIX}").exists()
        or any(map(read_kind, [path.parent, *path.parent.glob("*/")]))
    )


def _get_modules_by_file(model: T2S) -> dict[str, nn.Module]:
    return {WEIGHT_FILES[name]: module for name, module in model.named_children() if name in WEIGHT_FILES}


def save_model(
    model: T2S,
    directory: PathLike,
    dtype: torch.dtype = torch.float32,
    write_files: Callable[[Path], None] | None = None,
) -> None:
    """Atomically replace `directory`, which must be absent, empty or a model directory.

    `write_files` adds other files to the staged directory.
    """
    with MODEL_FORMAT.write(directory, MODEL_KIND, model.config.to_dict()) as temporary_path:
        if write_files:
            write_files(temporary_path)
        if model.config.encoder:
            model.word_embedding.save(temporary_path)
        for file_name, module in _get_modules_by_file(model).items():
            tensors = {key: value.to("cpu", dtype).contiguous() for key, value in module.state_dict().items()}
            # `save_file` would create the file without read permission for other users.
            (temporary_path / file_name).write_bytes(save(to_stored_keys(tensors)))


def load_model(directory: Path) -> T2S:
    with MODEL_FORMAT.read(directory, MODEL_KIND) as stored_config:
        with prefix_errors("words.txt or words.safetensors"):
            word_embedding = WordEmbedding.load(directory) if stored_config.get("encoder") else None
        with prefix_errors(CONFIG_FILE):
            model = build_empty_model(T2SConfig.from_dict(stored_config), word_embedding)
        for file_name, module in _get_modules_by_file(model).items():
            with prefix_errors(file_name):
                module.load_state_dict(from_stored_keys(load_file(directory / file_name), module.state_dict()))
                if not torch.stack([parameter.detach().sum() for parameter in module.parameters()]).isfinite().all():
                    raise ValueError("some weights are not finite")
    return model
