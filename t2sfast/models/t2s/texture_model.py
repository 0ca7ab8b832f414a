"""The texture model: a DiT and an LA-VAE that are conditioned on a `TextureKind` instead of a caption."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from t2sfast.models.t2s.batch_layout import BatchLayout
from t2sfast.models.t2s.config import STRIDE, DiTConfig, GridConfig, T2SConfig
from t2sfast.models.t2s.dit import SKIP_FEATURE_COUNT, DiT, DiTContext
from t2sfast.models.t2s.model import T2S, SkipInitialization
from t2sfast.models.t2s.serialization import BUNDLED_DIRECTORY
from t2sfast.models.t2s.texture_kinds import BLOCK_LENGTH, RESIDUAL_COUNT, TextureKind
from t2sfast.utils.model_directory import DirectoryFormat, PathLike

PATCH_SIZE, FRAME_COUNT = 6, BLOCK_LENGTH // STRIDE  # a token is 24 points: one day of a profile
TEXTURE_CONFIG = T2SConfig(
    GridConfig(patches=((BLOCK_LENGTH, PATCH_SIZE),)), dit=DiTConfig(depth=2), encoder=None, steps=2, guidance=1.0
)

TEXTURE_KIND, WEIGHT_FILE = "texture", "texture.safetensors"
TEXTURE_FORMAT = DirectoryFormat("texture model", (TEXTURE_KIND,), 1, {WEIGHT_FILE})
TEXTURE_DIRECTORY = BUNDLED_DIRECTORY / "texture"


class TextureDiT(DiT):
    """Every block has the same length, so the whole `DiTContext` of a kind is a learned embedding."""

    def __init__(self, config: T2SConfig) -> None:
        super().__init__(config.dit, config.grid, config.vae.channels)
        del self.position_embed, self.control_embed, self.skip_mlp
        kind_count, skip_dim = len(TextureKind), self.channels * SKIP_FEATURE_COUNT
        self.pooled_table = nn.Parameter(torch.zeros(kind_count, config.dit.condition_dim))
        self.token_table = nn.Parameter(torch.zeros(kind_count, FRAME_COUNT // PATCH_SIZE, config.dit.width))
        self.skip_table = nn.Parameter(torch.zeros(kind_count, FRAME_COUNT, skip_dim))

    def build_context(self, layout: BatchLayout, pooled_embedding: Tensor, *_: Any, **__: Any) -> DiTContext:
        """Return the context of each row of `layout`. Here `pooled_embedding` holds the kinds, (rows,) int64."""
        tables = self.pooled_table, self.token_table, self.skip_table
        return DiTContext(*(table.index_select(0, pooled_embedding).flatten(0, -2) for table in tables))


class TextureModel(T2S):
    """`flow` is the student in a distilled model, which is sampled in `config.steps` Euler steps."""

    def __init__(self) -> None:
        super().__init__(TEXTURE_CONFIG)
        self.flow = TextureDiT(TEXTURE_CONFIG)


def _get_scaling(kinds: Tensor) -> tuple[Tensor, Tensor]:
    """Return the (rows, 1) offset and scale that map the LA-VAE's range, about -1 to 1, to the range of each kind."""
    is_profile = (kinds >= RESIDUAL_COUNT).float()[:, None]
    return 0.5 * is_profile, 2 - 1.5 * is_profile


def normalize_blocks(blocks: Tensor, kinds: Tensor) -> Tensor:
    """Convert `blocks` (rows, BLOCK_LENGTH) of `kinds` (rows,) to the LA-VAE's input, (frames, STRIDE)."""
    offset, scale = _get_scaling(kinds)
    return ((blocks - offset) / scale).view(-1, STRIDE)


def denormalize_frames(frames: Tensor, kinds: Tensor) -> Tensor:
    """Convert the LA-VAE's output `frames` for `kinds` to blocks. This inverts `normalize_blocks`."""
    offset, scale = _get_scaling(kinds)
    return frames.view(-1, BLOCK_LENGTH) * scale + offset


def save_texture_model(model: TextureModel, directory: PathLike) -> None:
    """Atomically replace `directory` with the fp16 weights of `model`."""
    with TEXTURE_FORMAT.write(directory, TEXTURE_KIND, {"kinds": list(TextureKind.__members__)}) as path:
        tensors = {key: value.to("cpu", torch.float16).contiguous() for key, value in model.state_dict().items()}
        (path / WEIGHT_FILE).write_bytes(save(tensors))


def load_texture_model(directory: Path = TEXTURE_DIRECTORY) -> TextureModel:
    """Load the model in `directory` on the CPU in fp32, without advancing the global random number generator."""
    with TEXTURE_FORMAT.read(directory, TEXTURE_KIND) as config, torch.inference_mode(False):
        if config["kinds"] != list(TextureKind.__members__):
            raise ValueError(f"its kinds are {config['kinds']}; expected {list(TextureKind.__members__)}")
        with SkipInitialization():
            model = TextureModel()
        model.load_state_dict(load_file(directory / WEIGHT_FILE))
    return model
