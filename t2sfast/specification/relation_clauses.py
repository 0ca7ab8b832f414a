"""Combine the relation clauses of a caption into one component for each term."""

from functools import partial, reduce
from operator import mul, neg

from t2sfast.specification.ranges import get_bounds, map_number
from t2sfast.specification.series_spec import SPEC_ROLES_BY_KIND, Component

# The correlation that a caption implies without a number, by (whether it says "correlated", its size flag).
_COEFFICIENTS = {(True, ""): 0.75, (True, "small"): 0.3, (True, "large"): 0.9, (False, "small"): 0.7}
_TERM_FLAGS = {"negative", "constant", "total", "mean", "max", "min", "monotonic", "returns", "small"}


def _multiply_numbers(first: float, second: float) -> float:
    first, second = (second, first) if get_bounds(second) else (first, second)
    return map_number(partial(mul, float(second)), first)


def _count_operands(term: Component) -> int:
    return sum(len(term.arguments.get(role, ())) for role in ("source", "subtrahend"))


def _apply_detail(detail: Component, terms: list[Component], previous: Component) -> None:
    """Apply a clause without an operand, such as "two days later", to all `terms`. An offset applies only once."""
    for role, values in detail.arguments.items():
        for term in [previous] if role in ("by", "factor", "divisor") else terms:
            if role == "times":
                term.arguments[role] = [_multiply_numbers(x, values[0]) for x in term.arguments.get(role, [1.0])]
            elif role in ("by", "factor", "divisor"):
                term.arguments[role] = term.arguments.get(role, []) + values
            else:
                term.arguments.setdefault(role, values)
    previous.flags |= detail.flags & {"negative", "returns"}


def _normalize_clause(clause: Component) -> None:
    arguments = clause.arguments
    for role in ("after", "for"):
        clause.rename_role(role, "lag")
    if "by" in arguments and "down" in clause.flags:
        arguments["by"] = [map_number(neg, x) for x in arguments["by"]]
    if "times" in arguments and "subtrahend" in arguments:  # "minus 2 times x" has the sign in both places
        arguments["times"] = [map_number(abs, x) for x in arguments["times"]]
    if len(arguments.get("times", ())) > max(1, _count_operands(clause)):
        arguments["times"] = [reduce(_multiply_numbers, arguments["times"])]
    clause.arguments = {role: x for role, x in arguments.items() if role in SPEC_ROLES_BY_KIND["relation"]}


def merge_relations(clauses: list[Component]) -> list[Component]:
    """Return the terms of `clauses`, which are modified. Without an operand there are none."""
    for clause in clauses:
        _normalize_clause(clause)
    if not (terms := [x for x in clauses if _count_operands(x)]):
        return []
    previous = terms[0]
    for clause in clauses:
        if _count_operands(clause):
            previous = clause
        else:
            _apply_detail(clause, terms, previous)
    for term in terms:
        size = "small" if "small" in term.flags else "large" if "large" in term.flags else ""
        coefficient = _COEFFICIENTS.get(("correlated" in term.flags, size))
        if coefficient and (len(terms) == 1 or "correlated" in term.flags) and not term.has("times"):
            term.arguments.setdefault("coefficient", [coefficient])
        term.flags, term.text = term.flags & _TERM_FLAGS - ({"small"} if term.has("coefficient") else set()), ""
    return terms
