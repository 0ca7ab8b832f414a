"""Build the `SeriesSpec` of a parsed caption."""

from typing import NamedTuple

from t2sfast.specification.arguments import read_clause
from t2sfast.specification.calendar_inference import infer_calendar
from t2sfast.specification.implied_components import add_implied_components
from t2sfast.specification.moments import Moment, SpecError
from t2sfast.specification.normalization import normalize_components
from t2sfast.specification.relation_clauses import merge_relations
from t2sfast.specification.routing import (
    MAX_FREE_FORM_COUNT,
    extract_points,
    is_beyond_fine_tuning,
    needs_column_structure,
    needs_structure,
)
from t2sfast.specification.series_spec import EVENT_KINDS, TIMING_ROLES, UNTIMED_KINDS, Component, SeriesSpec
from t2sfast.specification.time_arguments import ReadingContext
from t2sfast.specification.timeline import Timeline
from t2sfast.tokenization.clause_labels import FLAG_GROUPS
from t2sfast.tokenization.clauses import ParsedCaption
from t2sfast.tokenization.literals import Literal

MIN_PROSE_WORDS = 22
# These literals are usually ordinary words, so they need no role.
_AMBIGUOUS_WORDS = ("one", "zero", "first", "second", "third", "last", "final", "may", "march", "mar", "sun", "sat")
_IGNORED_ROLES_BY_KIND = {
    "trend": ("low", "high"),
    "shift": ("low", "high"),
    "reset": ("by",),
    **dict.fromkeys(EVENT_KINDS, ("share", "threshold")),
    "relation": ("at", "from", "until", "first", "last", "except"),
}
_ASSUMED_START_WARNING = "the caption names days or months and there is no start, so it is taken as Monday, 1 January"


class BuildOptions(NamedTuple):
    length: int
    start: str | None = None
    freq: str | None = None
    has_history: bool = False
    is_fine_tuned: bool = False  # the DiT then draws all that it can, since it knows the user's data
    is_column: bool = False  # of a table, whose events have labels and whose seasons are in phase


def create_free_form_spec(caption: str, options: BuildOptions, is_trend: bool = False) -> SeriesSpec:
    """`is_trend` is whether `caption` states only trends, with no curve and no time."""
    flags = {"warped"} if is_trend and not options.is_fine_tuned and not options.has_history else set()
    return SeriesSpec([Component("shape", flags, text=caption)], None, options.start, options.freq)


def _read_components(parsed: ParsedCaption, options: BuildOptions) -> tuple[list[Component], set[int]]:
    """Return a component for each clause, with its text, and the token indices of the literals that they use."""
    is_intraday = None if options.freq is None else Timeline(2, options.start, options.freq).is_intraday
    arguments = [
        x for clause in parsed.clauses for x in clause.arguments if x.role in ("value", "initial", "low", "high")
    ]
    has_percent_levels = any(x.literal and x.literal.unit == "percent" for x in arguments)
    context = ReadingContext(parsed.caption, options.length, is_intraday, has_percent_levels)
    components, used_indices = [], set[int]()
    for clause, stop in zip(parsed.clauses, [*(x.start for x in parsed.clauses[1:]), None], strict=True):
        component, indices = read_clause(clause, context)
        component.text = parsed.caption[clause.start : stop].strip()
        components.append(component)
        ignored_roles = TIMING_ROLES if clause.kind in UNTIMED_KINDS else _IGNORED_ROLES_BY_KIND.get(clause.kind, ())
        ignored_roles = () if component.references and clause.kind == "window" else ignored_roles
        used_indices |= indices - {x.token_index for x in clause.arguments if x.role in ignored_roles}
    return components, used_indices


def _place_end_points(components: list[Component]) -> None:
    """A value without a time is the first point if no other level is stated before it, or else the last if it is."""
    moves = [x for x in components if x.kind in ("level", "point", "trend", "shift", "walk", *EVENT_KINDS)]
    for index, point in enumerate(moves if len(moves) > 1 else []):
        if point.kind == "point" and point.arguments.keys() == {"value"} and not point.has("max", "min"):
            is_first = not any(x.has("value", "initial", "to", "low", "then") for x in moves[:index])
            point.arguments |= (
                {"at": [Moment(part="start" if is_first else "end")]} if is_first or point is moves[-1] else {}
            )


def _describe_unused(caption: str, literals: dict[int, Literal], used_indices: set[int]) -> list[str]:
    unused = [x for i, x in literals.items() if i not in used_indices and x.kind not in ("identifier", "unit")]
    texts = [caption[x.start : x.end] for x in unused if x.kind != "multiplier" or x.value > 1]
    texts = [repr(text) for text in texts if text.lower().split()[0] not in _AMBIGUOUS_WORDS or text[-1].isdigit()]
    return [f"{', '.join(texts)} in the caption had no effect on the series"] if texts else []


def _describe_mismatch(components: list[Component], timeline: Timeline) -> list[str]:
    """Return a warning if the caption's own duration is clearly not that of the series."""
    durations = [x.get("for") for x in components if x.kind == "calendar" and x.has("for")]
    for duration in durations[:1]:
        is_measurable = duration.unit == "step" or (duration.seconds and timeline.has_calendar)
        if is_measurable and abs((steps := timeline.to_steps(duration)) / timeline.length - 1) > 0.15:
            return [f"the caption's {duration} are {steps:,.0f} points, but the length is {timeline.length:,}"]
    return []


def _spell_out_positions(parsed: ParsedCaption, length: int) -> str:
    """Return the caption with "point" before each bare position, which the DiT's encoder could take for a value."""
    text = parsed.caption
    for argument in reversed([x for clause in parsed.clauses for x in clause.arguments]):
        literal = argument.literal
        is_bare = literal and literal.kind == "number" and not literal.unit and not literal.is_ordinal
        if literal and is_bare and argument.role in ("at", "from", "until") and 0 <= literal.value <= length:
            text = f"{text[: literal.start]}point {literal.value:g}{text[literal.end :]}"
    return text


def _build_free_form_spec(parsed: ParsedCaption, components: list[Component], options: BuildOptions) -> SeriesSpec:
    facts = [x for x in components if x.kind not in ("none", "calendar")]
    is_trend = bool(facts) and all(
        x.kind == "trend" and not x.has(*TIMING_ROLES, *FLAG_GROUPS["form"].split()) for x in facts
    )
    text = parsed.caption if options.is_fine_tuned else _spell_out_positions(parsed, options.length)
    spec = create_free_form_spec(text, options, is_trend)
    moves = [x for x in components if x.kind in ("trend", "shift", "shape", *EVENT_KINDS)]
    if moves and all("small" in x.flags for x in moves) and options.has_history:
        spec.components[0].flags.add("small")
    points = extract_points(components, options.length)
    # A fine-tuned model may have learned that other numbers, such as those in news text, are not the series' values.
    spec.components += [x for x in points if not options.is_fine_tuned or any(moment.step for moment in x.moments)]
    return spec


def _is_placed_by_code(component: Component, options: BuildOptions, has_calendar: bool) -> bool:
    """For a fine-tuned model. Code must place the events of a column, so that their labels are exact."""
    is_labelled = options.is_column and component.kind in (*EVENT_KINDS, "shift")
    return is_labelled or is_beyond_fine_tuning(component, has_calendar)


def _normalize_side_facts(components: list[Component]) -> list[Component]:
    """Return what the caption of a dependent column states besides its relations, which a vague cycle must not hide."""
    facts = normalize_components([x for x in components if x.kind not in ("relation", "shape")])
    for fact in facts:
        if fact.kind == "level":
            fact.flags.discard("then")
        elif fact.kind == "season" and not fact.has("amplitude", "swing", "low", "high", "large"):
            fact.flags.add("small")
    return facts


def _select_drawn_components(components: list[Component], options: BuildOptions, has_calendar: bool) -> list[Component]:
    """Return the components whose text the DiT draws, as the baseline on which code places the others."""
    if options.is_fine_tuned:
        return [x for x in components if not _is_placed_by_code(x, options, has_calendar)]
    has_stated_moves = any(x.kind in ("trend", "shift") and x.arguments for x in components)
    if has_stated_moves or not any(x.kind == "shape" for x in components):
        return []
    return [x for x in components if x.kind in ("shape", "trend")]


def _remove_sampling_seasons(spec: SeriesSpec, length: int) -> list[str]:
    """In "weekly cases" at a weekly frequency, the period is the sampling. Return a warning for each such season."""
    timeline, warnings = Timeline(length, spec.start, spec.freq), []
    for season in spec.select("season"):
        period = season.get("every")
        if season.arguments.keys() == {"every"} and period.seconds and spec.freq and timeline.to_steps(period) == 1:
            spec.components.remove(season)
            warnings.append(f"{period} is one step, so it gives no cycle")
    return warnings


def build_spec(
    parsed: ParsedCaption, literals: dict[int, Literal], options: BuildOptions
) -> tuple[SeriesSpec, list[str]]:
    """Return the specification of `parsed`, and warnings. `literals` holds all of its literals, by token index."""
    if parsed.mode == "invalid" and not options.is_fine_tuned:
        raise SpecError(f"the caption {parsed.caption!r:.60} is not an English description of a series")
    components, used_indices = _read_components(parsed, options)
    start, freq, is_freq_stated = infer_calendar(components, options.length)
    start, freq, has_calendar = options.start or start, options.freq or freq, bool(options.freq or is_freq_stated)
    if has_calendar and not options.freq:  # a bare number can now be an hour or a day
        components, used_indices = _read_components(parsed, options._replace(start=start, freq=freq))
    # A paragraph about an existing series gives no deviation, so one that does is a request.
    is_prose = parsed.mode == "prose" and not any(x.has("std") for x in components)
    is_prose = is_prose and len(parsed.caption.split()) >= MIN_PROSE_WORDS
    _place_end_points(components)
    warnings = [] if is_prose or options.is_fine_tuned else _describe_unused(parsed.caption, literals, used_indices)
    warnings += (
        []
        if is_prose or options.is_fine_tuned
        else _describe_mismatch(components, Timeline(options.length, start, freq))
    )
    if options.is_fine_tuned:
        is_structured = any(_is_placed_by_code(x, options, has_calendar) for x in components)
    else:
        is_structured = needs_structure(components, parsed.domain, options.length, has_calendar, options.has_history)
    if relations := merge_relations([x for x in components if x.kind == "relation"]):
        return SeriesSpec(relations + _normalize_side_facts(components), None, start, freq), warnings
    components = [x for x in components if x.kind != "relation"]
    is_required = options.is_column and not options.is_fine_tuned and needs_column_structure(components, options.length)
    is_required = is_required or any(x.references or (x.has_ranges and not is_prose) for x in components)
    if not is_required and (is_prose or not is_structured):
        return _build_free_form_spec(parsed, components, options), warnings

    drawn = _select_drawn_components(components, options, has_calendar)
    placed = [x for x in components if x.kind != "shape" and not any(x is other for other in drawn)]
    spec = SeriesSpec(normalize_components(placed), parsed.domain or None, start, freq)
    warnings += _remove_sampling_seasons(spec, options.length)
    if drawn or options.is_fine_tuned:
        text = " ".join(x.text for x in drawn).strip(" ,;")
        spec.components.insert(0, Component("shape", text=text if any(map(str.isalpha, text)) else "flat"))
    else:
        add_implied_components(spec, options.length, options.has_history)
    moments = [
        x for c in spec.components for x in (*c.moments, *c.arguments.get("peak", []), *c.arguments.get("trough", []))
    ]
    if not start and any(x.needs_calendar and (x.rank or x.weekday) for x in moments):
        warnings.append(_ASSUMED_START_WARNING)
    return spec, warnings


def may_be_plain(literals: dict[int, Literal], length: int) -> bool:
    """Return whether a caption has no literals but small counts and vague words. Any other needs the full parse."""
    max_count = min(MAX_FREE_FORM_COUNT, length / 6)
    return all(
        x.kind == "unit"
        or (
            x.kind in ("number", "multiplier")
            and x.value <= max_count
            and (x.unit in ("", "cycle", "times") or x.is_ordinal)
        )
        for x in literals.values()
    )


def is_plain(parsed: ParsedCaption, literals: dict[int, Literal]) -> bool:
    """Return whether the specification of `parsed` is a free-form shape alone. This labels the parser's shortcut."""
    options = BuildOptions(96)
    if not may_be_plain(literals, options.length):
        return False
    spec, warnings = build_spec(parsed, literals, options)
    return not warnings and [x.text for x in spec.components] == [parsed.caption]
