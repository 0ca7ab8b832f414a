"""Short caption styles with few or no numbers: note, casual, analyst, key-value fields, request and summary."""

from itertools import zip_longest

from t2sfast.captions.analysis.features import SeriesFeatures, TrendSegment
from t2sfast.captions.description.context import CaptionContext, count_words, join_sentences
from t2sfast.captions.templates.expander import Number, RuleReference, normalize_text
from t2sfast.tokenization.number_roles import Role


def write_short_caption(context: CaptionContext, style: str) -> str:
    """`style` is "fields", or the name of a root rule: "note", "casual", "analyst", "request" or "gist"."""
    rule = f"{style}-subject" if context.subject else style
    if style == "gist":
        return normalize_text(
            context.render_rule(rule, {"gist": RuleReference(f"gist-{_classify_pattern(context.features)}")})
        )
    if style == "fields":
        return _write_fields(context)
    if style in ("casual", "analyst") and context.draw_bernoulli(0.35):
        context.verb_form = "ed"
    context.choose_position_format("point-plain")
    body, *clauses = _write_clauses(context, style)
    for clause_number, clause in enumerate(clauses, 1):
        body += f"{context.render_rule('link-last' if clause_number == len(clauses) else 'link')} {clause}"
    text = context.render_rule(rule, {"story": body, "extra": _write_trailing_clause(context)})
    return join_sentences([text]) if style == "analyst" or context.draw_bernoulli(0.5) else normalize_text(text)


def write_minimal_caption(context: CaptionContext, max_words: int) -> str:
    """Return the most detailed caption without numbers that fits in `max_words`, which must be at least 3."""
    features = context.features
    for max_segments in range(min(4, max_words // 3), 0, -1):
        segments = features.get_segments(max_segments)
        if features.cycle or features.spikes or (len(segments) == 1 and features.segment_count > 1):
            break
        text = ", then ".join(
            context.render_rule(f"account-{segment.direction}-{segment.slope_class}") for segment in segments
        )
        if 1 < count_words([text]) <= max_words:
            return join_sentences([text + "."])
    return join_sentences([context.render_rule(f"briefest-{_classify_pattern(features)}") + "."])


def _classify_pattern(features: SeriesFeatures) -> str:
    trend = features.classify_trend()
    if features.period:
        return f"cyclic-{trend}" if trend in ("up", "down") and features.cycle else "cyclic"
    if trend == "flat" and features.spikes:
        return ("spike" if features.spikes[0].magnitude > 0 else "dip") if len(features.spikes) == 1 else "spiky"
    return "noise" if trend == "flat" and features.noise_class == "noisy" else trend


def _write_clauses(context: CaptionContext, style: str) -> list[str]:
    features = context.features
    if features.cycle or (features.period and context.draw_bernoulli(0.5)):
        trend = features.classify_trend() if features.cycle else "mixed"
        rule = "clause-wave" if features.cycle and context.draw_bernoulli(0.35) else "clause-cycle"
        return [context.render_rule(rule, {"drift": RuleReference(f"drift-{trend}") if trend != "mixed" else ""})]
    segments = features.get_segments(context.random.choice((2, 2, 3, 3, 3, 4, 5)))
    detail_kind = context.random.choice(("bare", "bare", "place", "place", "value", "position", "any"))
    clauses: list[str] = []
    for segment, next_segment in zip_longest(segments, segments[1:]):
        slots, is_flat = context.build_segment_slots(segment, next_segment), segment.direction == "flat"
        if is_flat:
            slots["v"] = context.to_value((segment.start_height + segment.end_height) / 2)
        if style == "casual" and context.draw_bernoulli(0.6):
            slots["move"] = RuleReference(f"casual-{segment.direction}-{segment.slope_class}")
        rule = f"{'stay' if is_flat else 'go'}-{detail_kind}{'' if next_segment else '-last' if clauses else '-only'}"
        if (
            style == "analyst"
            and not is_flat
            and (percent := _compute_percent_change(features, segment))
            and context.draw_bernoulli(0.4)
        ):
            rule, slots["percent"] = "go-percent", Number(Role.PERCENT, percent)
        clauses.append(context.render_rule(rule, slots))
    return clauses


def _compute_percent_change(features: SeriesFeatures, segment: TrendSegment) -> int | None:
    start_value, end_value = map(features.denormalize_height, (segment.start_height, segment.end_height))
    if min(start_value, end_value) <= 0:
        return None
    percent = 100 * abs(end_value / start_value - 1)
    return round(percent) if 3 <= percent <= 400 else None


def _write_trailing_clause(context: CaptionContext) -> str:
    features = context.features
    if features.spikes:
        return context.render_rule(
            "extra-spike" if len(features.spikes) == 1 else "extra-spikes", context.build_spike_slots()
        )
    if features.cycle and features.cycle.amplitude_trend:
        return context.render_rule(f"extra-swing-{features.cycle.amplitude_trend}")
    if features.noise_trend:
        return context.render_rule(f"extra-{features.noise_trend}")
    if context.draw_bernoulli(0.15):
        return context.render_rule("extra-extreme", context.build_extreme_slots(context.random.choice(("max", "min"))))
    if context.draw_bernoulli(0.1):
        return context.render_rule("extra-range")
    return (
        context.render_rule(f"extra-{features.noise_class}")
        if features.length >= 16 and context.draw_bernoulli(0.3)
        else ""
    )


def _write_fields(context: CaptionContext) -> str:
    features, random = context.features, context.random
    context.slots["is"] = random.choice((": ", ": ", ": ", "=", " = "))
    field_names = random.sample(("start", "end", "max", "min", "mean", "range", "length"), random.randint(0, 4))
    if features.length >= 16 and context.draw_bernoulli(0.5):
        field_names.append(features.noise_class)
    if features.period:
        field_names.append("cycle" if features.cycle and context.draw_bernoulli(0.4) else "period")
    fields = [context.render_rule("field-shape", {"gist": RuleReference(f"gist-{_classify_pattern(features)}")})]
    fields += [context.render_rule(f"field-{name}") for name in field_names]
    if features.spikes:
        fields.append(
            context.render_rule(
                "field-spikes" if len(features.spikes) > 1 else "field-spike", context.build_spike_slots()
            )
        )
    elif not features.period and context.draw_bernoulli(0.4):
        fields.append(context.render_rule("field-extreme", context.build_extreme_slots(random.choice(("max", "min")))))
    if context.draw_bernoulli(0.3):
        random.shuffle(fields)
    if context.subject:
        fields.insert(0, context.render_rule("field-subject"))
    return random.choice(("; ", ", ", " | ", "\n")).join(map(normalize_text, fields))
