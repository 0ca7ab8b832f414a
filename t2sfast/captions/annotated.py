"""Read annotated captions (docs/annotations.md). `python -m t2sfast.captions.annotated FILE...` validates files."""

import argparse
import re
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path
from random import Random

from t2sfast.captions.templates.expander import Expander
from t2sfast.captions.templates.grammar import load_grammar
from t2sfast.tokenization.clause_labels import (
    DOMAINS,
    FLAGS,
    KINDS,
    MODES,
    NAME_ROLES,
    RANGE_ROLE,
    ROLES,
    ROLES_BY_KIND,
    SENSES,
    TIME_ROLES,
)
from t2sfast.tokenization.clauses import Argument, Clause, ParsedCaption
from t2sfast.tokenization.literals import Literal
from t2sfast.tokenization.parser_tokens import CaptionTokens, tokenize_caption
from t2sfast.tokenization.tokenizer import Tokenizer

ANNOTATIONS_DIRECTORY = Path(__file__).with_name("annotations")
_MARKUP_REGEX = re.compile(
    r"\s*@(?P<clause>[a-z]+(?:\.[a-z]+)*)|\s*!(?P<label>[a-z]+)|\^(?P<role>[a-z]+)(?::(?P<sense>[a-z]+\d?))?|(?P<name>[«»])"
)
# A clause boundary is labelled after these words, so that it does not depend on where the annotation put them.
_CONNECTIVE_REGEX = re.compile(r"[,;.:()\-–—+]|(?:and|but|with|then|plus|while)\b", re.IGNORECASE)

# The flag "then" is labelled from the words around a clause's start.
_SEQUENCE_REGEX = re.compile(
    r"(?i)\b(?:then|followed|after(?:wards?| that| which)|thereafter|next,|finally|eventually|subsequently|later|"
    r"before (?:\w+ing|an?|it)|until (?:an?|it))\b|→"
)


class AnnotationError(ValueError):
    pass


@dataclass
class AnnotatedCaption:
    tokens: CaptionTokens
    parsed: ParsedCaption
    problems: list[str] = field(default_factory=list)  # tags that were dropped


def _check_names(names: list[str], known_names: list[str], description: str) -> None:
    if unknown_names := [name for name in names if name not in known_names]:
        raise AnnotationError(f"unknown {description} {unknown_names[0]!r}")


def _find_tagged_token(tokens: CaptionTokens, position: int, role: str, sense: str) -> int | None:
    """Return the index of the token that a tag at character `position` labels, or None if it needs a literal."""
    index = bisect_left(tokens.starts, position) - 1
    if sense or role in NAME_ROLES:
        return max(1, bisect_left(tokens.starts, tokens.starts[index]))
    if role in ("first", "last") and index in tokens.literals and index + 1 in tokens.literals:
        return index + tokens.literals[index].is_ordinal * (not tokens.literals[index].unit)
    return next((i for i in (index, index - 1, index - 2, index + 1) if i in tokens.literals), None)


def parse_markup(markup: str, tokenizer: Tokenizer) -> AnnotatedCaption:
    """Separate `markup`, whose choices are expanded, into a caption and its labels."""
    caption, position, marks, name_bounds = "", 0, [], []
    for match in _MARKUP_REGEX.finditer(markup := " ".join(markup.split())):
        caption, position = caption + markup[position : match.start()], match.end()
        if match["name"]:
            name_bounds.append(len(caption))
            continue
        if markup.startswith((" ,", " .", " ;", " :"), position) or not caption:
            position += markup.startswith(" ", position)
        marks.append((len(caption), match))
    if len(name_bounds) % 2:
        raise AnnotationError("a column name has no closing »")
    names = [Literal(start, end, "column", name=caption[start:end]) for start, end in batched(name_bounds, 2)]
    tokens = tokenize_caption(caption + markup[position:], tokenizer, names)
    result = AnnotatedCaption(tokens, parsed := ParsedCaption(tokens.caption, [Clause("none", set(), 0, 1)]))
    clauses, arguments = parsed.clauses, {}
    for position, match in marks:
        if label := match["label"]:
            _check_names([label], DOMAINS + MODES, "label")
            parsed.mode, parsed.domain = (label, parsed.domain) if label in MODES else (parsed.mode, label)
        elif match["clause"]:
            kind, *flags = match["clause"].split(".")
            _check_names([kind], KINDS, "kind")
            _check_names(flags, FLAGS, "flag")
            index = max(1, bisect_left(tokens.starts, position))
            while 1 < index < len(tokens.ids) and _CONNECTIVE_REGEX.match(tokens.caption, tokens.starts[index]):
                if index in tokens.literals or (
                    tokens.caption[tokens.starts[index]] == "+" and index + 1 in tokens.literals
                ):
                    break
                index = bisect_right(tokens.starts, tokens.starts[index])
            if index <= clauses[-1].first_token:
                clauses.pop()
            if index < len(tokens.ids):
                clauses.append(Clause(kind, set(flags), tokens.starts[index], index))
        else:
            role, sense = match["role"], match["sense"] or ""
            _check_names([role], ROLES, "role")
            _check_names([sense], SENSES, "sense")
            if (tagged_index := _find_tagged_token(tokens, position, role, sense)) is None:
                result.problems.append(
                    f"{tokens.caption[:position].split()[-1:]}^{role} is no literal and has no sense"
                )
            else:
                arguments[tagged_index] = Argument(role, sense, tokens.literals.get(tagged_index), tagged_index)
    for clause in clauses[1:]:
        window = (
            tokens.starts[clause.first_token - 2],
            tokens.starts[min(clause.first_token + 3, len(tokens.starts) - 1)],
        )
        clause.flags |= {"then"} if _SEQUENCE_REGEX.search(tokens.caption, max(window[0], 0), window[1] + 5) else set()
    for index, literal in tokens.literals.items():  # the files often leave the unit of a rate untagged
        has_rate = any(x.role in ("by", "times", "slope") and 0 < index - i <= 5 for i, x in arguments.items())
        if (
            literal.kind == "unit"
            and has_rate
            and tokens.caption[: literal.start].endswith(("per ", "each ", "every "))
        ):
            arguments.setdefault(index, Argument("every", "", literal, index))
    for index, argument in sorted(arguments.items()):
        clause = clauses[max(0, bisect_right([clause.first_token for clause in clauses], index) - 1)]
        if argument.role in (*TIME_ROLES, RANGE_ROLE, *ROLES_BY_KIND[clause.kind].split()):
            clause.arguments.append(argument)
        else:
            result.problems.append(f"@{clause.kind} has no role {argument.role!r}")
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="default: all files")
    names = {path.name for path in parser.parse_args().files}
    tokenizer = Tokenizer((Path(__file__).parents[1] / "weights" / "words.txt").read_text("utf-8").split())
    expander, messages = Expander(load_grammar(ANNOTATIONS_DIRECTORY), Random(0)), dict[str, None]()
    for production in (*expander.grammar["caption"][0], *expander.grammar["column-caption"][0]):
        if not names or production.location.partition(":")[0] in names:
            for _ in range(round(6 * max(1, production.weight))):
                try:
                    problems = parse_markup(expander.expand(production.symbols, {}), tokenizer).problems
                except (AnnotationError, KeyError) as error:
                    problems = [str(error)]
                messages |= dict.fromkeys(f"{production.location}: {problem}" for problem in problems)
    parser.exit(bool(messages), "".join(f"{message}\n" for message in messages))


if __name__ == "__main__":
    main()
