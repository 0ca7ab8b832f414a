import os
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from t2sfast import Generator
from t2sfast.cli import main
from t2sfast.data.pairs import Pairs
from t2sfast.models.t2s.config import DiTConfig, EncoderConfig, GridConfig, LAVAEConfig, T2SConfig
from t2sfast.models.t2s.serialization import load_model, save_model
from t2sfast.training import finetune, initialization
from tests.support.random_models import create_random_model

TINY_CONFIG = T2SConfig(
    dit=DiTConfig(width=32, depth=1, heads=2, hidden=32, condition_dim=16),
    encoder=EncoderConfig(192, 32, 2, 32, 1, 1, 96, 3, 3),
    steps=4,
)
TINY_PAPER_CONFIG = replace(
    TINY_CONFIG,
    grid=GridConfig(fixed_length=8, patches=((16384, 2),), bands=2),
    vae=LAVAEConfig(4, 16, 16, 1, zero_padding=True, linear_path=False),
    dit=replace(TINY_CONFIG.dit, use_token_conditioning=False),
)
CAPTION_LEVELS = {"kiln warming": 1000.0, "tank draining": 10.0}


def create_pairs(count=40):
    rng, captions = np.random.default_rng(0), list(CAPTION_LEVELS) * (count // 2)
    ramps = [np.linspace(-1, 1, rng.choice([16, 24])) * (1 if "warm" in caption else -1) for caption in captions]
    return captions, [
        CAPTION_LEVELS[c] * (1 + 0.1 * ramp) + rng.normal() / 10 for c, ramp in zip(captions, ramps, strict=True)
    ]


@pytest.fixture(autouse=True)
def tiny_configs(monkeypatch):
    monkeypatch.setattr(initialization, "CONFIGS", {"compact": TINY_CONFIG, "paper": TINY_PAPER_CONFIG})
    stages = [replace(stage, batch_size=8, learning_rate=5e-3) for stage in finetune.COMPACT_SCRATCH_STAGES]
    monkeypatch.setattr(finetune, "COMPACT_SCRATCH_STAGES", stages)


@pytest.fixture
def train_arguments(tmp_path):
    """The command-line arguments that fine-tune a small model."""
    save_model(create_random_model(TINY_CONFIG), tmp_path / "base")
    Pairs(*create_pairs(), np.array(["train"] * 32 + ["validation"] * 8)).save(tmp_path / "pairs.parquet")
    return ["train", str(tmp_path / "pairs.parquet"), "--model", str(tmp_path / "base"), "--device", "cpu"]


@pytest.mark.parametrize(("process", "denoiser"), [("flow", "transformer"), ("ddpm", "mlp")])
def test_fit_learns_new_captions_in_data_units(process, denoiser, tmp_path):
    rng_state = torch.get_rng_state()
    generator = Generator.from_scratch("compact", process, denoiser, device="cpu").fit(
        *create_pairs(), create_pairs(8), steps=120
    )
    assert torch.equal(rng_state, torch.get_rng_state())
    generator.save_pretrained(tmp_path / "model")
    loaded = Generator.from_pretrained(tmp_path / "model", "cpu")
    generated = loaded.generate(list(CAPTION_LEVELS), 24, samples=16, seed=0)
    np.testing.assert_array_equal(generated, generator.generate(list(CAPTION_LEVELS), 24, samples=16, seed=0))
    for (caption, level), batch in zip(CAPTION_LEVELS.items(), generated, strict=True):
        np.testing.assert_allclose(batch.mean(1), level, rtol=0.1)
        assert np.sign(batch[:, 12:].mean() - batch[:, :12].mean()) == (1 if "warm" in caption else -1)
    low, high = np.float32(loaded.config.bounds)
    assert low <= np.min(generated) < np.max(generated) <= np.nextafter(high, np.inf)
    assert loaded.states_values("rises", 24).all()
    assert 8 < loaded.compose([("rises", 20), ("falls", 20)], seed=0).min() < 1101
    assert np.ptp(loaded.edit(np.linspace(0, 1, 24), "kiln warming", seed=0)) < 5


@pytest.mark.parametrize("process", ["flow", "ddpm"])
def test_paper_configuration_fits_on_captions_or_embeddings(process):
    captions, series = create_pairs()
    generator = Generator.from_scratch("paper", process, device="cpu").fit(captions, series, steps=2)
    assert np.isfinite(generator.generate("kiln warming", 50)).all()
    with pytest.raises(ValueError, match="known needs a model in the compact configuration"):
        generator.generate("rises", 3, known=[1, 2, np.nan])
    embeddings = np.eye(16)[np.arange(40) % 2]
    generator = Generator.from_scratch("paper", process, device="cpu").fit(None, series, steps=2, embeddings=embeddings)
    assert generator.model.config.bounds == (min(map(min, series)), max(map(max, series)))
    assert generator.generate_from_embeddings(embeddings[:1], 24)[0].shape == (24,)


@pytest.mark.parametrize("prefix", ["", "the rate stood at 11, and "])
def test_fit_rejects_unrelated_numbers_only_in_similar_captions(prefix):
    format_news = (
        prefix + "the agency said that exports rose from ${} billion to ${} billion, citing demand abroad"
    ).format
    series = [np.linspace(10, 12, 24) + row / 10 for row in range(20)]
    generator = Generator.from_pretrained(device="cpu").fit(
        [format_news(n, n + 9) for n in range(1, 21)], series, steps=1
    )
    assert 6 < generator.generate(format_news(310, 480), 24, seed=0).mean() < 18
    np.testing.assert_allclose(generator.generate("rises from 310 to 480", 24, seed=0)[[0, -1]], [310, 480], atol=40)


@pytest.mark.parametrize(
    ("captions", "series", "options", "message"),
    [
        (["up", "down"], [[1, 2], [1, np.nan]], {}, "row 1: the series is missing a value at index 1"),
        (["up", " "], [[1, 2], [2, 1]], {}, "row 1: the caption is empty"),
        (["up", "up " * 600], [[1, 2], [2, 1]], {}, "row 1: the caption is longer than 512 tokens"),
        (["up"], [[1, 2], [2, 1]], {}, "1 captions but 2 series"),
        (["up"], [[1]], {}, "row 0: the length must be"),
        ([], [], {}, "no series"),
        (["up"], [[1, 2]], {"validation": (["up"], [[1, np.inf]])}, "validation row 0: .* infinite"),
        (["up"], [[1, 2]], {"minutes": 0}, "minutes must be"),
        (["up"], [[1, 2]], {"embeddings": np.ones((1, 16))}, "has a caption encoder"),
    ],
)
def test_invalid_pairs_raise_and_leave_model_unchanged(captions, series, options, message):
    generator = Generator(model := create_random_model(TINY_CONFIG), "cpu")
    with pytest.raises(ValueError, match=message):
        generator.fit(captions, series, **options)
    assert generator.model is model


def test_fit_accepts_single_constant_series_in_dataframe():
    generator = Generator(create_random_model(TINY_CONFIG), "cpu").fit(
        pd.Series(["idle"]), pd.DataFrame([[5.0] * 8]), steps=1
    )
    np.testing.assert_allclose(generator.generate("idle", 8), 5, rtol=1e-4)


KILL_SCRIPT = """
import os, signal
from t2sfast.cli import main
from t2sfast.training import loop

def save_and_kill_at_step_2(path, objective, optimizers, state, save_checkpoint=loop.save_checkpoint):
    save_checkpoint(path, objective, optimizers, state)
    if state.step == 2:
        os.kill(os.getpid(), signal.SIGKILL)

loop.CHECKPOINT_INTERVAL_SECONDS, loop.save_checkpoint = 0, save_and_kill_at_step_2
main()
"""


def test_killed_run_resumes_to_identical_weights(train_arguments, tmp_path):
    arguments = [*train_arguments, "--steps", "4", "-o"]
    environment = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    process = subprocess.run([sys.executable, "-c", KILL_SCRIPT, *arguments, tmp_path / "resumed"], env=environment)
    assert process.returncode == -signal.SIGKILL and not (tmp_path / "resumed").exists()
    assert list(tmp_path.glob("resumed.checkpoints/*-flow.checkpoint"))
    assert [main([*arguments, str(tmp_path / name)]) for name in ("resumed", "uninterrupted")] == [0, 0]
    weights = [load_model(tmp_path / name).state_dict() for name in ("resumed", "uninterrupted")]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert not list(tmp_path.glob("*.checkpoints"))


TORCHRUN_SCRIPT = """
import os, signal, sys, warnings
import torch.distributed as dist
from t2sfast import Forecaster
from t2sfast.cli import main

signal.alarm(240)  # a deadlock kills the process
warnings.filterwarnings("error", ".*broadcast_buffers")
*arguments, output_directory = sys.argv[1:]
assert main([*arguments, output_directory + "-first"]) == 0
group = dist.group.WORLD
if os.environ["RANK"] == "0":  # the other rank does not take part
    Forecaster(2, 4, "cpu").fit(list(range(30)), steps=1)
assert main([*arguments, output_directory]) == 0
assert group is not None and dist.group.WORLD is group
"""


def test_torchrun_fits_twice_on_different_rows_per_rank(train_arguments, tmp_path):
    (tmp_path / "script.py").write_text(TORCHRUN_SCRIPT)
    arguments = [*train_arguments, "--steps", "2", "-o"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    subprocess.run([*torchrun, "--nproc-per-node=2", tmp_path / "script.py", *arguments, tmp_path / "two"], check=True)
    assert main([*arguments, str(tmp_path / "one")]) == 0
    initial, single_process, two_processes = (
        load_model(tmp_path / name).flow.position_embed.weight for name in ("base", "one", "two")
    )
    assert not torch.equal(two_processes, initial)
    assert not torch.equal(two_processes, single_process)  # each rank samples different rows


def test_train_command_validates_output_and_pairs_before_training(train_arguments, tmp_path, capsys):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "plan.txt").write_text("keep")
    assert main([*train_arguments, "-o", str(tmp_path / "notes")]) == 1
    assert "not part of a t2sfast model" in capsys.readouterr().err
    captions, series = create_pairs()
    captions[35] = "up " * 600
    Pairs(captions, series, np.array(["train"] * 32 + ["validation"] * 8)).save(tmp_path / "pairs.parquet")
    assert main([*train_arguments, "-o", str(tmp_path / "model")]) == 1
    assert "pair 36: the caption is longer" in capsys.readouterr().err
    assert not list(tmp_path.glob("model*"))
