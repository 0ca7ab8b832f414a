"""Find the numbers in a caption, whether written as "-1,500", "$2.5M", "12th" or "twenty-four"."""

import re
from typing import NamedTuple

from t2sfast.tokenization.number_roles import FIRST_TAG_CODE_POINT, TAG_PATTERN, Role, strip_tags

# Parsing removes every digit from a caption, so the digits 0-4 can serve as placeholders, one per notation.
NUMERAL, ORDINAL, WORD, ORDINAL_WORD, IN_IDENTIFIER = NUMBER_PLACEHOLDERS = "01234"

ONES = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
seventeen eighteen nineteen""".split()  # noqa: SIM905
TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_CARDINALS = {word: i for i, word in enumerate(ONES)} | {word: 20 + 10 * i for i, word in enumerate(TENS)}
_IRREGULAR_ORDINALS = {"three": "third", "five": "fifth", "eight": "eighth", "nine": "ninth", "twelve": "twelfth"}
_ORDINALS = {_IRREGULAR_ORDINALS.get(w, re.sub("y$", "ie", w) + "th"): n for w, n in _CARDINALS.items() if n > 2}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 1e3, "million": 1e6, "billion": 1e9, "trillion": 1e12}
_SUFFIXES = {"k": 1e3, "m": 1e6, "mn": 1e6, "b": 1e9, "bn": 1e9}

_SCALE_PATTERN = "|".join(_SCALES)
_BELOW_100_PATTERN = rf"(?:(?:{'|'.join(TENS)})(?:[- ](?:{'|'.join(ONES[1:10])})\b)?|{'|'.join(ONES)})\b"
# "10,20" and "10 200" are two numbers in a list, a tuple or after a position word.
_POSITION_WORDS = ("step", "steps", "point", "points", "day", "days")
_NOT_IN_LIST_PATTERN = r"(?<![(\[=\w])(?<!\d[,\s])" + "".join(
    rf"(?<!{word}\s)" for word in (*_POSITION_WORDS, "positions")
)
_DECIMAL_COMMA_PATTERN = rf"(?=\d+,\d){_NOT_IN_LIST_PATTERN}(?:0,\d+|\d+,\d\d?)(?!\d|[,.]\d)"
_GROUPS_PATTERN = r"\d(?:\s\d{3})+|\d{2,3}(?:\s\d{3})*\s0\d\d|\d{2,3}(?:[^\S ]\d{3})+|\d\d\s\d{3}(?!\s\d)"
_SPACED_PATTERN = rf"(?=\d+\s\d){_NOT_IN_LIST_PATTERN}(?:{_GROUPS_PATTERN})(?!\d)"
_NUMBER_PATTERN = rf"""(?P<tag>{TAG_PATTERN})?
    (?P<minus>(?<![\w%)°])[-−–](?=[$€£¥]?\.?\d)|\b(?i:minus|negative)\s(?<!or\sminus\s))?
    (?:
        (?P<currency>[$€£¥]?)(?P<inner>(?<=[$€£¥])-)?
        (?P<digits>(?P<decimal_comma>{_DECIMAL_COMMA_PATTERN})
          | (?:\d{{1,3}}(?:,\d{{3}})+(?!\d)|{_SPACED_PATTERN}|\d+(?:_\d{{3}})*)(?:\.\d+)? | (?<![\w.])\.\d+)
        (?P<exponent>[eE][-+]?\d+)?
        (?:(?P<ordinal>(?i:st|nd|rd|th))\b|(?P<suffix>[kKMB]|bn|mn|m)\b|\s(?P<scale>(?i:{_SCALE_PATTERN}))\b)?
      | \b(?i:(?P<words>(?:{_BELOW_100_PATTERN}|(?:half\s)?an?(?=\s(?:{_SCALE_PATTERN})\b))
                (?:\s(?:{_BELOW_100_PATTERN}\s(?=hundred))?(?:{_SCALE_PATTERN})\b
                   (?:\s(?:(?<=hundred\s)and\s)?{_BELOW_100_PATTERN}(?!\shundred))?)*)
          | (?P<nth>{"|".join(_ORDINALS)})\b)
    )"""
# For captions without these words, _NUMERAL_REGEX adds a lookahead on the first character, which is 5x faster.
_NUMBER_WORDS = {*_CARDINALS, *_ORDINALS, *_SCALES, "minus", "negative"}
_NUMBER_REGEX, _NUMERAL_REGEX = (
    re.compile(start + _NUMBER_PATTERN, re.VERBOSE) for start in ("", rf"(?=[-−–$€£¥.\d{TAG_PATTERN[1:]})")
)
_DIGIT_REGEX = re.compile(r"\d")
_RANGE_START_REGEX = re.compile(r"(?i:from|between) (?:about |around |roughly )?$")
_LOWERCASE_TABLE = bytes(code if chr(code).isalpha() and code < 128 else ord(" ") for code in range(256)).lower()


class Numeral(NamedTuple):
    start: int
    end: int
    placeholder: str  # the text that replaces it
    value: float
    role: Role


class ParsedNumbers(NamedTuple):
    text: str  # the caption, with each number replaced by a placeholder
    values: list[float]
    roles: list[Role]


def _parse_number_words(words: str) -> float:
    total = group = 0.0
    for word in re.split(r"[-\s]", words.lower()):
        if word in ("dozen", "hundred"):
            group *= _SCALES[word]
        elif word in _SCALES:
            total, group = total + group * _SCALES[word], 0
        elif word in ("a", "an", "half"):
            group = group or (0.5 if word == "half" else 1)
        else:
            group += _CARDINALS.get(word, 0)
    return total + group


def _get_scale(match: re.Match[str]) -> float:
    return _SUFFIXES.get((match["suffix"] or "").lower(), 1) * _SCALES.get((match["scale"] or "").lower(), 1)


def _infer_shared_scale(first: re.Match[str], second: re.Match[str], first_value: float, second_value: float) -> float:
    """Return the scale of `second` if it also applies to `first`, as in "from 5 to 10 million", and otherwise 1."""
    if not first["digits"] or _get_scale(first) != 1 or (second["suffix"] == "m" and not second["currency"]):
        return 1
    text, scale = first.string, _get_scale(second)
    separator = text[first.end() : second.start()].strip()
    is_range = separator in ("-", "–") or (
        separator in ("to", "and") and _RANGE_START_REGEX.search(text, max(0, first.start() - 16), first.start())
    )
    max_ratio = 20 if second["scale"] else 1  # "from 10 to 5k" starts at 10
    return scale if is_range and abs(first_value) * scale < max_ratio * abs(second_value) else 1


def _parse_match(match: re.Match[str]) -> tuple[str, float]:
    """Return the placeholder text and the absolute value of the matched number."""
    if match["nth"]:
        return ORDINAL_WORD, _ORDINALS[match["nth"].lower()]
    if match["words"]:
        return WORD, _parse_number_words(match["words"])
    digits = match["digits"].replace(",", "." if match["decimal_comma"] else "")
    magnitude = float("".join(digits.split()) + (match["exponent"] or ""))
    if match["suffix"] == "m" and not match["currency"]:  # a unit (metres or minutes), not a million
        return f"{NUMERAL} m", magnitude
    magnitude *= _get_scale(match)
    start = match.start() + bool(match["tag"])
    is_in_identifier = strip_tags(match.string[max(0, start - 2) : start])[-1:].isalpha()
    return (
        f"{match['currency']} {ORDINAL if match['ordinal'] else IN_IDENTIFIER if is_in_identifier else NUMERAL}",
        magnitude,
    )


def _sanitize_text(text: str) -> str:
    """Remove role tags and replace lone surrogates (undecodable bytes), which `tokenizers` rejects."""
    return text if text.isascii() else strip_tags(text).encode(errors="replace").decode()


def find_numerals(caption: str) -> list[Numeral]:
    words = caption.encode("ascii", "replace").translate(_LOWERCASE_TABLE).decode().split()
    has_number_words = not _NUMBER_WORDS.isdisjoint(words)
    if not has_number_words and not _DIGIT_REGEX.search(caption):
        return []
    numerals: list[Numeral] = []
    previous = None
    for match in (_NUMBER_REGEX if has_number_words else _NUMERAL_REGEX).finditer(caption):
        placeholder, magnitude = _parse_match(match)
        value = -magnitude if match["minus"] or match["inner"] else magnitude
        if previous and (match["scale"] or match["suffix"]):
            scale = _infer_shared_scale(previous, match, numerals[-1].value, value)
            numerals[-1] = numerals[-1]._replace(value=numerals[-1].value * scale)
        role = Role(ord(match["tag"]) - FIRST_TAG_CODE_POINT) if match["tag"] else Role.OTHER
        numerals.append(Numeral(*match.span(), placeholder, value, role))
        previous = match
    return numerals


def find_numbers(caption: str) -> ParsedNumbers:
    if not (numerals := find_numerals(caption)):
        return ParsedNumbers(_sanitize_text(caption), [], [])
    starts, ends, placeholders, values, roles = zip(*numerals, strict=True)
    parts = zip((0, *ends), (*starts, None), (*placeholders, ""), strict=True)
    text = " ".join(f"{caption[start:end]} {placeholder}" for start, end, placeholder in parts)
    return ParsedNumbers(_sanitize_text(text), list(values), list(roles))
