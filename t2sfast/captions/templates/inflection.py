"""English verb inflection and ordinal suffixes."""

import re
from functools import cache

_IRREGULAR_PAST_TABLE = """be:was become:became begin:began bend:bent bleed:bled blow:blew break:broke
bring:brought build:built
burst:burst catch:caught climb:climbed come:came creep:crept cut:cut dig:dug do:did draw:drew drive:drove eat:ate
fall:fell find:found fly:flew freeze:froze get:got give:gave go:went grind:ground grow:grew hang:hung have:had hit:hit
hold:held keep:kept lead:led leave:left let:let lie:lay lose:lost make:made meet:met pay:paid put:put regrow:regrew
reset:reset ride:rode ring:rang rise:rose run:ran see:saw sell:sold set:set shake:shook shed:shed shoot:shot
shrink:shrank shut:shut sink:sank sit:sat slide:slid spend:spent spin:spun split:split spread:spread spring:sprang
stand:stood stick:stuck strike:struck sweep:swept swing:swung take:took tear:tore tell:told throw:threw tread:trod
undergo:underwent undo:undid unwind:unwound wake:woke wear:wore win:won wind:wound overshoot:overshot
undershoot:undershot rebuild:rebuilt retake:retook backslide:backslid"""
IRREGULAR_PAST = dict(pair.split(":") for pair in _IRREGULAR_PAST_TABLE.split())
IRREGULAR_THIRD_PERSON = {"be": "is", "have": "has"}
FINAL_STRESS_VERBS = {"begin", "occur", "recur", "reset", "emit"}


@cache
def inflect_verb(verb: str, form: str) -> str:
    """`form` is "base", "s", "ed" or "ing"."""
    if form == "base":
        return verb
    ends_in_y = re.search("[^aeiou]y$", verb)
    if form == "s":
        if ends_in_y:
            return verb[:-1] + "ies"
        return IRREGULAR_THIRD_PERSON.get(verb, verb + ("es" if re.search("(s|x|z|ch|sh|[^o]o)$", verb) else "s"))
    if form == "ed" and verb in IRREGULAR_PAST:
        return IRREGULAR_PAST[verb]
    if form == "ed" and ends_in_y:
        return verb[:-1] + "ied"
    if form == "ing" and verb.endswith("ie"):
        return verb[:-2] + "ying"
    if verb.endswith("e"):
        return verb + form if form == "ing" and (verb == "be" or verb.endswith("ee")) else verb[:-1] + form
    doubles_consonant = verb in FINAL_STRESS_VERBS or re.fullmatch("(qu|[^aeiou])*[aeiou][^aeiouwxy]|zigzag", verb)
    return verb + (verb[-1] if doubles_consonant else "") + form


def format_ordinal(number: int) -> str:
    return f"{number}{'th' if number % 100 in (11, 12, 13) else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"
