"""The public generation methods and their validation, shared by the PyTorch and the ONNX Runtime generators."""

from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from t2sfast.diffusion.solvers import SOLVERS, SamplerConfig
from t2sfast.generation.column_parsing import MAX_COLUMN_LENGTH, parse_column
from t2sfast.generation.composition import join_fragments
from t2sfast.generation.editing import CANDIDATE_COUNT, apply_edit
from t2sfast.generation.inpainting import parse_known
from t2sfast.generation.parsing import Calendar, Prompt, RowContext, parse_rows
from t2sfast.generation.rendering import Pipeline, generate_prompts, get_shape_text, is_fine_tuned
from t2sfast.generation.request import GenerationRequest, get_default_sampler
from t2sfast.generation.streaming import generate_chunk, split_into_chunks
from t2sfast.models.t2s.config import T2SConfig
from t2sfast.specification.builder import BuildOptions
from t2sfast.specification.renderer import is_free_form
from t2sfast.specification.series_spec import SeriesSpec
from t2sfast.tokenization.tokenizer import Tokens
from t2sfast.utils.validation import (
    RowError,
    broadcast_arguments,
    broadcast_lengths,
    check_magnitude,
    check_memory,
    is_iterable_argument,
    resolve_seed,
    to_finite_array,
    to_series,
    validate_caption,
    validate_float,
    validate_fragments,
    validate_integer,
    validate_length,
    validate_prompt,
    validate_span,
)

if TYPE_CHECKING:
    import pandas as pd

    from t2sfast.synthesis.sampler import TableModel

MAX_STEPS = 10_000


class BaseGenerator:
    _pipeline: Pipeline
    _table_model: "TableModel | None" = None

    def generate(
        self,
        captions: Prompt | Iterable[Prompt],
        lengths: int | Iterable[int],
        samples: int | None = None,
        seed: int | None = None,
        known: ArrayLike | None = None,
        steps: int | None = None,
        guidance: float | None = None,
        solver: str | None = None,
        *,
        start: Any = None,
        freq: Any = None,
        progress: bool = False,
        first_row: int = 0,
    ) -> Any:
        """Generate series from captions.

        Setting any of `steps`, `guidance` and `solver` selects the full flow model instead of the distilled one.

        Args:
            captions: One caption or `SeriesSpec` for all rows, or one per row.
            lengths: The number of points, from 2 to 16,384: one for all rows, or one per row.
            samples: The number of series per row. Default: one, without a sample axis.
            seed: The seed of the noise. Default: a random seed.
            known: Observed values of shape (length,), with NaN at the points to generate. The caption describes the
                span from the first NaN to the last. One series for all rows, or a series or None per row.
                Default: all points are generated.
            steps: The number of ODE solver steps. Default: `config.steps`.
            guidance: The classifier-free guidance scale, from 0 to 100. Default: `config.guidance`.
            solver: "euler" or "midpoint". Default: "euler".
            start: The timestamp of the first point, known or not, such as "2025-03-03". Default: what the caption says.
            freq: The pandas frequency of the points, such as "h". Default: what the caption says.
            progress: Whether to show a progress bar. Default: False.
            first_row: The row index that keys the first row's noise, so that a long list can be generated in chunks.
                Default: 0.

        Returns:
            For one caption and one length, an array of shape (length,), or (samples, length) if `samples` is set.
            Otherwise a list with one such array per row.
        """
        is_single_row = not is_iterable_argument(captions) and not is_iterable_argument(lengths)
        captions, lengths = broadcast_arguments(captions, lengths)
        max_length = self.config.grid.max_length
        lengths = _validate_lengths(lengths, max_length if known is None else np.inf)
        sample_count = 1 if samples is None else validate_integer(samples, "samples", 1, 2**32 - 1)
        check_memory(sum(lengths) * sample_count)
        request = GenerationRequest(
            self._tokenize(captions),
            np.array(lengths, np.int64),
            *self._resolve_sampler(steps, guidance, solver),
            resolve_seed(seed),
            sample_count,
            validate_integer(first_row, "first_row", 0, 2**62),
        )
        calendar = Calendar.from_arguments(start, freq)
        if known is not None:
            self._require_compact_config("known")
            request.inpainting = parse_known(known, lengths, max_length)
        series = generate_prompts(self._pipeline, request, captions, calendar, progress=progress).series
        series = [x[0] for x in series] if samples is None else series
        return series[0] if is_single_row else series

    def generate_df(
        self,
        captions: Prompt | Mapping[str, Prompt] | None = None,
        length: int | None = None,
        samples: int = 1,
        seed: int | None = None,
        *,
        start: Any = None,
        freq: Any = None,
        known: Any = None,
        labels: bool = False,
        progress: bool = False,
    ) -> "pd.DataFrame":
        """Generate a table of related columns.

        After `fit_df`, the table has the fitted columns. `captions` and `length` are then optional, and the columns
        without a caption respond to those that have one. Without `start` or captions, each entity has its own start.

        Args:
            captions: A caption or `SeriesSpec` for each column name, or a single one for a column named y. A
                caption may refer to other columns by name.
            length: The number of points per entity, from 2 to 10,000,000.
            samples: The number of entities. Default: 1.
            seed, start, freq, progress: As in `generate`, with the same defaults.
            known: After `fit_df`: values to keep, by column name, with NaN at the points to generate. Each has the
                shape (points,) or (samples, points). Default: None.
            labels: Whether to add a column NAME_event for each column, with the kind of each event. Default: False.

        Returns:
            A long DataFrame with the columns unique_id (from 1), ds (or step, without a calendar) and the variables.
        """
        if self._table_model is not None:
            return self._generate_fitted_table(captions, known, length, samples, seed, start, freq, labels, progress)
        if known is not None:
            raise ValueError("known needs a generator that was fitted to a table: call fit_df first")
        from t2sfast.generation.scenario import MAX_ENTITIES, Scenario  # imports pandas

        entity_count, seed = validate_integer(samples, "samples", 1, MAX_ENTITIES), resolve_seed(seed)
        scenario = Scenario(self._pipeline, captions, length, Calendar.from_arguments(start, freq), labels)
        return scenario.generate_table(entity_count, seed, progress)

    def parse_caption(
        self, caption: str, length: int, start: Any = None, freq: Any = None, *, columns: Iterable[str] | None = None
    ) -> SeriesSpec:
        """Return what `generate` reads in a caption, with the same errors and warnings.

        Args:
            caption: The description of the series.
            length: The number of points.
            start, freq: As in `generate`, with the same defaults.
            columns: The names of the other columns, to read the caption as `generate_df` does. Default: None.
        """
        self._tokenize([validate_caption(caption, 0)])
        (length,) = _validate_lengths([length], self.config.grid.max_length if columns is None else MAX_COLUMN_LENGTH)
        calendar = Calendar.from_arguments(start, freq)
        if (networks := self._pipeline.spec_networks) is None:
            raise ValueError("this export has no caption parser; export the model again")
        if columns is not None:
            options = BuildOptions(length, *calendar, is_fine_tuned=is_fine_tuned(self.config), is_column=True)
            return parse_column(caption, [columns] if isinstance(columns, str) else list(columns), options, networks)
        return parse_rows([caption], RowContext([length], calendar, is_fine_tuned(self.config)), networks)[0].spec

    def stream(
        self,
        rows: Iterable[tuple[Prompt, int]],
        seed: int | None = 0,
        *,
        samples: int | None = None,
        first_row: int = 0,
        **options: Any,
    ) -> Iterator[np.ndarray]:
        """Generate any number of rows lazily, in bounded memory.

        Args:
            rows: An iterable of (caption, length) pairs, or a DataFrame of those two columns.
            seed: The seed of the noise, or None for a random seed. Default: 0.
            samples, first_row: As in `generate`, with the same defaults.
            **options: The other keyword arguments of `generate`, except `known`.

        Returns:
            An iterator over the arrays that `generate` returns for `rows`.
        """
        if not is_iterable_argument(rows) or isinstance(rows, Mapping | Set):
            raise TypeError(f"rows must be an iterable of (caption, length) pairs, not a {type(rows).__name__}")
        if options.get("known") is not None:
            raise TypeError("stream does not support known; pass it to generate")
        seed, sample_count = resolve_seed(seed), 1 if samples is None else validate_integer(samples, "samples", 1)
        pairs = rows.itertuples(index=False) if hasattr(rows, "itertuples") else rows
        # Each series is copied, because a view that the caller retains would keep its entire chunk in memory.
        return (
            series.copy()
            for chunk in split_into_chunks(pairs, sample_count, validate_integer(first_row, "first_row", 0))
            for series in generate_chunk(self.generate, chunk, seed, samples=samples, **options)
        )

    def compose(
        self,
        fragments: Iterable[tuple[Prompt, int]],
        seed: int | None = None,
        steps: int | None = None,
        guidance: float | None = None,
        solver: str | None = None,
        *,
        start: Any = None,
        freq: Any = None,
        progress: bool = False,
    ) -> np.ndarray:
        """Generate one series from consecutive fragments. The joins are continuous unless the captions' values differ.

        Args:
            fragments: (caption, length) pairs, in time order.
            seed, steps, guidance, solver, start, freq, progress: As in `generate`, with the same defaults.

        Returns:
            An array of shape (sum of the lengths,).
        """
        max_length = self.config.grid.max_length
        captions, lengths = validate_fragments(fragments, max_length)
        tokens = self._tokenize(captions)
        self._require_compact_config("compose")
        sampler = self._resolve_sampler(steps, guidance, solver)
        request = GenerationRequest(tokens, np.array(lengths), *sampler, resolve_seed(seed), unit_scale=True)

        calendar, offsets = Calendar.from_arguments(start, freq), np.cumsum([0, *lengths[:-1]]).tolist()

        def generate_continuation(row: int, history: np.ndarray) -> np.ndarray:
            history = history[max(0, len(history) + lengths[row] - max_length) :]
            known = np.append(history, np.full(lengths[row], np.nan))
            inpainting, source = parse_known([known], [len(known)], max_length), tokens[np.array([row])]
            row_request = replace(request, source=source, inpainting=inpainting, first_row=row)
            result = generate_prompts(
                self._pipeline, row_request, [captions[row]], calendar, [offsets[row]], warn=False
            )
            return result.series[0][0, len(history) :]

        result = generate_prompts(self._pipeline, request, captions, calendar, offsets, progress=progress)
        return join_fragments(result, generate_continuation, self.config.bounds)

    def edit(
        self,
        series: ArrayLike,
        caption: Prompt,
        strength: float = 0.6,
        span: tuple[int, int] | None = None,
        seed: int | None = None,
        steps: int | None = None,
        guidance: float | None = None,
        solver: str | None = None,
        *,
        start: Any = None,
        freq: Any = None,
    ) -> np.ndarray:
        """Blend a series toward the shape that a caption describes.

        Args:
            series: The values, of shape (length,), without NaN.
            caption: The description of the target shape.
            strength: From 0, which changes nothing, to 1, which keeps only the level and the range. Default: 0.6.
            span: (start, stop), to edit only `series[start:stop]`. Default: the entire series.
            seed, steps, guidance, solver, start, freq: As in `generate`, with the same defaults.

        Returns:
            An edited copy, of shape (length,).
        """
        original = to_series(series, "series")
        check_magnitude(original, "series")
        first, stop = validate_span(span, original, self.config.grid.max_length)
        strength = validate_float(strength, "strength", 0, 1)
        sampler, lengths = self._resolve_sampler(steps, guidance, solver), np.array([stop - first])
        request = GenerationRequest(
            self._tokenize([caption]), lengths, *sampler, resolve_seed(seed), CANDIDATE_COUNT, unit_scale=True
        )
        self._require_compact_config("edit")
        calendar = Calendar.from_arguments(start, freq)
        result = generate_prompts(self._pipeline, request, [caption], calendar, [first], base=original[first:stop])
        return apply_edit(original, first, stop, result.series[0], result.has_explicit_scale[0], strength)

    def states_values(
        self, captions: Prompt | Iterable[Prompt], lengths: int | Iterable[int], *, start: Any = None, freq: Any = None
    ) -> np.ndarray:
        """Report which rows have a scale that is set by the caption's numbers or by the model's training data.

        Args:
            captions, lengths, start, freq: As in `generate`, with the same defaults.

        Returns:
            A boolean array of shape (rows,). Where it is False, the series is on the unit scale, about 0 to 1.
        """
        captions, lengths = broadcast_arguments(captions, lengths)
        lengths = _validate_lengths(lengths, self.config.grid.max_length)
        sampler = get_default_sampler(self.config)
        request = GenerationRequest(self._tokenize(captions), np.array(lengths, np.int64), *sampler, seed=0)
        if self.config.bounds or not self.config.dit.use_token_conditioning:
            return np.ones(len(lengths), bool)
        context = RowContext(lengths, Calendar.from_arguments(start, freq))
        parsed = parse_rows(captions, context, self._pipeline.spec_networks, warn=False)
        mask = self._pipeline.compute_explicit_scale_mask(request)
        for row, (_, plan) in enumerate(parsed):
            if plan and not is_free_form(plan.spec):
                mask[row] = plan.has_scale or plan.spec.has("integer")
        return mask

    def generate_from_embeddings(
        self,
        embeddings: ArrayLike,
        lengths: int | Iterable[int],
        noise: ArrayLike | None = None,
        steps: int | None = None,
        guidance: float | None = None,
        solver: str | None = None,
        seed: int | None = None,
    ) -> list[np.ndarray]:
        """Generate series from caption embeddings, with a model in the paper's configuration.

        Args:
            embeddings: An array of shape (rows, 128).
            lengths: The number of points: one for all rows, or one per row.
            noise: The initial latents, of shape (rows, 64, 30). Default: drawn from `seed`.
            steps: The number of sampler steps. Default: `config.steps`: 10, or 100 for an official DDPM checkpoint.
            guidance: The classifier-free guidance scale. Default: `config.guidance`, 9.
            solver: "euler" or "midpoint". Default: "euler".
            seed: The seed of the noise. Default: a random seed.

        Returns:
            A list with one array of shape (length,) per row.
        """
        config = self.config
        if config.encoder:
            raise ValueError("this model has a caption encoder and takes no embeddings: call generate")
        vectors = to_finite_array(embeddings, "embeddings", (None, config.dit.condition_dim))
        lengths = _validate_lengths(broadcast_lengths(lengths, len(vectors), "embeddings"), config.grid.max_length)
        check_memory(sum(lengths))
        sampler = self._resolve_sampler(steps, guidance, solver)
        request = GenerationRequest(vectors, np.array(lengths, np.int64), *sampler, resolve_seed(seed))
        if noise is not None:
            request.noise = to_finite_array(
                noise, "noise", (len(vectors), config.vae.channels, config.grid.fixed_length)
            ).mT
        return [x[0] for x in self._pipeline.run(request).series]

    @property
    def config(self) -> T2SConfig:
        return self._pipeline.config

    @property
    def columns(self) -> list[str] | None:
        """The column names of the table that `fit_df` was given, or None."""
        return None if self._table_model is None else list(self._table_model.statistics.marginals)

    def _generate_fitted_table(
        self,
        captions: Any,
        known: Any,
        length: int | None,
        samples: int,
        seed: int | None,
        start: Any,
        freq: Any,
        labels: bool,
        progress: bool,
    ) -> "pd.DataFrame":
        from t2sfast.generation.scenario import MAX_ENTITIES, Scenario  # imports pandas
        from t2sfast.synthesis.generation import generate_fitted_table

        assert self._table_model is not None
        resolved_seed, samples = resolve_seed(seed), validate_integer(samples, "samples", 1, MAX_ENTITIES)

        def draw_captions(prompts: dict[str, Prompt], length: int, start: str | None, freq: str | None) -> Any:
            scenario = Scenario(self._pipeline, prompts, length, Calendar.from_arguments(start, freq), labels)
            table = scenario.generate_table(samples, resolved_seed)
            return table, self.states_values(list(prompts.values()), length, start=start, freq=freq)

        calendar = Calendar.from_arguments(start, freq)
        return generate_fitted_table(
            self._table_model, captions, known, length, samples, resolved_seed, *calendar, draw_captions, progress
        )

    def _tokenize(self, captions: list[Any]) -> Tokens:
        if not self.config.encoder:
            raise ValueError("this model has no caption encoder: call generate_from_embeddings")
        tokenizer = self._pipeline.tokenizer
        tokens = tokenizer([get_shape_text(validate_prompt(prompt, row)) for row, prompt in enumerate(captions)])
        if error := tokenizer.find_invalid_caption(tokens):
            raise RowError(error[0], f"the caption {error[1]}")
        return tokens

    def _resolve_sampler(
        self, steps: int | None, guidance: float | None, solver: str | None
    ) -> tuple[str, SamplerConfig]:
        config = self.config
        if steps is None and guidance is None and solver is None:
            return get_default_sampler(config)
        if solver is not None and solver not in list(SOLVERS):
            raise ValueError(f"unknown solver {solver!r}: choose from {', '.join(SOLVERS)}")
        steps = config.steps if steps is None else validate_integer(steps, "steps", 1, MAX_STEPS)
        guidance = config.guidance if guidance is None else validate_float(guidance, "guidance", 0, 100)
        return "flow", SamplerConfig(steps, guidance, solver or "euler")

    def _require_compact_config(self, feature: str) -> None:
        if not self.config.dit.use_token_conditioning:
            raise ValueError(f"{feature} needs a model in the compact configuration, not in the paper's")


def _validate_lengths(lengths: Iterable[Any], max_length: float) -> list[int]:
    return [validate_length(length, row, max_length) for row, length in enumerate(lengths)]
