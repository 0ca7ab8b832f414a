from dataclasses import replace
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import t2sfast
from t2sfast.data.pairs import Pairs
from t2sfast.data.windows import extract_windows
from t2sfast.evaluation.length_result import (
    FLAT_LINE_METHOD,
    HELD_OUT_SOURCE,
    MODEL_METHOD,
    NEAREST_CAPTION_METHOD,
    REAL_SOURCE,
    TRAINING_SOURCE,
)
from t2sfast.evaluation.pair_evaluator import build_purged_folds
from t2sfast.models.t2s.config import PAPER_CONFIG, T2SConfig
from tests.support.random_models import create_random_model

pytestmark = pytest.mark.filterwarnings("error")


def create_random_walk_pairs(lengths, splits=None):
    rng = np.random.default_rng(0)
    series = [500 + 20 * rng.normal(size=length).cumsum() for length in lengths]
    splits = np.where(np.arange(len(series)) < 0.7 * len(series), "train", "test") if splits is None else splits
    return Pairs([f"window {row}" for row in range(len(series))], series, splits)


def create_stub_generator(get_series, has_explicit_scale=True):
    """Create a stub that returns `get_series(N)` for the caption "window N"."""
    return SimpleNamespace(
        config=T2SConfig(),
        generate=lambda captions, _, samples, **__: [
            np.tile(get_series(int(caption.split()[1])), (samples, 1)) for caption in captions
        ],
        states_values=lambda captions, _: np.full(len(captions), has_explicit_scale),
    )


def test_scaling_uses_only_training_rows():
    pairs = create_random_walk_pairs([12, 20] * 20)
    pairs.series[-1] += 1e4
    value_range = np.ptp(np.concatenate(pairs.part("train").series))
    scores = t2sfast.evaluate(create_stub_generator(lambda row: pairs.series[row] + 3), pairs).scores
    assert scores.index.tolist() == [
        (length, name) for length in ("12", "20") for name in (MODEL_METHOD, NEAREST_CAPTION_METHOD, FLAT_LINE_METHOD)
    ]
    assert scores.mse[:, MODEL_METHOD].tolist() == pytest.approx([(3 / value_range) ** 2] * 2)
    assert scores.mse["12", FLAT_LINE_METHOD] == pytest.approx(
        np.var(pairs.series[28::2], axis=1).mean() / value_range**2
    )


def test_scaling_is_per_source_series():
    pairs = create_random_walk_pairs([12] * 40)
    scales = np.array([1, 1000] * 20)
    origins = pd.DataFrame({"unique_id": "a", "column": scales.astype(str)})
    unscaled_pairs = replace(pairs, origins=origins)
    scaled_pairs = replace(unscaled_pairs, series=[x * scale for x, scale in zip(pairs.series, scales, strict=True)])
    scores = [
        t2sfast.evaluate(create_stub_generator(lambda row, dataset=dataset: dataset.series[row] * 1.01), dataset).scores
        for dataset in (unscaled_pairs, scaled_pairs)
    ]
    assert scores[0].mse["12", MODEL_METHOD] == pytest.approx(scores[1].mse["12", MODEL_METHOD])


def test_unit_scale_output_is_not_rescaled():
    pairs = create_random_walk_pairs([12] * 20)
    values = np.concatenate(pairs.part("train").series)
    model = create_stub_generator(
        lambda row: (pairs.series[row] - values.min()) / np.ptp(values), has_explicit_scale=False
    )
    assert t2sfast.evaluate(model, pairs).scores.mse["12", MODEL_METHOD] == pytest.approx(0)


def test_copy_fraction_separates_memorized_from_novel_samples():
    pairs = create_random_walk_pairs([48] * 200)
    novel_series = np.random.default_rng(1).normal(size=(200, 48)).cumsum(1)
    memorized_copies = t2sfast.evaluate(
        create_stub_generator(lambda row: 2 * pairs.series[row % 140] + novel_series[row] / 10), pairs
    ).copies.copies
    novel_copies = t2sfast.evaluate(create_stub_generator(lambda row: novel_series[row]), pairs).copies.copies
    assert memorized_copies["48"].to_dict() == {REAL_SOURCE: 0, HELD_OUT_SOURCE: 1, TRAINING_SOURCE: 1}
    assert novel_copies.max() < 0.02


def test_verdict_follows_the_worst_length():
    pairs = create_random_walk_pairs([24, 25] * 150)
    noise = np.random.default_rng(1).normal(size=(300, 25))
    series = list(500 + 70 * noise)
    series[::2] = create_random_walk_pairs([24] * 500).series[350:]  # other draws of the real process
    result = t2sfast.evaluate(create_stub_generator(series.__getitem__), pairs)
    assert result.realism["auc"][:, MODEL_METHOD].tolist() == pytest.approx([0.5, 1], abs=0.17)
    assert (
        result.checks.loc[["classifier", "utility"], ["length", "result"]].to_numpy().tolist() == [["25", "fail"]] * 2
    )
    assert result.checks["result"]["copies"] == "pass" and str(result).startswith("Fail: ")


def test_folds_share_no_points():
    values = np.random.default_rng(0).normal(size=500).cumsum()
    starts = np.arange(0, 470, 2)
    for train, test in build_purged_folds([values[start : start + 24] for start in starts]):
        assert train.sum() > 50 and np.abs(starts[train, None] - starts[test]).min() > 24 - 6


def test_fine_tuned_model_gets_an_untuned_row_and_column_figures_in_data_units():
    captions = [f"window {row} rises in a straight line from {10 * row} to {10 * row + 50}" for row in range(1, 7)]
    series = [np.linspace(10 * row, 10 * row + 50, 12) for row in range(1, 7)]
    origins = pd.DataFrame({"unique_id": None, "column": ["a", "b"] * 3})
    pairs = Pairs(captions, series, np.repeat(["train", "test"], [4, 2]), origins=origins)
    model = create_stub_generator(lambda row: series[row - 1] + 30)
    model.config = replace(model.config, bounds=(0, 100))
    result = t2sfast.evaluate(model, pairs)
    assert result.scores.mse["12", "untuned"] < 0.01 and result.checks["result"]["tuning"] == "fail"
    assert result.columns.loc["12", ["real_mean", "model_mean"]].to_numpy() == pytest.approx(
        np.array([[75, 105], [85, 115]])
    )

    pairs.captions[-1] = "window 6 has a spike at step 500"
    result = t2sfast.evaluate(model, pairs)
    assert "tuning" not in result.checks.index and "rejects a caption" in result.methodology


def test_subsample_is_seeded_stratified_and_reported():
    pairs = create_random_walk_pairs([8] * 100)
    model = create_stub_generator(lambda row: pairs.series[row])
    result, same_seed_result, other_seed_result = (
        t2sfast.evaluate(model, pairs, windows=5, seed=seed) for seed in (0, 0, 1)
    )
    assert result.scores.equals(same_seed_result.scores)
    assert result.length_results[0].captions != other_seed_result.length_results[0].captions
    assert [(int(caption.split()[1]) - 70) // 6 for caption in result.length_results[0].captions] == [0, 1, 2, 3, 4]
    assert "5 of 30 at length 8; seed 0" in result.methodology


def test_many_lengths_are_grouped_into_buckets():
    pairs = create_random_walk_pairs([*range(10, 30), *range(20, 40)], np.repeat(["train", "test"], 20))
    scores = t2sfast.evaluate(create_stub_generator(lambda row: pairs.series[row]), pairs).scores
    assert scores.mse[:, MODEL_METHOD].to_dict() == {"20 to 32": 0, "33 to 39": 0}
    assert np.isfinite(scores.to_numpy()).all()


def test_embedding_model_uses_pair_embeddings():
    pairs = create_random_walk_pairs([12] * 7, np.array(["train"] * 5 + ["test"] * 2))
    config = replace(PAPER_CONFIG, dit=replace(PAPER_CONFIG.dit, width=32, depth=1, heads=1, hidden=32))
    generator = t2sfast.Generator(create_random_model(config))
    with pytest.raises(ValueError, match="takes embeddings"):
        t2sfast.evaluate(generator, pairs)
    pairs.embeddings = np.random.default_rng(0).normal(size=(5, 128)).astype(np.float32)[[0, 1, 2, 3, 4, 3, 1]]
    pairs.series[5:] = pairs.series[3], pairs.series[1]
    scores = t2sfast.evaluate(generator, pairs, steps=1).scores.loc["12"]
    assert scores.mse[NEAREST_CAPTION_METHOD] == 0 and scores.diversity[MODEL_METHOD] > 0


def test_report_is_self_contained_and_escapes_user_text(tmp_path):
    pairs = create_random_walk_pairs([2] * 3)
    pairs.splits[-1], pairs.series[-1] = "test", np.ones(2)
    pairs.captions[-1] = 'window 2 <script>alert("x")</script> $\\frac'
    result = t2sfast.evaluate(create_stub_generator(lambda row: pairs.series[row]), pairs)
    result.save_report(tmp_path / "report.html", "<i>title")
    parser, tags, texts = HTMLParser(), [], []
    parser.handle_starttag, parser.handle_data = (
        lambda tag, attributes: tags.append((tag, dict(attributes))),
        texts.append,
    )
    parser.feed((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert not {"script", "i", "link"} & {tag for tag, _ in tags}
    image_sources = [attributes["src"] for tag, attributes in tags if tag == "img"]
    assert len(image_sources) == 9 and all(source.startswith("data:image/png") for source in image_sources)
    assert pairs.captions[-1] in "".join(texts) and "<i>title" in texts


def test_flat_line_mse_on_etth1(shared):
    values = pd.read_csv(shared / "data" / "ett" / "ETTh1.csv").OT.to_numpy()
    windows = extract_windows([values], [24, 48, 96], stride=11)
    pairs = Pairs([f"window {row}" for row in range(len(windows))], windows.get_values([values]), windows.split_names)
    scores = t2sfast.evaluate(create_stub_generator(lambda row: pairs.series[row]), pairs).scores
    assert scores.mse[:, FLAT_LINE_METHOD].round(4).tolist() == [0.0006, 0.0009, 0.0014]
