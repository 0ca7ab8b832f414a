"""Read the captions of a table's columns, which share a calendar and may refer to each other."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from t2sfast.data.messages import InputError, Message, Option, format_names
from t2sfast.generation.parsing import Calendar, Prompt, SpecNetworks, emit_warnings, run_parser
from t2sfast.specification.builder import BuildOptions, build_spec
from t2sfast.specification.series_spec import SeriesSpec
from t2sfast.tokenization.clauses import ParsedCaption, decode_clauses
from t2sfast.tokenization.column_names import find_column_names, find_misspelled_names
from t2sfast.tokenization.literals import Literal

MAX_COLUMN_LENGTH = 10**7


class ColumnReading(NamedTuple):
    parsed: ParsedCaption
    literals: dict[int, Literal]
    unused_names: list[str]  # the other columns that the caption mentions without referring to them


@contextmanager
def locate_column_errors(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"column {name!r}: ", error.message) from None


def _read_caption(
    caption: str, name: str | None, names: Sequence[str], length: int, networks: SpecNetworks
) -> ColumnReading:
    """Parse the caption of the column `name`. Its references may be to any of `names`, or to unknown ones."""
    mentions = [x for x in find_column_names(caption, names) if x.name != name] if names else []
    mentions += find_misspelled_names(caption, [x for x in names if x != name], mentions, networks.tokenizer)
    tokens, logits, *_ = next(run_parser(networks, [caption], mentions))
    parsed = decode_clauses(tokens, logits, length, bool(names))
    literals = [x.literal for clause in parsed.clauses for x in clause.arguments]
    references = [x for x in mentions if x in literals]
    if len(references) < len(mentions) or not parsed.has_reference:  # the other mentions are ordinary words
        tokens, logits, *_ = next(run_parser(networks, [caption], references))
        parsed = decode_clauses(tokens, logits, length, parsed.has_reference)
    unused_names = {x.name for x in mentions if x.name != "a" and x.name in names} - {x.name for x in references}
    return ColumnReading(parsed, tokens.literals, sorted(unused_names))


def _build_column_spec(reading: ColumnReading, options: BuildOptions) -> tuple[SeriesSpec, list[str]]:
    spec, messages = build_spec(reading.parsed, reading.literals, options)
    return spec, messages + [
        f"the caption mentions the column {x!r}, but not in a relation" for x in reading.unused_names
    ]


def parse_column(caption: str, names: Sequence[str], options: BuildOptions, networks: SpecNetworks) -> SeriesSpec:
    """Return the specification of one column whose caption may refer to `names`, and emit its warnings."""
    spec, messages = _build_column_spec(_read_caption(caption, None, names, options.length, networks), options)
    emit_warnings([(0, message) for message in messages], 1)
    return SeriesSpec.from_dict(spec.to_dict())


def _build_specs(
    sources: Mapping[str, ColumnReading | SeriesSpec], options: BuildOptions, ignores_errors: bool
) -> tuple[dict[str, SeriesSpec], list[Message]]:
    specs, messages = {}, []
    for name, source in sources.items():
        try:
            with locate_column_errors(name):
                spec, texts = _build_column_spec(source, options) if isinstance(source, ColumnReading) else (source, [])
                specs[name] = SeriesSpec.from_dict(spec.to_dict())  # validates a specification that a user has edited
                messages += [Message(f"column {name!r}: ", text) for text in texts]
        except InputError:
            if not ignores_errors:
                raise
    return specs, messages


def _states_calendar(source: ColumnReading | SeriesSpec) -> bool:
    return isinstance(source, SeriesSpec) or any(clause.kind == "calendar" for clause in source.parsed.clauses)


def _find_shared_setting(specs: Mapping[str, SeriesSpec], setting: str) -> str | None:
    name_by_value = {}
    for name, spec in specs.items():
        with locate_column_errors(name):
            name_by_value[getattr(Calendar.from_arguments(spec.start, spec.freq), setting)] = name
    name_by_value.pop(None, None)
    if len(name_by_value) > 1:
        details = " and ".join(f"{name!r} implies {value!r}" for value, name in name_by_value.items())
        raise InputError(f"the columns share one calendar, but {details}; specify ", Option(setting))
    return next(iter(name_by_value), None)


def parse_columns(
    prompts: Mapping[str, Prompt], names: Sequence[str], options: BuildOptions, networks: SpecNetworks
) -> tuple[dict[str, SeriesSpec], list[Message]]:
    """Return the specifications, all with the same `start` and `freq`, and warnings. `names` can be referred to."""
    sources = {
        name: _read_caption(prompt, name, names, options.length, networks) if isinstance(prompt, str) else prompt
        for name, prompt in prompts.items()
    }
    if not (options.start and options.freq):  # one caption may state the calendar that another needs
        specs, _ = _build_specs(sources, options, True)
        start = options.start or _find_shared_setting(specs, "start")
        # A stated sampling prevails over one that is inferred from a unit, as in "lags load by 1 day".
        stated_specs = {name: spec for name, spec in specs.items() if _states_calendar(sources[name])}
        freq = options.freq or _find_shared_setting(stated_specs, "freq") or _find_shared_setting(specs, "freq")
        options = options._replace(start=start, freq=freq)
    specs, messages = _build_specs(sources, options, False)
    return {name: replace(spec, start=options.start, freq=options.freq) for name, spec in specs.items()}, messages


def sort_columns(specs: Mapping[str, SeriesSpec]) -> list[str]:
    """Return the names so that each follows those to which it refers. Raises `InputError` if that is impossible."""
    references = {name: [x for item in spec.components for x in item.references] for name, spec in specs.items()}
    for name, sources in references.items():
        if unknown_name := next((x for x in sources if x not in specs), None):
            matches = get_close_matches(unknown_name, specs.keys() - {name}, 1)
            hint = f"did you mean {matches[0]!r}?" if matches else f"the columns are {format_names(specs)}"
            raise InputError(f"column {name!r} refers to {unknown_name!r}, which is not a column; {hint}")
    try:
        return list(TopologicalSorter(references).static_order())
    except CycleError as error:
        cycle = " -> ".join(map(repr, reversed(error.args[1])))
        raise InputError(f"the columns refer to each other in a cycle: {cycle}") from None
