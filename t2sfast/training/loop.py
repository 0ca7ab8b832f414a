"""The training loop that every model shares."""

import logging
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from t2sfast.training.checkpoint import TrainingState, get_trainable_parameters, load_checkpoint, save_checkpoint
from t2sfast.training.distributed import all_reduce_mean, broadcast_object, get_rank, get_world_size, replicate_module
from t2sfast.training.optimizer import create_optimizers
from t2sfast.utils.progress import create_progress_bar

logger = logging.getLogger(__name__)

MAX_STEPS = 2**31  # the step limit of a time-based schedule
CHECKPOINT_INTERVAL_SECONDS = 10
PROGRESS_BAR_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"


@dataclass(frozen=True)
class TrainingConfig:
    """The schedule runs for `steps` if it is set, which is reproducible, and otherwise for `seconds` of wall time."""

    learning_rate: float
    steps: int | None = None
    seconds: float | None = None
    seed: int = 0
    warmup_steps: int = 200  # limited to a fifth of the run
    cooldown_fraction: float = 0.5  # the final fraction of the run, in which the learning rate decays linearly to 0
    validation_count: int = 8  # evenly spaced, with the last one at the final step

    def compute_completed_fraction(self, state: TrainingState) -> float:
        if self.steps is not None:
            return state.step / self.steps
        assert self.seconds
        return min(1.0, state.seconds / self.seconds)

    def compute_learning_rate(self, state: TrainingState) -> float:
        fraction = self.compute_completed_fraction(state)
        warmup_factor = max((state.step + 1) / self.warmup_steps, 5 * fraction)
        return self.learning_rate * min(1, warmup_factor, (1 - fraction) / self.cooldown_fraction)


@torch.inference_mode(False)
@torch.enable_grad()
def run_training_loop(
    objective: nn.Module,
    iterate_batches: Callable[[range], Iterable[Any]],
    config: TrainingConfig,
    checkpoint_path: Path | None = None,
    *,
    validate: Callable[[], float] | None = None,
    deadline: float = torch.inf,
    progress: str | None = None,
) -> bool:
    """Minimize the sum of the named losses from `objective(batch, generator)`. Resume if `checkpoint_path` exists.

    Return whether the run finished. If so, `objective` has the weights for which `validate` returned the lowest score.
    A run saves a checkpoint and stops early once `time.monotonic()` exceeds `deadline`. `progress` is the label of a
    progress bar.
    """
    optimizers, is_main_rank = create_optimizers(objective, config.learning_rate), get_rank() == 0
    state = (
        load_checkpoint(checkpoint_path, objective, optimizers)
        if checkpoint_path and checkpoint_path.exists()
        else TrainingState()
    )
    if broadcast_object(state.step) != state.step:
        raise ValueError(f"cannot resume: {checkpoint_path} must be the same file on every machine")
    replica = replicate_module(objective)
    generator = torch.Generator(next(iter(get_trainable_parameters(objective).values())).device)
    recent_losses: list[Tensor] = []
    log_time = save_time = time.monotonic()
    start_time, fraction = log_time - state.seconds, config.compute_completed_fraction(state)
    steps = range(state.step, (config.steps or MAX_STEPS) if fraction < 1 else 0)
    with create_progress_bar(
        desc=progress,
        total=1,
        initial=fraction,
        bar_format=PROGRESS_BAR_FORMAT,
        disable=not (progress and is_main_rank),
    ) as progress_bar:
        for step, batch in zip(steps, iterate_batches(steps), strict=False):
            generator.manual_seed(((config.seed * 1_000_003 + step) * get_world_size() + get_rank()) % 2**64)
            losses = replica(batch, generator)
            recent_losses.append(
                _run_optimizer_step(losses, objective, optimizers, config.compute_learning_rate(state))
            )

            now = time.monotonic()
            state.seconds, is_past_deadline, should_log, should_save = broadcast_object(
                (
                    now - start_time,
                    now > deadline,
                    now > log_time + (1 if progress else 15),
                    now > save_time + CHECKPOINT_INTERVAL_SECONDS,
                )
            )
            state.step, previous_fraction = step + 1, fraction
            fraction = config.compute_completed_fraction(state)
            is_last_step = fraction >= 1 or is_past_deadline
            if is_last_step or should_log or should_save:
                means = all_reduce_mean(torch.stack(recent_losses).mean(0))
                if not means.isfinite().all():
                    raise FloatingPointError(f"training diverged by step {state.step}; no checkpoint was overwritten")
                summary = ", ".join(f"{name} {mean:.4g}" for name, mean in zip(losses, means.tolist(), strict=True))
                logger.info("step %d, %.1f steps/s: %s", state.step, len(recent_losses) / (now - log_time), summary)
                suffix = f", best validation {state.best_score:.4g}" if state.best_parameters else ""
                progress_bar.set_postfix_str(f"step {state.step}, loss {means.sum():.4g}{suffix}", refresh=False)
                progress_bar.update(fraction - progress_bar.n)
                recent_losses, log_time = [], now
            if validate and int(fraction * config.validation_count) > int(previous_fraction * config.validation_count):
                _update_best_parameters(objective, validate, state)
            if is_last_step or should_save:
                if checkpoint_path and is_main_rank:
                    save_checkpoint(checkpoint_path, objective, optimizers, state)
                save_time = time.monotonic()
            if is_last_step:
                break
    if fraction >= 1:
        objective.load_state_dict(state.best_parameters, strict=False)
    return fraction >= 1


def _run_optimizer_step(
    losses: dict[str, Tensor], objective: nn.Module, optimizers: list[Any], learning_rate: float
) -> Tensor:
    values = torch.stack(list(losses.values()))
    values.sum().backward()
    nn.utils.clip_grad_norm_(get_trainable_parameters(objective).values(), 1.0)
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["lr"] = learning_rate
        optimizer.step()
        optimizer.zero_grad()
    return values.detach()


@torch.no_grad()
def _update_best_parameters(objective: nn.Module, validate: Callable[[], float], state: TrainingState) -> None:
    score = broadcast_object(float(validate()))
    logger.info("step %d: validation %.5g", state.step, score)
    if score < state.best_score:
        state.best_score = score
        state.best_parameters = {name: p.detach().clone() for name, p in get_trainable_parameters(objective).items()}
