import pytest
import torch
import torch.nn.functional as F

from t2sfast.models.t2s.word_embedding import WordEmbedding
from t2sfast.tokenization.tokenizer import SPECIAL_TOKENS


@pytest.mark.parametrize("backend", ["native", "torch"])
@torch.no_grad()
def test_quantized_vectors_keep_their_direction(backend):
    entries, ids = [*SPECIAL_TOKENS, "up"], torch.tensor([7, 0, 7, 3])
    vectors = torch.randn(len(entries), 37, generator=torch.Generator().manual_seed(0))
    actual = WordEmbedding.from_vectors(entries, vectors)(ids, backend)
    torch.testing.assert_close(actual, F.rms_norm(vectors[ids], (37,)), atol=0.03, rtol=0)
