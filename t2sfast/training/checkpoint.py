"""A training checkpoint: the parameters, the optimizer state and the progress of a run, in one safetensors file."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from t2sfast.models.t2s.stored_names import to_stored_key
from t2sfast.utils.filesystem import atomic_write
from t2sfast.utils.model_directory import CHECKSUMS_KEY, prefix_errors

FORMAT_VERSION = 1
BEST_SUFFIX = "best"


@dataclass
class TrainingState:
    step: int = 0
    seconds: float = 0.0
    best_score: float = torch.inf  # the lowest validation score
    best_parameters: dict[str, Tensor] = field(default_factory=dict)


def get_trainable_parameters(module: nn.Module) -> dict[str, nn.Parameter]:
    return {name: parameter for name, parameter in module.named_parameters() if parameter.requires_grad}


def _compute_checksum(tensors: Mapping[str, Tensor], metadata: Mapping[str, str]) -> str:
    digest = hashlib.sha256(repr(sorted(metadata.items())).encode())
    for key, tensor in sorted(tensors.items()):
        digest.update(repr((key, tuple(tensor.shape))).encode())
        digest.update(tensor.flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def save_checkpoint(
    path: Path, module: nn.Module, optimizers: Sequence[torch.optim.Optimizer], state: TrainingState
) -> None:
    tensors = {f"{name}/{BEST_SUFFIX}": value for name, value in state.best_parameters.items()}
    for name, parameter in get_trainable_parameters(module).items():
        tensors[name] = parameter.detach()
        for optimizer in optimizers:
            tensors |= {f"{name}/{suffix}": value for suffix, value in optimizer.state.get(parameter, {}).items()}
    tensors = {to_stored_key(key): value.cpu().contiguous() for key, value in tensors.items()}
    metadata = {
        "format_version": str(FORMAT_VERSION),
        "step": str(state.step),
        "seconds": str(state.seconds),
        "score": str(state.best_score),
    }
    with atomic_write(path) as temporary_path:
        save_file(tensors, temporary_path, metadata | {CHECKSUMS_KEY: _compute_checksum(tensors, metadata)})


@torch.no_grad()
def load_checkpoint(path: Path, module: nn.Module, optimizers: Sequence[torch.optim.Optimizer]) -> TrainingState:
    with prefix_errors(f"{path} is not a checkpoint of format {FORMAT_VERSION}"), safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
        if metadata["format_version"] != str(FORMAT_VERSION):
            raise ValueError(f"its format_version is {metadata['format_version']}")
        state = TrainingState(int(metadata["step"]), float(metadata["seconds"]), float(metadata["score"]))
    tensors, parameters = load_file(path), get_trainable_parameters(module)
    if (checksum := metadata.pop(CHECKSUMS_KEY, None)) and checksum != _compute_checksum(tensors, metadata):
        raise ValueError(f"{path} is damaged: it does not match its checksum; delete it to repeat that stage")
    names_by_key = {to_stored_key(name): name for name in parameters}
    optimizer_states = {p: o.state for o in optimizers for group in o.param_groups for p in group["params"]}
    for key, name in names_by_key.items():
        parameters[name].copy_(tensors.pop(key))
    for entry, value in tensors.items():
        key, suffix = entry.split("/")
        parameter = parameters[names_by_key[key]]
        if suffix == BEST_SUFFIX:
            state.best_parameters[names_by_key[key]] = value.to(parameter, copy=True)
        else:
            optimizer_states[parameter][parameter][suffix] = value.to(parameter, copy=True)
    return state
