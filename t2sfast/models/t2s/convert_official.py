"""Load the checkpoints of the official T2S code into the paper's configuration, without running pickled code."""

import pickle
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2sfast.models.t2s.config import OFFICIAL_DDPM_CONFIG, PAPER_CONFIG
from t2sfast.models.t2s.model import T2S, build_empty_model
from t2sfast.models.t2s.process_detection import detect_process
from t2sfast.utils.model_directory import prefix_errors

StateDict = dict[str, Tensor]

PROCESS_CONFIGS = {"flow": PAPER_CONFIG, "ddpm": OFFICIAL_DDPM_CONFIG}

# The official LA-VAE is a pickled module. Empty stub classes replace its classes and only hold its tensors.
_SAFE_GLOBALS: list[Any] = [nn.Conv1d, nn.ConvTranspose1d, nn.ReLU, nn.ModuleList, nn.Sequential] + [
    (type(name, (nn.Module,), {}), f"model.pretrained.vqvae.{name}")
    for name in ("vqvae", "Encoder", "Decoder", "ResidualStack", "Residual")
]


def _read_state_dict(path: Path) -> StateDict:
    try:
        with torch.serialization.safe_globals(_SAFE_GLOBALS):
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise ValueError("it is damaged, or holds objects other than tensors, which are not loaded") from error
    return checkpoint.state_dict() if isinstance(checkpoint, nn.Module) else checkpoint.get("model", checkpoint)


def _convert_layers(state: StateDict, names: dict[str, str]) -> StateDict:
    """Rename layers from the keys of `names` to its values. A convolution becomes a linear layer on unfolded input."""
    weights = {f"{target}.weight": state[f"{source}.weight"] for source, target in names.items()}
    biases = {
        f"{target}.bias": state[f"{source}.bias"] for source, target in names.items() if f"{source}.bias" in state
    }
    return {key: x.transpose(1, 2).flatten(1) if x.ndim == 3 else x for key, x in weights.items()} | biases


def _convert_transposed_convolution(state: StateDict, source: str, target: str) -> StateDict:
    """Even outputs apply taps 3 and 1 to rows i - 1 and i. Odd outputs apply taps 2 and 0 to rows i and i + 1."""
    taps = F.pad(state[f"{source}.weight"], (0, 1)).permute(1, 2, 0)  # (out, 5, in); tap 4 is zero
    weight = torch.cat([taps[:, [3, 1, 4]].flatten(1), taps[:, [4, 2, 0]].flatten(1)])
    return {f"{target}.weight": weight, f"{target}.bias": state[f"{source}.bias"].repeat(2)}


def _convert_vae(state: StateDict) -> StateDict:
    names = {
        "encoder._conv_1": "down1",
        "encoder._conv_2": "down2",
        "encoder._conv_3": "encode_convolution",
        "encoder._pre_vq_conv": "to_latent",
        "decoder._conv_1": "from_latent",
    }
    for source, target in (("encoder", "encode_stack"), ("decoder", "decode_stack")):
        for i in range(PAPER_CONFIG.vae.depth):
            block = f"{source}._residual_stack._layers.{i}._block"
            names |= {f"{block}.1": f"{target}.convolutions.{i}", f"{block}.3": f"{target}.projections.{i}"}
    return (
        _convert_layers(state, names)
        | _convert_transposed_convolution(state, "decoder._conv_trans_1", "up1")
        | _convert_transposed_convolution(state, "decoder._conv_trans_2", "up2")
    )


def _convert_dit(state: StateDict) -> StateDict:
    block_indices = range(PAPER_CONFIG.dit.depth)
    layer_names = {"attn.qkv": "qkv", "attn.proj": "out", "mlp.fc1": "up", "mlp.fc2": "down"}
    names = {"ln": "norm", "linear_emb_to_patch": "unembed.0"} | {
        f"layers.{i}.{source}": f"transformer.blocks.{i}.{target}"
        for i in block_indices
        for source, target in layer_names.items()
    }
    weight, bias = (
        torch.cat([state[f"layers.{i}.adaLN_modulation.1.{key}"] for i in block_indices]) for key in ("weight", "bias")
    )
    patch_weight = state["patch_emb.weight"]  # no activation separates `conv` and `patch_emb`, so they are fused
    return _convert_layers(state, names) | {
        "embed.0.weight": patch_weight @ state["conv.weight"].flatten(1),
        "embed.0.bias": patch_weight @ state["conv.bias"] + state["patch_emb.bias"],
        "position_table": state["pos_embed"][0],
        "transformer.modulation_projection.weight": weight,
        "transformer.modulation": bias.view(1, -1, 3, PAPER_CONFIG.dit.width),
    }


def load_official_checkpoints(dit_path: Path, vae_path: Path, process: str | None = None) -> T2S:
    """A `process` of None is detected from the weights, and is "flow" if they show neither process."""
    if process not in (None, *PROCESS_CONFIGS):
        raise ValueError(f"unknown process {process!r}: choose from {', '.join(PROCESS_CONFIGS)}")
    model = build_empty_model(PAPER_CONFIG)
    with prefix_errors(f"{dit_path} is not an official T2S denoiser checkpoint"):
        model.flow.load_state_dict(_convert_dit(_read_state_dict(dit_path)))
    with prefix_errors(f"{vae_path} is not an official T2S LA-VAE checkpoint"):
        model.vae.load_state_dict(_convert_vae(_read_state_dict(vae_path)))
    detected_process = detect_process(model.flow)
    if process and detected_process and process != detected_process:
        raise ValueError(
            f"process is {process!r}, but the predictions of {dit_path} show that it was trained with "
            f"{detected_process!r}; omit the process or set it to {detected_process!r}"
        )
    model.config = PROCESS_CONFIGS[process or detected_process or "flow"]  # both have the same parameters
    model.flow.config = model.config.dit
    return model
