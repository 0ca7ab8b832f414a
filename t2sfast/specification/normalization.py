"""Rewrite the components of a caption's clauses into a canonical form, in which each fact is one component."""

from t2sfast.specification.merging import merge_components
from t2sfast.specification.moments import Moment
from t2sfast.specification.reclassification import get_calendar_period, reclassify_component
from t2sfast.specification.series_spec import SPEC_ROLES_BY_KIND, TIMING_ROLES, Component
from t2sfast.tokenization.clause_labels import FLAG_GROUPS


def _split_lists(component: Component) -> list[Component]:
    """Split "periods of 24 and 168" into two seasons, and a trend or a level with several values into one for each."""
    role = {"season": "every", "trend": "to", "level": "value"}.get(component.kind, "")
    if (count := len(component.arguments.get(role, ()))) < 2:
        return [component]
    if role == "value" and len(component.arguments.get("from", ())) == count - 1:
        component.arguments["from"].insert(0, Moment(step=1))
    parts = []
    for index in range(count):
        arguments = {name: values[index : index + 1] for name, values in component.arguments.items()}
        arguments.pop("count", None)  # it counts the parts
        for name in ("peak", "trough"):
            moments = component.arguments.get(name, [])
            if len(moments) != count:
                arguments[name] = [x for x in moments if [get_calendar_period(x)] == arguments[role]]
        flags = component.flags - {"up", "down"} | {"then"} if index and role != "every" else set(component.flags)
        parts.append(Component(component.kind, flags, {name: values for name, values in arguments.items() if values}))
    return parts


def _convert_points(components: list[Component]) -> None:
    """On a stated level, a value at a position is a brief excursion, unless a trend leads there."""
    kinds = [component.kind for component in components]
    if {"trend", "walk"} & {*kinds}:
        return
    for point in (x for x in components if x.kind == "point" and x.has("value") and x.has("at")):
        is_inner = not any(x.is_start or x.part == "end" for x in point.moments)
        is_only_extreme = point.has("max", "min") and kinds.count("point") == 1
        if is_only_extreme or (
            is_inner and any(x.kind in ("level", "season") and x.has("value", "low") for x in components)
        ):
            point.kind = "bump" if point.has("max", "min") else "spike"
            point.flags = point.flags - {"max", "min"} | {"down" if "min" in point.flags else "up"}
            point.rename_role("value", "to")


def _convert_initial_volatility(components: list[Component]) -> None:
    """The deviation with which a series starts is that of its noise, which later changes modify."""
    change = next((x for x in components if x.kind == "volatility"), None)
    if not change or change.has("then", "slow", "times", "for") or any(x.has("std") for x in components):
        return
    is_initial = all(x.part in ("start", "early") for x in change.moments)
    if change.has("initial") != change.has("to") and (is_initial or change.has("initial")):
        change.kind, change.flags, change.arguments = "noise", set(), {"std": [change.get("initial", "to")]}


def _convert_single_resets(components: list[Component]) -> None:
    """Among several trends, a reset to a value at one time is a shift, since each trend has its own course."""
    if sum(x.kind == "trend" and x.has("to", "slope") for x in components) > 1:
        for reset in (x for x in components if x.kind == "reset" and x.has("to") and len(x.moments) == 1):
            reset.kind, reset.flags = "shift", {"then"}
            reset.rename_role("until", "at")


def _choose_base_level(components: list[Component]) -> None:
    """Without a stated usual level, the level of weekdays or of a vague time stands in, if other times differ."""
    windows = [x for x in components if x.kind in ("window", "bump") and any(m.needs_calendar for m in x.moments)]
    if len(windows) < 2 or any(x.has("value", "initial", "low") for x in components if x.kind != "limit"):
        return
    for window in windows:
        if window.arguments.keys() != {"to", "at"} or [*window.get("at").values] != ["part"] or len(window.moments) > 1:
            continue
        is_remainder = all(x is window or x.has("from") or not x.has("to") for x in windows) and window.sign <= 0
        if is_remainder or window.get("at").part in ("weekday", "offhours"):
            window.kind, window.arguments = "level", {"value": window.arguments["to"]}
            window.flags &= {"integer"}
            return


def _reconcile_limits(components: list[Component]) -> None:
    """Give monotonicity the direction of the trend. A series with resets is monotonic only between them."""
    trend = next((x for x in components if x.kind == "trend" and x.sign), None)
    for limit in (x for x in components if "monotonic" in x.flags):
        if trend:
            limit.flags = limit.flags - {"up", "down"} | trend.flags & {"up", "down"}
        if any(x.kind == "reset" for x in components):
            limit.flags.remove("monotonic")


def normalize_components(components: list[Component]) -> list[Component]:
    """Return the canonical components of a caption. The inputs are modified."""
    base_levels = [
        x for x in components if x.kind == "level" and x.has("value", "low", "zero") and not x.has(*TIMING_ROLES, "for")
    ]
    for component in components:
        reclassify_component(component, any(x is not component for x in base_levels))
    facts = [part for x in components if x.kind in SPEC_ROLES_BY_KIND for part in _split_lists(x)]
    facts = merge_components(facts)
    _convert_points(facts)
    _convert_initial_volatility(facts)
    _convert_single_resets(facts)
    _choose_base_level(facts)
    _reconcile_limits(facts)
    for component in facts:
        roles = SPEC_ROLES_BY_KIND[component.kind]
        component.arguments, component.text = {role: x for role, x in component.arguments.items() if role in roles}, ""
        for group in FLAG_GROUPS.values():  # merged clauses may have conflicting flags
            component.flags -= {*[flag for flag in group.split() if flag in component.flags][1:]}
    return [x for x in facts if x.kind != "limit" or x.arguments or x.has("positive", "monotonic", "integer")]
