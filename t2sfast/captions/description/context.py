"""The template context of a description: slot values for the rules in narration/*.txt, derived from features."""

import math
import re
from bisect import bisect
from random import Random

from t2sfast.captions.analysis.features import SeriesFeatures, TrendSegment
from t2sfast.captions.description.number_format import NumberFormatter
from t2sfast.captions.templates.expander import Expander, Number, RuleReference, SlotValues, normalize_text
from t2sfast.captions.templates.grammar import NARRATION_DIRECTORY, load_grammar
from t2sfast.tokenization.number_roles import Role

_SENTENCE_START_REGEX = re.compile(r"[.!?] [a-z]")

# Named bins of the relative position and of the height. The names are parts of rule names in narration/*.txt.
REGION_NAMES = (
    "start", "early", "quarter", "third", "before", "middle", "after", "twothirds", "threequarters", "late", "end",
)  # fmt: skip
_REGION_EDGES = (0.1, 0.2, 0.29, 0.375, 0.46, 0.54, 0.625, 0.71, 0.8, 0.9)
BAND_NAMES = ("bottom", "low", "under", "middle", "over", "high", "top")
_BAND_EDGES = (0.12, 0.28, 0.43, 0.57, 0.72, 0.88)


def get_region_name(index: int, length: int) -> str:
    return REGION_NAMES[bisect(_REGION_EDGES, index / (length - 1))]


def get_band_name(height: float) -> str:
    return BAND_NAMES[bisect(_BAND_EDGES, height)]


def join_sentences(sentences: list[str]) -> str:
    """Join punctuated sentences, normalize the text, and capitalize each sentence."""
    return _SENTENCE_START_REGEX.sub(lambda match: match[0].upper(), ". " + normalize_text(" ".join(sentences)))[2:]


def count_words(sentences: list[str]) -> int:
    text = " ".join(sentences)
    return len(text.split()) - text.count(" ,") - text.count(" .") - text.count(" ;")


class CaptionContext:
    """The state of one caption: series features, random generator, verb form, number format and shared slot values."""

    def __init__(self, features: SeriesFeatures, random: Random, subject: str | None = None) -> None:
        self.features, self.random, self.subject = features, random, subject
        self.verb_form = "s"
        # The decimals resolve 1/80 of the range, or seven significant digits of a constant series.
        half_range, magnitude = features.denormalize_difference(0.5), abs(features.denormalize_height(0))
        resolution = half_range / 40 or min(magnitude * 1e-6, max(0.01, magnitude * 1e-14)) or 1.0
        self.formatter = NumberFormatter(random, -math.floor(math.log10(resolution)))
        self._expander = Expander(load_grammar(NARRATION_DIRECTORY), random, self.formatter.format_number)
        self.slots: SlotValues = {
            "it": subject or RuleReference("it"),
            "point": RuleReference("point"),
            "start": self.get_value_at(0),
            "end": self.get_value_at(-1),
            "max": self.get_value_at(features.argmax),
            "min": self.get_value_at(features.argmin),
            "mean": self.to_value(features.mean_height),
            "range": Number(Role.SIZE, features.denormalize_difference(1)),
            "sigma": Number(Role.SIZE, features.denormalize_difference(features.noise_std)),
            "length": Number(Role.OTHER, features.length),
        }
        if period := features.period:
            self.slots.update(
                period=Number(Role.PERIOD, period), cycles=Number(Role.CYCLES, round(features.length / period))
            )
        if cycle := features.cycle:
            self.slots.update(
                wave=RuleReference(f"wave-{cycle.waveform}"),
                amplitude=Number(Role.SIZE, features.denormalize_difference(cycle.amplitude)),
                crest=Number(Role.POSITION, cycle.peak_index + 1),
                trough=Number(Role.POSITION, cycle.trough_index + 1),
            )

    def render_rule(self, rule: str, slots: SlotValues | None = None) -> str:
        """Expand `rule`. The values in `slots` override those in `self.slots`."""
        return self._expander.expand(rule, self.slots | slots if slots else self.slots, self.verb_form)

    def choose_position_format(self, rule: str) -> None:
        """Draw one production of `rule`, such as "the {p:th} observation", as the format of all positions."""
        expander = Expander(self._expander.grammar, self.random, lambda _, modifier: f"#{modifier or ''}#")
        prefix, modifier, suffix = expander.expand(rule, {"p": Number(Role.POSITION, 0)}).split("#")
        self.slots.update(
            pre=prefix,
            post=suffix,
            point=RuleReference(f"to-point{modifier}"),
            from_point=RuleReference(f"from-point{modifier}"),
        )

    def draw_bernoulli(self, probability: float) -> bool:
        return self.random.random() < probability

    def to_value(self, height: float) -> Number:
        return Number(Role.VALUE, self.features.denormalize_height(height))

    def get_value_at(self, index: int) -> Number:
        return Number(Role.VALUE, self.features.values.item(index))

    def build_point_slots(self, index: int) -> SlotValues:
        region = get_region_name(index, self.features.length)
        return {
            "p": Number(Role.POSITION, index + 1),
            "v": self.get_value_at(index),
            "share": Number(Role.POSITION_PERCENT, round(100 * index / (self.features.length - 1))),
            "place": RuleReference(f"place-{region}"),
            "till": RuleReference(f"until-{region}"),
        }

    def build_extreme_slots(self, kind: str) -> SlotValues:
        """`kind` is "max" or "min"."""
        return self.build_point_slots(self.features.argmax if kind == "max" else self.features.argmin) | {
            "top": RuleReference(f"top-{kind}"),
            "hit": RuleReference(f"hit-{kind}"),
            "most": RuleReference(f"most-{kind}"),
        }

    def build_spike_slots(self) -> SlotValues:
        """Return the slots for the count and direction of all spikes, and for the position of the largest."""
        spikes = self.features.spikes
        largest = max(spikes, key=lambda spike: abs(spike.magnitude))
        direction = "up" if largest.magnitude > 0 else "down"
        has_both_signs = any((spike.magnitude > 0) != (largest.magnitude > 0) for spike in spikes)
        has_exact_count = self.features.is_spike_count_reliable and len(spikes) <= 12
        return self.build_point_slots(largest.position) | {
            "spike": RuleReference(f"spike-{direction}"),
            "spiking": RuleReference(f"spiking-{direction}"),
            "spikes": RuleReference(f"spikes-{'both' if has_both_signs else direction}"),
            "count": Number(Role.COUNT, len(spikes))
            if has_exact_count
            else RuleReference("many" if len(spikes) > 6 else "few"),
        }

    def build_segment_slots(self, segment: TrendSegment, next_segment: TrendSegment | None = None) -> SlotValues:
        kind, band = self.classify_endpoint(segment, next_segment), f"band-{get_band_name(segment.end_height)}"
        return self.build_point_slots(segment.end) | {
            "v": self.to_value(segment.end_height),
            "u": self.to_value(segment.start_height),
            "q": Number(Role.POSITION, segment.start + 1),
            "span": Number(Role.SPAN, segment.end - segment.start),
            "left": Number(Role.FROM_END, self.features.length - 1 - segment.start),
            "change": Number(
                Role.SIZE, self.features.denormalize_difference(abs(segment.end_height - segment.start_height))
            ),
            "move": RuleReference(f"move-{segment.direction}-{segment.slope_class}"),
            "noun": RuleReference(f"noun-{segment.direction}-{segment.slope_class}"),
            "top": RuleReference(f"top-{kind}"),
            "hit": RuleReference(f"hit-{kind}"),
            "landmark": RuleReference(band if kind == "level" else "landmark"),
            "band": RuleReference(band),
        }

    def classify_endpoint(self, segment: TrendSegment, next_segment: TrendSegment | None) -> str:
        """Return "max" or "min" if `segment` ends at a global extreme, "high" or "low" at a local one, else "level"."""
        direction = segment.direction
        if self.features.is_exact and (direction, segment.end_height) in (("up", 1), ("down", 0)):
            return "max" if direction == "up" else "min"
        if next_segment and {direction, next_segment.direction} == {"up", "down"} and not self.features.cycle:
            return "high" if direction == "up" else "low"
        return "level"
