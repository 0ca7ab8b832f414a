import os

import numpy as np
import pytest
import torch

from t2sfast import Generator
from t2sfast.models.t2s.batch_layout import PackedLayout
from t2sfast.models.t2s.config import PAPER_CONFIG
from t2sfast.models.t2s.convert_official import PROCESS_CONFIGS
from t2sfast.models.t2s.model import T2S
from t2sfast.ops import Runtime


@pytest.fixture(scope="module")
def checkpoint_paths(shared):
    return shared / "t2s-reference" / "dit_random.pth", shared / "t2s-reference" / "lavae_exchangerate.pth"


@pytest.fixture(scope="module")
def expected(shared):
    return np.load(shared / "t2s-reference" / "expected.npz")


def compute_relative_error(actual, expected):
    return np.linalg.norm(np.asarray(actual).reshape(expected.shape) - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 1e-2)])
def test_sampling_matches_official_code(checkpoint_paths, expected, isa, precision, tolerance):
    generator = Generator.from_t2s(*checkpoint_paths, device="cpu", precision=precision)
    assert generator.backend == "native"
    lengths = [96, 24, 48]
    series = generator.generate_from_embeddings(expected["embeddings"], lengths, noise=expected["noise"])
    for row, length in enumerate(lengths):
        assert compute_relative_error(series[row], expected[f"sampled_{length}"][row]) < tolerance


@torch.no_grad()
def test_autoencoder_and_denoiser_match_official_code(checkpoint_paths, expected):
    model = Generator.from_t2s(*checkpoint_paths, device="cpu").model
    z, t, embeddings = (torch.from_numpy(expected[name]) for name in ("noise", "t", "embeddings"))
    for length in (24, 48, 96):
        layout = PackedLayout(PAPER_CONFIG.grid, [length] * 3)
        latent = model.vae.encode(torch.from_numpy(expected[f"series_{length}"]).view(-1, 4), layout)
        assert compute_relative_error(latent, expected[f"latent_{length}"].swapaxes(1, 2)) < 1e-4
        assert compute_relative_error(model.vae.decode(latent, layout), expected[f"decoded_{length}"]) < 1e-4
    for name, pooled_embedding in (("text", embeddings), ("free", 0 * embeddings)):
        velocity = model.flow(
            z.mT.flatten(0, 1), t, model.flow.build_context(layout, pooled_embedding), layout, Runtime("native")
        )
        assert compute_relative_error(velocity, expected[f"velocity_{name}"].swapaxes(1, 2)) < 1e-4


def test_paper_model_supports_any_length_and_round_trips_through_directory(tmp_path):
    generator = Generator(T2S(PAPER_CONFIG), "cpu")
    generator.save_pretrained(tmp_path / "paper")
    original, reloaded = (
        g.generate_from_embeddings(np.ones((3, 128)), [2, 50, 97], steps=1, seed=0)
        for g in (generator, Generator.from_pretrained(tmp_path / "paper", "cpu"))
    )
    assert [len(x) for x in original] == [2, 50, 97]
    assert all(map(np.array_equal, original, reloaded))
    with pytest.raises(ValueError, match="generate_from_embeddings"):
        generator.generate("rises", 96)
    with pytest.raises(ValueError, match=r"shape \(n, 128\)"):
        generator.generate_from_embeddings(np.ones((3, 64)), 96)


def test_pickled_code_is_not_executed(tmp_path):
    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": DirectoryCreator()}, tmp_path / "bad.pth")
    with pytest.raises(ValueError, match="other than tensors"):
        Generator.from_t2s(tmp_path / "bad.pth", tmp_path / "bad.pth")
    assert not (tmp_path / "ran").exists()


def test_swapped_checkpoint_error_names_the_file(checkpoint_paths):
    with pytest.raises(ValueError, match=r"lavae_exchangerate\.pth is not an official T2S denoiser"):
        Generator.from_t2s(*reversed(checkpoint_paths))


def save_linear_denoiser(source_path, path, slope):
    """Save a checkpoint that predicts about `slope * input`: -1 as a trained flow does for noise, and 1 as a DDPM."""
    state = {key: torch.zeros_like(x) for key, x in torch.load(source_path, weights_only=True)["model"].items()}
    state["conv.weight"].view(4, 4).fill_diagonal_(1)
    state["patch_emb.weight"].fill_diagonal_(1)
    state["pos_embed"][..., 4:6] = torch.tensor([8, -8])  # makes the layer norm's variance about 1
    state["ln.weight"].fill_(1)
    state["linear_emb_to_patch.weight"].fill_diagonal_(slope)
    torch.save({"model": state}, path)
    return path


@pytest.mark.parametrize(("slope", "process", "other_process"), [(-1, "flow", "ddpm"), (1, "ddpm", "flow")])
def test_process_is_detected_and_mismatch_is_rejected(checkpoint_paths, tmp_path, slope, process, other_process):
    paths = save_linear_denoiser(checkpoint_paths[0], tmp_path / "dit.pth", slope), checkpoint_paths[1]
    model = Generator.from_t2s(*paths, "cpu").model
    assert model.config == PROCESS_CONFIGS[process] and model.flow.config == model.config.dit
    with pytest.raises(ValueError, match=f"trained with '{process}'"):
        Generator.from_t2s(*paths, "cpu", process=other_process)


def test_untrained_checkpoint_takes_the_stated_process(checkpoint_paths):
    config = Generator.from_t2s(*checkpoint_paths, "cpu", process="ddpm").config
    assert config.dit.official_ddpm and config.steps == 100
    with pytest.raises(ValueError, match="unknown process 'edm'"):
        Generator.from_t2s(*checkpoint_paths, process="edm")
