"""Find the literals of a caption: numerals with their units, multipliers, dates, clock times, weekdays and holidays.

This module reads notation only. The caption parser decides what each literal means.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache

from t2sfast.tokenization.holiday_names import HOLIDAYS
from t2sfast.tokenization.number_parser import IN_IDENTIFIER, ORDINAL, ORDINAL_WORD, Numeral, find_numerals

# fmt: off
MONTHS = ["January", "February", "March", "April", "May", "June", "July", "August", "September", "October", "November",
          "December"]
# fmt: on
WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]


def _build_table[T](entries: dict[str, T]) -> dict[str, T]:
    return {word: value for words, value in entries.items() for word in words.split()}


_UNITS = _build_table({  # word: (count, unit). Each also has a plural.
    "step timestep point datapoint sample reading observation tick index indice idx position row period interval "
    "frame mark timestamp iteration epoch measurement value entry entrie bar pt slot": (1.0, "step"),
    "millisecond": (0.001, "second"), "second sec": (1.0, "second"), "minute min": (1.0, "minute"),
    "hour hr": (1.0, "hour"), "day": (1.0, "day"), "week wk": (1.0, "week"), "fortnight": (2.0, "week"),
    "month mo": (1.0, "month"), "quarter": (1.0, "quarter"), "year yr annum": (1.0, "year"), "decade": (10.0, "year"),
    "cycle": (1.0, "cycle"),
})  # fmt: skip
_UNITS |= {f"{word}s": value for word, value in _UNITS.items()}
_SUFFIX_UNITS = _UNITS | _build_table({
    "ms": (0.001, "second"), "s": (1.0, "second"), "m": (1.0, "minute"), "h": (1.0, "hour"), "d": (1.0, "day"),
    "w": (1.0, "week"), "y": (1.0, "year"), "night nights": (1.0, "day"), "% percent pct": (1.0, "percent"),
    "x × times fold": (1.0, "times"), "hz hertz": (1.0, "hertz"), "khz": (1000.0, "hertz"),
    "bpm rpm": (1 / 60, "hertz"), "sigma sigmas σ": (1.0, "sigma"), "hourly": (1.0, "hour"),
    "minutely": (1.0, "minute"),
})  # fmt: skip
_ADVERBS = _build_table({
    "minutely": (1.0, "minute"), "hourly": (1.0, "hour"), "daily nightly diurnal circadian intraday": (1.0, "day"),
    "weekly": (1.0, "week"), "fortnightly biweekly": (2.0, "week"), "monthly": (1.0, "month"),
    "quarterly": (1.0, "quarter"), "yearly annual annually yoy": (1.0, "year"),
    "semiannual semiannually biannual": (6.0, "month"), "semidiurnal": (12.0, "hour"),
})  # fmt: skip
_MULTIPLIERS = _build_table({
    "once single lone unit": 1.0, "twice double doubles doubled doubling twofold pair couple twin": 2.0,
    "thrice triple triples tripled tripling treble trebles trebled threefold trio": 3.0,
    "quadruple quadruples quadrupled quadrupling fourfold": 4.0, "quintuple quintuples quintupled fivefold": 5.0,
    "sixfold": 6.0, "eightfold": 8.0, "tenfold": 10.0, "dozen": 12.0, "twentyfold": 20.0, "hundredfold": 100.0,
    "half halve halves halved halving": 0.5,
})  # fmt: skip
_ORDINALS = {"first": 1.0, "second": 2.0, "last": -1.0, "final": -1.0}
_DENOMINATORS = {"third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "sixth": 6, "eighth": 8, "tenth": 10}
_VAGUE_COUNTS = {
    "half": 0.5,
    "quarter": 0.25,
    "other": 2.0,
    "alternate": 2.0,
    "couple": 2.0,
    "few": 3.0,
    "several": 4.0,
}
_CLOCK_WORDS = {"noon": 12, "midnight": 0}
_WEEKDAY_INDICES = {
    word: index for index, name in enumerate(map(str.lower, WEEKDAYS)) for word in (name, f"{name}s", name[:3])
} | {"tues": 1, "thur": 3, "thurs": 3}
_MONTH_NUMBERS = {word.lower(): i for i, name in enumerate(MONTHS, 1) for word in (name, f"{name}s", name[:3])}
_MONTH_NUMBERS |= {"sept": 9}


def _join_words(words: Iterable[str]) -> str:
    return "|".join(sorted(words, key=len, reverse=True))


_QUALIFIER_PATTERN = r"(?:(?:more|consecutive|straight|full|whole|business|working|trading|further|time|data)[- ])?"
_MERIDIEM_PATTERN = r"\s?(?P<meridiem>[ap])\.?m\b"
_DAY_PATTERN = r"(?:3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?"
_CALENDAR_REGEX = re.compile(
    rf"""(?:\b|(?<=\dt))(?<![\d.]\.)(?:
        (?P<holiday>(?-x:{"|".join(f"(?P<holiday{i}>{entry[0]})" for i, entry in enumerate(HOLIDAYS.values()))}))\b
      | (?P<iso>(?:19|20)\d\d([-/])(?:1[0-2]|0[1-9]|[1-9](?=[-/]\d))(?:[-/]\d\d?)?)(?!\d)
      | (?P<numeric>\d\d?[/.]\d\d?[/.](?:19|20)\d\d)\b
      | (?:(?P<day_before>{_DAY_PATTERN})\s(?:of\s)?)?(?P<month>{_join_words(_MONTH_NUMBERS)})\b
        (?(day_before)|(?:\.?\s(?:the\s)?(?P<day_after>{_DAY_PATTERN})\b(?![:.,]\d|\s?(?:%|[ap]\.?m\b|percent|times)))?)
        (?:,?\s(?:of\s)?(?P<year>(?:19|20)\d\d)\b)?
      | q(?P<quarter>[1-4])\b(?:\s(?:of\s)?(?P<quarter_year>(?:19|20)\d\d)\b)?
      | (?P<hour>2[0-4]|[01]?\d)(?=:[0-5]\d(?!\d)|(?:\.[0-5]\d)?\s?[ap]\.?m\b)(?:[:.](?P<minute>\d\d))?
        (?::(?P<second>[0-5]\d))?(?:{_MERIDIEM_PATTERN})?
      | (?P<numerator>[1-9])/(?P<denominator>10|[2-9])\b(?!/)
      | (?<!\band\sa\s)(?P<vague>{_join_words(_VAGUE_COUNTS)})(?:\sof)?(?:\san?)?[-\s]
        (?P<vague_unit>(?!quarter|cycle|mark)(?:{_join_words(_UNITS | _ADVERBS)}))\b
      | (?P<alternate>other|alternate)(?=\s(?:{"|".join(WEEKDAYS).lower()}))
      | (?P<ordinal>{_join_words(_ORDINALS)})\s{_QUALIFIER_PATTERN}
        (?!(?<=last\s)(?:value|reading))(?P<ordinal_unit>{_join_words(_UNITS)})\b
      | (?P<word>[a-z]+)\b
    )""",
    re.VERBOSE,
)
_SUFFIX_REGEX = re.compile(
    rf"""{_MERIDIEM_PATTERN} | \s(?P<clock>o.?clock)
      | [-\s](?P<denominator>(?:{_join_words(_DENOMINATORS)}))s?\b
      | (?P<half>\sand\sa\shalf)?[-\s]?{_QUALIFIER_PATTERN}
        (?P<unit>per\scent|standard\sdeviations?|{_join_words(_SUFFIX_UNITS)})(?![a-z])(?P<later_half>\sand\sa\shalf)?""",
    re.VERBOSE,
)
_PREFIX_REGEX = re.compile(
    rf"""(?<!each\s)(?<!per\s)(?<!\ba\s)(?<!\ban\s)\b{_QUALIFIER_PATTERN}
        (?:(?!(?:value|min|period|interval|reading|entrie|cycle|measurement|bar)s?\b)(?P<unit>{_join_words(_UNITS)})[-\s]?(?:number\s|\#)?
        | [ti]\s?=\s?)$""",
    re.VERBOSE,
)
_TRIGGER_WORDS = {*_UNITS, *_ADVERBS, *_MULTIPLIERS, *_ORDINALS, *_CLOCK_WORDS, *_WEEKDAY_INDICES, *_MONTH_NUMBERS}
_TRIGGER_REGEX = re.compile(
    r"christmas|xmas|easter|thanksgiving|hallowe|valentine|patrick|juneteenth|d\w+ali|eid|nye|day"
)
_WORD_REGEX = re.compile("[a-z]+")


@dataclass(slots=True)
class Literal:
    start: int
    end: int
    kind: str  # "number", "identifier", "multiplier", "unit", "clock", "date", "weekday", "holiday" or "column"
    value: float = 0.0  # a clock time is in hours, and a weekday is 0 for Monday
    unit: str = ""  # a time unit, "step", "cycle", "hertz", "percent", "times", "fraction", "sigma", "am" or "pm"
    unit_factor: float = 1.0  # of `unit` in the written unit, such as 0.001 for milliseconds
    is_index: bool = False  # "day 3" and "the third day", unlike "3 days"
    is_ordinal: bool = False
    fields: dict[str, int | str] | None = None  # of a date or a holiday, named as in `Moment`
    error: str = ""  # why the literal cannot be used
    name: str = ""  # of a column, as the table spells it


def _read_date(match: re.Match[str], literal: Literal) -> dict[str, int | str]:
    values: dict[str, int | str | None]
    if match["holiday"]:
        return {"holiday": next(name for i, name in enumerate(HOLIDAYS) if match[f"holiday{i}"])}
    if match["iso"]:
        values = dict(zip(("year", "month", "day"), re.findall(r"\d+", match["iso"]), strict=False))
    elif match["numeric"]:
        first, second, year = map(int, re.findall(r"\d+", match["numeric"]))
        is_day_first = first > 12 or "." in match["numeric"]
        if not is_day_first and first != second <= 12:
            literal.error = "can be read with the day or the month first; write it as YYYY-MM-DD"
        values = {"year": year, "month": second if is_day_first else first, "day": first if is_day_first else second}
    elif match["month"]:
        day = (match["day_before"] or match["day_after"] or "").rstrip("stndrh")
        values = {"year": match["year"], "month": _MONTH_NUMBERS[match["month"]], "day": day}
    else:
        values = {"year": match["quarter_year"], "quarter": match["quarter"]}
    return {name: int(value) for name, value in values.items() if value}


def _set_clock(literal: Literal, hours: float, meridiem: str | None) -> None:
    literal.kind, literal.unit = "clock", f"{meridiem}m" if meridiem else ""
    literal.value = hours % 12 + 12 * (meridiem == "p") if meridiem and hours < 13 else hours


@lru_cache(maxsize=4096)
def _find_weekday(word: str) -> int | None:
    """Return the index of the weekday that `word` names, even with a misspelling such as "wensday"."""
    matches = get_close_matches(word, _WEEKDAY_INDICES, 1, 0.82) if word.endswith(("day", "days")) else [word]
    return _WEEKDAY_INDICES.get(matches[0]) if matches else None


def _read_word(word: str, literal: Literal, following_text: str) -> bool:
    """Fill in `literal` from a single `word`. Return whether the word is a literal."""
    if (weekday := _find_weekday(word)) is not None:
        literal.kind, literal.value = "weekday", weekday
    elif word in _CLOCK_WORDS:
        _set_clock(literal, _CLOCK_WORDS[word], "p" if _CLOCK_WORDS[word] else "a")
    elif word in _MULTIPLIERS:
        literal.kind, literal.value = "multiplier", _MULTIPLIERS[word]
    elif word in _ORDINALS and (word != "second" or following_text[1:4] in _WEEKDAY_INDICES):
        literal.value, literal.is_ordinal = _ORDINALS[word], True
    elif entry := _UNITS.get(word) or _ADVERBS.get(word):
        literal.kind, literal.value, (literal.unit_factor, literal.unit) = "unit", 1, entry
    else:
        return False
    return True


def _read_match(match: re.Match[str]) -> Literal | None:
    literal = Literal(*match.span(), "number")
    if word := match["word"]:
        return literal if _read_word(word, literal, match.string[literal.end : literal.end + 4]) else None
    if match["hour"]:
        hours = int(match["hour"]) + int(match["minute"] or 0) / 60 + int(match["second"] or 0) / 3600
        _set_clock(literal, hours, match["meridiem"])
    elif match["numerator"]:
        literal.value, literal.unit = int(match["numerator"]) / int(match["denominator"]), "fraction"
    elif match["alternate"]:  # "every other Friday"
        literal.value, literal.unit = 2, "week"
    elif match["vague"]:
        literal.value = _VAGUE_COUNTS[match["vague"]]
        literal.unit_factor, literal.unit = (_UNITS | _ADVERBS)[match["vague_unit"]]
    elif match["ordinal"]:
        literal.value, literal.is_index, literal.is_ordinal = _ORDINALS[match["ordinal"]], True, True
        literal.unit_factor, literal.unit = _UNITS[match["ordinal_unit"]]
    else:
        literal.kind, literal.fields = "holiday" if match["holiday"] else "date", _read_date(match, literal)
    return literal


def _read_numeral(numeral: Numeral, text: str, min_start: int) -> Literal:
    """Extend `numeral` by the unit after it, or else by the one before it, which starts at or after `min_start`."""
    literal, notation = Literal(numeral.start, numeral.end, "number", numeral.value), numeral.placeholder[-1]
    literal.is_ordinal = notation in (ORDINAL, ORDINAL_WORD)
    suffix = _SUFFIX_REGEX.match(text, numeral.end - (notation == "m"))
    prefix = _PREFIX_REGEX.search(text, max(min_start, numeral.start - 24), numeral.start)
    if prefix and not (suffix and suffix["unit"] in ("%", "x", "×", "percent")):
        literal.start, literal.is_index = prefix.start(), True
        literal.unit_factor, literal.unit = _UNITS[prefix["unit"] or "step"]
    elif notation == IN_IDENTIFIER and text[max(0, numeral.start - 2) : numeral.start].strip() not in ("x", "t"):
        literal.kind = "identifier"
    elif suffix:
        literal.end = suffix.end()
        if suffix["meridiem"] or suffix["clock"]:
            _set_clock(literal, numeral.value, suffix["meridiem"])
        elif (word := suffix["denominator"]) and word != "quarter" and not literal.is_ordinal:
            literal.value, literal.unit = numeral.value / _DENOMINATORS[word], "fraction"
        else:
            word = {"per ": "%", "stan": "sigma"}.get((word := suffix["unit"] or word)[:4], word)
            literal.unit_factor, literal.unit = _SUFFIX_UNITS.get(word, (1.0, ""))
            literal.value += 0.5 * bool(suffix["half"] or suffix["later_half"])
            literal.is_index = literal.is_ordinal
    return literal


def find_literals(caption: str) -> list[Literal]:
    """Return the literals in text order. They do not overlap."""
    text, numerals = lowercase_text(caption), find_numerals(caption)
    if not numerals and _TRIGGER_WORDS.isdisjoint(_WORD_REGEX.findall(text)) and not _TRIGGER_REGEX.search(text):
        return []
    matches = [literal for match in _CALENDAR_REGEX.finditer(text) if (literal := _read_match(match))]
    matches = [x for x in matches if caption[x.start : x.end] not in ("sun", "sat")]  # days only if capitalized
    # A date, a clock time or a fraction takes precedence over a numeral, and a numeral's unit over a single word.
    literals = [x for x in matches if x.kind not in ("unit", "multiplier")]
    is_taken = bytearray(len(text))
    for literal in literals:
        is_taken[literal.start : literal.end] = b"\1" * (literal.end - literal.start)
    for numeral in numerals:
        if is_taken.find(1, numeral.start, numeral.end) < 0:
            literal = _read_numeral(numeral, text, is_taken.rfind(1, 0, numeral.start) + 1)
            if is_taken.find(1, literal.start, literal.end) >= 0:
                literal = Literal(numeral.start, numeral.end, "number", numeral.value)
            literals.append(literal)
            is_taken[literal.start : literal.end] = b"\1" * (literal.end - literal.start)
    literals += [x for x in matches if is_taken.find(1, x.start, x.end) < 0]
    return sorted(literals, key=lambda literal: literal.start)


def lowercase_text(text: str) -> str:
    """Return `text` in lowercase, with every character at its original index."""
    return text.replace("İ", "i").lower()
