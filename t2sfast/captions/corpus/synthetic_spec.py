"""The specification of a synthetic series, parsed from the spec items that docs/phrases.md lists."""

import re
from dataclasses import dataclass, field
from typing import Any

from t2sfast.captions.templates.grammar import Expansion, SpecItem
from t2sfast.models.t2s.constants import EVENT_REGIONS, MAX_EVENTS, UNIT_MULTIPLIERS

# The SegmentSpec field that each modifier sets.
SEGMENT_MODIFIER_FIELDS = (
    dict.fromkeys(("line", "accel", "decel", "s"), "curve")
    | dict.fromkeys(("fast", "slow", "step"), "speed")
    | dict.fromkeys(("big", "small", "back", "part", "past"), "magnitude")
)
SETTING_PATTERNS = {
    "wave": "sine|square|saw|rsaw|triangle|pulse|season|any",
    "cycles": r"[\d.]+(-[\d.]+)?",
    "period": r"[\d.]+(-[\d.]+)?",
    "per": "|".join(map(str, UNIT_MULTIPLIERS)),
    "swing": "grow|fade|swell",
    "chirp": "up|down",
    "wavesize": "small|large",
    "during": "half1|middle|half2",
    "phase": "zero|peak|trough",
    "slowwave": "",
    "weekend": "",
    "noise": "none|low|high|extreme|wiggle",
    "vol": "|".join(["grow", "fade", *EVENT_REGIONS]),
    "walk": "",
    "zero": "min|max|start|end|mean|base",
    "range": r"-?[\d.e]+:-?[\d.e]+",
}
WAVE_SETTINGS = ("cycles", "period", "per", "swing", "chirp", "wavesize", "during", "phase", "slowwave", "weekend")
_REGION_PATTERN = f"(?:@({'|'.join(EVENT_REGIONS)}))?"
_SEGMENT_REGEX = re.compile(rf"(up|down|flat)((?:\.\w+)*){_REGION_PATTERN}")
_EVENT_REGEX = re.compile(rf"(spike|burst|bump|block|jump)([-+~])(?:=(\d+)(?:-(\d+))?)?{_REGION_PATTERN}")
SLOT_REGEX = re.compile(r"\{([a-z]+\d?)(!?)(?::(th|%|left))?\}")  # groups: name, "!" for no unit, modifier


def get_slot_names(expansion: Expansion) -> set[str]:
    return {groups[0] for groups in SLOT_REGEX.findall(expansion.text)}


class InfeasibleSpecError(Exception):
    """The sampled parameters cannot satisfy the specification, as with 9 spikes in 12 points. Callers resample."""


@dataclass
class SegmentSpec:
    sign: int
    end_region: str | None = None
    curve: str | None = None
    speed: str | None = None
    magnitude: str | None = None
    # Set during synthesis: the first and last index, both inclusive.
    start: int = 0
    end: int = 0


@dataclass
class EventSpec:
    kind: str
    sign: str
    min_count: int
    max_count: int
    region: str | None
    # Set during synthesis: the index of each occurrence, and the width and height of the first.
    positions: list[int] = field(default_factory=list)
    width: int = 1
    height: float = 0.0

    @property
    def sampling_region(self) -> str:
        """The key in EVENT_REGIONS that applies if the caption states no position."""
        return self.region or ("inner" if self.max_count == 1 else "anywhere")


class SyntheticSpec:
    def __init__(self, items: list[SpecItem]) -> None:
        self.segments: list[SegmentSpec] = []
        self.events: list[EventSpec] = []
        self.settings: dict[str, str] = {}
        self.components: dict[SpecItem, SegmentSpec | EventSpec] = {}
        for item in items:
            self._add_item(item)
        if any(name in self.settings for name in WAVE_SETTINGS):
            self.settings.setdefault("wave", "any")
        self.has_trend = any(segment.sign for segment in self.segments)

    def _add_item(self, item: SpecItem) -> None:
        name, _, value = item.text.partition("=")
        if match := _SEGMENT_REGEX.fullmatch(item.text):
            modifiers = match[2].split(".")[1:]
            if any(modifier not in SEGMENT_MODIFIER_FIELDS for modifier in modifiers):
                raise ValueError(f"unknown segment modifier in {item.text!r}")
            fields: dict[str, Any] = {SEGMENT_MODIFIER_FIELDS[modifier]: modifier for modifier in modifiers}
            self.components[item] = segment = SegmentSpec(
                {"up": 1, "down": -1, "flat": 0}[match[1]], match[3], **fields
            )
            self.segments.append(segment)
        elif match := _EVENT_REGEX.fullmatch(item.text):
            min_count = int(match[3] or (2 if match[2] == "~" and match[1] == "spike" else 1))
            self.components[item] = event = EventSpec(
                match[1], match[2], min_count, int(match[4] or min_count), match[5]
            )
            if not 1 <= event.min_count <= event.max_count <= MAX_EVENTS:
                raise ValueError(f"the event count in {item.text!r} must be an ascending range within 1-{MAX_EVENTS}")
            self.events.append(event)
        elif name in SETTING_PATTERNS and re.fullmatch(SETTING_PATTERNS[name], value):
            self.settings.setdefault(name, value)
        else:
            raise ValueError(f"unknown spec item {item.text!r}")
