import json
import re
from dataclasses import replace

import pytest

from t2sfast.models.t2s.config import COMPACT_CONFIG, PAPER_CONFIG, EncoderConfig, T2SConfig
from t2sfast.models.t2s.model import build_empty_model
from t2sfast.models.t2s.serialization import BUNDLED_DIRECTORY
from t2sfast.models.t2s.stored_names import STORED_NAMES, from_stored_keys, to_stored_key, to_stored_keys
from t2sfast.models.t2s.word_embedding import WordEmbedding
from t2sfast.ops.runtime import Runtime
from t2sfast.training.losses import FlowMatchingObjective

CONFIGS = [replace(COMPACT_CONFIG, bounds=(-1.5, 2.0)), replace(PAPER_CONFIG, encoder=EncoderConfig()), PAPER_CONFIG]


@pytest.fixture(scope="module")
def models():
    return [build_empty_model(config, WordEmbedding.load(BUNDLED_DIRECTORY)) for config in CONFIGS]


def test_tensor_keys_round_trip_without_collisions(models):
    for model in models:
        indices = {name: index for index, name in enumerate(model.state_dict())}
        assert from_stored_keys(to_stored_keys(indices), indices) == indices


def test_every_mapped_name_exists(models):
    modules = [FlowMatchingObjective(models[0], Runtime()), *models]
    text = " ".join([repr(COMPACT_CONFIG), *(name for module in modules for name in module.state_dict())])
    assert set(STORED_NAMES) <= set(re.findall(r"\w+", text))


@pytest.mark.parametrize("config", CONFIGS)
def test_config_round_trips_through_json(config):
    assert T2SConfig.from_dict(json.loads(json.dumps(config.to_dict()))) == config


def test_config_repr_in_checkpoint_fingerprints_is_stable():
    assert to_stored_key(repr(PAPER_CONFIG)) == (
        "T2SConfig(grid=GridConfig(fixed=30, shortest=8, patches=((16384, 2),), bands=32), "
        "vae=LAVAEConfig(channels=64, width=128, hidden=256, depth=2, zero_edges=True, linear_path=False), "
        "dit=DiTConfig(width=128, depth=4, heads=4, hidden=256, condition=128, guided=False, ddpm=False, "
        "attention=True), encoder=None, steps=10, guidance=9.0, distilled_steps=0, bounds=None)"
    )
