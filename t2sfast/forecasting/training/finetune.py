"""Fine-tune the quantile network on a user's series. Validation chooses how far to move from the starting weights."""

import copy
import logging
import time
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from t2sfast.forecasting.history import History
from t2sfast.forecasting.preparation import PreparedSeries, prepare_series, stack_rows
from t2sfast.forecasting.training.batches import BatchSource
from t2sfast.forecasting.training.objectives import QuantileObjective
from t2sfast.forecasting.training.schedule import BoundedTrainingConfig
from t2sfast.forecasting.training.windows import Examples, build_examples, concatenate_examples, sample_steps
from t2sfast.models.forecast.model import ForecastModel
from t2sfast.training.loop import run_training_loop

logger = logging.getLogger(__name__)

LEARNING_RATE, BATCH_SIZE, STEP_COUNT, EPOCH_COUNT = 1e-3, 64, 12, 3
POINTS_PER_STEP, MAX_STEPS = 20, 20_000  # the default step count follows the amount of data
VALIDATION_FRACTION, MAX_VALIDATION_WINDOWS, MIN_VALIDATION_WINDOWS = 0.15, 512, 8
BLEND_WEIGHTS = (0.5, 1.0)  # of the fine-tuned weights, against the starting ones
MIN_GAIN = 0.25  # the relative decrease in validation loss that is needed, times the square root of the window count
REFIT_FRACTION = 0.3  # of the budget, for a second stage that includes the validation data
POINTS_PER_GROUP = 150_000
SHARED_PERIOD_LENGTH = 1000  # from this length, a series' windows use its periods instead of their own


class FinetuneOptions(NamedTuple):
    horizon: int
    context: int
    deadline: float  # on the clock of `time.monotonic`; ignored if `steps` is set
    steps: int | None
    seed: int
    progress: bool


class WindowSampler:
    """Draws windows whose history ends from index `starts[i]`, and whose targets end before `ends[i]`."""

    def __init__(
        self, series: list[PreparedSeries], starts: list[int], ends: list[int], options: FinetuneOptions
    ) -> None:
        self.series, self.ends, self.options = series, np.array(ends), options
        origins = [
            start + 1 + np.flatnonzero(~np.isnan(item.values[start : max(end - 1, start)]))
            for item, start, end in zip(series, starts, ends, strict=True)
        ]
        self.origins, self.indices = np.concatenate(origins), np.arange(len(series)).repeat(list(map(len, origins)))
        # Later windows are more like the forecasts to come, and each series' last ones have few targets.
        remaining = self.ends[self.indices] - self.origins
        weights = self.origins / self.ends[self.indices] * np.minimum(remaining / options.horizon, 1)
        self.cumulative_weights = weights.cumsum()

    def draw_group(self, rng: np.random.Generator, row_count: int, step_count: int) -> Examples:
        chosen = self.cumulative_weights.searchsorted(rng.random(row_count) * self.cumulative_weights[-1])
        chosen = chosen[np.argsort(self.origins[chosen], kind="stable")]
        context, horizon = self.options.context, self.options.horizon
        part_count = -(-np.minimum(self.origins[chosen], context).sum() // POINTS_PER_GROUP)
        groups = []
        for part in np.array_split(chosen, part_count):
            indices, origins = self.indices[part], self.origins[part]
            horizons, series = np.minimum(self.ends[indices] - origins, horizon), [self.series[i] for i in indices]
            values, times = [], []
            for item, origin, count in zip(series, origins, horizons, strict=True):
                span, padding = slice(max(origin - context, 0), origin + count), np.zeros(horizon - count)
                span_values, span_times = item.values[span], item.times[span]
                values.append(np.append(span_values, padding + np.nan))
                times.append(np.append(span_times, padding))
            stacked, step_days = stack_rows(values, np.nan), np.array([item.step_days for item in series])
            periods = np.array([item.periods for item in series]) if origins[0] >= SHARED_PERIOD_LENGTH else None
            steps = sample_steps(rng, horizons[:, None], step_count)
            groups.append(
                build_examples(
                    stacked, stack_rows(times, -np.inf), step_days, stacked.shape[1] - horizon, steps, periods
                )
            )
        return concatenate_examples(groups)


def _prepare(histories: list[History]) -> list[PreparedSeries]:
    usable = [replace(item, values=item.values[~np.isnan(item.values).all(1)]) for item in histories]
    return prepare_series(usable, max(item.values.shape[1] for item in usable), 0)


def _train(model: ForecastModel, sampler: WindowSampler, steps: int, seconds: float, learning_rate: float) -> None:
    options, batch_count = sampler.options, 4 if steps > 8 else 1
    draw_group = partial(sampler.draw_group, row_count=BATCH_SIZE * batch_count, step_count=STEP_COUNT * EPOCH_COUNT)
    source = BatchSource(draw_group, BATCH_SIZE, batch_count, EPOCH_COUNT, options.seed)
    objective = QuantileObjective(model.quantile_network.requires_grad_(True))
    schedule = BoundedTrainingConfig(
        learning_rate, steps, seconds, options.seed, warmup_steps=10, cooldown_fraction=0.7
    )
    run_training_loop(objective, source.iterate_batches, schedule, progress="fine-tuning" if options.progress else None)


def _blend(start: ForecastModel, end: ForecastModel, weight: float) -> ForecastModel:
    model, targets = copy.deepcopy(start), end.state_dict()
    model.load_state_dict({name: tensor.lerp(targets[name], weight) for name, tensor in start.state_dict().items()})
    return model


def finetune_model(
    start: ForecastModel, histories: list[History], validation: list[History] | None, options: FinetuneOptions
) -> ForecastModel:
    """Return a new model, or `start` if it validates best or there is too little data or time to tell."""

    def get_seconds_left() -> float:
        return options.deadline - time.monotonic() if options.steps is None else np.inf

    if options.steps == 0 or get_seconds_left() <= 0:
        return start
    series, horizon = _prepare(histories), options.horizon
    lengths = ends = [len(item.values) for item in series]
    if validation is None:
        ends = [n - min(max(int(VALIDATION_FRACTION * n), horizon), n // 3) for n in lengths]
        held_out = WindowSampler(series, [end - 1 for end in ends], lengths, options)
    else:
        later = _prepare(validation)
        later_lengths = [len(item.values) for item in later]
        held_out = WindowSampler(later, [n // 4 for n in later_lengths], later_lengths, options)
    sampler = WindowSampler(series, [0] * len(series), ends, options)
    if len(held_out.origins) < MIN_VALIDATION_WINDOWS or not len(sampler.origins) or get_seconds_left() <= 0:
        return start

    before = time.monotonic()
    window_count = int(min(MAX_VALIDATION_WINDOWS, 2 * len(held_out.origins), 16 + 15 * get_seconds_left()))
    examples = held_out.draw_group(np.random.default_rng(0), window_count, 2 * STEP_COUNT)
    objective = QuantileObjective(start.quantile_network)
    widths = objective.compute_widths(examples)

    @torch.no_grad()
    def validate(model: ForecastModel) -> float:
        return QuantileObjective(model.quantile_network)(examples, widths=widths)["pinball"].item()

    best, best_loss, best_weight = start, validate(start) * (1 - MIN_GAIN / len(held_out.origins) ** 0.5), 0.0
    seconds = get_seconds_left() - (time.monotonic() - before)  # leaves time for the remaining validations
    if seconds <= 0:
        return start
    steps = options.steps or min(len(sampler.origins) // POINTS_PER_STEP + 20, MAX_STEPS)
    refit_steps = int(REFIT_FRACTION * steps) if validation is None else 0
    tuned = copy.deepcopy(start)
    _train(tuned, sampler, steps - refit_steps, seconds * (1 - refit_steps / steps), LEARNING_RATE)
    for weight in BLEND_WEIGHTS:
        loss = validate(candidate := _blend(start, tuned, weight))
        logger.info("validation loss %.4f with weight %g, against %.4f", loss, weight, best_loss)
        if loss < best_loss:
            best, best_loss, best_weight = candidate, loss, weight
    if best_weight and refit_steps and (seconds := 0.9 * get_seconds_left()) > 0:
        sampler = WindowSampler(
            series,
            [2 * end - n - 1 if 2 * end > n else 0 for end, n in zip(ends, lengths, strict=True)],
            lengths,
            options,
        )
        _train(tuned, sampler, refit_steps, seconds, LEARNING_RATE / 2)
        best = _blend(start, tuned, best_weight)
    return best
