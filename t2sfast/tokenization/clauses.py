"""A caption as typed clauses with arguments, and its decoding from the caption parser's logits."""

import re
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from t2sfast.tokenization.clause_labels import (
    DOMAINS,
    FLAG_GROUPS,
    FLAGS,
    HEADS,
    KINDS,
    MODES,
    NAME_ROLES,
    RANGE_ROLE,
    ROLES,
    ROLES_BY_KIND,
    SENSES,
    TIME_ROLES,
)
from t2sfast.tokenization.literals import Literal
from t2sfast.tokenization.parser_tokens import CaptionTokens

KIND_WEIGHT = 0.4  # the kinds of adjacent tokens are strongly correlated, so their evidence is discounted
# Log-probability penalties, which decide only where the network is uncertain.
OUT_OF_RANGE_PENALTY, REPEATED_ROLE_PENALTY = 4.0, 2.0
NO_SENSE_PENALTY, UNKNOWN_NAME_PENALTY = 1.0, 1.0
MAX_NONE_PROBABILITY = 0.35  # a clause without arguments that is likelier than this to state nothing is ignored
MIN_PLAIN_LOGIT = 0.5  # below this, a caption is decoded in full
INVALID_PROBABILITY = 0.9  # a caption is refused only above this
_GROUP_BY_FLAG = {flag: group for group, flags in FLAG_GROUPS.items() for flag in flags.split()}
# (kinds, roles): whether a clause of that kind can use that role
_ROLE_MASK = np.array(
    [[role in ("", *TIME_ROLES, RANGE_ROLE, *roles.split()) for role in ROLES] for roles in ROLES_BY_KIND.values()]
)
_ROLE_MASK[KINDS.index("none"), 1:] = False
_VALUE_ROLES = [i for i, role in enumerate(ROLES) if role not in ("", *TIME_ROLES, "peak", "trough")]
_NAME_ROLES = [ROLES.index(role) for role in NAME_ROLES]
_WORD_REGEX = re.compile(r"\w+")
_RELATION = KINDS.index("relation")
_CURVE_COLUMNS = [HEADS["flags"].start + FLAGS.index(flag) for flag in FLAG_GROUPS["form"].split()]
_POSITION_ROLES = [ROLES.index(role) for role in ("at", "from", "until")]
_SINGLE_ROLES = {
    ROLES.index(role) for role in ("initial", "value", "low", "high", "std", "peak", "trough", "last", "first")
}


@dataclass(slots=True)
class Argument:
    role: str
    sense: str
    literal: Literal | None
    token_index: int


@dataclass(slots=True)
class Clause:
    kind: str
    flags: set[str]
    start: int  # the index of its first character
    first_token: int
    arguments: list[Argument] = field(default_factory=list)


@dataclass(slots=True)
class ParsedCaption:
    caption: str
    clauses: list[Clause]
    domain: str = ""
    mode: str = MODES[0]

    @property
    def has_reference(self) -> bool:
        """Whether an argument points at the name of a column, known or not."""
        return any(x.role in NAME_ROLES for clause in self.clauses for x in clause.arguments)


def classify_captions(logits: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return two masks of the packed captions that begin at `starts`, without decoding them.

    The first is whether a caption has nothing for code to enforce. The second is whether it states only trends, with
    no curve and no time.
    """
    caption_logits, kinds = logits[starts], logits[:, HEADS["kind"]].argmax(1)
    is_request = caption_logits[:, HEADS["mode"]].argmax(1) == 0
    is_plain = is_request & (caption_logits[:, HEADS["plain"].start] > MIN_PLAIN_LOGIT)
    is_trend, has_curve = kinds == KINDS.index("trend"), logits[:, _CURVE_COLUMNS].max(1) > -1
    is_other = ~(is_trend | (kinds == KINDS.index("none"))) | has_curve | (logits[:, HEADS["sense"]].argmax(1) > 0)
    is_trend[starts] = is_other[starts] = False  # [CLS] has no token labels
    return is_plain, np.logical_or.reduceat(is_trend, starts) & ~np.logical_or.reduceat(is_other, starts)


def _compute_log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(-1, keepdims=True)
    normalizer = np.exp(shifted).sum(-1, keepdims=True)
    return shifted - np.log(normalizer)


def _segment_tokens(kind_scores: np.ndarray, boundary_logits: list[float]) -> list[tuple[int, int]]:
    """Return the first token and the kind index of each clause of the most probable segmentation (Viterbi)."""
    scores, starts, backpointers = kind_scores[0].copy(), np.zeros(len(KINDS), int), [(0, 0)]
    for index in range(1, len(kind_scores)):
        best_kind = int(scores.argmax())
        backpointers.append((int(starts[best_kind]), best_kind))
        boundary_score = scores[best_kind] + boundary_logits[index]
        starts[scores < boundary_score] = index
        scores = np.maximum(scores, boundary_score) + kind_scores[index]
    segments = [(int(starts[kind := int(scores.argmax())]), kind)]
    while segments[-1][0]:
        segments.append(backpointers[segments[-1][0]])
    return segments[::-1]


def _select_flags(logits: np.ndarray) -> set[str]:
    ascending_indices = sorted(np.flatnonzero(logits > 0).tolist(), key=logits.__getitem__)
    return set({_GROUP_BY_FLAG.get(FLAGS[i], FLAGS[i]): FLAGS[i] for i in ascending_indices}.values())


def _score_roles(
    tokens: CaptionTokens, logits: np.ndarray, senses: np.ndarray, length: int, is_in_table: bool
) -> np.ndarray:
    """Return the (tokens, roles) log-probabilities, restricted to what each token's notation allows."""
    scores = _compute_log_softmax(logits[:, HEADS["role"]])
    name_scores, is_word = scores[:, _NAME_ROLES], np.ones(len(logits), bool)
    is_word[list(tokens.literals)] = False
    scores[is_word & (senses == 0), 1:] = -np.inf  # a word has a time role if it has a sense, and otherwise no role
    scores[np.ix_(senses > 0, _VALUE_ROLES)] = -np.inf
    scores[:, _NAME_ROLES] = name_scores - UNKNOWN_NAME_PENALTY if is_in_table else -np.inf
    for index, literal in tokens.literals.items():
        if literal.kind == "column":
            scores[index, 1:] = -np.inf
            scores[index, _NAME_ROLES] = name_scores[index]
        elif literal.kind in ("clock", "date", "weekday", "holiday"):
            scores[index, _VALUE_ROLES] = -np.inf
        elif literal.unit in ("percent", "times"):
            scores[index, ROLES.index("every")] = -np.inf
        elif (
            literal.kind == "number"
            and not literal.unit
            and not (0 <= literal.value <= length or 1900 <= literal.value <= 2200)
        ):
            scores[index, _POSITION_ROLES] -= OUT_OF_RANGE_PENALTY
    scores[senses > 0, 0] -= NO_SENSE_PENALTY
    return scores


def _assign_roles(scores: np.ndarray) -> list[int]:
    """Return the role of each token of a clause. A role that takes one value goes to its most probable token."""
    roles, margins = scores.argmax(1).tolist(), scores.max(1)
    taken_roles: set[int] = set()
    for index in sorted((i for i, role in enumerate(roles) if role), key=lambda i: -margins[i]):
        if roles[index] in taken_roles:
            penalties = REPEATED_ROLE_PENALTY * np.isin(np.arange(len(ROLES)), [*taken_roles])
            roles[index] = int((scores[index] - penalties).argmax())
        if roles[index] in _SINGLE_ROLES:
            taken_roles.add(roles[index])
    return roles


def _attach_unknown_names(arguments: list[Argument], tokens: CaptionTokens) -> list[Argument]:
    """Give a literal to each word that has the role of a name, unless it qualifies a known name, as in "cpu usage"."""
    known_indices = {x.token_index for x in arguments if x.literal and x.literal.kind == "column"}
    result, word_starts = [], set[int]()
    for argument in arguments:
        index, is_number = argument.token_index, argument.role == "divisor" and argument.literal
        if argument.role in NAME_ROLES and index not in known_indices and not is_number:
            word = next((x for x in _WORD_REGEX.finditer(tokens.caption) if x.end() > tokens.starts[index]), None)
            if not word or word.start() in word_starts or known_indices & {index - 1, index + 1}:
                continue
            word_starts.add(word.start())
            argument = Argument(argument.role, "", Literal(*word.span(), "column", name=word[0]), index)
        result.append(argument)
    return result


def decode_clauses(tokens: CaptionTokens, logits: np.ndarray, length: int, is_in_table: bool = False) -> ParsedCaption:
    """`logits` is (tokens, LOGIT_COUNT), and `length` is the number of points that the caption describes.

    Unless `is_in_table`, there are no other columns, and so no relations.
    """
    mode_scores = _compute_log_softmax(logits[0, HEADS["mode"]])
    mode = "invalid" if mode_scores[-1] > np.log(INVALID_PROBABILITY) else MODES[mode_scores[:-1].argmax()]
    parsed = ParsedCaption(tokens.caption, [], DOMAINS[logits[0, HEADS["domain"]].argmax()], mode)
    senses = (logits[:, HEADS["sense"]] - NO_SENSE_PENALTY * (np.arange(len(SENSES)) == 0)).argmax(1)
    role_scores = np.where(_ROLE_MASK, _score_roles(tokens, logits, senses, length, is_in_table)[:, None], -np.inf)
    kind_log_probabilities = _compute_log_softmax(logits[:, HEADS["kind"]])
    if not is_in_table:  # "follows the weather" then states nothing
        kind_log_probabilities[:, 0] = np.logaddexp(*kind_log_probabilities[:, [0, _RELATION]].T)
        kind_log_probabilities[:, _RELATION] = -np.inf
    kind_scores = KIND_WEIGHT * kind_log_probabilities + role_scores.max(2)  # (tokens, kinds)
    segments = _segment_tokens(kind_scores[1:], logits[1:, HEADS["boundary"].start].tolist())
    for (start, kind), (stop, _) in pairwise([*segments, (len(logits) - 1, 0)]):
        start, stop = start + 1, stop + 1
        flags = _select_flags(np.logaddexp.reduce(logits[start:stop, HEADS["flags"]]))
        arguments = [
            Argument(ROLES[role], SENSES[senses[index]], tokens.literals.get(index), index)
            for index, role in enumerate(_assign_roles(role_scores[start:stop, kind]), start)
            if role
        ]
        arguments = _attach_unknown_names(arguments, tokens)
        zero_indices = {
            i for i in range(start, stop) if (x := tokens.literals.get(i)) and x.kind == "number" and not x.value
        }
        if KINDS[kind] in ("window", "shift", "spike") and zero_indices - {x.token_index for x in arguments}:
            flags = flags - {*FLAG_GROUPS["target"].split()} | {"zero"}  # the annotations mark a zero in either way
        if arguments or np.exp(kind_log_probabilities[start:stop, 0]).mean() <= MAX_NONE_PROBABILITY:
            parsed.clauses.append(Clause(KINDS[kind], flags, tokens.starts[start], start, arguments))
        else:
            parsed.clauses.append(Clause("none", flags & {"integer"}, tokens.starts[start], start))
    return parsed
