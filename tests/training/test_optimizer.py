import torch

from t2sfast.models.layers.transformer import TransformerBlock
from t2sfast.training.optimizer import create_optimizers, orthogonalize_matrices


def test_orthogonalize_matrices_moves_singular_values_toward_one():
    matrices = torch.randn(3, 40, 16, generator=torch.Generator().manual_seed(0))
    singular_values = torch.linalg.svdvals(orthogonalize_matrices(matrices))
    assert singular_values.min() > 0.6
    assert singular_values.max() < 1.3


def test_muon_optimizes_exactly_the_block_weight_matrices(tiny_model):
    blocks = [module for module in tiny_model.modules() if isinstance(module, TransformerBlock)]
    expected = {layer.weight for block in blocks for layer in block.children()}
    _, muon = create_optimizers(tiny_model, 1e-3)
    assert {parameter for group in muon.param_groups for parameter in group["params"]} == expected
