"""The training objectives of a T2S model: autoencoding, denoising, and distillation to a few steps."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2sfast.diffusion.flow import interpolate_path
from t2sfast.diffusion.parameterization import Parameterization
from t2sfast.diffusion.sampler import sample_latents
from t2sfast.diffusion.solvers import SamplerConfig
from t2sfast.models.t2s.batch_layout import PackedLayout
from t2sfast.models.t2s.caption_encoder import EncoderOutput
from t2sfast.models.t2s.constants import CONTROL_CLASS_COUNTS
from t2sfast.models.t2s.model import T2S
from t2sfast.models.t2s.token_batch import TokenBatch
from t2sfast.ops.runtime import Runtime
from t2sfast.training.dataloader import CollatedBatch, ScaledBatch, TrainingBatch, build_training_batch

DISTILLED_STEPS = 2
CONDITION_DROPOUT = 0.1  # the fraction of rows that train the unconditional branch of classifier-free guidance


def encode_captions(model: T2S, batch: TrainingBatch, runtime: Runtime) -> EncoderOutput:
    word_vectors = model.word_embedding(batch.text.ids)
    return model.encoder(word_vectors, batch.text, batch.roles, batch.layout, batch.context_ranges, runtime)


def _sample_noise_like(tensor: Tensor, generator: torch.Generator) -> Tensor:
    return torch.empty_like(tensor).normal_(generator=generator)


class TrainingObjective(nn.Module):
    """Freezes all of `model` except `trainable_modules`. A subclass's `forward` returns named losses."""

    def __init__(self, model: T2S, runtime: Runtime, *trainable_modules: nn.Module) -> None:
        super().__init__()
        self.model, self.runtime = model.requires_grad_(False), runtime
        for module in trainable_modules:
            module.requires_grad_(True)

    def prepare_batch(self, batch: Any, index: int) -> object:
        """Return the input of `forward` for batch number `index`. It is computed once, even if the batch is echoed."""
        return build_training_batch(self.model, batch) if isinstance(batch, CollatedBatch) else batch

    def compute_denoising_losses(
        self, data: Tensor, timestep: Tensor, layout: PackedLayout, generator: torch.Generator, *conditioning: Tensor
    ) -> Tensor:
        """Add noise to the latents `data` at `timestep` (rows,), and return each row's loss under `model.flow`."""
        dit, parameterization = self.model.flow, Parameterization(self.model.config.dit)
        t, noise = parameterization.compute_time(timestep, layout.series_lengths), _sample_noise_like(data, generator)
        latent_t = t[layout.padded_latents.sequence_ids, None]
        z = parameterization.scale_model_input(interpolate_path(data, noise, latent_t), latent_t)
        prediction = dit(z, timestep, dit.build_context(layout, *conditioning), layout, self.runtime)
        return parameterization.compute_loss(prediction, data, noise, t, layout)


class AutoencoderObjective(TrainingObjective):
    """The paper's reconstruction and consistency losses, plus the KL term of a posterior with fixed variance."""

    POSTERIOR_STD = 0.025

    def __init__(self, model: T2S, runtime: Runtime) -> None:
        super().__init__(model, runtime, model.vae)

    def forward(self, batch: TrainingBatch | ScaledBatch, generator: torch.Generator) -> dict[str, Tensor]:
        vae, layout, std = self.model.vae, batch.layout, self.POSTERIOR_STD
        h = vae.to_frames(batch.series, layout)
        resampled_h = vae.from_grid(vae.to_grid(h, layout), layout)
        series = vae.from_frames(resampled_h + std * _sample_noise_like(resampled_h, generator), layout)
        weights = (batch.weights / layout.frames.offsets.diff())[layout.frames.sequence_ids] / std**2
        return {
            "reconstruction": weights @ (series - batch.series).square().mean(1),
            "consistency": weights @ (resampled_h - h).square().mean(1),
            "divergence": weights @ h.square().mean(1) * 2 * std**2,
        }


class FlowMatchingObjective(TrainingObjective):
    """Trains the denoiser and the caption encoder jointly. Each row is encoded once and denoised at two timesteps."""

    def __init__(
        self, model: T2S, runtime: Runtime, use_auxiliary_head: bool = True, train_tagger: bool = True
    ) -> None:
        super().__init__(model, runtime, model.flow, model.encoder)
        model.encoder.tagger.requires_grad_(train_tagger)
        self.train_tagger = train_tagger
        # Predicts each patch's mean level from its token embedding, which speeds up the encoder's convergence.
        self.auxiliary_head = nn.Linear(model.config.dit.width, 1) if use_auxiliary_head else None

    def forward(self, batch: TrainingBatch, generator: torch.Generator) -> dict[str, Tensor]:
        model, layout, text, doubled_layout = self.model, batch.layout, batch.text, batch.layout.doubled_layout

        def sample_uniform(count: int) -> Tensor:
            return torch.rand(count, generator=generator, device=layout.device)

        vectors = model.word_embedding(text.ids)
        # The noise has about the magnitude of the difference between the vectors of two synonyms.
        vectors = vectors + 0.7 * sample_uniform(len(vectors))[:, None] * _sample_noise_like(vectors, generator)
        output = model.encoder(vectors, text, batch.roles, layout, batch.context_ranges, self.runtime)

        keep_mask = (sample_uniform(len(doubled_layout)) > CONDITION_DROPOUT)[:, None]
        conditioning = (
            output.pooled_embedding.repeat(2, 1) * keep_mask,
            output.token_embeddings.repeat(2, 1) * keep_mask[doubled_layout.tokens.sequence_ids],
            batch.control_signals.repeat(2, 1),
        )
        timestep = sample_uniform(len(layout)) / 2
        row_losses = self.compute_denoising_losses(
            batch.latent.repeat(2, 1), torch.cat([timestep, timestep + 0.5]), doubled_layout, generator, *conditioning
        )

        controls = zip(
            output.control_logits.split(CONTROL_CLASS_COUNTS, 1), batch.control_indices.unbind(1), strict=True
        )
        losses = {
            "flow": batch.weights.repeat(2) @ row_losses / 2,
            "control": 0.1 * torch.stack([F.cross_entropy(logits, target) for logits, target in controls]).sum(),
        }
        if self.auxiliary_head:
            runs = zip(batch.latent[:, 0].split(layout.run_latent_counts), layout.run_token_counts, strict=True)
            levels = torch.cat([run.view(token_count, -1).mean(1) for run, token_count in runs])
            weights = (batch.weights / layout.tokens.offsets.diff())[layout.tokens.sequence_ids]
            losses["auxiliary"] = 0.5 * weights @ (self.auxiliary_head(output.token_embeddings)[:, 0] - levels).square()
        if self.train_tagger:
            logits = model.encoder.tagger(vectors, text, layout, self.runtime)
            token_losses = F.cross_entropy(logits, batch.roles, reduction="none")
            losses["roles"] = (token_losses * text.is_number).sum() / len(layout)
        return losses


class PooledDenoisingObjective(TrainingObjective):
    """The paper's objective, in which the denoiser is conditioned on one vector per caption."""

    def __init__(self, model: T2S, runtime: Runtime) -> None:
        super().__init__(model, runtime, model.flow, *([model.pooled_encoder] if model.config.encoder else []))

    def forward(self, batch: ScaledBatch, generator: torch.Generator) -> dict[str, Tensor]:
        model, layout, source = self.model, batch.layout, batch.source
        embedding = (
            model.pooled_encoder(model.word_embedding(source.ids), source, layout, model.config.bounds, self.runtime)
            if isinstance(source, TokenBatch)
            else source
        )
        timestep, dropout_noise = torch.rand(2, len(layout), generator=generator, device=layout.device)
        data, embedding = (
            model.vae.encode(batch.series, layout),
            embedding * (dropout_noise > CONDITION_DROPOUT)[:, None],
        )
        return {"flow": batch.weights @ self.compute_denoising_losses(data, timestep, layout, generator, embedding)}


class TeacherTrajectory(NamedTuple):
    """The teacher's states, with classifier-free guidance, at the timesteps of the student."""

    layout: PackedLayout
    conditioning: tuple[Tensor, ...]
    states: list[Tensor]
    weights: Tensor


class DistillationObjective(TrainingObjective):
    """Trains each student step to match several guided teacher steps (Salimans and Ho 2022; Meng et al. 2023)."""

    TEACHER_STEPS = 8  # midpoint steps, which preserve more noise and diversity than 32 Euler steps

    def __init__(self, model: T2S, runtime: Runtime, seed: int) -> None:
        super().__init__(model, runtime, model.distilled)
        self.seed = seed

    @torch.no_grad()
    def prepare_batch(self, batch: CollatedBatch, index: int) -> TeacherTrajectory:
        model, device_batch = self.model, build_training_batch(self.model, batch)
        layout, steps = device_batch.layout, model.config.distilled_steps
        conditioning = *encode_captions(model, device_batch, self.runtime)[:2], device_batch.control_signals
        generator = torch.Generator(layout.device).manual_seed(self.seed * 1_000_003 + index)
        states = [_sample_noise_like(device_batch.latent, generator)]
        for i in range(steps):
            config = SamplerConfig(
                self.TEACHER_STEPS // steps, model.config.guidance, "midpoint", i / steps, (i + 1) / steps
            )
            states.append(sample_latents(model.flow, layout, config, self.runtime, states[-1], *conditioning))
        return TeacherTrajectory(layout, conditioning, states, device_batch.weights)

    def forward(self, trajectory: TeacherTrajectory, generator: torch.Generator) -> dict[str, Tensor]:
        student, (layout, conditioning, states, weights) = self.model.distilled, trajectory
        context, parameterization = student.build_context(layout, *conditioning), Parameterization(student.config)
        timesteps = torch.linspace(0, 1, len(states), device=layout.device)
        lengths = layout.series_lengths[layout.padded_latents.sequence_ids, None]
        t = parameterization.compute_time(timesteps[None], lengths).split(1, 1)
        losses = {}
        for i, z in enumerate(states[:-1]):
            # The prediction with which an Euler step from `z` ends at `states[i + 1]`.
            target = z + (states[i + 1] - z) * (1 - t[i]) / (t[i + 1] - t[i])
            prediction = student(
                parameterization.scale_model_input(z, t[i]), timesteps[i : i + 1], context, layout, self.runtime
            )
            error = layout.compute_row_means((prediction - target).square())
            # The square root keeps gradients large for small errors, and selects one mode of a bimodal target instead
            # of the mean.
            losses[f"pass {i + 1}"] = weights @ (error + 2e-5).sqrt()
        return losses
