"""Turn the prompts of a call, captions or specifications, into render plans. This module does not import PyTorch."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from t2sfast.data.messages import InputError, Message
from t2sfast.specification.builder import BuildOptions, build_spec, create_free_form_spec, may_be_plain
from t2sfast.specification.moments import SpecError
from t2sfast.specification.renderer import create_plan
from t2sfast.specification.routing import MAX_FREE_FORM_WAVE_LENGTH
from t2sfast.specification.series_spec import SeriesSpec
from t2sfast.specification.state import History, RenderPlan
from t2sfast.specification.timeline import Timeline
from t2sfast.tokenization.clauses import classify_captions, decode_clauses
from t2sfast.tokenization.literals import Literal
from t2sfast.tokenization.parser_tokens import CaptionTokens, pack_tokens, tokenize_caption
from t2sfast.tokenization.tokenizer import Tokenizer
from t2sfast.utils.validation import RowError, RowWarning

MAX_BATCH_CAPTIONS, MAX_WARNINGS = 4096, 5
_PACKAGE_DIRECTORY = str(Path(__file__).parents[1])

type Prompt = str | SeriesSpec


class SpecNetworks(Protocol):
    """The caption parser and the texture model, on one back end."""

    @property
    def tokenizer(self) -> Tokenizer: ...

    def compute_logits(self, lengths: np.ndarray, ids: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Return the parser's (tokens, LOGIT_COUNT) for the outputs of `pack_tokens`."""

    def denoise(self, kinds: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Return the texture model's blocks, as `sample_textures` specifies."""


class Calendar(NamedTuple):
    """The validated `start` and `freq` of a call."""

    start: str | None = None
    freq: str | None = None

    @classmethod
    def from_arguments(cls, start: Any, freq: Any) -> "Calendar":
        """`start` is ISO text, a date or a timestamp, and `freq` a pandas alias or offset."""
        if start is None and freq is None:
            return cls()
        from t2sfast.data.io.timestamps import parse_frequency, parse_start  # imports pandas

        start_text = None
        if start is not None:  # calendar phrases refer to the local clock, which only a named zone changes
            timestamp = parse_start(str(start))
            zone = getattr(getattr(start, "tzinfo", timestamp.tzinfo), "key", None)
            start_text = str(timestamp.tz_localize(None)).removesuffix(" 00:00:00") + (f"[{zone}]" if zone else "")
        return cls(start_text, None if freq is None else parse_frequency(str(getattr(freq, "freqstr", freq))).freqstr)


class RowContext(NamedTuple):
    """Where each prompt applies."""

    lengths: Sequence[int]
    calendar: Calendar
    is_fine_tuned: bool = False
    offsets: Sequence[int] | None = None  # the steps from `calendar.start` to the first point of each row
    histories: Sequence[History | None] | None = None


class ParsedRow(NamedTuple):
    spec: SeriesSpec
    plan: RenderPlan | None  # None for a shape with nothing to enforce


def run_parser(
    networks: SpecNetworks, captions: list[str], names: Sequence[Literal] = ()
) -> Iterator[tuple[CaptionTokens, np.ndarray, bool, bool]]:
    """Yield the tokens of each caption, their logits, and the results of `classify_captions`.

    `names` are the column names in a single caption.
    """
    tokenizer = networks.tokenizer
    for first in range(0, len(captions), MAX_BATCH_CAPTIONS):
        batch = [
            tokenize_caption(caption, tokenizer, names) for caption in captions[first : first + MAX_BATCH_CAPTIONS]
        ]
        lengths, ids, features = pack_tokens(batch)
        logits, stops = networks.compute_logits(lengths, ids, features), lengths.cumsum()
        masks = (mask.tolist() for mask in classify_captions(logits, stops - lengths))
        for tokens, stop, is_plain, is_trend in zip(batch, stops.tolist(), *masks, strict=True):
            yield tokens, logits[stop - len(tokens.ids) : stop], is_plain, is_trend


def _create_row_plan(spec: SeriesSpec, row: int, context: RowContext) -> ParsedRow:
    """Validate `spec`, which a user may have written or edited, and place a copy of it on the row's timeline."""
    spec = SeriesSpec.from_dict(spec.to_dict())
    if component := next((x for x in spec.components if x.references or x.kind == "relation"), None):
        raise SpecError(f'"{component}" refers to another column, which needs generate_df')
    spec = replace(spec, start=context.calendar.start or spec.start, freq=context.calendar.freq or spec.freq)
    timeline = Timeline(context.lengths[row], spec.start, spec.freq, context.offsets[row] if context.offsets else 0)
    return ParsedRow(spec, create_plan(spec, timeline, context.histories[row] if context.histories else None))


def emit_warnings(messages: list[tuple[int, str]], row_count: int) -> None:
    texts: list[Warning] = [RowWarning(row, message, row_count) for row, message in messages[:MAX_WARNINGS]]
    if len(messages) > MAX_WARNINGS:
        texts.append(UserWarning(f"{len(messages) - MAX_WARNINGS:,} more warnings about captions are not shown"))
    for text in texts:
        warnings.warn(text, skip_file_prefixes=(_PACKAGE_DIRECTORY,), stacklevel=2)


def parse_rows(
    prompts: Sequence[Prompt], context: RowContext, networks: SpecNetworks | None, warn: bool = True
) -> list[ParsedRow]:
    """Return the specification and the plan of each prompt."""
    captions = [prompt for prompt in prompts if isinstance(prompt, str)]
    if networks is None:
        if len(captions) < len(prompts) or any(context.calendar):
            raise ValueError(
                "this export has no caption parser, which a SeriesSpec, start and freq need; export the model again"
            )
        return [ParsedRow(create_free_form_spec(caption, BuildOptions(0)), None) for caption in captions]
    parser_outputs, rows, messages = run_parser(networks, captions), list[ParsedRow](), []
    for row, prompt in enumerate(prompts):
        if not isinstance(prompt, str):
            try:
                rows.append(_create_row_plan(prompt, row, context))
            except InputError as error:
                raise RowError(row, error.message) from None
            continue
        tokens, logits, is_plain, is_trend = next(parser_outputs)
        has_history = bool(context.histories and context.histories[row])
        options = BuildOptions(context.lengths[row], *context.calendar, has_history, context.is_fine_tuned)
        is_short = options.length <= MAX_FREE_FORM_WAVE_LENGTH or is_trend
        is_plain = is_plain and is_short and not has_history and not options.freq
        if is_plain and may_be_plain(tokens.literals, options.length):
            rows.append(ParsedRow(create_free_form_spec(prompt, options, is_trend), None))
            continue
        try:
            spec, row_messages = build_spec(decode_clauses(tokens, logits, options.length), tokens.literals, options)
            rows.append(_create_row_plan(spec, row, context))
        except InputError as error:
            if not context.is_fine_tuned:
                raise RowError(row, error.message) from None
            # A fine-tuned model has learned its user's own wording, which the parser may not know.
            row_messages = [Message(error.message, ", so the model draws the caption without enforcing it")]
            rows.append(_create_row_plan(create_free_form_spec(prompt, options), row, context))
        messages += [(row, message) for message in row_messages]
    if warn:
        emit_warnings(messages, len(prompts))
    return rows
