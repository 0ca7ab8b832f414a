"""End-to-end generation on the CPU, from captions or embeddings, against the same weights on baseline runtimes."""

import itertools
from functools import partial

import numpy as np
import pytest

from bench.speed.workloads import build_captions, build_long_captions, count_flops
from t2sfast import Generator


def assert_outputs_match(generate, generator, baselines):
    """Uses the median error, because a rounding error can change a row's sampled control variables."""
    expected = np.atleast_2d(generate(generator))
    for baseline in baselines.values():
        errors = np.linalg.norm(np.atleast_2d(generate(baseline)) - expected, axis=1) / np.linalg.norm(expected, axis=1)
        assert np.median(errors) < 0.1


def bind_generators(generate, generators):
    return {name: partial(generate, generator) for name, generator in generators.items()}


def compare_generators(comparison, implementations, generate, baselines, rounds, variants, extra_calls=None):
    """Check and time `generate(generator)`. `variants` use other precisions, and `extra_calls` are not checked."""
    generator = implementations.generator
    assert_outputs_match(generate, generator, baselines | variants)
    flops = count_flops(partial(generate, implementations.eager["eager fp32"]))
    baseline_calls, variant_calls = bind_generators(generate, baselines), bind_generators(generate, variants)
    variant_calls |= extra_calls or {}
    comparison(partial(generate, generator), baseline_calls, flops, generator.precision, rounds, variants=variant_calls)


class BatchedGenerator:
    """Calls `generator` with `batch_size` captions at a time."""

    def __init__(self, generator, batch_size):
        self.generator, self.batch_size = generator, batch_size

    def generate(self, captions, length, seed):
        return [
            series
            for start in range(0, len(captions), self.batch_size)
            for series in self.generator.generate(
                captions[start : start + self.batch_size], length, seed=seed, first_row=start
            )
        ]


def build_batched_baselines(baselines, *batch_sizes):
    return {
        f"{name}, batch size {batch_size}": BatchedGenerator(baseline, batch_size)
        for name, baseline in baselines.items()
        for batch_size in batch_sizes
    }


def build_cycling_call(captions, lengths):
    """Return a `generate(generator)` that cycles through `captions` and `lengths`, with one counter per generator."""
    counters = {}

    def generate_next(generator):
        i = next(counters.setdefault(generator, itertools.count()))
        return generator.generate(captions[i % len(captions)], lengths[i % len(lengths)], seed=0)

    return generate_next


@pytest.mark.parametrize("case", ["short", "new length", "long"])
def test_one_caption(comparison, bundled, case):
    """In the case "new length", every call misses the layout cache."""
    captions = build_long_captions(1000) if case == "long" else build_captions(1000)
    generate = build_cycling_call(captions, range(81, 112) if case == "new length" else [96])
    baselines = bundled.eager | bundled.onnx | bundled.onnx_int8 | (bundled.compiled if case == "short" else {})
    variants = {"t2sfast, caller's model": Generator(bundled.model, "cpu")} if case == "new length" else {}
    assert_outputs_match(
        lambda generator: generator.generate(captions[0], 96, seed=0), bundled.generator, baselines | variants
    )
    flops = count_flops(partial(bundled.eager["eager fp32"].generate, captions[0], 96))
    baseline_calls, variant_calls = bind_generators(generate, baselines), bind_generators(generate, variants)
    precision = bundled.generator.precision
    comparison(partial(generate, bundled.generator), baseline_calls, flops, precision, 15, variants=variant_calls)


def test_thousand_captions(comparison, bundled):
    captions = build_captions(1000)
    baselines = build_batched_baselines(bundled.eager, 125, 250) | build_batched_baselines(bundled.compiled, 250)
    baselines |= bundled.onnx | bundled.onnx_int8
    variants = {"t2sfast int16": bundled.build_variant("int16")}
    compare_generators(
        comparison, bundled, lambda generator: generator.generate(captions, 96, seed=0), baselines, 4, variants
    )


@pytest.mark.parametrize(
    ("caption_kind", "count", "length"),
    [("long_captions", 100, 96), ("captions", 250, 24), ("captions", 50, 2048), ("captions", 4, 16384)],
)
def test_other_sizes(comparison, bundled, caption_kind, count, length):
    captions = build_long_captions(count) if caption_kind == "long_captions" else build_captions(count)
    baselines = bundled.eager | bundled.onnx | bundled.onnx_int8
    compare_generators(
        comparison, bundled, lambda generator: generator.generate(captions, length, seed=0), baselines, 4, {}
    )


def test_mixed_lengths(comparison, bundled):
    """The variants run the same rows sorted, and in one call per length. The eager baseline is packed, not dense."""
    row_counts = {24: 64, 48: 64, 96: 64, 300: 32, 2048: 8, 16384: 2}  # by length
    lengths, generator = np.repeat(list(row_counts), list(row_counts.values())), bundled.generator
    captions, order = np.array(build_captions(len(lengths))), np.random.default_rng(0).permutation(len(lengths))
    baselines = {"eager fp32": bundled.build_variant("fp32", "torch")} | bundled.onnx | bundled.onnx_int8
    variants = {
        "sorted": partial(generator.generate, captions, lengths),
        "one call per length": lambda: [
            generator.generate(captions[lengths == length], length) for length in row_counts
        ],
    }
    arguments = captions[order], lengths[order]
    baseline_calls = {name: partial(baseline.generate, *arguments) for name, baseline in baselines.items()}
    comparison(
        partial(generator.generate, *arguments),
        baseline_calls,
        precision=generator.precision,
        rounds=5,
        variants=variants,
    )


@pytest.mark.parametrize("count", [1, 4])
def test_paper(comparison, paper, bundled, count):
    """Also times the bundled model on 1 or 1,000 captions. It has other weights, so it is not a baseline."""
    embeddings = np.random.default_rng(0).normal(0, 128**-0.5, (count, 128))
    captions = build_captions(1000)
    generate = (
        build_cycling_call(captions, [96]) if count == 1 else lambda generator: generator.generate(captions, 96, seed=0)
    )
    compare_generators(
        comparison,
        paper,
        lambda generator: generator.generate_from_embeddings(embeddings, 96, seed=0),
        paper.eager | paper.compiled | paper.onnx,
        4 if count == 1 else 3,
        {"t2sfast fp32": paper.build_variant("fp32"), "t2sfast int8": paper.build_variant("int8")} | paper.onnx_int8,
        {"bundled": partial(generate, bundled.generator)},
    )
