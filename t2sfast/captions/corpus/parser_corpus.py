"""The caption parser's corpus: annotated captions, recombined and perturbed, and the phrase grammar's plain ones."""

import re
import zlib
from itertools import accumulate
from random import Random

from t2sfast.captions.annotated import ANNOTATIONS_DIRECTORY, AnnotatedCaption, AnnotationError, parse_markup
from t2sfast.captions.corpus.augmentation import augment_caption, insert_typo
from t2sfast.captions.corpus.synthetic import draw_caption_template
from t2sfast.captions.templates.expander import Expander, normalize_text
from t2sfast.captions.templates.grammar import Production, load_grammar
from t2sfast.tokenization.literals import find_literals
from t2sfast.tokenization.tokenizer import Tokenizer

VALIDATION_MODULUS = 32  # one line in this many is held out
COLUMN_FRACTION = 0.3  # of the captions: those of the rule <column-caption>
_CLAUSE_REGEX = re.compile(r"(@[a-z.]*[a-z])")
_DOMAIN_REGEX = re.compile(r"!(?!prose|invalid)[a-z]+ ?")
_LEADING_REGEX = re.compile(r"^(?:[\s,;.:—–]|(?:and|but|then|plus)\s)+")
_PLAIN_WORD_REGEX = re.compile(r"(?<![@!^:.\w])[a-z]{5,}(?![\w^])")
_NOUN_REGEX = re.compile(r"(?P<name>«[^»]*»)|(?<= )(?:a|[a-z]{4,})(?=[ ,:])")
_COUNT_SLOT_REGEX = re.compile(r"\{(?:count|cycles)\}")
_COUNTS = ("two", "three", "four", "five", "six", "eight", "ten", "3", "4", "5", "7", "9", "12")
_CONNECTIVES = (
    ",",
    ",",
    ",",
    ", and",
    "and",
    ".",
    ".",
    ";",
    ", then",
    "then",
    ", but",
    ". Also",
    ". Then",
    ", plus",
    "",
)
_IDENTIFIER_TEXT = (
    "account branch build channel client cluster customer device experiment feeder gate host incident line machine "
    "meter model node order plant port product pump rack region release room route run sensor server shard site sku "
    "station store test ticket turbine unit user version zone"
)
_IDENTIFIER_NOUNS = _IDENTIFIER_TEXT.split()
_PREAMBLES = ("generate", "simulate", "give me", "I need", "create a series:", "test data:", "a signal that is", "make")
# The phrase grammar does not label these facts, so its captions that may state one are not used as plain ones.
_EXACT_FACT_REGEX = re.compile(
    r"doubl|halv|tripl|fold|zero|nothing|never|outage|offline|stuck|froz|count|integer|whole|walk|random|brown|"
    r"cap\b|capp|ceiling|saturat|reset|cumul|switch|toggl|negative|constant|heart|pulse|solar|rain|tail|cluster"
)


def _split_clauses(markup: str) -> list[tuple[str, str]]:
    """Return the marker and the text of each clause. Text before the first marker joins the first clause."""
    prefix, *parts = _CLAUSE_REGEX.split(markup)
    clauses = list(zip(parts[::2], parts[1::2], strict=True)) or [("@none", "")]
    return [(clauses[0][0], f" {prefix} {clauses[0][1]}"), *clauses[1:]]


def _get_weight(production: Production) -> float:
    """Paragraphs have few lines with many choices, so they are drawn more often."""
    return production.weight * (2.5 if production.location.startswith("prose") else 1)


def _join_clauses(clauses: list[tuple[str, str]]) -> str:
    return " ".join(f"{marker} {text}" for marker, text in clauses)


def _mark_ordinary_word(markup: str, random: Random) -> str:
    """Mark a word as a column name, as "load" is in "CPU load" if a column has that name. It gets no role."""
    if not (matches := [x for x in _NOUN_REGEX.finditer(markup) if not x["name"] and not find_literals(x[0])]):
        return markup
    match = random.choice(matches[: random.choice((2, len(matches)))])  # most are in the subject
    return f"{markup[: match.start()]}«{match[0]}»{markup[match.end() :]}"


class ParserCorpus:
    """`validation` selects the held-out lines, `None` all lines, and `False` the others."""

    def __init__(self, tokenizer: Tokenizer, vocabulary: list[str], validation: bool | None = False) -> None:
        self.tokenizer, self.grammar = tokenizer, load_grammar(ANNOTATIONS_DIRECTORY)
        self.productions = [
            production
            for production in self.grammar["caption"][0]
            if validation
            in (None, production.weight == 1 and zlib.crc32(production.location.encode()) % VALIDATION_MODULUS == 0)
        ]
        self.cumulative_weights = list(accumulate(map(_get_weight, self.productions)))
        self.distractors = [word for word in vocabulary if word.isalpha() and len(word) > 3 and not find_literals(word)]

    def draw_markup(self, random: Random) -> str:
        (production,) = random.choices(self.productions, cum_weights=self.cumulative_weights)
        return normalize_text(Expander(self.grammar, random).expand(production.symbols, {}))

    def _draw_column_markup(self, random: Random) -> str:
        return normalize_text(Expander(self.grammar, random).expand("column-caption", {}))

    def _draw_request(self, random: Random) -> list[tuple[str, str]]:
        while "!prose" in (markup := self.draw_markup(random)) or "!invalid" in markup:
            pass
        return _split_clauses(markup)

    def _draw_extra_clauses(self, random: Random) -> list[tuple[str, str]]:
        """Return consecutive clauses of another caption, without its subject, that make sense on their own."""
        clauses = self._draw_request(random)
        facts = clauses[clauses[0][0] == "@none" :] or clauses
        start = random.randrange(len(facts)) if random.random() < 0.6 else 0
        if re.search("detail|back|previous|partial", facts[start][0]) or len(facts[start][1].split()) < 4:
            start = 0
        extra = [
            (marker, _DOMAIN_REGEX.sub("", text)) for marker, text in facts[start : start + random.choice((1, 1, 2, 3))]
        ]
        return [(extra[0][0], f"{random.choice(_CONNECTIVES)} {_LEADING_REGEX.sub('', extra[0][1])}"), *extra[1:]]

    def _replace_subject(self, clauses: list[tuple[str, str]], random: Random) -> list[tuple[str, str]]:
        facts = clauses[clauses[0][0] == "@none" :]
        if not facts or _DOMAIN_REGEX.search(_join_clauses(facts)):
            return clauses
        draw, other = random.random(), self._draw_request(random)[0]
        if draw < 0.6 and other[0] == "@none":
            return [other, *facts]
        facts[0] = facts[0][0], _LEADING_REGEX.sub("", facts[0][1])
        subject = " ".join(random.choices(self.distractors, k=random.choice((1, 2)))) + random.choice(("", ":", ","))
        return facts if draw < 0.8 else [("@none", subject if draw < 0.95 else random.choice(_PREAMBLES)), *facts]

    def _insert_identifier(self, clauses: list[tuple[str, str]], random: Random) -> None:
        """Add a number that says nothing about the series, so that the parser leaves such numbers without a role."""
        noun = random.choice(_IDENTIFIER_NOUNS if random.random() < 0.85 else self.distractors)
        number = random.choice((random.randint(2, 30), random.randint(2, 9999), round(random.uniform(1, 9), 1)))
        name = f"{noun} {random.choice(('', '', '', 'number ', 'no. ', '#', 'id '))}{number}"
        if random.random() < 0.35:
            clauses.insert(0, ("@none", name + random.choice((":", ",", "", " data"))))
        else:
            marker, text = clauses[index := random.randrange(len(clauses))]
            template = random.choice(("for {}", "on {}", "at {}", "in {}", "of {}", "({})", ", see {}", ", {}"))
            clauses[index] = marker, f"{text.rstrip(' .,;')} {template.format(name)}"

    def _augment_markup(self, markup: str, random: Random) -> str:
        if "!invalid" in markup:
            return markup
        clauses = _split_clauses(markup)
        if "!prose" not in markup:
            if random.random() < 0.4:
                clauses = self._replace_subject(clauses, random)
            if random.random() < 0.25 and not _DOMAIN_REGEX.search(
                _join_clauses(clauses[(stop := random.randint(1, len(clauses))) :])
            ):
                clauses = clauses[: max(stop, 1 + (clauses[0][0] == "@none"))]
            while random.random() < 0.33:
                index = len(clauses) if random.random() < 0.7 else random.randint(1, len(clauses))
                extra = self._draw_extra_clauses(random)
                if index < len(clauses):
                    if re.search("detail|back|previous|partial", clauses[index][0]):
                        continue
                    clauses[index] = clauses[index][0], f", {_LEADING_REGEX.sub('', clauses[index][1])}"
                clauses[index - 1] = clauses[index - 1][0], clauses[index - 1][1].rstrip(" .,;")
                clauses[index:index] = extra
            if random.random() < 0.1:
                self._insert_identifier(clauses, random)
        markup, draw = _join_clauses(clauses), random.random()
        if random.random() < 0.12:
            markup = _mark_ordinary_word(markup, random)
        if draw < 0.12:
            markup = _PLAIN_WORD_REGEX.sub(
                lambda x: insert_typo(x[0], random) if random.random() < 0.25 and not find_literals(x[0]) else x[0],
                markup,
            )
        elif draw < 0.2:
            markup = re.sub(
                r"\b(the|an?|is|it|that) (?!dozen|hundred|thousand|[mb]illion|third|quarter|hour|day|week|month|year)",
                "",
                markup,
            )
        elif draw < 0.26:
            markup = re.sub(r"[,;](?= )", "", markup)
        return markup.rstrip(" .,;") + "." * (random.random() < 0.3)

    def draw_annotated(self, random: Random, augment: bool = True) -> AnnotatedCaption:
        draw_markup = self._draw_column_markup if random.random() < COLUMN_FRACTION else self.draw_markup
        while True:
            markup = draw_markup(random)
            try:
                example = parse_markup(self._augment_markup(markup, random) if augment else markup, self.tokenizer)
            except AnnotationError:
                continue
            if example.parsed.clauses and not example.problems:
                return example

    def draw_plain_caption(self, random: Random) -> str:
        """Return a caption of the phrase grammar that states only what the DiT draws from text."""
        while True:
            text = _COUNT_SLOT_REGEX.sub(lambda _: random.choice(_COUNTS), draw_caption_template(random).text)
            if "{" not in text and not _EXACT_FACT_REGEX.search(text.lower()):
                return augment_caption(text, self.distractors, random)
