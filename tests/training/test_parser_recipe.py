from functools import partial

import torch

from t2sfast.models.t2s.caption_parser import load_parser
from t2sfast.training import parser_recipe


def test_two_steps_update_and_save_the_parser(tmp_path, monkeypatch):
    initial_weights = []

    def initialize_and_record(initialize_parser):
        parser = initialize_parser(corpus_size=8)
        initial_weights.append(parser.head.weight.detach().clone())
        return parser

    monkeypatch.setattr(
        parser_recipe, "initialize_parser", partial(initialize_and_record, parser_recipe.initialize_parser)
    )
    parser_recipe.main([str(tmp_path), "--steps", "2", "--batch", "4", "--learning-rate", "0.3", "--device", "cpu"])
    parser = load_parser(tmp_path / "parser")
    assert all(parameter.isfinite().all() for parameter in parser.parameters())
    # The tolerance is above the rounding error of the stored weights.
    assert not torch.allclose(parser.head.weight, initial_weights[0], atol=1e-3)
