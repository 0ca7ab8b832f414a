"""`Generator`'s backend, mixed precision and packed-weight cache, and the package's top-level functions."""

import copy
import inspect
import pickle

import numpy as np
import pytest
import torch

import t2sfast
from t2sfast import Generator
from t2sfast.models.t2s.config import PAPER_CONFIG
from tests.support.random_models import create_random_model

CAPTIONS = ["rises, then drops sharply", "from 20 to 80, with a spike at step 30", "a noisy daily cycle", "flat at 5"]
LENGTHS = [96, 61, 1000, 7]


def load_generator(precision="mixed"):
    return Generator.from_pretrained(device="cpu", precision=precision)


def is_bitwise_equal(actual, expected):
    return all(np.array_equal(a, b) for a, b in zip(actual, expected, strict=True))


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("options", [{}, {"steps": 2}])
def test_row_is_bitwise_independent_of_batch_and_thread_count(options):
    """int8 quantization would amplify a difference in the last bit to a visible one."""
    generator, thread_count = load_generator(), torch.get_num_threads()
    batched = generator.generate(CAPTIONS * 6, LENGTHS * 6, 2, seed=0, **options)
    torch.set_num_threads(1 if thread_count > 1 else 2)
    try:
        for row in (0, 1, 2, 3, 21):
            single_row = generator.generate(CAPTIONS[row % 4], LENGTHS[row % 4], seed=0, first_row=row, **options)
            np.testing.assert_array_equal(single_row, batched[row][0])
    finally:
        torch.set_num_threads(thread_count)


def test_mixed_precision_is_close_to_fp32():
    actual, expected = (
        load_generator(precision).generate(CAPTIONS[:3], LENGTHS[:3], 16, seed=0) for precision in ("mixed", "fp32")
    )
    errors = np.concatenate([np.std(a - b, 1) / np.ptp(b, 1) for a, b in zip(actual, expected, strict=True)])
    assert 0 < np.median(errors) < 0.005


def test_mixed_precision_applies_only_to_distilled_sampler():
    mixed_generator = load_generator()
    uniform_generator = load_generator(mixed_generator._pipeline.runtime.precision)
    expected = uniform_generator.generate(CAPTIONS, LENGTHS, seed=0, steps=2)
    assert is_bitwise_equal(mixed_generator.generate(CAPTIONS, LENGTHS, seed=0, steps=2), expected)
    assert mixed_generator.precision == "mixed"
    assert Generator(create_random_model(PAPER_CONFIG), "cpu", "mixed").precision == uniform_generator.precision
    with pytest.raises(ValueError, match="needs backend 'native'"):
        Generator.from_pretrained(device="cpu", precision="mixed", backend="torch")


def test_packed_weights_are_reused_after_reading_model():
    generator = load_generator()
    assert generator.model.state_dict()
    caches = []
    for _ in range(4):
        generator.generate(CAPTIONS, LENGTHS, seed=0)
        caches.append(generator._pipeline._build_runtime("distilled").weight_cache)
    assert caches[-1] is caches[-2]
    assert caches[-1].get_weights()


def test_in_place_weight_update_invalidates_packed_weights():
    generator = load_generator()
    original = generator.generate(CAPTIONS, LENGTHS, seed=0)
    weight = generator.model.distilled.transformer.blocks[0].down.weight
    for _ in range(2):
        assert is_bitwise_equal(generator.generate(CAPTIONS, LENGTHS, seed=0), original)
        weight.data.neg_()  # does not increment the version counter
        assert not is_bitwise_equal(generator.generate(CAPTIONS, LENGTHS, seed=0), original)
        weight.data.neg_()


@pytest.mark.parametrize("copy_generator", [copy.deepcopy, lambda generator: pickle.loads(pickle.dumps(generator))])
def test_generator_can_be_copied_after_generate(copy_generator):
    generator = load_generator()
    expected = generator.generate(CAPTIONS, LENGTHS, seed=0)
    assert is_bitwise_equal(copy_generator(generator).generate(CAPTIONS, LENGTHS, seed=0), expected)


def test_default_cpu_backend_is_native():
    assert Generator.from_pretrained(device="cpu").backend == "native"


def test_load_state_dict_restores_output():
    generator = Generator.from_pretrained(device="cpu")
    state = {name: value.clone() for name, value in generator.model.state_dict().items()}
    original = generator.generate("goes up", 30, seed=0)
    generator.model.distilled.transformer.blocks[0].up.weight.data.mul_(3)
    assert not np.allclose(generator.generate("goes up", 30, seed=0), original, atol=1e-2)
    generator.model.load_state_dict(state)
    assert np.array_equal(generator.generate("goes up", 30, seed=0), original)


@pytest.mark.filterwarnings("ignore:This (process|DataLoader)")
def test_generate_runs_in_forked_dataloader_workers():
    captions = ["a slow climb", "three spikes", "from 5 down to -2 at point 9", "a wave with a period of 6"]

    class GeneratedDataset(torch.utils.data.Dataset):
        def __len__(self):
            return 4

        def __getitem__(self, index):
            return t2sfast.generate(captions[index], 64, samples=40, seed=index)

    expected = [GeneratedDataset()[i] for i in range(4)]
    loader = torch.utils.data.DataLoader(
        GeneratedDataset(), None, num_workers=2, multiprocessing_context="fork", timeout=120
    )
    assert np.mean([np.abs(a.numpy() - b).mean() for a, b in zip(loader, expected, strict=True)]) < 0.02


@pytest.mark.parametrize("name", ["generate", "parse_caption", "compose", "edit"])
def test_top_level_function_is_picklable_and_has_method_signature(name):
    function = getattr(t2sfast, name)
    assert pickle.loads(pickle.dumps(function)) is function
    assert inspect.signature(function) == inspect.signature(getattr(load_generator(), name))


def test_package_exports_resolve():
    assert [getattr(t2sfast, name).__name__.rpartition(".")[2] for name in t2sfast.__all__] == t2sfast.__all__
    assert not hasattr(t2sfast, "missing_name")


def test_fp16_generator_trains_in_fp32(monkeypatch):
    monkeypatch.setattr(
        "t2sfast.training.finetune.fit_model", lambda model, runtime, *_, **__: runtimes.append(runtime) or model
    )
    runtimes = []
    generator = Generator.from_pretrained(None, "cpu", "fp16", "torch").fit(["flat"], [np.ones(8)])
    assert (runtimes[0].precision, generator.precision) == ("fp32", "fp16")
