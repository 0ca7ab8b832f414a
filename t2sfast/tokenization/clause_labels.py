"""The classes of the caption parser, which docs/annotations.md defines. Their order is part of its format."""

# ruff: noqa: SIM905
from itertools import accumulate, pairwise

TIME_ROLES = "at from until for first last after every except".split()
_EVENT_ROLES = "initial value to by times share low high count chance threshold"
# The roles of column names: the operands of a relation, and the column that switches a window on or off.
OPERAND_ROLES, CONDITION_ROLES = "source subtrahend factor divisor".split(), ["when", "unless"]
NAME_ROLES = [*OPERAND_ROLES, *CONDITION_ROLES]
RANGE_ROLE = "upto"  # the upper end of a range whose lower end is the preceding argument
# The roles that a clause of each kind can use, besides TIME_ROLES and RANGE_ROLE.
ROLES_BY_KIND = {
    "none": "",
    "calendar": "count",
    "level": "value low high spread std variance times",
    "point": "value",
    "trend": "initial to by times share slope halflife low high",
    "shift": "initial to by times share count low high",
    "spike": _EVENT_ROLES,
    "bump": _EVENT_ROLES,
    "window": f"{_EVENT_ROLES} when unless",
    "stuck": "to count",
    "reset": "to threshold count by",
    "season": "count amplitude swing low high share peak trough",
    "amplitude": "initial to by times",
    "frequency": "initial to times",
    "noise": "std spread variance coefficient",
    "volatility": "initial to times by count",
    "walk": "initial value std slope coefficient",
    "intermittent": "value low high share chance count",
    "states": "value share count chance",
    "limit": "low high spread multiple",
    "shape": "",
    "relation": "source subtrahend factor divisor times by lag lead coefficient",
}
KINDS = list(ROLES_BY_KIND)
_OTHER_ROLES = (
    "count value low high spread times initial to by share slope halflife chance threshold "
    "amplitude swing peak trough std variance coefficient multiple"
)
ROLES = ["", *TIME_ROLES, *_OTHER_ROLES.split(), *NAME_ROLES, "lag", "lead", RANGE_ROLE]
SENSES = [
    "",
    *"start early middle late end half1 half2".split(),
    *"night daytime morning midday afternoon evening rush office offhours weekday weekend holiday".split(),
    *"spring summer autumn winter monthstart monthend quarterend yearend".split(),
]
# A clause has at most one flag of each group.
FLAG_GROUPS = {
    "direction": "up down both",
    "size": "small large",
    "speed": "fast slow",
    "form": "linear exponential accelerating decelerating sigmoid decaying sine cosine square sawtooth triangle pulse",
    "target": "zero negative back partial",
    "quantity": "few many",
    "statistic": "mean constant max min",
}
_INDEPENDENT_FLAGS = (
    "repeat previous multiplicative heavy clustered correlated uniform reverting saturating positive monotonic integer "
    "detail then original total returns"
)
FLAGS = " ".join([*FLAG_GROUPS.values(), _INDEPENDENT_FLAGS]).split()
DOMAINS = ["", *"road web server latency load solar wind temperature rain price sales inventory ecg".split()]
MODES = ["request", "prose", "invalid"]

# The columns of each head in a token's logits. The last three are read at the first token, [CLS]. "plain" predicts that
# the caption states nothing that code could enforce.
_HEAD_SIZES = {
    "kind": len(KINDS),
    "boundary": 1,
    "role": len(ROLES),
    "sense": len(SENSES),
    "flags": len(FLAGS),
    "domain": len(DOMAINS),
    "mode": len(MODES),
    "plain": 1,
}
LOGIT_COUNT = sum(_HEAD_SIZES.values())
HEADS = dict(zip(_HEAD_SIZES, (slice(*x) for x in pairwise([0, *accumulate(_HEAD_SIZES.values())])), strict=True))
