"""Semantic roles of the numbers in a caption. The corpus tags each number with its role as a training label."""

import re
from enum import IntEnum


class Role(IntEnum):
    OTHER = 0  # a year, an id, the series length, a sampling interval
    VALUE = 1  # a value of the series: a start, a peak, a mean
    POSITION = 2  # a 1-based index
    FROM_END = 3  # a number of points before the end
    POSITION_PERCENT = 4  # a position, in percent of the length
    SPAN = 5  # a duration, in points
    COUNT = 6  # a number of spikes or other events
    CYCLES = 7  # a number of cycles, or of the calendar units that contain them
    PERIOD = 8  # points per cycle
    SIZE = 9  # a difference of values: an amplitude, a change, a standard deviation
    PERCENT = 10  # a change, in percent of the preceding value


FIRST_TAG_CODE_POINT = 0xE000  # start of Unicode's private use area
_TAGS = [chr(FIRST_TAG_CODE_POINT + role) for role in Role]
TAG_PATTERN = f"[{_TAGS[0]}-{_TAGS[-1]}]"


def tag_number(number: str, role: Role) -> str:
    """Prefix `number`, such as "-1,500", "$4.20", "12th" or "three", with a tag. Untagged numbers parse as OTHER."""
    return _TAGS[role] + number


def strip_tags(text: str) -> str:
    return re.sub(TAG_PATTERN, "", text)
