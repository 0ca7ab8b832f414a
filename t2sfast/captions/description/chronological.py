"""The default caption style: trend segments in time order, within a budget of words and numbers."""

from dataclasses import dataclass
from itertools import zip_longest

from t2sfast.captions.analysis.features import TrendSegment
from t2sfast.captions.description.context import (
    CaptionContext,
    count_words,
    get_band_name,
    get_region_name,
    join_sentences,
)
from t2sfast.captions.templates.expander import Number, RuleReference, SlotValues
from t2sfast.tokenization.number_roles import Role

WORDS_PER_SEGMENT = 8


@dataclass(slots=True)
class SegmentPlan:
    """A segment, and whether the caption gives its end value and end position as numbers rather than words."""

    segment: TrendSegment
    has_value: bool
    has_position: bool


def write_chronological_caption(
    context: CaptionContext, max_words: int, number_budget: int
) -> tuple[str, list[SegmentPlan]] | None:
    """Return the caption and the segments that it describes, or None if none fits in `max_words`."""
    features = context.features
    opening, closing = [], []
    if features.cycle:
        opening.append(context.render_rule("account-cycle"))
        if features.cycle.amplitude_trend:
            opening.append(context.render_rule(f"swing-{features.cycle.amplitude_trend}"))
        number_budget -= 4
        context.slots["it"] = RuleReference("it-baseline")
    if features.spikes:
        spike_budget = number_budget - 3 if features.segment_count == 1 else number_budget // 2
        text, number_count = _write_spike_sentence(context, spike_budget)
        closing.append(text)
        number_budget -= number_count
    if features.noise_trend and not (features.cycle and features.cycle.amplitude_trend):
        closing.append(context.render_rule(f"account-{features.noise_trend}"))
    elif features.length >= 16 and not features.noise_trend:
        closing.append(context.render_rule(f"account-{features.noise_class}"))
    if features.segment_count == 1 and features.noise_class == "noisy" and not features.spikes and number_budget >= 4:
        closing.append(context.render_rule("account-range"))
        number_budget -= 2
    word_budget = max_words - count_words(opening + closing)
    for max_segments in range(min(features.segment_count, word_budget // WORDS_PER_SEGMENT), 0, -1):
        plans = _allocate_numbers(features.get_segments(max_segments), features.length, number_budget)
        body = _write_trend_sentences(context, plans)
        if count_words(body) <= word_budget:
            return join_sentences(opening + body + closing), plans
    return None


def _write_spike_sentence(context: CaptionContext, number_budget: int) -> tuple[str, int]:
    """Return the sentence and the count of numbers in it."""
    spikes, slots = context.features.spikes, context.build_spike_slots()
    if len(spikes) == 1:
        return context.render_rule("account-spike", slots), 2
    if (
        len(spikes) + 2 > number_budget
        or not context.features.is_spike_count_reliable
        or slots["spikes"] == RuleReference("spikes-both")
    ):
        return context.render_rule("account-spikes", slots), 3
    positions = [context.render_rule("position", context.build_point_slots(spike.position)) for spike in spikes]
    slots["list"] = f"{', '.join(positions[:-1])} and {positions[-1]}"
    return context.render_rule("account-spike-list", slots), len(spikes) + 2


def _allocate_numbers(segments: list[TrendSegment], length: int, number_budget: int) -> list[SegmentPlan]:
    """Prioritize the extreme values, which determine the scale, then the endpoints that words approximate worst."""
    last_index = len(segments) - 1
    candidates = []  # (priority, segment index, field)
    heights = [segments[0].start_height] + [segment.end_height for segment in segments]
    extremes = {heights.index(max(heights)) - 1, heights.index(min(heights)) - 1}
    slopes = [
        (segment.end_height - segment.start_height) * length / (segment.end - segment.start) for segment in segments
    ]
    for index, segment in enumerate(segments):
        if segment.direction != "flat" or index in extremes:
            candidates.append((1e9 if index in extremes else 4.0 if index == last_index else 2.0, index, "value"))
        if index < last_index and segment.slope_class != "sudden":
            candidates.append(
                (abs(slopes[index]) + abs(slopes[index + 1]) + 3 * (index in extremes), index, "position")
            )
    # One number of the budget is reserved for the start value.
    selected = {candidate[1:] for candidate in sorted(candidates, reverse=True)[: number_budget - 1]}
    return [
        SegmentPlan(segment, (i, "value") in selected, (i, "position") in selected)
        for i, segment in enumerate(segments)
    ]


def _write_trend_sentences(context: CaptionContext, plans: list[SegmentPlan]) -> list[str]:
    first_segment, is_exact, length = plans[0].segment, context.features.is_exact, context.features.length
    qualifier = "" if is_exact else "about"
    if len(plans) == 1:
        rule = "account-level" if first_segment.direction == "flat" else "account-line"
        return [context.render_rule(rule, context.build_segment_slots(first_segment) | {"roughly": qualifier})]
    position_rule = RuleReference("account-at" if is_exact else "account-around")
    clauses = [
        context.render_rule("account-start", {"v": context.to_value(first_segment.start_height), "roughly": qualifier})
    ]
    for plan, next_segment in zip_longest(plans, [plan.segment for plan in plans[1:]]):
        segment = plan.segment
        # This loop dominates the run time of `describe`, so it builds only the slots that its rule reads.
        slots: SlotValues = {
            "roughly": qualifier,
            "move": RuleReference(f"account-{segment.direction}-{segment.slope_class}"),
        }
        if plan.has_value:
            slots["v"] = context.to_value(segment.end_height)
        if plan.has_position:
            slots["p"] = Number(Role.POSITION, segment.end + 1)
        if segment.direction == "flat":
            slots["to"] = RuleReference("account-near") if plan.has_value else ""
            slots["when"] = RuleReference("account-until" if plan.has_position else "account-till")
            slots["till"] = RuleReference(f"until-{get_region_name(segment.end, length)}")
        else:
            if plan.has_value:
                slots["to"] = RuleReference(f"account-to-{context.classify_endpoint(segment, next_segment)}")
            else:
                band = get_band_name(segment.end_height)
                slots["band"] = RuleReference(f"account-{band}")
                slots["to"] = RuleReference("account-to-band") if band != get_band_name(segment.start_height) else ""
                slots["at"] = "" if band in ("top", "bottom") else "at"
            if not next_segment:
                slots["ending"] = RuleReference("account-ending" if plan.has_value else "account-ending-band")
            slots["when"] = (
                position_rule
                if plan.has_position
                else ""
                if segment.slope_class == "sudden"
                else RuleReference(f"place-{get_region_name(segment.end, length)}")
            )
        rule = "account-leg" if next_segment else "account-last-flat" if segment.direction == "flat" else "account-last"
        clauses.append(context.render_rule(rule, slots))
    sentences: list[str] = []
    while clauses:
        clause_count = 2 if len(clauses) == 4 else 3
        group, clauses = clauses[:clause_count], clauses[clause_count:]
        connective = (
            context.render_rule("account-then" if clauses or len(sentences) == 1 else "account-finally")
            if sentences
            else ""
        )
        sentences.append(f"{connective} {', '.join(group[:-1])}{' and' if len(group) == 2 else ', then'} {group[-1]}.")
    return sentences
