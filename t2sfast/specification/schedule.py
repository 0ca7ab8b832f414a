"""Assign times to a sequence of trends, shifts and holds. The times that the caption leaves open are drawn."""

from dataclasses import dataclass
from itertools import pairwise

from t2sfast.specification.placement import Occurrence
from t2sfast.specification.series_spec import EVENT_KINDS, Component
from t2sfast.specification.state import RenderState


@dataclass
class Move:
    """The baseline leaves its level after index `start`, and reaches its target at `end`. A jump applies at `start`."""

    component: Component
    start: float | None = None
    end: float | None = None
    duration: float | None = None
    weight: float = 1.0  # its share of the time that is left open
    source: int = 0  # the index in the component's lists of values
    count: int = 1  # the number of moves that the component has

    @property
    def is_jump(self) -> bool:
        return self.component.kind == "shift"


def get_point_index(component: Component, occurrence: Occurrence, length: int) -> int:
    """Return the index of a single point in `occurrence`."""
    moment = component.get("at", "until", "from", index=occurrence.source)
    if moment and moment.part in ("start", "end"):
        return 0 if moment.part == "start" else length - 1
    indices = occurrence.to_slice(length)
    if occurrence.extent in ("until", "from", "instant"):
        return indices.stop - 1 if occurrence.extent == "until" else int(indices.start)
    return int(indices.start + indices.stop - 1) // 2


def _set_times(move: Move, occurrence: Occurrence, state: RenderState) -> None:
    component, length, extent = move.component, state.length, occurrence.extent
    indices = occurrence.to_slice(length)
    start, end = indices.start, indices.stop - 1
    if component.kind == "point":
        move.end = get_point_index(component, occurrence, length)
    elif move.is_jump:
        is_drawn = extent == "region" and not (component.has("to") and component.get("at").part == "end")
        move.start = move.end = (
            round(state.draw_uniform(start, end)) if is_drawn else end if extent == "region" else start
        )
        if extent == "until" or ((moment := component.get("at")) and moment.part == "half2"):
            move.start = move.end = end if extent == "until" else start
    elif extent == "region":
        part = component.get("at").part
        if part in ("start", "early"):
            move.start, move.end = 0, None if part == "start" or component.has("for") else end
        elif part in ("late", "end"):
            move.start, move.end = None if part == "end" and component.has("to") else start - 0.1 * length, length - 1
        else:
            margin = 0.1 * length * (part == "middle")
            move.start, move.end = start - margin, end + margin
    elif extent == "instant" or (extent == "named" and start == end):
        if "sigmoid" in component.flags:
            half_width = min(start, length - 1 - start)
            move.start, move.end = start - half_width, start + half_width
        elif component.kind == "trend" and component.has("to") and start:
            move.end = start
        else:
            move.start = start
    else:
        move.start, move.end = None if extent == "until" else start, None if extent == "from" else end
        if component.has("for") and component.has("at", "from", "after") and not component.has("until"):
            move.end = min(length - 1, end + (component.kind == "trend"))


def _draw_staircase(component: Component, state: RenderState) -> list[Move]:
    count = round(component.get("count", default=state.rng.integers(3, 6) * (2 if "many" in component.flags else 1)))
    occurrences = state.plan.get_occurrences(component)
    start, stop = occurrences[0][:2] if occurrences else (0, state.length)
    positions = [start + (stop - start) * (i + state.draw_uniform(0.8, 1.2)) / (count + 1) for i in range(count)]
    return [Move(component, round(x), round(x), source=i, count=count) for i, x in enumerate(positions)]


def _create_moves(component: Component, state: RenderState) -> list[Move]:
    occurrences = [x for x in state.plan.get_occurrences(component) if x.start < state.length + 1]
    if state.plan.get_occurrences(component) and not occurrences:
        return []
    if not component.has("repeat", "every"):  # a date without a year applies once
        occurrences = sorted({x.source: x for x in reversed(occurrences)}.values())
    if component.kind == "shift" and len(occurrences) <= 1 and not component.has("every"):
        if component.get("count", default=1) > 1 or (component.has("few", "many", "repeat") and not occurrences):
            return _draw_staircase(component, state)
        occurrences = occurrences[:1]
    elif component.kind in ("trend", "level"):
        occurrences = occurrences[:1] if len({x.source for x in occurrences}) == 1 else occurrences
    moves = [Move(component, source=x.source, count=len(occurrences)) for x in occurrences]
    for move, occurrence in zip(moves, occurrences, strict=True):
        _set_times(move, occurrence, state)
    is_first = component is state.spec.components[0] or not state.spec.has("then")
    if (
        not moves
        and component.kind == "shift"
        and state.plan.history
        and is_first
        and len(state.spec.select("shift", "trend")) == 1
    ):
        return [Move(component, 0, 0, weight=0)]  # a change from the known level applies at once
    for move in (moves := moves or [Move(component)]):
        if (duration := component.get("for")) and None in (move.start, move.end):
            move.duration = state.timeline.to_steps(duration)
        speed_weight = 0.15 if "fast" in component.flags else 1.8 if "slow" in component.flags else 1
        move.weight = 0 if move.is_jump else speed_weight * state.draw_uniform(0.8, 1.25)
    return moves


def _is_in_sequence(component: Component, following: Component | None, is_first: bool, state: RenderState) -> bool:
    is_timed = bool(state.plan.get_occurrences(component)) or component.has("for")
    is_ordered = "then" in component.flags or (following is not None and "then" in following.flags)
    if component.kind in EVENT_KINDS:
        return is_ordered and not state.plan.get_occurrences(component) and not component.has("count", "few", "many")
    if component.kind == "level":
        has_value = component.has("value", "low", "high")
        return is_timed or component.has("then", "times") or (is_ordered if is_first or has_value else True)
    if component.kind != "point" or is_timed:
        return True
    points = state.spec.select("point")  # "starts at 140, bottoms out at 60 and ends at 120"
    return any(map(state.plan.get_occurrences, points)) and not state.spec.find("trend", "season", "walk", "level")


def _distribute_time(moves: list[Move], state: RenderState) -> None:
    """Set every missing start and end. Gaps and moves alternate, and known times divide them into independent runs."""
    times: list[float | None] = [-1.0]
    durations: list[float] = []
    weights: list[float] = []
    for index, move in enumerate([*moves, None]):
        neighbors = [x for x in (moves[index - 1] if index else None, move) if x]
        # A jump or a fast move needs a level stretch beside it, at an end of the series or next to another one.
        is_abrupt = all(x.is_jump or ("fast" in x.component.flags and not x.component.has("every")) for x in neighbors)
        is_abrupt = is_abrupt and (len(neighbors) == 1 or all(x.is_jump for x in neighbors))
        durations.append(0)
        weights.append(
            state.draw_uniform(0.5, 1.1) if is_abrupt and (index or neighbors[0].is_jump or len(moves) == 1) else 0
        )
        if move:
            times += [move.start, move.end]
            durations.append(move.duration or 0)
            weights.append(0 if move.duration else move.weight)
    times.append(state.length - 1.0)
    known_indices = [index for index, time in enumerate(times) if time is not None]
    for first, last in pairwise(known_indices):
        time, end_time = times[first] or 0.0, times[last] or 0.0
        free_time, run_weights = end_time - time - sum(durations[first:last]), weights[first:last]
        if end_time < time and last - first > 1:  # the caption is not in time order
            free_time = 0
        if not any(run_weights):  # the last gap takes it
            gap_index = max(range(last - first), key=lambda i: ((first + i) % 2 == 0, i))
            run_weights[gap_index] = 1
        for index in range(first, last - 1):
            time += durations[index] + max(0, free_time) * run_weights[index - first] / sum(run_weights)
            times[index + 1] = min(time, state.length - 1)
    for index, move in enumerate(moves):
        # A jump to a new level follows the last point of the previous move.
        is_after = move.start is None and move.component.kind in ("shift", "level")
        move.start = min(state.length - 1, max(0, round(times[2 * index + 1] or 0) + is_after))
        move.end = move.start if move.is_jump else max(move.start, round(times[2 * index + 2] or 0))


def schedule_moves(state: RenderState) -> list[Move]:
    """Return the moves of the baseline in time order, and record the slots of the events that are told among them."""
    components = state.spec.select("level", "point", "trend", "shift", *EVENT_KINDS)
    sequence: list[Move] = []
    overlays: list[Move] = []
    for component, following in zip(components, [*components[1:], None], strict=False):
        if not _is_in_sequence(component, following, not sequence, state):
            continue
        moves = [Move(component, weight=0.6)] if component.kind in EVENT_KINDS else _create_moves(component, state)
        # "A rising trend with a shift at step 200" continues through the shift, unlike "rises, then drops at step 200".
        is_trend_open = any(x.component.kind == "trend" and x.end is None and x.duration is None for x in sequence[-1:])
        is_continuing = not component.has("to", "then") or (
            is_trend_open and sequence[-1].component.has("every", "slope")
        )
        is_overlay = component.kind == "shift" and is_trend_open and is_continuing and "then" not in component.flags
        (overlays if is_overlay else sequence).extend(moves)
    sequence = [x for x in sequence if x.component.kind != "point" or x.end != 0]
    if len(ends := [x.end for x in sequence if x.end is not None]) == len(sequence) and ends != sorted(ends):
        sequence.sort(key=lambda move: move.end or 0)
    for moves in (sequence, overlays):
        if moves:
            _distribute_time(moves, state)
    for move in sequence:
        if move.component.kind in EVENT_KINDS:
            state.slots[id(move.component)] = Occurrence(move.start or 0, (move.end or 0) + 1, "region")
    moves = [x for x in sequence + overlays if x.component.kind not in EVENT_KINDS]
    return sorted(moves, key=lambda move: move.start or 0)
