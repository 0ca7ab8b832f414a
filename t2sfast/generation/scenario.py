"""Generate a table from one caption per column, in batches of entities. This module does not import PyTorch."""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from t2sfast.data.long_table import ID_COLUMN, STEP_COLUMN, TIME_COLUMN, build_long_table, build_time_index
from t2sfast.data.messages import InputError, Option
from t2sfast.generation.column_parsing import MAX_COLUMN_LENGTH, locate_column_errors, parse_columns, sort_columns
from t2sfast.generation.parsing import Calendar, ParsedRow, Prompt, emit_warnings
from t2sfast.generation.rendering import MAX_BATCH_POINTS, Pipeline, draw_row_shapes, get_shape_text, is_fine_tuned
from t2sfast.generation.request import GenerationRequest, get_default_sampler
from t2sfast.generation.texture import sample_textures
from t2sfast.specification.builder import BuildOptions
from t2sfast.specification.columns import ColumnPlan, SampleInputs
from t2sfast.specification.labels import LABEL_NAMES
from t2sfast.specification.operands import Column
from t2sfast.specification.renderer import TEXTURE_USES
from t2sfast.specification.timeline import ASSUMED_START, Timeline
from t2sfast.utils.philox import sample_uniform
from t2sfast.utils.progress import create_progress_bar
from t2sfast.utils.validation import MIN_LENGTH, RowError, check_memory, validate_integer, validate_prompt

MAX_COLUMNS, MAX_ENTITIES = 1000, 2**32 - 1
MIN_ENTITY_POINTS = 1024  # a shorter series counts as this long when batches are sized
LONG_SHAPE_LENGTH = 2048  # a shape that is too long for the DiT is drawn at this length, and interpolated
LABEL_SUFFIX = "_event"
_LABEL_DTYPE = pd.CategoricalDtype(LABEL_NAMES)


class EntityBatch(NamedTuple):
    first_entity: int
    values: np.ndarray  # (columns, entities, length) float64
    labels: np.ndarray  # the same shape, int8


def _validate_prompts(captions: Any, pipeline: Pipeline) -> dict[str, Prompt]:
    if not isinstance(captions, Mapping | str) and not hasattr(captions, "components"):
        raise TypeError(f"captions must be one caption or a dict of captions by column name, got {captions!r:.40}")
    prompts = dict(captions) if isinstance(captions, Mapping) else {"y": captions}
    if not 1 <= len(prompts) <= MAX_COLUMNS:
        raise ValueError(f"captions must have 1 to {MAX_COLUMNS:,} columns, got {len(prompts):,}")
    for name, prompt in prompts.items():
        if not isinstance(name, str) or not name.strip() or len(name) > 200:
            raise ValueError(f"a column name must be text of 1 to 200 characters, got {name!r:.40}")
        if name in (ID_COLUMN, TIME_COLUMN, STEP_COLUMN):
            raise ValueError(f"the column name {name!r} is reserved")
        if not isinstance(prompt, str) and not hasattr(prompt, "components"):
            raise TypeError(f"column {name!r}: the caption must be text, got {prompt!r:.40}")
        try:
            tokens = pipeline.tokenizer([get_shape_text(validate_prompt(prompt, 0))])
        except RowError as error:
            raise ValueError(f"column {name!r}: {error.message}") from None
        if invalid := pipeline.tokenizer.find_invalid_caption(tokens):
            raise ValueError(f"column {name!r}: the caption {invalid[1]}")
    return prompts


class Scenario:
    """The parsed columns of a table. The arguments are those of `generate_df`; invalid ones raise `ValueError`."""

    def __init__(self, pipeline: Pipeline, captions: Any, length: Any, calendar: Calendar, labels: bool) -> None:
        if not pipeline.config.encoder or (networks := pipeline.spec_networks) is None:
            raise ValueError("a table from captions needs a model with a caption encoder and a caption parser")
        self.pipeline, self.networks, self.has_labels = pipeline, networks, labels
        self.prompts = _validate_prompts(captions, pipeline)
        self.length = validate_integer(length, "length", MIN_LENGTH, MAX_COLUMN_LENGTH)
        self.names = list(self.prompts)
        if labels and (name := next((x for x in self.names if x + LABEL_SUFFIX in self.prompts), None)):
            raise ValueError(f"the column {name + LABEL_SUFFIX!r} has the name of the labels of {name!r}")
        options = BuildOptions(self.length, *calendar, is_fine_tuned=is_fine_tuned(pipeline.config), is_column=True)
        referable_names = self.names if isinstance(captions, Mapping) else []
        self.specs, messages = parse_columns(self.prompts, referable_names, options, networks)
        spec = self.specs[self.names[0]]
        if calendar.start and not spec.freq:
            raise InputError(Option("start"), " needs ", Option("freq"), ", because no caption states the sampling")
        self.times = build_time_index(self.length, spec.start or (calendar.freq and ASSUMED_START), spec.freq)
        self.plans: dict[str, ColumnPlan] = {}
        for name in sort_columns(self.specs):
            with locate_column_errors(name):
                self.plans[name] = ColumnPlan(self.specs[name], Timeline(self.length, spec.start, spec.freq))
        emit_warnings([(0, message) for message in messages], 1)

    def _draw_shapes(self, name: str, entities: range, seed: int) -> tuple[list[Any], bool]:
        """Return the DiT's series or None for each entity, and whether they have the scale of the data."""
        spec, config, count = self.specs[name], self.pipeline.config, len(entities)
        if not spec.find("shape"):
            return [None] * count, False
        length = (
            self.length if self.length <= config.grid.max_length else min(LONG_SHAPE_LENGTH, config.grid.max_length)
        )
        texts, first_row = [get_shape_text(spec)] * count, self.names.index(name) << 32 | entities.start
        request = GenerationRequest(
            self.pipeline.tokenizer(texts), np.full(count, length), *get_default_sampler(config), seed, 1, first_row
        )
        result = draw_row_shapes(self.pipeline, request, texts, [ParsedRow(spec, None)] * count, False)
        shapes = [x[0] for x in result.series]
        if length < self.length:
            shapes = [np.interp(np.linspace(0, length - 1, self.length), np.arange(length), x) for x in shapes]
        return shapes, bool(result.has_explicit_scale[0] or config.bounds)

    def _sample_textures(self, name: str, entities: range, seed: int) -> list[dict[str, np.ndarray]]:
        uses, row = self.plans[name].textures, self.names.index(name)
        entries = [(*uses[use], row, entity, TEXTURE_USES.index(use)) for entity in entities for use in uses]
        kinds, lengths, rows, samples, streams = np.array(entries, np.int64).reshape(-1, 5).T
        textures = iter(sample_textures(self.networks.denoise, kinds, lengths, seed, rows, samples, streams))
        return [{use: next(textures) for use in uses} for _ in entities]

    def _generate_batch(self, entities: range, seed: int) -> EntityBatch:
        shape = len(self.names), len(entities), self.length
        batch = EntityBatch(entities.start, np.empty(shape), np.empty(shape, np.int8))
        phases = sample_uniform(seed, np.full(len(entities), 2**62), entities, 1)[:, 0].tolist()
        columns_by_entity: list[dict[str, Column]] = [{} for _ in entities]
        for name, plan in self.plans.items():
            row, (shapes, has_shape_scale) = self.names.index(name), self._draw_shapes(name, entities, seed)
            for index, textures in enumerate(self._sample_textures(name, entities, seed)):
                rng, columns = np.random.default_rng([seed, row, entities[index]]), columns_by_entity[index]
                with locate_column_errors(name):
                    inputs = SampleInputs(rng, textures, columns, phases[index], shapes[index], has_shape_scale)
                    values, labels = batch.values[row, index], batch.labels[row, index]
                    values[:], labels[:], period = plan.render_sample(inputs)
                    if not np.isfinite(values).all():
                        raise InputError("the values exceed the range of floating-point numbers")
                columns[name] = Column(values, labels, period)
        return batch

    def iter_batches(self, entity_count: int, seed: int, progress: bool = False) -> Iterator[EntityBatch]:
        """Yield the entities in order. An entity depends only on `seed` and its index."""
        check_memory(self.length * (len(self.names) + 12))
        batch_size = max(1, MAX_BATCH_POINTS // (len(self.names) * max(MIN_ENTITY_POINTS, self.length)))
        with create_progress_bar(total=entity_count, unit=" entities") if progress else nullcontext() as bar:
            for first in range(0, entity_count, batch_size):
                entities = range(first, min(entity_count, first + batch_size))
                yield self._generate_batch(entities, seed)
                if bar is not None:
                    bar.update(len(entities))

    def build_table(self, batch: EntityBatch, points: slice = slice(None)) -> pd.DataFrame:
        """Return the long table of `points` of each entity of `batch`."""
        columns: dict[str, Any] = dict(zip(self.names, batch.values[:, :, points], strict=True))
        for name, labels in zip(self.names, batch.labels[:, :, points], strict=True) if self.has_labels else ():
            columns[name + LABEL_SUFFIX] = pd.Categorical.from_codes(labels.ravel(), dtype=_LABEL_DTYPE, validate=False)
        return build_long_table(columns, self.times[points], batch.first_entity)

    def generate_table(self, entity_count: int, seed: int, progress: bool = False) -> pd.DataFrame:
        """Return all entities in one long table."""
        shape = len(self.names), entity_count, self.length
        check_memory(entity_count * self.length * (len(self.names) * 9 // 8 + 4))
        table = EntityBatch(0, np.empty(shape), np.empty(shape, np.int8))
        for batch in self.iter_batches(entity_count, seed, progress):
            if batch.values.shape == shape:
                return self.build_table(batch)
            entities = slice(batch.first_entity, batch.first_entity + batch.values.shape[1])
            table.values[:, entities], table.labels[:, entities] = batch.values, batch.labels
        return self.build_table(table)
