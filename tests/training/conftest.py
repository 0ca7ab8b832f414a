from functools import partial

import pytest
import torch

from t2sfast.captions.corpus.dataset import Corpus
from t2sfast.models.t2s.config import DiTConfig, EncoderConfig, T2SConfig
from t2sfast.models.t2s.model import T2S
from t2sfast.models.t2s.serialization import BUNDLED_DIRECTORY
from t2sfast.models.t2s.word_embedding import WordEmbedding
from t2sfast.training.dataloader import sample_corpus_batch

TINY_CONFIG = T2SConfig(
    dit=DiTConfig(width=32, depth=1, heads=2, hidden=32, condition_dim=16),
    encoder=EncoderConfig(192, 32, 2, 32, 1, 1, 16, 1, 1),
    steps=2,
    distilled_steps=2,
)


@pytest.fixture(scope="session")
def word_embedding():
    return WordEmbedding.load(BUNDLED_DIRECTORY)


@pytest.fixture(scope="session")
def batch_sampler(word_embedding):
    return partial(sample_corpus_batch, Corpus(None, ["stray"]), word_embedding.tokenizer, TINY_CONFIG.grid, 12, 0)


@pytest.fixture
def tiny_model(word_embedding):
    torch.manual_seed(0)
    return T2S(TINY_CONFIG, word_embedding)
