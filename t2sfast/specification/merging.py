"""Merge clauses that describe one fact. Each rule returns whether it absorbed the component into an earlier one."""

from collections.abc import Callable

from t2sfast.specification.moments import Duration, Moment
from t2sfast.specification.series_spec import EVENT_KINDS, TIMING_ROLES, Component

_SIZE_ROLES = ("to", "by", "times", "share")
_MOVE_KINDS = ("trend", "shift")
_EXCURSION_KINDS = ("spike", "bump", "window")
_CURVED_FLAGS = ("exponential", "decelerating", "decaying", "halflife")
HALF_LIVES_PER_RECOVERY = 5.8  # a decaying recovery ends at exp(-4) of its size


def _absorb_component(component: Component, other: Component) -> bool:
    component.arguments = other.arguments | component.arguments
    component.flags |= other.flags - {"detail", "then", "previous", "up", "down", "final"}
    component.flags |= set() if component.sign else other.flags & {"up", "down"}
    return True


def _can_extend(component: Component, other: Component) -> bool:
    """Return whether `other` adds only new roles to `component`, in the same direction and not after it."""
    has_new_roles = bool(
        other.arguments or (other.flags and not other.sign and not other.has("back", "partial"))
    ) and other.arguments.keys().isdisjoint(component.arguments)
    return has_new_roles and "then" not in other.flags and other.sign * component.sign >= 0


def _is_open_move(component: Component) -> bool:
    return component.kind in _MOVE_KINDS and not component.has(*_SIZE_ROLES, "slope", "back")


def _detach_member(member: Component, group: Component, count: int) -> None:
    """Make `member` one of the `count` events of `group`, which keeps the others."""
    index = -1 if "previous" in member.flags and "divided" not in group.flags else 0
    if not member.sign or (member.has("previous") and member.has("times")):
        member.flags = member.flags - {"up", "down"} | group.flags & {"up", "down"}
    member.kind, member.flags = group.kind, member.flags | group.flags & {"decaying"}
    for role, values in group.arguments.items():
        is_list = len(values) == count and (count > 1 or role in TIMING_ROLES)
        if role != "count" and not (role in _SIZE_ROLES and member.has(*_SIZE_ROLES)):
            member.arguments.setdefault(role, [values[index]] if is_list else list(values))
        if role != "count" and is_list:
            values.pop(index)
    group.arguments = {role: values for role, values in group.arguments.items() if values} | {"count": [count - 1]}
    group.flags.add("divided")
    if count == 2 and not member.has(*TIMING_ROLES):  # the two keep the order in which the caption counts them
        del group.arguments["count"]
        group.flags, member.flags = group.flags - {"few"} | {"then"}, member.flags | {"then"}
    group.kind = group.kind if count > 1 else "none"


def _merge_detail(detail: Component, earlier: list[Component]) -> bool:
    """ "Three spikes, each to 50" is one component, and "three spikes, the first to 50" is two."""
    kinds = _EXCURSION_KINDS if detail.kind in _EXCURSION_KINDS else (detail.kind,)
    candidates = [x for x in earlier if x.kind in kinds and not (x.has("detail") and x.kind in EVENT_KINDS)]
    if "detail" not in detail.flags or detail.kind == "season" or not candidates:
        return False
    group = next((x for x in reversed(candidates) if x.kind == detail.kind), candidates[-1])
    count = round(group.get("count", default=len(group.arguments.get("at", ())) or "divided" in group.flags))
    is_single = detail.kind in EVENT_KINDS and not detail.has("count", "few", "many", "repeat", "every")
    is_single = is_single and max(map(len, detail.arguments.values()), default=0) < max(2, count)
    if is_single and "final" in detail.flags and "previous" in detail.flags and "divided" in group.flags and count > 1:
        earlier[:] = [*(x for x in earlier if x is not group), group]  # "each later one is half of the one before"
        group.flags.add("previous")
        return _absorb_component(group, detail)
    is_about_all = (
        "final" in detail.flags and "divided" not in group.flags and not detail.has(*TIMING_ROLES, "previous")
    )
    if is_single and not is_about_all and (count > 1 or (count and "divided" in group.flags)):
        _detach_member(detail, group, count)
        return False
    return group.arguments.keys().isdisjoint(detail.arguments) and _absorb_component(group, detail)


def _merge_season(season: Component, earlier: list[Component]) -> bool:
    """A season joins an earlier one that has the same period, or where either has none."""
    if season.kind != "season" or ("then" in season.flags and season.has("every", "count")):
        return False
    for other in reversed(earlier):
        has_two_periods = season.has("every", "count") and other.has("every", "count")
        is_compatible = not has_two_periods or season.get("every") == other.get("every")
        shared_roles = other.arguments.keys() & season.arguments.keys()
        if other.kind == "season" and is_compatible and shared_roles <= {"every"}:
            return _absorb_component(other, season)
    return False


def _get_recovery(move: Component, event: Component) -> Duration:
    if halflife := move.get("halflife"):
        return Duration(HALF_LIVES_PER_RECOVERY * halflife.count, halflife.unit)
    start, end = move.get("from") or event.get("until", "at", "from"), move.get("until")
    if start and end and start.step and end.step:
        return Duration(max(1, end.step - start.step))
    return move.get("for", "after", default=Duration(0.15, "length"))  # type: ignore[no-any-return]


def _merge_return(move: Component, earlier: list[Component]) -> bool:
    """A return to the usual level ends the event before it. A partial one shows that event to be a shift."""
    event = earlier[-1]
    if (
        event.kind == "shift"
        and event.has("at")
        and move.kind == "shift"
        and "back" in move.flags
        and not move.arguments
    ):
        event.kind = "spike"  # "jumps at step 40, then returns" gives no time to stay
    if move.kind not in _MOVE_KINDS or event.kind not in EVENT_KINDS or move.sign * event.sign > 0:
        return False
    if move.has("share", "partial") and not event.has("count", "few", "repeat"):
        event.kind = "shift"
        if duration := event.arguments.pop("for", None):
            earlier.append(Component("level", {"then"}, {"for": duration}))
        return False
    base_level = next((x.get("value", "initial") for x in earlier if x.has("value", "initial")), None)
    if "back" not in move.flags and (base_level is None or move.get("to") != base_level):
        return False
    has_moved = any(x.kind in _MOVE_KINDS for x in earlier)
    if has_moved and move.has(*TIMING_ROLES) and (event.has("until", "for") or event.kind == "spike"):
        return False  # the event is over, so this reverses an earlier move
    is_gradual = move.has("for", "slow", *_CURVED_FLAGS) or (event.kind == "spike" and move.has("until"))
    if is_gradual := is_gradual and move.kind == "trend":
        event.arguments["recovery"] = [_get_recovery(move, event)]
        event.flags |= {"decaying"} if move.has(*_CURVED_FLAGS) else set()
    start, end = event.get("at", "from"), move.get("at", "from", *["until"] * (not is_gradual))
    if event.has("until", "for"):
        return True
    if start and end and end.rank < 5 and len(event.moments) == 1:
        event.rename_role("at", "from")
        is_exclusive = end.step is not None and end.step > (start.step or 0)
        event.arguments["until"] = [Moment(end.step - 1) if is_exclusive else end]
    elif not is_gradual and (delay := move.get("after", "for")):
        event.arguments["for"] = [delay]
    return True


def _merge_hold(level: Component, earlier: list[Component]) -> bool:
    """ "Jumps to 80 and stays there for an hour" is a window, and "falls, then holds at 20" falls to 20."""
    previous = earlier[-1]
    if level.kind != "level":
        return False
    if level.has("value") and level.has("then", "from") and _is_open_move(previous):
        previous.arguments["to"] = level.arguments["value"]
    is_duration = level.has("for", "until") and not level.has("value", "low", "high", "times")
    if is_duration and previous.kind in ("spike", "window") and not previous.has("for", "until"):
        previous.kind, previous.arguments = "window", level.arguments | previous.arguments
        previous.rename_role("at", "from")
        return True
    return False


def _merge_point(point: Component, earlier: list[Component]) -> bool:
    """A value completes a move, an event or a cycle that has no size, as in "rises, peaking at 6"."""
    previous, values, moment = earlier[-1], point.arguments.get("value", []), point.get("at")
    if point.kind != "point" or len(values) != 1 or (moment and moment.is_start):
        return False
    direction = 1 if "max" in point.flags else -1 if "min" in point.flags else 0
    if previous.kind == "season" and direction and not moment and not previous.has("amplitude", "swing"):
        previous.arguments.setdefault("high" if direction > 0 else "low", values)
        return True
    is_open_event = previous.kind in ("spike", "bump") and direction and not previous.has(*_SIZE_ROLES)
    has_two_times = moment and previous.has("at", "until")
    if not (is_open_event or _is_open_move(previous)) or direction * previous.sign < 0 or has_two_times:
        return False
    previous.arguments["to"] = values
    previous.arguments |= {"until" if previous.kind == "trend" else "at": [moment]} if moment else {}
    return not moment or bool(is_open_event)


def _merge_reset(reset: Component, earlier: list[Component]) -> bool:
    """The interval of a sawtooth's resets is its period."""
    previous = earlier[-1]
    if reset.kind != "reset" or not reset.has("every") or "sawtooth" not in previous.flags:
        return False
    previous.arguments.setdefault("every", reset.arguments["every"])
    return True


def _merge_restoration(change: Component, earlier: list[Component]) -> bool:
    """An amplitude or a deviation that changed for a stated span returns by itself."""
    previous = earlier[-1]
    is_same_kind = change.kind == previous.kind and change.kind in ("amplitude", "volatility", "frequency")
    return (
        is_same_kind and previous.has("until", "for") and previous.has("from") and not change.has(*TIMING_ROLES, "for")
    )


def _merge_continuation(component: Component, earlier: list[Component]) -> bool:
    """Two adjacent clauses with different roles describe one change: "doubles every 20 steps, starting from 5"."""
    previous = earlier[-1]
    if component.kind != previous.kind or component.kind not in (*_MOVE_KINDS, "walk", "intermittent", "volatility"):
        return False
    has_two_sizes = all(x.has(*_SIZE_ROLES, "slope", "back") for x in (component, previous))
    has_two_times = component.has(*TIMING_ROLES, "for") and previous.has("at", "until", "for", "first")
    is_distinct = has_two_times or (has_two_sizes and not previous.has("every", "slope")) or component.has("previous")
    return _can_extend(previous, component) and not is_distinct and _absorb_component(previous, component)


def _merge_complement(component: Component, earlier: list[Component]) -> bool:
    """One clause has the time of an event or a shift, and the other has its size."""
    previous = next((x for x in reversed(earlier) if x.kind != "level" or x.has(*TIMING_ROLES, "then")), earlier[-1])
    if previous.kind not in (*_EXCURSION_KINDS, "shift") or component.kind not in (*_EXCURSION_KINDS, *_MOVE_KINDS):
        return False
    is_restriction = component.kind == previous.kind and component.arguments.keys() == {"at"} and not component.sign
    if is_restriction and previous.has("from") and component.get("at").needs_calendar:  # ", weekdays only"
        return not previous.has("at") and _absorb_component(previous, component)
    has_time, previous_has_time = (x.has(*TIMING_ROLES, "every") for x in (component, previous))
    has_size, previous_has_size = (x.has(*_SIZE_ROLES) for x in (component, previous))
    if has_time in (previous_has_time, has_size) or previous_has_time == previous_has_size:
        return False
    is_separate = has_time if previous.kind == "shift" else component.has("back", "share")
    is_separate = is_separate or component.has("count", "few", "previous")
    return _can_extend(previous, component) and not is_separate and _absorb_component(previous, component)


_RULES: list[Callable[[Component, list[Component]], bool]] = [
    _merge_detail,
    _merge_season,
    _merge_return,
    _merge_hold,
    _merge_point,
    _merge_reset,
    _merge_restoration,
    _merge_continuation,
    _merge_complement,
]


def merge_components(components: list[Component]) -> list[Component]:
    """Return one component for each fact. The inputs are modified."""
    if details := [x for x in components if "detail" in x.flags and x.kind in EVENT_KINDS]:
        details[-1].flags.add("final")
    merged: list[Component] = []
    for component in components:
        if not merged or not any(rule(component, merged) for rule in _RULES):
            merged.append(component)
    for component in merged:
        component.flags -= {"detail", "divided", "final"}
    return [component for component in merged if component.kind != "none"]
