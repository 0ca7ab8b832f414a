import numpy as np

from t2sfast import Forecaster
from t2sfast.forecasting.training import pretrain
from t2sfast.forecasting.training.batches import BatchSource
from t2sfast.forecasting.training.corpus import Corpus, load_real_series


def test_recipe_without_real_data_writes_forecaster(tmp_path, monkeypatch):
    monkeypatch.setattr(pretrain, "WINDOWS_PER_SHUFFLE", 8)
    monkeypatch.setattr(pretrain, "GROUP_SIZE", 4)
    pretrain.main(
        [str(tmp_path / "model"), *["--steps", "2", "--batch-size", "8", "--path-steps", "1", "--path-groups", "1"]]
    )
    assert np.isfinite(Forecaster.from_pretrained(tmp_path / "model").predict(np.arange(9), 2, horizon=2).samples).all()


def test_batches_depend_only_on_seed_and_step():
    source = BatchSource(lambda rng: Corpus([]).draw_group(rng, 2, 4), 2, 1, 2, 0)
    expected = list(zip(range(4), source.iterate_batches(range(4)), strict=False))[3][1]
    np.testing.assert_array_equal(next(source.iterate_batches(range(3, 4))).step_features, expected.step_features)


def test_training_data_excludes_last_quarter_of_long_series(tmp_path):
    np.savez(
        tmp_path / "real.npz", values=np.arange(8000), lengths=[8000], step_days=[1], starts=[0], domains=["bikes"]
    )
    assert load_real_series(tmp_path / "real.npz")[0].values[-1] == 5999
