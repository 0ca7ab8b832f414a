"""Parse phrase files into a weighted context-free grammar. docs/phrases.md specifies the format."""

import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

PHRASES_DIRECTORY = Path(__file__).parents[1] / "phrases"
NARRATION_DIRECTORY = Path(__file__).parents[1] / "narration"

_TOKEN_REGEX = re.compile(r"(<[\w#:-]+>|\{[^{}]+\}|\*[a-z]+|[\[\]|])")
_NONTERMINAL_REGEX = re.compile(r"<([\w-]+)(?:#(\d))?(?::(s|ed|ing|base))?(?:#(\d))?>")
_LINE_REGEX = re.compile(r"(?:([\d.]+)x\s+)?(?:(.*?)::)?\s*(.*)")


# Dataclasses with slots are several times faster to construct and read than named tuples.
@dataclass(slots=True)
class Nonterminal:
    name: str
    form: str | None  # the verb form inside the rule; None inherits the enclosing form
    order: int  # sort key of the rule's spec items among those of its siblings


@dataclass(slots=True)
class Slot:
    text: str  # as written, with braces
    name: str
    modifier: str | None  # a verb form or a number format


@dataclass(slots=True)
class Verb:
    lemma: str


# A str is literal text, and a tuple is an inline choice. An option that is only literal text is stored as a str, which
# saves a recursive call during expansion.
type Symbol = str | Nonterminal | Slot | Verb | tuple[str | list[Symbol], ...]


@dataclass(slots=True)
class Production:
    """One line of a rule."""

    symbols: list[Symbol]
    spec_items: list[str]
    weight: float
    location: str  # file:line


# The productions and their cumulative weights, by rule name.
type Grammar = dict[str, tuple[list[Production], list[float]]]


@dataclass(eq=False)
class SpecItem:
    """One occurrence of a spec item, such as `up.fast`. Compared by identity, since slots refer to occurrences."""

    text: str


# The spec items of a production, followed by those of each enclosing production.
type Scope = tuple[list[SpecItem], ...]


@dataclass
class Expansion:
    """A caption template with unfilled slots, the items of its series specification, and the scope of each slot."""

    text: str = ""
    items: list[SpecItem] = field(default_factory=list)
    scopes: list[Scope] = field(default_factory=list)


def _parse_symbol(token: str) -> Symbol:
    if match := _NONTERMINAL_REGEX.fullmatch(token):
        return Nonterminal(match[1], match[3], int(match[2] or match[4] or 0))
    if token[0] == "{":
        name, _, modifier = token[1:-1].partition(":")
        return Slot(token, name, modifier or None)
    return Verb(token[1:]) if token[0] == "*" and token[1:].isalpha() else token


def _parse_sequence(text: str, location: str) -> list[Symbol]:
    stack: list[list[list[Symbol]]] = [[[]]]
    for token in filter(None, _TOKEN_REGEX.split(text)):
        if token == "[":
            stack.append([[]])
        elif token in "|]" and len(stack) == 1:
            raise ValueError(f"{location}: {token!r} outside a choice")
        elif token == "|":
            stack[-1].append([])
        elif token == "]":
            options = stack.pop()
            stack[-1][-1].append(
                tuple(
                    "".join(map(str, option)) if all(isinstance(symbol, str) for symbol in option) else option
                    for option in options
                )
            )
        else:
            stack[-1][-1].append(_parse_symbol(token))
    if len(stack) > 1:
        raise ValueError(f"{location}: '[' without a matching ']'")
    return stack[0][0]


@cache
def load_grammar(directory: Path) -> Grammar:
    """Parse the .txt files of `directory`. Their sorted order sets the order of productions, and so seeded output."""
    grammar: Grammar = {}
    for path in sorted(directory.glob("*.txt")):
        rule = ""
        for line_number, line in enumerate(map(str.strip, path.read_text(encoding="utf-8").splitlines()), 1):
            if re.fullmatch(r"<[\w-]+>", line):
                rule = line[1:-1]
            elif line and not line.startswith("#") and (match := _LINE_REGEX.fullmatch(line)):
                location, weight = f"{path.name}:{line_number}", float(match[1] or 1)
                productions, cumulative_weights = grammar.setdefault(rule, ([], []))
                productions.append(
                    Production(_parse_sequence(match[3], location), (match[2] or "").split(), weight, location)
                )
                cumulative_weights.append(weight + (cumulative_weights[-1] if cumulative_weights else 0))
    return grammar
