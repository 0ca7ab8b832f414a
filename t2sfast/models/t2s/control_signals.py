"""Sample the control variables, and render them with referenced positions and known values as per-point DiT inputs."""

from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor, nn

from t2sfast.models.t2s.batch_layout import BatchLayout, PackedLayout
from t2sfast.models.t2s.config import STRIDE
from t2sfast.models.t2s.constants import (
    CHIRP_RATES,
    CONTROL_CLASS_COUNTS,
    EVENT_REGIONS,
    MAX_EVENTS,
    PARSED_COUNT_INDEX,
    PERIODICITIES,
    UNIFORM_COUNT,
)
from t2sfast.ops import conditioning, native

CONTROL_CHANNELS = 8
MIN_RELATIVE_PROBABILITY = 0.2  # min-p sampling: a class below this fraction of the top probability is never sampled


class ControlVariables(NamedTuple):
    periodicity: Tensor  # (rows, 3): cycles per point, phase in cycles at the span's start, chirp rate
    event_positions: Tensor  # (rows, MAX_EVENTS): indices relative to the span's start, or -1


class ControlSampler(nn.Module):
    """Samples control variables from the caption encoder's logits. It has buffers but no parameters."""

    def __init__(self) -> None:
        super().__init__()
        sources, counts = ["none", "cycles", "period", "quoted cycles", "quoted period"], CONTROL_CLASS_COUNTS
        self.factors = nn.Buffer(torch.tensor([float(factor) for _, factor in PERIODICITIES]), persistent=False)
        self.sources = nn.Buffer(torch.tensor([sources.index(source) for source, _ in PERIODICITIES]), persistent=False)
        self.chirp_rates = nn.Buffer(torch.tensor(CHIRP_RATES), persistent=False)
        self.regions = nn.Buffer(torch.tensor(list(EVENT_REGIONS.values())), persistent=False)
        logit_indices = [  # gathers the logits into one padded row per control variable
            [*range(stop - count, stop), *[sum(counts)] * (max(counts) - count)]
            for count, stop in zip(counts, accumulate(counts), strict=True)
        ]
        self.logit_indices = nn.Buffer(torch.tensor(logit_indices), persistent=False)

    def forward(
        self,
        logits: Tensor,
        parsed_numbers: Tensor,
        uniform_noise: Tensor,
        layout: BatchLayout,
        history_periodicity: Tensor | None = None,
        backend: str = "torch",
    ) -> ControlVariables:
        """Sample with the first `UNIFORM_COUNT` columns of `uniform_noise`.

        `parsed_numbers` (rows, 3) is the caption's event count, cycle count and period, or 0. `history_periodicity`
        (rows, 3), estimated from known values, replaces the sampled one unless it contradicts the caption's numbers.
        """
        if isinstance(layout, PackedLayout) and native.can_bypass_dispatcher(backend):
            tables = self.factors, self.sources, self.chirp_rates, self.regions, MAX_EVENTS, MIN_RELATIVE_PROBABILITY
            return ControlVariables._make(
                conditioning.sample_control_variables_native(
                    tables, logits, parsed_numbers, uniform_noise, layout.row_table, history_periodicity
                )
            )
        count, cycles, period = parsed_numbers.unbind(1)
        length, ones, variable_count = layout.span_lengths, torch.ones_like(cycles), len(CONTROL_CLASS_COUNTS)
        values = torch.stack([ones, ones, ones, cycles, period], 1)[:, self.sources] * self.factors
        frequencies = torch.where(self.sources % 2 == 1, values / length[:, None], 1 / values).where(values > 0, 0)
        is_feasible = (self.sources == 0) | ((frequencies > 0) & (frequencies <= 0.5))

        periodicity_logits, chirp_logits, count_logits, region_logits = logits.split(CONTROL_CLASS_COUNTS, 1)
        masked_logits = [
            periodicity_logits.where(is_feasible, -torch.inf),
            chirp_logits,
            count_logits[:, :-1],
            count_logits[:, -1:].where(count[:, None] > 0, -torch.inf),
            region_logits,
            -torch.inf * ones[:, None],
        ]
        padded_logits = torch.cat(masked_logits, 1)[:, self.logit_indices]
        classes = sample_min_p(padded_logits, uniform_noise[:, :variable_count, None], MIN_RELATIVE_PROBABILITY)
        periodicity_index, chirp_index, count_index, region_index = classes.unbind(1)

        frequency = frequencies.gather(1, periodicity_index[:, None])[:, 0]
        periodicity = torch.stack([frequency, uniform_noise[:, variable_count], self.chirp_rates[chirp_index]], 1)
        if history_periodicity is not None:
            history_frequency, is_parsed = history_periodicity[:, 0], self.sources[periodicity_index] >= 3
            has_conflict = is_parsed & ((frequency - history_frequency).abs() > 0.1 * frequency)
            periodicity = history_periodicity.where(((history_frequency > 0) & ~has_conflict)[:, None], periodicity)
        counts = count_index.where(count_index != PARSED_COUNT_INDEX, count.clamp(max=MAX_EVENTS).long())
        event_noise, regions = uniform_noise[:, UNIFORM_COUNT - MAX_EVENTS : UNIFORM_COUNT], self.regions[region_index]
        return ControlVariables(periodicity, sample_event_positions(event_noise, counts, regions, length))


def sample_min_p(logits: Tensor, uniform_noise: Tensor, min_relative_probability: float) -> Tensor:
    """Sample class indices along the last axis of `logits` by inverse CDF. `uniform_noise` has size 1 on that axis."""
    weights = (logits - logits.amax(-1, keepdim=True)).exp()
    cumulative = weights.where(weights >= min_relative_probability, 0).cumsum(-1)
    return (cumulative < uniform_noise * cumulative[..., -1:]).sum(-1)


def sample_event_positions(uniform_noise: Tensor, counts: Tensor, regions: Tensor, lengths: Tensor) -> Tensor:
    """Map `uniform_noise` (rows, n) to `counts` sorted indices per row within `regions` (rows, 2), padded with -1.

    Part of each region is reserved for equal minimum gaps, so that events remain distinguishable.
    """
    event_indices = torch.arange(uniform_noise.shape[1], device=uniform_noise.device)
    counts, last_index = counts[:, None], lengths[:, None] - 1
    is_used, gap_count = event_indices < counts, (counts - 1).clamp(min=1)
    start, width = regions[:, :1] * last_index, (regions[:, 1:] - regions[:, :1]) * last_index
    gap = torch.minimum((0.4 * width / gap_count).clamp(min=3), last_index / gap_count) * (counts > 1)
    slack = width - gap * gap_count
    start = torch.minimum(start + slack.clamp(max=0) / 2, last_index - gap * gap_count).clamp(min=0)
    positions = start + uniform_noise.where(is_used, 1).sort(1).values * slack.clamp(min=0) + event_indices * gap
    return torch.minimum((positions + 0.5).long(), last_index).where(is_used, -1)


def build_position_mask(layout: BatchLayout, rows: Tensor, points: Tensor) -> Tensor:
    """Return (padded latents, STRIDE): 1 at `points`, relative to the spans of `rows`. Negative points are ignored."""
    size = layout.padded_latents.total * STRIDE
    indices = layout.locate_points(rows, points)[0].where(points >= 0, size).flatten()
    return torch.zeros(size + 1, device=layout.device).scatter_(0, indices, 1.0)[:-1].view(-1, STRIDE)


def build_control_signals(
    layout: BatchLayout,
    variables: ControlVariables,
    position_mask: Tensor,
    known: Tensor | None,
    backend: str = "torch",
) -> Tensor:
    """Return (padded latents, STRIDE * CONTROL_CHANNELS). `known` (frames, STRIDE) is normalized, with NaN for gaps."""
    if isinstance(layout, PackedLayout) and native.can_bypass_dispatcher(backend):
        return conditioning.build_control_signals_native(
            layout.row_table, layout.padded_latents, layout.frames, *variables, position_mask, known
        )
    rows, points = layout.padded_latents.sequence_ids, layout.point_indices
    valid_mask = (points >= 0).float()
    frequency, initial_phase, chirp_rate = variables.periodicity[rows, :, None].unbind(1)
    span_length = layout.span_lengths[rows, None]
    u = (points - layout.span_starts[rows, None]) / span_length
    clamped_u = u.clamp(0, 1)
    phase = (initial_phase + frequency * span_length * (u + chirp_rate * clamped_u * (clamped_u - 1))) % 1
    periodic_mask, angle = valid_mask * (frequency > 0), 2 * torch.pi * phase
    row_indices = torch.arange(layout.padded_latents.batch_size, device=layout.device)[:, None]
    event_mask = build_position_mask(layout, row_indices, variables.event_positions)
    known_mask = known_values = torch.zeros_like(valid_mask)
    if known is not None:
        known_values = known.flatten()[layout.frames.offsets[rows, None] * STRIDE + points.clamp(min=0)]
        is_known = (points >= 0) & ~known_values.isnan()
        known_mask, known_values = is_known.float(), known_values.where(is_known, 0)
    waveforms = [periodic_mask * x for x in (angle.sin(), angle.cos(), 2 * ((phase + 0.5) % 1) - 1)]
    # The position masks have a gain of 4 because they mark one of up to 64 points in a patch. The first channel marks
    # padding instead of valid points because padding is rarer.
    return torch.cat([1 - valid_mask, known_mask, known_values, *waveforms, 4 * event_mask, 4 * position_mask], 1)
