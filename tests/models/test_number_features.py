"""The CPU kernels for number features, compared with their PyTorch references."""

import numpy as np
import pytest
import torch

from t2sfast.models.t2s.number_features import build_number_features, build_tagger_inputs
from t2sfast.models.t2s.token_batch import TokenBatch
from t2sfast.ops.conditioning import scatter_to_queries
from t2sfast.tokenization.number_roles import Role
from t2sfast.tokenization.tokenizer import CLS_ID, FIRST_NUMBER_ID, Tokens

ROW_COUNT = 300


@pytest.fixture(scope="module")
def layout(layout_factory):
    return layout_factory(ROW_COUNT, 400)


def create_random_captions(number_fraction):
    """Return a `TokenBatch` and its roles. About `number_fraction` of the tokens are numbers, of varied magnitudes."""
    rng = np.random.default_rng(1)
    lengths = rng.integers(2, 14, ROW_COUNT)
    token_count = lengths.sum()
    is_number = rng.random(token_count) < number_fraction
    is_number[lengths.cumsum() - lengths] = False
    numbers = rng.choice([0, 1, 1, 1, 0.013, -1, 1e7, 1e-6], token_count) * rng.integers(1, 120, token_count)
    roles = rng.integers(0, len(Role), token_count) * is_number
    tokens = Tokens(lengths, np.where(is_number, FIRST_NUMBER_ID, CLS_ID), numbers * is_number, roles)
    return TokenBatch.from_tokens(tokens, "cpu"), torch.from_numpy(roles)


@torch.no_grad()
def assert_backends_agree(function, *arguments):
    torch.testing.assert_close(function(*arguments, "native"), function(*arguments, "torch"), atol=1e-4, rtol=1e-5)


def test_native_tagger_inputs_match_reference(layout):
    assert_backends_agree(build_tagger_inputs, create_random_captions(0.4)[0], layout)


@pytest.mark.parametrize("number_fraction", [0, 0.15, 0.8])
@pytest.mark.parametrize("has_context", [False, True])
def test_native_features_and_normalization_match_reference(layout, number_fraction, has_context):
    """The result includes the normalization, so this also compares the C++ and Python scale formulas."""
    generator = torch.Generator().manual_seed(0)
    context_ranges = 50 * torch.randn(ROW_COUNT, 2, generator=generator, dtype=torch.float64).sort().values
    context_ranges[::3] = torch.nan
    arguments = *create_random_captions(number_fraction), layout, context_ranges if has_context else None
    assert_backends_agree(build_number_features, *arguments)
    features = build_number_features(*arguments, "torch")
    x = torch.randn(len(features.is_position), 37, generator=generator)
    assert_backends_agree(scatter_to_queries, x, features.is_position, features.query_indices, layout.tokens)
