"""Format the numbers of a description, and tag each with its role."""

import math
from dataclasses import dataclass
from random import Random

from t2sfast.captions.templates.expander import Number
from t2sfast.captions.templates.inflection import format_ordinal
from t2sfast.tokenization.number_parser import ONES
from t2sfast.tokenization.number_roles import Role, tag_number

_ORDINAL_WORDS = ["", "first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth"]


@dataclass(slots=True)
class NumberFormatter:
    """Formatting options that apply to all numbers of one caption."""

    random: Random
    decimals: int
    position_suffix: str = ""
    spell_ordinals: bool = False
    trim_zeros: bool = True

    def format_number(self, number: Number, modifier: str | None) -> str:
        role, value = number.role, number.value
        integer = round(value) if math.isfinite(value) else 0
        if role in (Role.VALUE, Role.SIZE):
            text = self._format_decimal(value)
        elif role == Role.PERIOD and abs(value - integer) > 0.012 * value:
            text = f"{value:.1f}"
        elif modifier == "th":
            text = (
                _ORDINAL_WORDS[integer]
                if self.spell_ordinals and integer < len(_ORDINAL_WORDS)
                else format_ordinal(integer)
            )
        elif role in (Role.COUNT, Role.CYCLES) and integer < 13 and self.random.random() < 0.75:
            text = ONES[integer]
        else:
            text = f"{integer}{self.position_suffix if role == Role.POSITION and not modifier else ''}"
        return text if role == Role.OTHER else tag_number(text, role)

    def _format_decimal(self, value: float) -> str:
        rounded = round(value, self.decimals) + 0.0  # adding 0.0 converts -0.0 to 0.0
        if rounded and not -12 < self.decimals < 10:
            significant_digits = math.floor(math.log10(abs(rounded))) + self.decimals + 1
            return f"{rounded:.{min(max(significant_digits, 1), 17)}g}"
        text = f"{rounded:.{min(max(self.decimals, 0), 9)}f}"
        return text.rstrip("0").rstrip(".") if self.trim_zeros and "." in text else text
