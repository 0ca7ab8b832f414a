"""`SeriesSpec`, its components, and their JSON form. docs/specifications.md gives the schema."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from t2sfast.specification.moments import Duration, Moment, SpecError, simplify_number, validate_number
from t2sfast.specification.ranges import create_range, draw_value, get_bounds
from t2sfast.tokenization.clause_labels import DOMAINS, FLAG_GROUPS, FLAGS, NAME_ROLES, ROLES_BY_KIND, TIME_ROLES

SPEC_FORMAT_VERSION = 1
MAX_COMPONENTS, MAX_VALUES = 1000, 10_000
MOMENT_ROLES = ("at", "from", "until", "except", "peak", "trough")
DURATION_ROLES = ("for", "first", "last", "after", "every", "halflife", "recovery", "lag", "lead")
TIMING_ROLES = ("at", "from", "until", "first", "last", "after")
SIGNED_DOMAINS = (None, "temperature", "ecg")  # the others stay at or above zero unless the caption says otherwise
EVENT_KINDS = ("spike", "bump", "window", "stuck")
# "relative": amplitudes and deviations are fractions of the level. "sigmas": `by` is in deviations of the noise.
# "warped": the pace of a shape is drawn for each sample.
SPEC_FLAGS = [*(flag for flag in FLAGS if flag != "detail"), "relative", "sigmas", "warped"]
UNTIMED_KINDS = ("limit", "walk", "intermittent", "states")  # they apply to the whole series
_CAPTION_ONLY_ROLES: dict[str, Sequence[str]] = {
    **dict.fromkeys((*UNTIMED_KINDS, "noise"), TIMING_ROLES),
    **dict.fromkeys(EVENT_KINDS, ("value", "threshold", "share")),
    **dict.fromkeys(("trend", "shift"), ("low", "high")),
    "window": ("value", "share"),
    "reset": ("by",),
    "relation": TIME_ROLES,
    "limit": (*TIMING_ROLES, "spread"),
}
SPEC_ROLES_BY_KIND = {
    kind: [x for x in (*roles.split(), *TIME_ROLES) if x not in _CAPTION_ONLY_ROLES.get(kind, ())]
    + ["recovery"] * (kind in EVENT_KINDS)
    for kind, roles in ROLES_BY_KIND.items()
    if kind not in ("none", "calendar")
}
_POSITIVE_ROLES = ("count", "multiple", "for", "first", "last", "every", "halflife", "recovery")
_DISCRETE_ROLES = ("count", "lag", "lead")  # a range of whole numbers gives a whole number
_NONNEGATIVE_ROLES = ("std", "spread", "variance", "amplitude", "swing", "share", "chance", "times")


@dataclass
class Component:
    """One fact about a series. `arguments` maps each role to a list of numbers, times or column names."""

    kind: str
    flags: set[str] = field(default_factory=set)
    arguments: dict[str, list[Any]] = field(default_factory=dict)
    text: str = ""  # of a "shape": the description that the DiT draws

    def get(self, *roles: str, index: int = 0, default: Any = None) -> Any:
        """Return value `index`, cyclically, of the first of `roles` that is present, or `default`."""
        for role in roles:
            if values := self.arguments.get(role):
                return values[index % len(values)]
        return default

    def has(self, *names: str) -> bool:
        """Return whether any of `names` is one of the flags or roles."""
        return not self.flags.isdisjoint(names) or not self.arguments.keys().isdisjoint(names)

    def rename_role(self, old_role: str, new_role: str) -> None:
        if old_role in self.arguments:
            self.arguments.setdefault(new_role, self.arguments.pop(old_role))

    @property
    def moments(self) -> list[Moment]:
        """The times at, from and until which it applies."""
        return [moment for role in ("at", "from", "until") for moment in self.arguments.get(role, [])]

    @property
    def references(self) -> list[str]:
        """The names of the columns to which it refers, in the order of NAME_ROLES."""
        return [name for role in NAME_ROLES for name in self.arguments.get(role, [])]

    @property
    def has_ranges(self) -> bool:
        return any(get_bounds(x) for values in self.arguments.values() for x in values)

    @property
    def sign(self) -> int:
        return 1 if "up" in self.flags else -1 if "down" in self.flags else 0

    def __str__(self) -> str:
        arguments = [f"{role} {', '.join(map(_format_value, values))}" for role, values in self.arguments.items()]
        flags = f" ({', '.join(self.to_dict()['flags'])})" if self.flags else ""
        return f"{self.kind}{flags}: {'; '.join(arguments) or repr(self.text) * bool(self.text)}".removesuffix(": ")

    def to_dict(self) -> dict[str, Any]:
        result: dict[str, Any] = {"kind": self.kind}
        if self.flags:
            result["flags"] = sorted(self.flags)
        for role, values in self.arguments.items():
            items = [_to_json_value(x) for x in (values if isinstance(values, list | tuple) else [values])]
            result[role] = items[0] if len(items) == 1 else items
        return result | ({"text": self.text} if self.text else {})

    @classmethod
    def from_dict(cls, source: object, name: str) -> "Component":
        if not isinstance(source, dict) or source.get("kind") not in list(SPEC_ROLES_BY_KIND):
            raise SpecError(f'{name} must be an object whose "kind" is one of {", ".join(SPEC_ROLES_BY_KIND)}')
        arguments = {role: value for role, value in source.items() if role not in ("kind", "flags", "text")}
        kind, flags, text = source["kind"], source.get("flags", []), source.get("text", "")
        if not isinstance(flags, list) or any(flag not in SPEC_FLAGS for flag in flags):
            raise SpecError(f"{name}.flags must be a list of {', '.join(SPEC_FLAGS)}; got {flags!r:.60}")
        for group in FLAG_GROUPS.values():
            if len(conflicts := sorted({*flags} & {*group.split()})) > 1:
                raise SpecError(f"{name}.flags has both {conflicts[0]} and {conflicts[1]}")
        if not isinstance(text, str) or bool(text.strip()) != (kind == "shape"):
            raise SpecError(f'{name}: a "shape" must have a "text", and no other kind can')
        for role, value in arguments.items():
            if role not in SPEC_ROLES_BY_KIND[kind]:
                raise SpecError(
                    f"{name}: a {kind} has no {role!r:.40}; choose from {', '.join(SPEC_ROLES_BY_KIND[kind])}"
                )
            values = value if isinstance(value, list) else [value]
            if not 1 <= len(values) <= MAX_VALUES:
                raise SpecError(f"{name}.{role} must have 1 to {MAX_VALUES:,} values")
            arguments[role] = [_from_json_value(kind, role, x, f"{name}.{role}") for x in values]
        return cls(kind, set(flags), arguments, text)


def _format_value(value: Any) -> str:
    if bounds := get_bounds(value):
        return "between " + " and ".join(map(_format_value, bounds))
    return str(simplify_number(value) if isinstance(value, int | float) else value)


def _to_json_value(value: Any) -> Any:
    if bounds := get_bounds(value):
        return {"between": [_to_json_value(x) for x in bounds]}
    if isinstance(value, Moment | Duration):
        return value.to_json_value()
    return value.item() if hasattr(value, "item") else simplify_number(value) if isinstance(value, float) else value


def is_duration_role(kind: str, role: str) -> bool:
    return role in DURATION_ROLES or (kind == "frequency" and role in ("initial", "to"))


def _from_json_value(kind: str, role: str, value: object, name: str) -> Any:
    if role in MOMENT_ROLES:
        return Moment.from_json_value(value, name)
    if role in NAME_ROLES:
        if not isinstance(value, str):
            raise SpecError(f"{name} must be the name of a column, got {value!r:.40}")
        return value
    if isinstance(value, dict) and [*value] == ["between"]:
        if not isinstance(bounds := value["between"], list) or len(bounds) != 2 or dict in map(type, bounds):
            raise SpecError(f"{name}.between must be a list of two values, got {bounds!r:.40}")
        return create_range(*(_from_json_value(kind, role, x, name) for x in bounds))
    is_duration = is_duration_role(kind, role)
    result: Any = Duration.from_json_value(value, name) if is_duration else validate_number(value, name)
    number = result.count if is_duration else result
    if number <= 0 and (role in _POSITIVE_ROLES or (kind == "frequency" and role not in TIME_ROLES)):
        raise SpecError(f"{name} must be positive, got {value}")
    if number < 0 and (is_duration or (role in _NONNEGATIVE_ROLES and kind != "relation")):
        raise SpecError(f"{name} cannot be negative, got {value}")
    return result


@dataclass
class SeriesSpec:
    """What a caption states. It is accepted wherever a caption is, and `print` shows one line per component.

    Args:
        components: The facts, in the caption's order.
        domain: The subject that sets the texture and the daily profile, such as "road". Default: None.
        start: The first timestamp. The `start` of a call overrides it. Default: None.
        freq: The sampling frequency, as pandas spells it. The `freq` of a call overrides it. Default: None.
    """

    components: list[Component] = field(default_factory=list)
    domain: str | None = None
    start: str | None = None
    freq: str | None = None

    def select(self, *kinds: str) -> list[Component]:
        return [component for component in self.components if component.kind in kinds]

    def find(self, *kinds: str) -> Component | None:
        return next((component for component in self.components if component.kind in kinds), None)

    def has(self, *names: str) -> bool:
        """Return whether any component has one of `names` as a flag or a role."""
        return any(component.has(*names) for component in self.components)

    def draw_ranges(self, rng: np.random.Generator) -> "SeriesSpec":
        """Return a copy in which each range is replaced by a value drawn with `rng`."""
        components = [
            replace(
                x,
                arguments={
                    role: [draw_value(v, rng, role in _DISCRETE_ROLES) for v in values]
                    for role, values in x.arguments.items()
                },
            )
            for x in self.components
        ]
        return replace(self, components=components)

    def __str__(self) -> str:
        settings = [f"{name}: {value}" for name in ("domain", "start", "freq") if (value := getattr(self, name))]
        return "\n".join([*settings, *map(str, self.components)])

    def to_dict(self) -> dict[str, Any]:
        settings = {name: value for name in ("domain", "start", "freq") if (value := getattr(self, name))}
        return {"format_version": SPEC_FORMAT_VERSION, **settings, "components": [x.to_dict() for x in self.components]}

    def to_json(self) -> str:
        """Return JSON text that `from_json` reads, with one component per line."""
        source = self.to_dict()
        lines = ",\n".join(f"  {json.dumps(x, ensure_ascii=False)}" for x in source.pop("components"))
        return f'{json.dumps(source)[:-1]}, "components": [\n{lines}\n]}}\n'

    @classmethod
    def from_dict(cls, source: object) -> "SeriesSpec":
        """Convert `source`, which has the schema of `to_dict`. Raises `ValueError` naming the bad field."""
        if not isinstance(source, dict) or not isinstance(components := source.get("components"), list):
            raise SpecError('a specification must be an object with a list named "components"')
        if unknown_keys := source.keys() - {"format_version", "domain", "start", "freq", "components"}:
            raise SpecError(f"a specification has no field {min(map(str, unknown_keys))!r:.40}")
        if (version := source.get("format_version", SPEC_FORMAT_VERSION)) != SPEC_FORMAT_VERSION:
            raise SpecError(f"the specification has format {version!r:.40}; expected {SPEC_FORMAT_VERSION}")
        if len(components) > MAX_COMPONENTS:
            raise SpecError(f"the specification has {len(components):,} components; the limit is {MAX_COMPONENTS:,}")
        domain, start, freq = map(source.get, ("domain", "start", "freq"))
        if domain is not None and domain not in DOMAINS[1:]:
            raise SpecError(f"domain must be one of {', '.join(DOMAINS[1:])}; got {domain!r:.40}")
        if not isinstance(start, str | None) or not isinstance(freq, str | None):
            raise SpecError("start and freq must be text")
        return cls([Component.from_dict(x, f"components[{i}]") for i, x in enumerate(components)], domain, start, freq)

    @classmethod
    def from_json(cls, text: str | bytes) -> "SeriesSpec":
        """Read the JSON `text` of a specification. Raises `ValueError` naming the bad field."""
        return cls.from_dict(json.loads(text))
