"""Sample latents by integrating the denoiser's ODE. All lengths and both guidance branches share one batch."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from t2sfast.diffusion.parameterization import Parameterization
from t2sfast.diffusion.solvers import SamplerConfig, integrate_ode
from t2sfast.models.t2s.batch_layout import BatchLayout, PackedLayout
from t2sfast.models.t2s.dit import DiT
from t2sfast.ops import Runtime, guided_step, native


def sample_latents(
    dit: DiT, layout: BatchLayout, config: SamplerConfig, runtime: Runtime, z: Tensor, *conditioning: Tensor
) -> Tensor:
    """Integrate `z` (padded latents, channels) from `config.start` to `config.stop`, without device synchronization.

    `conditioning` is the pooled embedding and, with token conditioning, the token embeddings and control signals.
    """
    return integrate_ode(build_step_function(dit, layout, config.guidance, runtime, *conditioning), z, config)


def build_step_function(
    dit: DiT, layout: BatchLayout, guidance: Any, runtime: Runtime, *conditioning: Tensor
) -> Callable[..., Tensor]:
    """Return the `StepFunction` that evaluates `dit` once, with classifier-free guidance unless `guidance` is 1.

    `guidance` and the step's timesteps are floats, or tensors of shape (1,) in an exported graph.
    """
    use_guidance = isinstance(guidance, Tensor) or guidance != 1
    if use_guidance:  # append the unconditional rows, which have zero embeddings and the same control signals
        unconditional = [*map(torch.zeros_like, conditioning[:2]), *conditioning[2:]]
        conditioning = tuple(map(torch.cat, zip(conditioning, unconditional, strict=True)))
    dit_layout = layout.doubled_layout if use_guidance else layout
    parameterization, backend = Parameterization(dit.config), runtime.backend
    context = dit.build_context(dit_layout, *conditioning, backend=backend)
    convert_timestep = _build_timestep_converter(parameterization, layout, backend)

    def take_step(origin: Tensor, z: Tensor, timestep: float, start: float, stop: float) -> Tensor:
        (dit_timestep, t), (_, t_stop), (_, t_start) = map(convert_timestep, (timestep, stop, start))
        step_size = _expand_to_latents((t_stop - t_start) / parameterization.compute_duration(t), layout)
        x = parameterization.scale_model_input(z, _expand_to_latents(t, layout))
        prediction = dit(x.repeat(2, 1) if use_guidance else x, dit_timestep, context, dit_layout, runtime)
        if not use_guidance:
            displacement = parameterization.compute_displacement(prediction, z)
            return guided_step(origin, displacement, None, guidance, step_size, backend)
        displacement = parameterization.compute_displacement(prediction.view(2, *z.shape), z).flatten(1)
        step_size = step_size.expand_as(z).flatten() if isinstance(step_size, Tensor) else step_size
        return guided_step(origin.flatten(), displacement[0], displacement[1], guidance, step_size, backend).view_as(z)

    return take_step


def _build_timestep_converter(
    parameterization: Parameterization, layout: BatchLayout, backend: str
) -> Callable[[Any], tuple[Any, Any]]:
    """Return a function that maps a timestep to the DiT's timestep argument and the path time `t`.

    For the native CPU kernels, `t` is a float if all rows have the same length, and otherwise an array with one value
    per row. For other backends both are tensors, which a CUDA graph or an exported graph can record.
    """
    if isinstance(layout, PackedLayout) and native.can_bypass_dispatcher(backend):
        unique_lengths = set(layout.lengths.tolist())
        length = unique_lengths.pop() if len(unique_lengths) == 1 else layout.lengths
        return lambda timestep: (timestep, parameterization.compute_time(timestep, length))
    length = layout.series_lengths[layout.padded_latents.sequence_ids, None]

    @cache
    def convert_timestep(timestep: float | Tensor) -> tuple[Tensor, Tensor]:
        tensor = timestep if isinstance(timestep, Tensor) else torch.full((1,), timestep, device=layout.device)
        return tensor, parameterization.compute_time(tensor, length)

    return convert_timestep


def _expand_to_latents(x: Any, layout: Any) -> Any:
    is_array = isinstance(x, np.ndarray)
    return torch.from_numpy(x.astype("f4").repeat(layout.padded_latents.lengths)[:, None]) if is_array else x
