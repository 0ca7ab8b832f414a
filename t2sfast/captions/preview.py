"""Validate every line of the phrase files, and print samples of a rule."""

import argparse
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import suppress
from random import Random

import numpy as np

from t2sfast.captions.corpus.example import Example
from t2sfast.captions.corpus.seasonality import draw_implied_length
from t2sfast.captions.corpus.synthetic import synthesize_example
from t2sfast.captions.corpus.synthetic_spec import InfeasibleSpecError, SyntheticSpec
from t2sfast.captions.templates.expander import Expander
from t2sfast.captions.templates.grammar import (
    PHRASES_DIRECTORY,
    Expansion,
    Nonterminal,
    Production,
    Symbol,
    load_grammar,
)
from t2sfast.tokenization.number_roles import strip_tags


def iterate_referenced_rules(symbols: Iterable[Symbol | list[Symbol]]) -> Iterator[str]:
    for symbol in symbols:
        if isinstance(symbol, Nonterminal):
            yield symbol.name
        elif isinstance(symbol, tuple | list):
            yield from iterate_referenced_rules(symbol)


def _try_synthesize(expansion: Expansion, random: Random) -> Example | None:
    for length in (96, 200, 48, 96, 500, 96, 2000, 200, 16384):
        with suppress(InfeasibleSpecError):
            length = draw_implied_length(expansion, random) or length
            return synthesize_example(expansion, length, random, np.random.default_rng(random.getrandbits(32)))[0]
    return None


def _find_production_error(rule: str, production: Production, expander: Expander) -> str | None:
    if undefined_rules := set(iterate_referenced_rules(production.symbols)) - expander.grammar.keys():
        return f"undefined rules {sorted(undefined_rules)}"
    expansion = Expansion()
    try:
        for _ in range(20 if rule == "caption" else 1):
            expansion = expander.expand_template(production.symbols, spec_items=production.spec_items)
            SyntheticSpec(expansion.items)
            if rule in ("caption", "free") and _try_synthesize(expansion, expander.random) is None and rule == "free":
                return f"infeasible at every tested length: {expansion.text}"
    except (ValueError, KeyError, IndexError) as error:
        return f"{error!r} in: {' '.join(item.text for item in expansion.items)} :: {expansion.text}"
    return None


def find_phrase_errors(file_prefix: str = "") -> list[str]:
    """Return a message for each line with an undefined rule, an unknown spec item or a slot that cannot be filled."""
    expander = Expander(load_grammar(PHRASES_DIRECTORY), Random(0))
    return [
        f"{production.location}: {message}"
        for rule, (productions, _) in expander.grammar.items()
        for production in productions
        if production.location.startswith(file_prefix)
        and (message := _find_production_error(rule, production, expander))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rule", nargs="?", default="caption", help="the rule to sample (default: caption)")
    parser.add_argument("--file", default="", help="use only the phrase files whose names have this prefix")
    parser.add_argument("--count", type=int, default=40, help="number of samples (default: 40)")
    parser.add_argument("--seed", type=int, help="random seed")
    parser.add_argument("--plot", help="path of an image file for plots of the samples")
    args = parser.parse_args()

    if errors := find_phrase_errors(args.file):
        raise SystemExit("\n".join(errors))
    expander = Expander(load_grammar(PHRASES_DIRECTORY), random := Random(args.seed))
    if args.rule not in expander.grammar:
        parser.error(f"no phrase file defines the rule {args.rule!r}")
    all_productions = expander.grammar[args.rule][0]
    productions = [production for production in all_productions if production.location.startswith(args.file)]
    if not productions:
        file_names = dict.fromkeys(production.location.partition(":")[0] for production in all_productions)
        parser.error(f"--file {args.file} has no line of the rule {args.rule!r}; it is in {', '.join(file_names)}")
    examples = []
    for production in random.choices(productions, [production.weight for production in productions], k=args.count):
        expansion = expander.expand_template(production.symbols, spec_items=production.spec_items)
        if example := _try_synthesize(expansion, random):
            examples.append(example)
            print(" ".join(item.text for item in expansion.items), "::", strip_tags(example.caption))
    if args.plot:
        if not examples:
            parser.error(f"--plot requires a sample, but --count {args.count} of the rule {args.rule!r} gave none")
        from matplotlib.figure import Figure

        figure = Figure((20, 2.2 * -(-len(examples) // 5)), layout="constrained")
        for axis, example in zip(figure.subplots(-(-len(examples) // 5), 5).flat, examples, strict=False):
            axis.plot(example.values, linewidth=0.9)
            axis.set_title(textwrap.fill(strip_tags(example.caption)[:180], 60), fontsize=9, parse_math=False)
        figure.savefig(args.plot, dpi=80)


if __name__ == "__main__":
    main()
