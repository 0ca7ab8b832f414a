"""Build and render specifications without the networks, so that no result depends on their weights."""

import json
from functools import cache
from pathlib import Path

import numpy as np

import t2sfast
from t2sfast.captions.annotated import parse_markup
from t2sfast.specification.builder import BuildOptions, build_spec
from t2sfast.specification.renderer import create_plan, list_textures, render_sample
from t2sfast.specification.series_spec import SeriesSpec
from t2sfast.specification.timeline import Timeline
from t2sfast.tokenization.tokenizer import Tokenizer

NO_NOISE = {"kind": "noise", "flags": ["zero"]}


@cache
def load_tokenizer():
    return Tokenizer((Path(t2sfast.__file__).parent / "weights" / "words.txt").read_text("utf-8").split())


def create_spec(*components, **settings):
    return SeriesSpec.from_json(json.dumps({"components": components, **settings}))


def build_from_markup(markup, length=96, start=None, freq=None):
    """Return the specification of an annotated caption, and its warnings."""
    annotated = parse_markup(markup, load_tokenizer())
    assert not annotated.problems
    return build_spec(annotated.parsed, annotated.tokens.literals, BuildOptions(length, start, freq))


def render_spec(spec, length=96, seed=0):
    """Return one sample, with white noise in place of each texture."""
    plan, rng = create_plan(spec, Timeline(length, spec.start, spec.freq)), np.random.default_rng(seed)
    textures = {use: rng.normal(size=size) for use, (_, size) in list_textures(plan).items()}
    return render_sample(plan, rng, textures)


def render_markup(markup, length=96, start=None, freq=None, seed=0, noise=False):
    """Return one sample of an annotated caption that has no warning, by default without noise."""
    spec, messages = build_from_markup(markup if noise else f"{markup} @noise.zero , no noise", length, start, freq)
    assert not messages
    assert not spec.find("shape")
    return render_spec(SeriesSpec.from_json(spec.to_json()), length, seed)
