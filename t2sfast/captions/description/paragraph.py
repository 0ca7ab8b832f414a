"""The paragraph caption style, modeled on TSFragment-600K, whose captions an LLM wrote from the raw values."""

from itertools import zip_longest

from t2sfast.captions.analysis.features import TrendSegment
from t2sfast.captions.description.context import CaptionContext, count_words, join_sentences
from t2sfast.captions.templates.expander import Number, RuleReference, SlotValues
from t2sfast.tokenization.number_roles import Role


def write_paragraph_caption(context: CaptionContext) -> str:
    features, random = context.features, context.random
    _randomize_number_format(context)
    trend = features.classify_trend()
    pattern = "cyclic" if features.period and (trend in ("flat", "mixed") or context.draw_bernoulli(0.3)) else trend
    if pattern in ("up", "down") and (features.values[-1] > features.values[0]) != (pattern == "up"):
        pattern = "cyclic" if features.period else "mixed"  # the first and last values would contradict the trend
    elif pattern == "flat" and features.noise_class == "noisy":
        pattern = "mixed"
    elif pattern == "flat" and features.spikes:
        pattern = "spiky"
    context.slots.update(
        it=RuleReference("it-first") if context.subject is None else context.slots["it"],
        pattern=RuleReference(f"pattern-{pattern}"),
        meaning=RuleReference(f"meaning-{pattern}"),
        texture=RuleReference(f"texture-{'noisy' if features.segment_count > 6 else features.noise_class}"),
    )

    sentences = []
    if context.draw_bernoulli(0.85):
        sentences.append(context.render_rule(f"opening-{pattern}" if context.draw_bernoulli(0.4) else "opening"))
        context.slots["it"] = RuleReference("it")
    layout_draw = random.random()
    if layout_draw < 0.62 and not features.cycle and features.segment_count > 1:
        body = _write_segment_sentences(context, _choose_segments(context))
        optional_sentences = _write_optional_sentences(context, 0.3)
    elif layout_draw < 0.8 and not features.cycle and features.segment_count > 1:
        body = [
            _write_extremes_sentence(context),
            *_write_segment_sentences(context, features.get_segments(random.choice((2, 3, 4)))),
        ]
        optional_sentences = _write_optional_sentences(context, 0.0)
    else:
        body = [_write_extremes_sentence(context), context.render_rule("ends")]
        random.shuffle(body)
        if features.cycle:
            body.insert(0, context.render_rule("cycle-in-detail"))
        optional_sentences = _write_optional_sentences(context, 0.0) + (
            [_write_interval_sentence(context)] if features.length >= 12 else []
        )
    sentences += body
    word_count = count_words(sentences)
    target_word_count = random.randint(50, 85)
    for sentence in optional_sentences:
        if word_count < target_word_count:
            sentences.append(sentence)
            word_count += sentence.count(" ") + 1
    if word_count < 40 or (word_count < 84 and context.draw_bernoulli(0.8)):
        sentences.append(context.render_rule("closing"))
    if count_words(sentences) < 40:
        sentences.append(context.render_rule("afterthought"))
    while count_words(sentences) > 110:
        sentences.pop()
    return join_sentences(sentences)


def _randomize_number_format(context: CaptionContext) -> None:
    """Draw one precision and one position format for the entire paragraph."""
    formatter = context.formatter
    if context.draw_bernoulli(0.85):
        if formatter.decimals > -6:
            formatter.decimals = max(formatter.decimals, 3 if context.draw_bernoulli(0.85) else 2)
        formatter.trim_zeros = context.draw_bernoulli(0.5)
    formatter.position_suffix = ".0" if context.draw_bernoulli(0.6) else ""
    formatter.spell_ordinals = context.draw_bernoulli(0.4)
    context.choose_position_format("point-style")


def _choose_segments(context: CaptionContext) -> list[TrendSegment]:
    """Prefer breakpoints at the global extremes, as captions written from raw values do."""
    via_extremes = context.features.is_exact and context.draw_bernoulli(0.6)
    max_counts = (1, 2, 3, 3, 4, 4, 5) if via_extremes else (2, 3, 3, 4, 4, 4, 5, 5, 6)
    return context.features.get_segments(context.random.choice(max_counts), via_extremes)


def _write_segment_sentences(context: CaptionContext, segments: list[TrendSegment]) -> list[str]:
    sentences: list[str] = []
    is_joined = False
    for index, (segment, next_segment) in enumerate(zip_longest(segments, segments[1:])):
        slots, direction = context.build_segment_slots(segment, next_segment), segment.direction
        if index and {direction, segments[index - 1].direction} == {"up", "down"} and context.draw_bernoulli(0.3):
            slots |= {"move": RuleReference(f"move-back-{direction}"), "noun": RuleReference(f"noun-back-{direction}")}
        if direction == "flat":
            slots |= _build_interval_slots(context, segment.start, segment.end) | {
                "v": context.to_value((segment.start_height + segment.end_height) / 2)
            }
        rule = (
            f"{'flat' if direction == 'flat' else 'leg'}-{'first' if not index else 'next' if next_segment else 'last'}"
        )
        if is_joined := index > 0 and not is_joined and context.draw_bernoulli(0.5):
            sentences[-1] = sentences[-1][:-1] + context.render_rule(f"{rule}-joined", slots)
        else:
            sentences.append(context.render_rule(rule, slots))
        context.slots["it"] = RuleReference("it")
    return sentences


def _write_extremes_sentence(context: CaptionContext) -> str:
    rule = "extremes-in-order" if context.draw_bernoulli(0.4) else "extremes"
    is_max_first = (
        rule == "extremes" and context.draw_bernoulli(0.7)
    ) or context.features.argmax < context.features.argmin
    slots: SlotValues = {"way": RuleReference("noun-down-plain" if is_max_first else "noun-up-plain")}
    for name, kind in zip("ab", ("max", "min") if is_max_first else ("min", "max"), strict=True):
        extreme_slots = context.build_extreme_slots(kind)
        slots[name] = context.render_rule("extreme-noun", extreme_slots)
        slots[f"{name}_clause"] = context.render_rule("extreme-clause", extreme_slots)
        slots[f"{name}_ing"] = context.render_rule("extreme-ing", extreme_slots)
    return context.render_rule(rule, slots)


def _build_interval_slots(context: CaptionContext, start: int, end: int) -> SlotValues:
    heights = context.features.heights[start : end + 1]
    return {
        "q": Number(Role.POSITION, start + 1),
        "p": Number(Role.POSITION, end + 1),
        "low": context.to_value(float(heights.min())),
        "high": context.to_value(float(heights.max())),
        "average": context.to_value(float(heights.sum()) / len(heights)),
    }


def _write_interval_sentence(context: CaptionContext) -> str:
    """Describe the range or the mean of a random interval of the series."""
    n = context.features.length
    intervals = {
        "half1": (0, n // 2 - 1),
        "half2": (n // 2, n - 1),
        "opening": (0, n // 4),
        "closing": (3 * n // 4, n - 1),
    }
    name = context.random.choice([*intervals, "between"])
    start = context.random.randrange(n // 2)
    start, end = intervals.get(name, (start, start + context.random.randrange(n // 5, n // 2)))
    return context.render_rule(
        "stretch", _build_interval_slots(context, start, end) | {"during": RuleReference(f"during-{name}")}
    )


def _write_optional_sentences(context: CaptionContext, extreme_probability: float) -> list[str]:
    """Return the sentences that may follow the body, in descending priority."""
    features, sentences = context.features, []
    if features.spikes:
        rule = "aside-spike" if len(features.spikes) == 1 else "aside-spikes"
        sentences.append(context.render_rule(rule, context.build_spike_slots()))
    if context.draw_bernoulli(extreme_probability):
        sentences.append(
            context.render_rule(
                "aside-extreme", context.build_extreme_slots(context.random.choice(("max", "max", "min")))
            )
        )
    if features.cycle and features.cycle.amplitude_trend:
        sentences.append(context.render_rule(f"swing-{features.cycle.amplitude_trend}"))
    elif features.noise_trend:
        sentences.append(context.render_rule(f"aside-{features.noise_trend}"))
    if context.draw_bernoulli(0.25):
        sentences.append(context.render_rule("aside-summary"))
    return sentences
