"""Generate the rows of a call: the DiT draws shapes from text, the texture model textures, and plans combine them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched, product
from typing import Protocol

import numpy as np

from t2sfast.generation.float_range import FLOAT32_MAX, promote_on_overflow
from t2sfast.generation.history import summarize_history
from t2sfast.generation.inpainting import InpaintingContext
from t2sfast.generation.parsing import Calendar, ParsedRow, Prompt, RowContext, SpecNetworks, parse_rows
from t2sfast.generation.request import GenerationRequest, GenerationResult
from t2sfast.generation.texture import sample_textures
from t2sfast.generation.time_warp import warp_series
from t2sfast.models.t2s.config import T2SConfig
from t2sfast.specification.projection import enforce_limits, project_shape
from t2sfast.specification.renderer import (
    TEXTURE_USES,
    is_free_form,
    list_textures,
    modifies_series,
    render_sample,
)
from t2sfast.specification.state import RenderPlan
from t2sfast.tokenization.tokenizer import Tokenizer
from t2sfast.utils.validation import RowError

MAX_BATCH_POINTS = 2**20  # of the series whose textures are in memory at once
MIN_FLOAT32_RANGE = 1e-4  # a smaller range, relative to the level, is returned in float64


class Pipeline(Protocol):
    """Runs validated requests. `TorchPipeline` in pipeline.py and `OnnxPipeline` in deploy/ implement it."""

    config: T2SConfig

    @property
    def tokenizer(self) -> Tokenizer: ...

    @property
    def spec_networks(self) -> SpecNetworks | None: ...

    def run(self, request: GenerationRequest, progress: bool = False) -> GenerationResult: ...

    def compute_explicit_scale_mask(self, request: GenerationRequest) -> np.ndarray: ...


def is_fine_tuned(config: T2SConfig) -> bool:
    return config.bounds is not None or not config.dit.use_token_conditioning


def get_shape_text(prompt: Prompt) -> str:
    """Return the text that the DiT reads for `prompt`, or a placeholder if it reads none."""
    return prompt if isinstance(prompt, str) else " ".join(str(x.text) for x in prompt.select("shape")) or "flat"


def _draw_shapes(pipeline: Pipeline, request: GenerationRequest, progress: bool) -> GenerationResult:
    """Run the DiT. With known values, each series is returned whole, with its gaps filled."""
    if not (contexts := request.inpainting):
        return pipeline.run(request, progress)
    result = pipeline.run(replace(request, lengths=np.array([len(x.known) for x in contexts], np.int64)), progress)
    rows = zip(contexts, result.series, result.has_explicit_scale, strict=True)
    return result._replace(series=[context.fill_gaps(series, allow_jumps) for context, series, allow_jumps in rows])


def _warp_shapes(series: list[np.ndarray], rows: list[int], request: GenerationRequest) -> None:
    """Warp `rows` of `series` in place, in batches of equal length and dtype."""
    groups: dict[tuple[int, np.dtype], list[int]] = {}
    for row in rows:
        groups.setdefault((series[row].shape[1], series[row].dtype), []).append(row)
    for (length, _), group in groups.items():
        for batch in batched(group, max(1, MAX_BATCH_POINTS // (length * request.samples))):
            noise_rows = request.get_noise_rows(np.repeat(batch, request.samples))
            samples = np.tile(np.arange(request.samples), len(batch))
            warped = warp_series(np.concatenate([series[row] for row in batch]), request.seed, noise_rows, samples)
            for row, values in zip(batch, warped.reshape(len(batch), request.samples, length), strict=True):
                series[row][:] = values


def draw_row_shapes(
    pipeline: Pipeline, request: GenerationRequest, prompts: Sequence[Prompt], parsed: list[ParsedRow], progress: bool
) -> GenerationResult:
    """Run the DiT on the rows that have a shape. The other rows have an empty array."""
    result = GenerationResult([np.empty(0)] * len(parsed), np.zeros(len(parsed), bool), np.ones(len(parsed)))
    shapes = {row: shape for row, (spec, _) in enumerate(parsed) if (shape := spec.find("shape"))}
    if rows := list(shapes):
        texts = [get_shape_text(parsed[row].spec) for row in rows]
        inpainting = request.inpainting and [request.inpainting[row] for row in rows]
        subset = replace(request, lengths=request.lengths[rows], inpainting=inpainting, row_indices=np.array(rows))
        is_unchanged = all(text == prompts[row] for row, text in zip(rows, texts, strict=True))
        subset.source = request.source[np.array(rows)] if is_unchanged else pipeline.tokenizer(texts)
        series, result.has_explicit_scale[rows], result.scales[rows] = _draw_shapes(pipeline, subset, progress)
        for row, values in zip(rows, series, strict=True):
            result.series[row] = values
    warped_rows = [row for row, shape in shapes.items() if "warped" in shape.flags]
    if contexts := request.inpainting:  # known values must stay in place
        warped_rows = [row for row in warped_rows if np.isnan(contexts[row].series).all()]
    _warp_shapes(result.series, warped_rows, request)
    return result


def _sample_plan_textures(
    networks: SpecNetworks, request: GenerationRequest, plans: dict[int, RenderPlan]
) -> Iterator[dict[str, np.ndarray]]:
    """Yield the textures of each sample of each plan, in order."""
    textures_by_row = {row: list_textures(plan) for row, plan in plans.items()}
    batch_size = max(1, MAX_BATCH_POINTS // max(1024, *(plan.timeline.length for plan in plans.values())))
    for batch in batched(product(plans, range(request.samples)), batch_size):
        entries = [
            (*kind_and_length, row, sample, TEXTURE_USES.index(use))
            for row, sample in batch
            for use, kind_and_length in textures_by_row[row].items()
        ]
        kinds, lengths, rows, samples, streams = np.array(entries, np.int64).reshape(-1, 5).T
        noise_rows = request.get_noise_rows(rows)
        textures = iter(sample_textures(networks.denoise, kinds, lengths, request.seed, noise_rows, samples, streams))
        yield from ({use: next(textures) for use in textures_by_row[row]} for row, _ in batch)


def _get_span(context: InpaintingContext) -> slice:
    return slice(start := context.window.start + context.span[0], start + context.span[1])


def _insert_span(values: np.ndarray, context: InpaintingContext, plan: RenderPlan) -> np.ndarray:
    """Return the caller's series with its NaN values taken from `values`, (samples, span length)."""
    span, series = _get_span(context), context.series
    known = series[span.start : span.stop + 1].astype(np.float64)
    known_indices = np.flatnonzero(~np.isnan(known))
    # The series is bent to meet the known values inside and after the span, unless the caption states its own.
    if len(known_indices) and not is_free_form(plan.spec) and not plan.levels:
        errors = known[known_indices] - values[:, known_indices.clip(max=values.shape[1] - 1)]
        positions, first = np.arange(values.shape[1]), -1 if span.start else known_indices[0] - 1
        origins = errors[:, 0] * (not span.start)
        values = values + [
            np.interp(positions, np.append(first, known_indices), [x, *row])
            for x, row in zip(origins, errors, strict=True)
        ]
        values = np.array([enforce_limits(row, plan) for row in values])
    result = np.tile(promote_on_overflow(series, values), (len(values), 1))
    given = series[span]
    result[:, span] = np.where(np.isnan(given), values, given)
    return result


def _to_output_dtype(values: np.ndarray) -> np.ndarray:
    magnitude, value_range = np.abs(values).max(), np.ptp(values)
    is_unresolved = 0 < value_range < MIN_FLOAT32_RANGE * magnitude
    return values if is_unresolved or magnitude > FLOAT32_MAX else values.astype(np.float32)


def _render_rows(
    pipeline: Pipeline,
    request: GenerationRequest,
    plans: dict[int, RenderPlan],
    result: GenerationResult,
    base: np.ndarray | None,
) -> None:
    """Replace the rows of `result` that have a plan."""
    assert pipeline.spec_networks
    textures = _sample_plan_textures(pipeline.spec_networks, request, plans)
    for row, plan in plans.items():
        context, spec = request.inpainting[row] if request.inpainting else None, plan.spec
        shapes = result.series[row][:, _get_span(context) if context else slice(None)] if spec.find("shape") else None
        has_data_scale = bool(
            result.has_explicit_scale[row] or plan.history or (pipeline.config.bounds and not request.unit_scale)
        )
        if is_modification := base is not None and modifies_series(spec):
            shapes, has_data_scale = np.broadcast_to(base, (request.samples, len(base))), True
        values = np.empty((request.samples, plan.timeline.length))
        for sample, textures_by_use in zip(range(request.samples), textures, strict=False):
            shape = None if shapes is None else shapes[sample]
            if shape is not None and is_free_form(spec):
                values[sample] = project_shape(plan, shape)
            else:
                rng = np.random.default_rng([request.seed, request.first_row + row, sample])
                values[sample] = render_sample(plan, rng, textures_by_use, shape, shape is not None and has_data_scale)
        if not np.isfinite(values).all() or (not context and base is None and np.abs(values).max() > 1e150):
            raise RowError(row, "the stated growth exceeds the range of floating-point numbers")
        if context:
            result.series[row] = _insert_span(values, context, plan)
        else:
            is_wide = is_modification or (shapes is not None and shapes.dtype == np.float64)
            result.series[row] = values if is_wide else _to_output_dtype(values)
        if not is_free_form(spec):
            # `compose` draws these rows again after the preceding fragment, to which a ratio refers.
            result.has_explicit_scale[row] = (
                plan.has_scale or is_modification or (base is None and spec.has("times", "integer"))
            )
            result.scales[row] = max(np.ptp(values[0]) / 2, np.abs(values[0]).max() / 8) or 0.5


def generate_prompts(
    pipeline: Pipeline,
    request: GenerationRequest,
    prompts: Sequence[Prompt],
    calendar: Calendar,
    offsets: Sequence[int] | None = None,
    *,
    base: np.ndarray | None = None,
    progress: bool = False,
    warn: bool = True,
) -> GenerationResult:
    """Generate `request`, whose source is the tokens of `prompts`.

    `offsets` are the steps from `calendar.start` to each row's first generated point. `base` is a series to edit.
    """
    lengths, histories = request.lengths.tolist(), None
    if contexts := request.inpainting:
        lengths, offsets = [x.span[1] for x in contexts], offsets or [_get_span(x).start for x in contexts]
        history_by_id = {key: summarize_history(x) for key, x in {id(x): x for x in contexts}.items()}
        histories = [history_by_id[id(x)] for x in contexts]
    context = RowContext(lengths, calendar, is_fine_tuned(pipeline.config), offsets, histories)
    parsed = parse_rows(prompts, context, pipeline.spec_networks, warn)
    result = draw_row_shapes(pipeline, request, prompts, parsed, progress)
    if plans := {row: plan for row, (_, plan) in enumerate(parsed) if plan}:
        _render_rows(pipeline, request, plans, result, base)
    return result
