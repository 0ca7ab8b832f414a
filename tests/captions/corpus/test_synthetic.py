from contextlib import suppress
from random import Random

import numpy as np

from t2sfast.captions.corpus.synthetic import synthesize_example
from t2sfast.captions.corpus.synthetic_spec import InfeasibleSpecError
from t2sfast.captions.templates.expander import Expander
from t2sfast.captions.templates.grammar import load_grammar
from t2sfast.tokenization.number_parser import find_numbers


def draw_examples(directory, rules):
    """Return 40 examples of 120 points, each with the numbers in its caption."""
    (directory / "rules.txt").write_text(f"<caption>\n{rules}\n")
    expander, rng, examples = Expander(load_grammar(directory), Random(0)), np.random.default_rng(0), []
    attempts = iter(range(10_000))
    while len(examples) < 40:
        assert next(attempts, None) is not None, "too many infeasible specifications"
        with suppress(InfeasibleSpecError):
            expansion = expander.expand_template("caption")
            examples.append(synthesize_example(expansion, 120, expander.random, rng)[0])
    return [(example, find_numbers(example.caption).values) for example in examples]


def test_segments_are_synthesized_in_time_order_not_text_order(tmp_path):
    for example, _ in draw_examples(tmp_path, "<a#2> after <b#1:ing>\n<a>\nup :: *rise\n<b>\ndown :: *fall"):
        assert example.caption == "rises after falling"
        assert 15 < example.values.argmin() < 105


def test_value_and_position_slots_match_series(tmp_path):
    for example, (start, maximum, position) in draw_examples(tmp_path, "up down :: from {start} to {max} at {pmax:th}"):
        x = example.values
        assert x.argmax() + 1 == position
        assert np.allclose([start, maximum], [x[0], x.max()], rtol=1e-3, atol=0.06 * np.ptp(x))


def test_count_slot_matches_spike_count(tmp_path):
    for example, (spike_count,) in draw_examples(tmp_path, "spike+ noise=low :: {count} spikes"):
        is_spike = example.values > example.values.min() + 0.55 * np.ptp(example.values)
        assert np.flatnonzero(is_spike).tolist() == example.event_positions
        assert len(example.event_positions) == spike_count


def test_cycles_slot_matches_dominant_frequency(tmp_path):
    for example, (cycle_count,) in draw_examples(tmp_path, "wave=sine :: {cycles} cycles"):
        assert np.abs(np.fft.rfft(example.values))[1:].argmax() + 1 == cycle_count
