"""Sample blocks from the texture model. Inference, export and training share this function."""

from torch import Tensor

from t2sfast.diffusion.sampler import sample_latents
from t2sfast.diffusion.solvers import SamplerConfig
from t2sfast.models.t2s.batch_layout import BatchLayout
from t2sfast.models.t2s.texture_model import TEXTURE_CONFIG, TextureModel, denormalize_frames
from t2sfast.ops import Runtime

STUDENT_SAMPLER = SamplerConfig(TEXTURE_CONFIG.steps, TEXTURE_CONFIG.guidance, "euler")


def sample_blocks(
    model: TextureModel,
    layout: BatchLayout,
    runtime: Runtime,
    kinds: Tensor,
    noise: Tensor,
    sampler_config: SamplerConfig = STUDENT_SAMPLER,
) -> Tensor:
    """Map `noise` to blocks of `kinds` (rows,), with `model` and `sampler_config` on `runtime`.

    `noise` and the result are (rows, BLOCK_LENGTH), and `layout` has one row of that length per block.
    """
    z = noise.view(-1, model.config.vae.channels)
    latents = sample_latents(model.flow, layout, sampler_config, runtime, z, kinds)
    return denormalize_frames(model.vae.from_frames(latents, layout, runtime.backend), kinds)
