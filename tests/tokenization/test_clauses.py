import numpy as np
import pytest

from t2sfast.captions.annotated import parse_markup
from t2sfast.tokenization.clause_labels import DOMAINS, FLAGS, HEADS, KINDS, LOGIT_COUNT, MODES, ROLES, SENSES
from t2sfast.tokenization.clauses import decode_clauses
from tests.specification.support import load_tokenizer

CONFIDENT_LOGIT = 12
LABELS_BY_HEAD = {"kind": KINDS, "role": ROLES, "sense": SENSES, "flags": FLAGS, "domain": DOMAINS, "mode": MODES}


def set_logit(logits, rows, head, label, value=CONFIDENT_LOGIT):
    logits[rows, HEADS[head].start + LABELS_BY_HEAD[head].index(label)] = value


def create_logits(markup):
    """Return an annotated caption, and the logits of a parser that predicts its labels."""
    annotated = parse_markup(markup, load_tokenizer())
    logits, parsed = np.full((len(annotated.tokens.ids), LOGIT_COUNT), -CONFIDENT_LOGIT, np.float32), annotated.parsed
    for head, label in (("domain", parsed.domain), ("mode", parsed.mode), ("role", ""), ("sense", "")):
        set_logit(logits, slice(None), head, label, 0)
    for clause in parsed.clauses:
        rows = slice(clause.first_token, None)
        logits[rows, HEADS["kind"]] = logits[rows, HEADS["flags"]] = -CONFIDENT_LOGIT
        logits[clause.first_token, HEADS["boundary"]] = CONFIDENT_LOGIT
        for head, label in (("kind", clause.kind), *(("flags", flag) for flag in clause.flags)):
            set_logit(logits, rows, head, label)
        for argument in clause.arguments:
            set_logit(logits, argument.token_index, "role", argument.role)
            set_logit(logits, argument.token_index, "sense", argument.sense)
    return annotated, logits


@pytest.mark.parametrize(
    "markup",
    [
        "@trend.up up",
        "@none !server CPU @level around 40^value @window.down.repeat , lower at night^at:night",
        "@spike.up a spike to 9^to at step 3^at @spike.up and a spike to 5^to on Friday^at",
        "!prose @point It opens^at:start at 3.1^value @trend.down , then falls",
        "!invalid las ventas bajan",
    ],
)
def test_confident_logits_decode_to_their_labels(markup):
    annotated, logits = create_logits(markup)
    assert decode_clauses(annotated.tokens, logits, 96) == annotated.parsed


@pytest.mark.parametrize(
    ("markup", "competing_role", "length", "expected"),
    [
        ("@spike a spike at 300^to", "at", 96, "to"),
        ("@spike a spike at 300^to", "at", 400, "at"),
        ("@spike a spike on Friday^at", "to", 96, "at"),
        ("@spike a spike to 30^to", "amplitude", 96, "to"),
    ],
)
def test_slightly_more_probable_role_needs_suitable_notation_kind_and_range(markup, competing_role, length, expected):
    annotated, logits = create_logits(markup)
    set_logit(logits, -1, "role", competing_role, CONFIDENT_LOGIT + 1)
    (clause,) = decode_clauses(annotated.tokens, logits, length).clauses
    assert [argument.role for argument in clause.arguments] == [expected]


def test_most_probable_flag_of_a_group_is_kept():
    annotated, logits = create_logits("@trend.up.slow rises slowly")
    set_logit(logits, slice(None), "flags", "down", 1)
    assert decode_clauses(annotated.tokens, logits, 96).clauses[0].flags == {"up", "slow"}


def test_uncertain_caption_is_not_invalid():
    annotated, logits = create_logits("@trend.up rises")
    set_logit(logits, 0, "mode", "invalid", 1)
    assert decode_clauses(annotated.tokens, logits, 96).mode == "request"
