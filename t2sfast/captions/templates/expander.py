"""Random expansion of a grammar: to finished text for descriptions, or to caption templates for the corpus."""

import re
from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import floor
from operator import attrgetter
from random import Random

from t2sfast.captions.templates.grammar import Expansion, Grammar, Nonterminal, Scope, Slot, SpecItem, Symbol, Verb
from t2sfast.captions.templates.inflection import inflect_verb
from t2sfast.tokenization.number_roles import Role


@dataclass(slots=True)
class Number:
    role: Role
    value: float


@dataclass(slots=True)
class RuleReference:
    """A slot value that expands to the rule `name`."""

    name: str


type SlotValues = dict[str, str | Number | RuleReference]


def normalize_text(text: str) -> str:
    """Collapse whitespace, remove spaces before punctuation, and change "a" to "an" before a vowel sound."""
    text = re.sub(r" (?=[,;:!?]|\.(?!\d))", "", " ".join(text.split()))
    return re.sub(r"([Aa])(?<!\w.) (?=[aeio]|u(?!ni[ft]|s)|hour|[LMNS]-)(?!one\b|once)", r"\1n ", text)


@dataclass(slots=True)
class DerivationNode:
    """One applied production in a derivation tree."""

    scope: Scope
    slot_scopes: list[Scope]  # of all slots in the tree, in text order; shared by all nodes
    order: int = 0
    children: list["DerivationNode"] = field(default_factory=list)

    def collect_items(self) -> list[SpecItem]:
        """Append the spec items of all descendants to `scope[0]` in time order, and return it."""
        for child in sorted(self.children, key=attrgetter("order")):
            self.scope[0].extend(child.collect_items())
        return self.scope[0]


@dataclass(slots=True)
class Expander:
    grammar: Grammar
    random: Random
    format_number: Callable[[Number, str | None], str] = lambda number, modifier: f"{number.value:g}"

    def expand_template(self, rule: str | list[Symbol], form: str = "s", spec_items: Sequence[str] = ()) -> Expansion:
        """Expand `rule` with unfilled slots. The result's items are `spec_items`, then those of each production."""
        root = DerivationNode(([*map(SpecItem, spec_items)],), [])
        return Expansion(normalize_text(self.expand(rule, {}, form, root)), root.collect_items(), root.slot_scopes)

    def expand(
        self,
        rule: str | list[Symbol],
        values: SlotValues,
        form: str = "s",
        node: DerivationNode | None = None,
        order: int = 0,
    ) -> str:
        """Return a random expansion of a rule name or a symbol sequence, without whitespace normalization.

        Verbs are inflected to `form`, and slots are filled from `values`. With a `node`, slots stay unfilled, and the
        rule's derivation becomes a child of `node` with the sort key `order`.
        """
        if isinstance(rule, str):
            productions, cumulative_weights = self.grammar[rule]
            production = productions[bisect(cumulative_weights, self.random.random() * cumulative_weights[-1])]
            rule = production.symbols
            if node:
                scope = ([*map(SpecItem, production.spec_items)], *node.scope)
                node.children.append(DerivationNode(scope, node.slot_scopes, order))
                node = node.children[-1]
        text = ""
        for symbol in rule:
            if type(symbol) is str:
                text += symbol
            elif type(symbol) is Slot:
                if node:
                    node.slot_scopes.append(node.scope)
                    text += symbol.text
                elif isinstance(value := values[symbol.name], RuleReference):
                    text += self.expand(value.name, values, symbol.modifier or form)
                else:
                    text += self.format_number(value, symbol.modifier) if isinstance(value, Number) else value
            elif type(symbol) is tuple:
                # Both draws are uniform, but consume `random` differently, and seeded outputs depend on each.
                option = self.random.choice(symbol) if node else symbol[floor(self.random.random() * len(symbol))]
                text += option if type(option) is str else self.expand(option, values, form, node)
            elif type(symbol) is Nonterminal:
                text += self.expand(symbol.name, values, symbol.form or form, node, symbol.order)
            elif type(symbol) is Verb:
                text += inflect_verb(symbol.lemma, form)
        return text
